//! The report for people.

use comfy_table::{CellAlignment, Table, presets};

use super::data::Report;
use crate::text::{self, count, millis, money, percent};
use crate::totals::{Sum, Summary};

type Column = (&'static str, fn(&Summary) -> String);

const EXACT: [Column; 8] = [
    ("requests", |row| count(row.totals[Sum::Requests])),
    ("aborted", |row| count(row.totals[Sum::Aborted])),
    ("failed", |row| count(row.totals[Sum::Failed])),
    ("prompt", |row| count(row.totals.exact().prompt())),
    ("cached", |row| percent(row.cache_hit_rate())),
    ("completion", |row| count(row.totals[Sum::Output])),
    ("reasoning", |row| percent(row.reasoning_share())),
    ("cost", |row| money(row.cost)),
];

const AUDIO: Column = ("audio s", |row| format!("{:.1}", row.totals[Sum::AudioUs] as f64 / 1e6));

const ESTIMATED: [Column; 5] = [
    ("requests", |row| count(row.totals[Sum::Estimated])),
    ("prompt", |row| count(row.totals.estimated().prompt())),
    ("completion", |row| count(row.totals[Sum::EstimatedOutput])),
    ("reasoning", |row| count(row.totals[Sum::EstimatedReasoning])),
    ("cost", |row| money(row.estimated_cost)),
];

const LATENCY: [Column; 4] = [
    ("TTFT median", |row| millis(row.totals.ttft_ms.percentile(50))),
    ("TTFT P99", |row| millis(row.totals.ttft_ms.percentile(99))),
    ("TPOT median", |row| millis(row.totals.tpot_ms.percentile(50))),
    ("TPOT P99", |row| millis(row.totals.tpot_ms.percentile(99))),
];

pub(super) fn render(report: &Report, priced: bool) -> String {
    let since = report.selection.since.map(|time| format!(" since {time:.0}")).unwrap_or_default();
    let until = report.selection.until.map(|time| format!(" until {time:.0}")).unwrap_or_default();
    let total = &report.total;
    if total.totals.is_empty() {
        return format!("No requests{since}{until}.\n");
    }
    let shown = |columns: &[Column]| columns.iter().copied().filter(|(name, _)| priced || *name != "cost").collect();
    let mut exact: Vec<Column> = shown(&EXACT);
    exact.extend((total.totals[Sum::AudioUs] > 0).then_some(AUDIO));
    let mut parts = vec![format!("Requests and exact tokens{since}{until}\n{}", table(report, &exact, |_| true))];
    if total.has_estimates() {
        let estimated = table(report, &shown(&ESTIMATED), Summary::has_estimates);
        parts.push(format!("Estimated tokens, on top of the exact ones\n{estimated}"));
    }
    parts.push(format!("Latency, to within 1%\n{}", table(report, &LATENCY, |_| true)));
    if total.totals[Sum::Uncounted] > 0 {
        parts.push(format!("Requests without any counts: {}", count(total.totals[Sum::Uncounted])));
    }
    if priced && total.unpriced > 0 {
        parts
            .push(format!("Requests left out of the cost because their model has no price: {}", count(total.unpriced)));
    }
    parts.join("\n\n") + "\n"
}

fn table(report: &Report, columns: &[Column], keep: fn(&Summary) -> bool) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header(report.dimensions.iter().chain(columns.iter().map(|(name, _)| name)));
    let mut add = |mut cells: Vec<String>, summary| {
        cells.resize(report.dimensions.len(), String::new());
        table.add_row(cells.into_iter().chain(columns.iter().map(|(_, figure)| figure(summary))));
    };
    for (values, summary) in report.rows.iter().filter(|(_, summary)| keep(summary)) {
        add(values.iter().map(|value| text::printable(value.as_deref().unwrap_or("(none)"))).collect(), summary);
    }
    if report.rows.len() > 1 {
        add(vec!["total".into()], &report.total);
    }
    for column in table.column_iter_mut().skip(report.dimensions.len()) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}
