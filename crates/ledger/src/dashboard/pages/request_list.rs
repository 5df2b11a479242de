//! A table of single requests.

use jiff::tz::TimeZone;
use maud::{Markup, html};
use toktally_core::{CachedSource, Record};

use crate::dashboard::context::Dashboard;
use crate::dashboard::link::Link;
use crate::dashboard::table::{Column, Role, table};
use crate::dashboard::timeline::written;
use crate::dashboard::widgets::{CostFormat, cost_heading, linked, name, outcome};
use crate::query::{Stored, is_reasoning_exact};
use crate::text::{UNKNOWN, count, millis};

/// `request_page` is the address that each row adds its id to.
pub(super) fn request_list(
    dashboard: &Dashboard<'_>,
    requests: &[Stored],
    zone: &TimeZone,
    request_page: &Link,
) -> Markup {
    let pricing = dashboard.pricing();
    let whose = if dashboard.is_admin() { "Tenant and user" } else { "User" };
    let texts = ["Model", whose, "Outcome"].map(|heading| Column::new(heading, Role::Text));
    let figures = ["Prompt", "Cached", "Completion", "Reasoning", "TTFT", "Duration"];
    let mut columns = vec![Column::new("Time", Role::Name)];
    columns.extend(texts.into_iter().chain(figures.map(|heading| Column::new(heading, Role::Figure))));
    columns.extend((!pricing.is_empty()).then(|| Column::new(cost_heading(pricing), Role::Lead)));

    let costs = CostFormat::for_each(requests.iter().filter_map(|stored| pricing.cost(&stored.record)));
    let row = |Stored { time_us, record, .. }: &Stored| {
        let time = html! { time datetime=(record.time) { (written(*time_us, "%b %-d %H:%M:%S", zone)) } };
        let mut cells = vec![
            linked(Some(request_page.with("id", &record.id)), time),
            name(record.model.as_deref()),
            html! {
                @if dashboard.is_admin() {
                    (name(record.tenant.as_deref()))
                    @if record.user.is_some() { " " small { (name(record.user.as_deref())) } }
                } @else { (name(record.user.as_deref())) }
            },
            outcome(record),
        ];
        let times = [record.ttft_ms, record.duration_ms].map(millis);
        cells.extend(token_counts(record).into_iter().chain(times).map(|text| html! { (text) }));
        cells.push(html! { (cost(dashboard, record, costs)) });
        cells
    };
    table(&columns, requests.iter().map(row))
}

/// Prompt, cached, completion and reasoning tokens, each marked if it is an estimate.
pub(super) fn token_counts(record: &Record) -> [String; 4] {
    let is_estimate = record.usage_is_estimate();
    let counts = [
        (record.prompt_tokens, is_estimate),
        (record.cached_tokens, is_estimate || record.cached_source == CachedSource::Model),
        (record.completion_tokens, is_estimate),
        (record.reasoning_tokens, !is_reasoning_exact(record)),
    ];
    counts.map(|(tokens, is_estimate)| tokens.map_or(UNKNOWN.into(), |tokens| marked(count(tokens), is_estimate)))
}

pub(super) fn cost(dashboard: &Dashboard<'_>, record: &Record, format: CostFormat) -> String {
    let cost = dashboard.pricing().cost(record);
    marked(format.text(cost), cost.is_some() && record.cost_is_estimate())
}

fn marked(figure: String, is_estimate: bool) -> String {
    if is_estimate { format!("≈ {figure}") } else { figure }
}
