//! The Usage page's charts. `periods` has the totals of each of the timeline's slots.

use maud::{Markup, html};
use plotters::style::RGBColor;
use toktally_core::{Money, Pricing};

use crate::dashboard::chart::{
    BLUE, Chart, GREEN, GREY, Layer, Marks, ORANGE, PALE_BLUE, RED, short_millis, short_number,
};
use crate::dashboard::timeline::Timeline;
use crate::dashboard::widgets::{CostFormat, cost_heading};
use crate::query::{Histogram, Sum, Totals};
use crate::text::{count, millis};

/// A name, a colour and how to count it. The kinds of one chart do not overlap, so they stack.
pub(super) type Kind = (&'static str, RGBColor, fn(&Totals) -> u128);

const TOKENS: [Kind; 5] = [
    ("Uncached prompt", BLUE, |totals| totals[Sum::Prompt] - totals[Sum::Cached]),
    ("Cached prompt", PALE_BLUE, |totals| totals[Sum::Cached]),
    ("Reasoning", ORANGE, |totals| totals[Sum::Reasoning].min(totals[Sum::Output])),
    ("Answer", GREEN, |totals| totals[Sum::Output].saturating_sub(totals[Sum::Reasoning])),
    ("Estimated", GREY, |totals| totals[Sum::EstimatedPrompt] + totals[Sum::EstimatedOutput]),
];

const REQUESTS: [Kind; 3] = [
    ("Completed", BLUE, |totals| totals[Sum::Completed]),
    ("Aborted", ORANGE, |totals| totals[Sum::Aborted]),
    ("Failed", RED, |totals| totals[Sum::Failed]),
];

/// The cost, or the requests where nothing has one.
pub(super) fn spending(timeline: &Timeline, periods: &[Option<&Totals>], total: &Totals, pricing: &Pricing) -> Markup {
    if total.all_cost().is_none_or(|cost| cost.femtos() == 0) {
        return counts("requests-chart", "Requests", timeline, periods, &REQUESTS);
    }
    let format = CostFormat::for_total(periods.iter().filter_map(|totals| (*totals)?.all_cost()).max());
    let layer = |(name, colour, sum)| {
        Layer::new(name, colour, periods, |totals| {
            let cost = totals.money(sum)?;
            Some((cost.femtos() as f64 / 10_f64.powi(Money::PLACES as i32), format.text(Some(cost))))
        })
    };
    let chart = Chart {
        id: "cost-chart",
        title: format!("{} per {}", cost_heading(pricing), timeline.unit),
        slots: &timeline.slots,
        layers: [("Exact", BLUE, Sum::Cost), ("Estimated", GREY, Sum::EstimatedCost)].map(layer).into(),
        marks: Marks::StackedBars,
        axis: short_number,
    };
    chart.render("Nothing in this range has a cost.")
}

pub(super) fn tokens(timeline: &Timeline, periods: &[Option<&Totals>]) -> Markup {
    counts("tokens-chart", "Tokens", timeline, periods, &TOKENS)
}

pub(super) fn counts(
    id: &'static str,
    what: &str,
    timeline: &Timeline,
    periods: &[Option<&Totals>],
    kinds: &[Kind],
) -> Markup {
    let layer =
        |&(name, colour, of): &Kind| Layer::new(name, colour, periods, |it| Some((of(it) as f64, count(of(it)))));
    let chart = Chart {
        id,
        title: format!("{what} per {}", timeline.unit),
        slots: &timeline.slots,
        layers: kinds.iter().map(layer).collect(),
        marks: Marks::StackedBars,
        axis: short_number,
    };
    chart.render("No request in this range has these counts.")
}

pub(super) fn latencies(timeline: &Timeline, periods: &[Option<&Totals>], total: &Totals) -> Markup {
    let latency = |id, what, of: fn(&Totals) -> &Histogram| {
        let layer = |(name, colour, percent)| {
            let value = |totals: &Totals| of(totals).percentile(percent).map(|ms| (ms, millis(Some(ms))));
            Layer::new(name, colour, periods, value)
        };
        let median = of(total).percentile(50).map(|ms| format!(": median {}", millis(Some(ms))));
        let chart = Chart {
            id,
            title: format!("{what}{}", median.unwrap_or_default()),
            slots: &timeline.slots,
            layers: [("Median", BLUE, 50), ("P99", ORANGE, 99)].map(layer).into(),
            marks: Marks::Lines,
            axis: short_millis,
        };
        chart.render("No request in this range has this figure. It is measured on streams.")
    };
    html! {
        (latency("ttft-chart", "Time to first token", |totals| &totals.ttft_ms))
        (latency("tpot-chart", "Time per output token", |totals| &totals.tpot_ms))
    }
}
