//! The Usage page: totals, charts over time, and a breakdown by any key.

use maud::{Markup, html};
use toktally_core::Money;

use super::breakdown::Breakdown;
use super::first_steps::first_steps;
use super::usage_charts;
use crate::api::{ApiError, Route};
use crate::dashboard::context::Dashboard;
use crate::dashboard::controls::{controls, nothing_matches};
use crate::dashboard::frame::Content;
use crate::dashboard::link::{Link, Page};
use crate::dashboard::range::Range;
use crate::dashboard::timeline::Timeline;
use crate::dashboard::view::{View, ViewOptions};
use crate::dashboard::widgets::{CostFormat, Tile, change, cost_heading, counted, request_count, tiles};
use crate::query::{Grouping, Key, NO_NAME, RowOptions, Search, Selection, Sum, Table, Totals, parse_parameters};
use crate::text::{UNKNOWN, count, percent};

const DEFAULT_ROWS: usize = 25;
/// The most rows of a download, beyond which the API would refuse it.
const MAX_CSV_ROWS: usize = 20_000;

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    rows: RowOptions,
    #[command(flatten)]
    view: ViewOptions,
}

pub(in crate::dashboard) fn render(dashboard: &Dashboard<'_>, link: &Link) -> Result<Content, ApiError> {
    let options: Options = parse_parameters(link.path(), &link.query())?;
    let Some(view) = View::open(dashboard, link, options.view)? else { return Ok(first_steps(dashboard).into()) };
    let (pricing, timeline) = (dashboard.pricing(), Timeline::of(&view)?);
    let (sort, grouping) = grouping(&view, options.rows)?;
    let over_time = Grouping { keys: vec![Key::Period(timeline.period)], ..Grouping::default() };
    let [periods, table] = view.snapshot.tables(&view.selection, pricing, [&over_time, &grouping])?;
    if table.total.is_empty() {
        return Ok(html! { (controls(&view)?) (nothing_matches(&view)) }.into());
    }
    let before = view.range.before(dashboard.now);
    let earlier = before.as_ref().map(|before| earlier(&view, before, &grouping, &table)).transpose()?;
    let earlier = earlier.filter(|earlier| !earlier.total.is_empty());
    let periods = timeline.align(periods.rows.iter().map(|row| (row.labels[0].start_us, &row.totals)));
    let body = html! {
        (controls(&view)?)
        (totals(&view, &table.total, earlier.as_ref().map(|earlier| &earlier.total)))
        .pair {
            (usage_charts::spending(&timeline, &periods, &table.total, pricing))
            (usage_charts::tokens(&timeline, &periods))
        }
        (Breakdown { view: &view, grouping: &grouping, sort: &sort, table: &table, earlier: earlier.as_ref() }.render())
        .pair { (usage_charts::latencies(&timeline, &periods, &table.total)) }
        footer {
            "Costs include estimates, which are marked ≈. TTFT is the median time to the first token. Percentiles are within 1%."
            @if let Some(before) = before.filter(|_| earlier.is_some()) {
                " Changes are from " (before.describe())
                @if view.oldest > before.since { ", during which the ledger begins" } "."
            }
        }
    };
    let mut csv = view.csv(Route::Report).with("sort", &sort);
    for (name, value) in view.link.pairs().filter(|(name, _)| ["by", "reverse", "search"].contains(name)) {
        csv = csv.and(name, value);
    }
    let is_too_long = table.rows.len() + table.other_groups > MAX_CSV_ROWS;
    Ok(Content::with_csv(body, if is_too_long { csv.with("top", MAX_CSV_ROWS) } else { csv }))
}

/// The report's rows, and the word for their order. Unlike `report`, a page starts with the largest, and with a few.
fn grouping(view: &View<'_>, options: RowOptions) -> Result<(String, Grouping), String> {
    let has_prices = !view.dashboard.pricing().is_empty();
    let grouping = options.grouping(has_prices);
    let is_by_time = matches!(grouping.keys[..], [Key::Period(_), ..]);
    let (default_sort, default_rows) = match (is_by_time, has_prices) {
        (true, _) => ("name", 100),
        (false, true) => ("cost", DEFAULT_ROWS),
        (false, false) => ("tokens", DEFAULT_ROWS),
    };
    let sort = view.link.get("sort").unwrap_or(default_sort);
    Ok((sort.to_owned(), Grouping { sort: sort.parse()?, top: grouping.top.or(Some(default_rows)), ..grouping }))
}

/// The period before, with rows for the names that `table` shows if it is by one key that has names.
fn earlier(view: &View<'_>, before: &Range, grouping: &Grouping, table: &Table) -> crate::Result<Table> {
    let mut same_rows = Grouping::default();
    if let [key @ (Key::Field(_) | Key::Tag(_))] = &grouping.keys[..] {
        let names = table.rows.iter().map(|row| row.labels[0].text.clone().unwrap_or(NO_NAME.into()));
        (same_rows.keys, same_rows.search) = (vec![key.clone()], Some(Search::OneOf(names.collect())));
    }
    let selection = Selection { since: Some(before.since), until: Some(before.until), ..view.selection.clone() };
    let [earlier] = view.snapshot.tables(&selection, view.dashboard.pricing(), [&same_rows])?;
    Ok(earlier)
}

fn totals(view: &View<'_>, total: &Totals, earlier: Option<&Totals>) -> Markup {
    let (pricing, requests) = (view.dashboard.pricing(), view.link.to(Page::Requests));
    let changed = |of: &dyn Fn(&Totals) -> u128| change(of(total), of(earlier?));
    let if_any = |sum: Sum, words: &dyn Fn(u128) -> String| (total[sum] > 0).then(|| words(total[sum]));
    let share = |share: Option<f64>, of: &str| Some(format!("{} {of}", percent(Some(share?))));
    let ended = |sum, outcome| request_count(total[sum], Some(requests.with("outcome", outcome)));
    let tokens = |name, exact: Sum, estimated: Sum, note: Option<String>| {
        let is_known = exact != Sum::Reasoning || total[Sum::KnowReasoning] > 0;
        Tile::new(name, if is_known { count(total[exact]) } else { UNKNOWN.into() })
            .badge(changed(&|totals| totals[exact]))
            .note(note)
            .note(if_any(estimated, &|tokens| format!("plus ≈ {} estimated", count(tokens))))
    };

    let costs = CostFormat::for_total(total.all_cost());
    let estimated_cost = |femtos| format!("of which ≈ {} estimated", costs.text(Some(Money::from_femtos(femtos))));
    let unpriced = if_any(Sum::Unpriced, &|requests| format!("{} without a price", counted(requests, "request")));
    let cost = Tile::new(cost_heading(pricing), costs.text(total.all_cost()))
        .badge(changed(&|totals| totals.all_cost().map_or(0, Money::femtos)))
        .note(if_any(Sum::EstimatedCost, &estimated_cost))
        .note(if pricing.is_empty() { Some("no prices are set".to_owned()) } else { unpriced });
    let uncounted = request_count(total[Sum::Uncounted], Some(requests.with("usage_source", "none")));
    let all_requests = Tile::new("Requests", request_count(total[Sum::Requests], Some(requests.clone())))
        .badge(changed(&|totals| totals[Sum::Requests]))
        .note(Some(html! { (ended(Sum::Aborted, "aborted")) " aborted, " (ended(Sum::Failed, "failed")) " failed" }))
        .note((total[Sum::Uncounted] > 0).then(|| html! { (uncounted) " without counts" }));
    let audio = if_any(Sum::AudioUs, &|us| format!("{:.1} minutes of audio", us as f64 / 6e7));
    tiles([
        cost,
        all_requests,
        tokens("Prompt tokens", Sum::Prompt, Sum::EstimatedPrompt, share(total.cache_hit_rate(), "from the cache")),
        tokens("Completion tokens", Sum::Output, Sum::EstimatedOutput, audio),
        tokens(
            "Reasoning tokens",
            Sum::Reasoning,
            Sum::EstimatedReasoning,
            share(total.reasoning_share(), "of completion"),
        ),
    ])
}
