//! The tables: usage by model or tenant, and recent requests.

use jiff::Timestamp;
use maud::{Markup, html};

use super::query::Query;
use super::usage::Ranking;
use crate::query::{Stored, Sum, is_reasoning_exact};
use crate::text::{UNKNOWN, count, millis, money, percent};
use toktally_core::Pricing;

const MAX_ROWS: usize = 20;

/// `dimension` is "model" or "tenant", and `filter` its place in a query.
pub(super) fn ranking(
    dimension: &str,
    Ranking { rows, groups }: &Ranking,
    query: &Query,
    filter: fn(&mut Query) -> &mut String,
    priced: bool,
) -> Markup {
    let most = rows.first().map_or(0, |(_, row)| row.all_tokens()).max(1) as f64;
    html! {
        section.card id=(dimension) {
            h2 { "By " (dimension) }
            .scroll { table {
                thead { tr {
                    th.text.first { (dimension) }
                    th.text { "Tokens" }
                    @for name in ["Requests", "Aborted", "Failed", "Prompt", "Cached", "Completion", "Reasoning"] {
                        th { (name) }
                    }
                    th { "TTFT median" }
                    th { "TPOT median" }
                    @if priced { th { "Cost" } }
                } }
                tbody { @for (name, row) in rows.iter().take(MAX_ROWS) { tr {
                    td.text.name title=[name] {
                        @match name {
                            Some(name) => a href=(query.link(|query| filter(query).clone_from(name))) { (name) },
                            None => span.quiet { "(none)" },
                        }
                    }
                    td.bar { i style=(format!("width:{:.1}%", row.all_tokens() as f64 / most * 100.0)) {} }
                    @for sum in [Sum::Requests, Sum::Aborted, Sum::Failed] { td { (count(row[sum])) } }
                    td { (count(row[Sum::Prompt])) }
                    td { (percent(row.cache_hit_rate())) }
                    td { (count(row[Sum::Output])) }
                    td { (percent(row.reasoning_share())) }
                    td { (millis(row.ttft_ms.percentile(50))) }
                    td { (millis(row.tpot_ms.percentile(50))) }
                    @if priced { td { (money(row.money(Sum::Cost))) } }
                } } }
            } }
            @if rows.len() > MAX_ROWS {
                p.quiet {
                    "The first " (MAX_ROWS) " of " (count(*groups as u64)) ". "
                    code { "toktally report --by " (dimension) } " lists them all."
                }
            }
        }
    }
}

pub(super) fn recent(requests: &[Stored], pricing: &Pricing) -> Markup {
    let about = |exact: bool| if exact { "" } else { "≈ " };
    let tokens =
        |tokens: Option<u64>, exact| tokens.map_or(UNKNOWN.into(), |n| format!("{}{}", about(exact), count(n)));
    html! {
        section.card #recent {
            h2 { "Recent requests" }
            .scroll { table {
                thead { tr {
                    @for name in ["Time", "Model", "Tenant", "API", "Outcome"] { th.text { (name) } }
                    @for name in ["Prompt", "Cached", "Completion", "Reasoning", "TTFT", "Duration"] { th { (name) } }
                    @if !pricing.is_empty() { th { "Cost" } }
                } }
                tbody { @for Stored { time_us, record, .. } in requests { tr {
                    td.text.quiet title=(record.id) {
                        (Timestamp::from_microsecond(*time_us).unwrap_or_default().strftime("%b %-d %T"))
                    }
                    @for name in [&record.model, &record.tenant] {
                        td.text.name title=[name] { (name.as_deref().unwrap_or(UNKNOWN)) }
                    }
                    td.text { (record.api.as_str()) }
                    td.text {
                        span.outcome.(record.outcome.as_str()) {
                            (record.outcome.as_str())
                            @if let Some(status @ 400..) = record.status { " " (status) }
                        }
                        @if let Some(why) = &record.skipped { " " span.quiet { (why) } }
                    }
                    @for figure in [record.prompt_tokens, record.cached_tokens, record.completion_tokens] {
                        td { (tokens(figure, !record.usage_is_estimate())) }
                    }
                    td { (tokens(record.reasoning_tokens, is_reasoning_exact(record))) }
                    td { (millis(record.ttft_ms)) }
                    td { (millis(record.duration_ms)) }
                    @if !pricing.is_empty() {
                        @let cost = pricing.cost(record);
                        td { (about(!record.cost_is_estimate() || cost.is_none())) (money(cost)) }
                    }
                } } }
            } }
        }
    }
}
