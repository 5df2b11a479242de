//! The report for people: the tables and notes that the terminal and the printed statement both show.

use toktally_core::Money;

use crate::query::report::Report;
use crate::query::selection::NO_NAME;
use crate::query::split::per_million_tokens;
use crate::query::totals::{Sum, Totals};
use crate::text::{self, UNKNOWN, count, millis, percent};

/// A table whose first columns are the report's keys. Users' text in it is printable, but not escaped for markup.
pub(super) struct Section {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub total: Vec<String>,
}

/// How a column gets its text.
#[derive(Clone, Copy)]
enum Column {
    Count(Sum),
    /// Left out if there are no prices.
    Cost(Sum),
    /// The cost with its estimates. Left out likewise.
    WholeCost,
    Other(fn(&Totals) -> String),
    Share,
    SharePerMillion,
}

const EXACT: [(&str, Column); 8] = [
    ("requests", Column::Count(Sum::Requests)),
    ("aborted", Column::Count(Sum::Aborted)),
    ("failed", Column::Count(Sum::Failed)),
    ("prompt", Column::Count(Sum::Prompt)),
    ("cached", Column::Other(|row| percent(row.cache_hit_rate()))),
    ("completion", Column::Count(Sum::Output)),
    ("reasoning", Column::Other(|row| percent(row.reasoning_share()))),
    ("cost", Column::Cost(Sum::Cost)),
];

const CHARGES: [(&str, Column); 3] = [
    ("requests", Column::Count(Sum::Requests)),
    ("tokens", Column::Other(|row| count(row.all_tokens()))),
    ("cost", Column::WholeCost),
];

const AUDIO: (&str, Column) = ("audio s", Column::Other(|row| format!("{:.1}", row[Sum::AudioUs] as f64 / 1e6)));

const ESTIMATED: [(&str, Column); 5] = [
    ("requests", Column::Count(Sum::Estimated)),
    ("prompt", Column::Count(Sum::EstimatedPrompt)),
    ("completion", Column::Count(Sum::EstimatedOutput)),
    ("reasoning", Column::Count(Sum::EstimatedReasoning)),
    ("cost", Column::Cost(Sum::EstimatedCost)),
];

/// The name of each kind, and its requests, tokens and cost.
const WASTED: [(&str, [Sum; 3]); 3] = [
    ("abandoned", [Sum::Aborted, Sum::AbortedTokens, Sum::AbortedCost]),
    ("failed", [Sum::Failed, Sum::FailedTokens, Sum::FailedCost]),
    ("cut in thought", [Sum::CutInThought, Sum::CutInThoughtTokens, Sum::CutInThoughtCost]),
];

const SPLIT: [(&str, Column); 3] = [
    ("tokens", Column::Other(|row| count(row.all_tokens()))),
    ("share", Column::Share),
    ("per million tokens", Column::SharePerMillion),
];

const LATENCY: [(&str, Column); 4] = [
    ("TTFT median", Column::Other(|row| millis(row.ttft_ms.percentile(50)))),
    ("TTFT P99", Column::Other(|row| millis(row.ttft_ms.percentile(99)))),
    ("TPOT median", Column::Other(|row| millis(row.tpot_ms.percentile(50)))),
    ("TPOT P99", Column::Other(|row| millis(row.tpot_ms.percentile(99)))),
];

/// What was used and what it cost. A table that would have nothing in it is left out.
pub(super) fn usage(report: &Report) -> Vec<Section> {
    let total = &report.total;
    let exact: Vec<_> = EXACT.into_iter().chain((total[Sum::AudioUs] > 0).then_some(AUDIO)).collect();
    let mut sections = vec![section(report, "Requests and exact tokens", &exact, |_| true)];
    if total.has_estimates() {
        sections.push(section(report, "Estimated tokens, on top of the exact ones", &ESTIMATED, Totals::has_estimates));
    }
    let kinds = WASTED.into_iter().filter(|(_, [requests, ..])| total[*requests] > 0);
    let columns = |(name, [requests, tokens, cost]): (&'static str, [Sum; 3])| {
        [(name, Column::Count(requests)), ("tokens", Column::Count(tokens)), ("cost", Column::Cost(cost))]
    };
    let wasted: Vec<_> = kinds.flat_map(columns).collect();
    if !wasted.is_empty() {
        let has_waste = |row: &Totals| WASTED.iter().any(|(_, [requests, ..])| row[*requests] > 0);
        sections.push(section(report, "Wasted work, which is part of the above", &wasted, has_waste));
    }
    sections
}

/// What each row comes to.
pub(super) fn charges(report: &Report) -> Section {
    section(report, "Totals, estimates included", &CHARGES, |_| true)
}

pub(super) fn split(report: &Report) -> Option<Section> {
    let split = report.split.as_ref()?;
    let currency = report.currency.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
    let basis = if split.is_by_cost { "cost" } else { "tokens" };
    let title = format!("{}{currency} split by {basis}, estimates included", text::rounded(split.amount, 2));
    Some(section(report, &title, &SPLIT, |_| true))
}

pub(super) fn latency(report: &Report) -> Section {
    section(report, "Latency, to within 1%", &LATENCY, |_| true)
}

/// What the tables leave out.
pub(super) fn notes(report: &Report) -> Vec<String> {
    let unpriced = if report.has_prices { report.total[Sum::Unpriced] } else { 0 };
    let also = if report.split.as_ref().is_some_and(|split| split.is_by_cost) { " and the split" } else { "" };
    let notes = [
        ("Rows that are added up as (others)".to_owned(), report.other_groups as u128),
        ("Requests without any counts".to_owned(), report.total[Sum::Uncounted]),
        (format!("Requests left out of the cost{also} because their model has no price"), unpriced),
    ];
    notes
        .into_iter()
        .filter(|(_, number)| *number > 0)
        .map(|(what, number)| format!("{what}: {}", count(number)))
        .collect()
}

fn section(report: &Report, title: &str, columns: &[(&str, Column)], keep: fn(&Totals) -> bool) -> Section {
    let is_shown =
        |(_, column): &&(&str, Column)| report.has_prices || !matches!(column, Column::Cost(_) | Column::WholeCost);
    let columns: Vec<_> = columns.iter().filter(is_shown).collect();
    let heading = |&&(name, column): &&(&str, Column)| match (column, &report.currency) {
        (Column::Cost(_) | Column::WholeCost, Some(currency)) => format!("{name} {currency}"),
        _ => name.to_owned(),
    };
    let figures = |row| columns.iter().map(move |(_, column)| cell(report, *column, row));
    let kept = report.rows.iter().enumerate().filter(|(_, row)| keep(&row.totals));
    let rows = kept.map(|(index, row)| {
        let labels = row.labels.iter().map(|label| text::printable(label.text.as_deref().unwrap_or(NO_NAME)));
        labels.chain(figures(Some(index))).collect()
    });
    let total = (0..report.keys.len()).map(|place| if place == 0 { "total" } else { "" }.to_owned());
    Section {
        title: title.to_owned(),
        header: report
            .keys
            .iter()
            .map(|key| text::printable(&key.to_string()))
            .chain(columns.iter().map(heading))
            .collect(),
        rows: rows.collect(),
        total: total.chain(figures(None)).collect(),
    }
}

/// The text of a row, or of the total for `None`.
fn cell(report: &Report, column: Column, row: Option<usize>) -> String {
    let totals = row.map_or(&report.total, |row| &report.rows[row].totals);
    let money = |amount: Option<Money>, places| amount.map_or(UNKNOWN.into(), |amount| text::rounded(amount, places));
    let rate = |row, totals: &Totals| per_million_tokens(report.share(row)?, totals.all_tokens());
    match column {
        Column::Count(sum) => count(totals[sum]),
        // A whole column has as many places as its total needs.
        Column::Cost(sum) => money(totals.money(sum), text::places_for(report.total.money(sum).unwrap_or_default())),
        Column::WholeCost => money(totals.all_cost(), text::places_for(report.total.all_cost().unwrap_or_default())),
        Column::Other(text) => text(totals),
        Column::Share => money(report.share(row), 2),
        Column::SharePerMillion => {
            money(rate(row, totals), text::places_for(rate(None, &report.total).unwrap_or_default()))
        }
    }
}
