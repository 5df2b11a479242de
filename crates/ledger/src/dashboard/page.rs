//! The page's frame, controls and totals. maud escapes all text that is not marked `PreEscaped`.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::query::{ALL_TIME, Query};
use super::usage::Usage;
use super::{charts, tables};
use crate::query::{Sum, Totals};
use crate::text::{UNKNOWN, count, money, percent};
use toktally_core::Pricing;

const RANGES: [&str; 6] = ["1h", "6h", "24h", "7d", "30d", ALL_TIME];
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'";

pub(super) fn usage(query: &Query, usage: &Usage, pricing: &Pricing) -> String {
    let (total, priced) = (&usage.total, !pricing.is_empty());
    frame(html! {
        (controls(query, Some(usage)))
        @if total.is_empty() {
            section.card.empty {
                h2 { "No requests match" }
                p { "The ledger has records, but none in this range with these filters." }
                p { a href={ "?since=" (ALL_TIME) } { "Show everything" } }
            }
        } @else {
            (totals(total, priced))
            (charts::tokens(&usage.series))
            .pair {
                (charts::latency("Time to first token", &usage.series, total, |totals| &totals.ttft_ms))
                (charts::latency("Time per output token", &usage.series, total, |totals| &totals.tpot_ms))
            }
            (tables::ranking("model", &usage.models, query, |query| &mut query.model, priced))
            (tables::ranking("tenant", &usage.tenants, query, |query| &mut query.tenant, priced))
            (tables::recent(&usage.recent, pricing))
            footer { "Times are UTC. Counts are exact unless marked ≈. Percentiles are within 1%." }
        }
    })
}

pub(super) fn mistake(query: &Query, mistake: &str) -> String {
    frame(html! {
        (controls(query, None))
        section.card.empty role="alert" { h2 { "Check the range and filters" } p { (mistake) } }
    })
}

pub(super) fn first_steps() -> String {
    frame(html! {
        header { (brand()) }
        section.card.empty {
            h2 { "No requests yet" }
            p { "Point a client at toktally's listening port instead of the engine's, then reload. By default:" }
            pre {
                "curl http://127.0.0.1:8080/v1/chat/completions -H 'content-type: application/json' \\\n"
                r#"  -d '{"model": "MODEL", "messages": [{"role": "user", "content": "Hello"}]}'"#
            }
            p {
                code { "toktally import" } " adds records from Envoy's access logs, and "
                code { "toktally demo --serve" } " shows this page with sample traffic."
            }
        }
    })
}

fn frame(content: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                // Or the browser asks for a favicon.
                link rel="icon" href="data:,";
                title { "toktally usage" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { (content) } }
        }
    };
    page.into_string()
}

fn brand() -> Markup {
    html! { h1 { a href="?" { "toktally" } " " span.quiet { "usage" } } }
}

fn controls(query: &Query, usage: Option<&Usage>) -> Markup {
    fn names(rows: &[(Option<String>, Totals)]) -> Vec<&str> {
        rows.iter().filter_map(|(name, _)| name.as_deref()).collect()
    }
    let apis = usage.map(|usage| usage.apis.iter().map(String::as_str).collect());
    html! {
        header {
            (brand())
            nav aria-label="Time range" {
                @for range in RANGES {
                    a href=(query.link(|query| (query.since, query.until) = (range.into(), String::new())))
                        aria-current=[(query.since == range && query.until.is_empty()).then_some("true")] { (range) }
                }
            }
        }
        form {
            label { "Since" input name="since" value=(query.since) placeholder="24h or 2026-01-31"; }
            label { "Until" input name="until" value=(query.until) placeholder="now"; }
            (choice("Model", &query.model, usage.map(|usage| names(&usage.models.rows))))
            (choice("Tenant", &query.tenant, usage.map(|usage| names(&usage.tenants.rows))))
            (choice("API", &query.api, apis))
            button { "Apply" }
        }
    }
}

fn choice(label: &str, chosen: &str, names: Option<Vec<&str>>) -> Markup {
    html! {
        label {
            (label)
            select name=(label.to_lowercase()) {
                option value="" { "All" }
                @if !chosen.is_empty() { option value=(chosen) selected { (chosen) } }
                @for name in names.into_iter().flatten().filter(|&name| name != chosen) {
                    option value=(name) { (name) }
                }
            }
        }
    }
}

fn totals(totals: &Totals, priced: bool) -> Markup {
    let more = |estimated: u128| (estimated > 0).then(|| format!("plus ≈ {} estimated", count(estimated)));
    let share = |share: Option<f64>, of: &str| Some(format!("{} {of}", percent(Some(share?))));
    let outcomes = format!("{} aborted, {} failed", count(totals[Sum::Aborted]), count(totals[Sum::Failed]));
    let uncounted = (totals[Sum::Uncounted] > 0).then(|| format!("{} without counts", count(totals[Sum::Uncounted])));
    let prompt = [share(totals.cache_hit_rate(), "from the cache"), more(totals[Sum::EstimatedPrompt])];
    let audio =
        (totals[Sum::AudioUs] > 0).then(|| format!("{:.1} minutes of audio", totals[Sum::AudioUs] as f64 / 6e7));
    let reasoning = [share(totals.reasoning_share(), "of completion"), more(totals[Sum::EstimatedReasoning])];
    let thought = if totals[Sum::KnowReasoning] > 0 { count(totals[Sum::Reasoning]) } else { UNKNOWN.into() };
    let estimated_cost = totals.money(Sum::EstimatedCost).filter(|cost| cost.femtos() > 0);
    let cost = match totals[Sum::Unpriced] {
        _ if !priced => Some("no prices are set".to_owned()),
        0 => None,
        requests => Some(format!("requests without a price: {}", count(requests))),
    };
    let cost = [cost, estimated_cost.map(|cost| format!("plus ≈ {} estimated", money(Some(cost))))];
    let cards = [
        ("Requests", count(totals[Sum::Requests]), [Some(outcomes), uncounted]),
        ("Prompt tokens", count(totals[Sum::Prompt]), prompt),
        ("Completion tokens", count(totals[Sum::Output]), [audio, more(totals[Sum::EstimatedOutput])]),
        ("Reasoning tokens", thought, reasoning),
        ("Cost", money(totals.money(Sum::Cost)), cost),
    ];
    html! {
        dl #totals {
            @for (name, figure, notes) in cards {
                .card {
                    dt { (name) }
                    dd.figure { (figure) }
                    @for note in notes.into_iter().flatten() { dd.quiet { (note) } }
                }
            }
        }
    }
}
