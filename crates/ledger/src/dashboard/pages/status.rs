//! The Status page: the engine, the ledger and its sinks, and how exact the figures are.

use maud::{Markup, html};

use super::exactness;
use super::first_steps::unreachable;
use crate::api::{ApiError, Route};
use crate::dashboard::context::{Dashboard, SidecarStatus};
use crate::dashboard::controls::controls;
use crate::dashboard::frame::Content;
use crate::dashboard::link::Link;
use crate::dashboard::view::{View, ViewOptions};
use crate::dashboard::widgets::{Tone, badge, capitalised, counted, name};
use crate::query::parse_parameters;

/// An engine can list hundreds of adapters.
const MAX_MODELS: usize = 20;

pub(in crate::dashboard) fn render(dashboard: &Dashboard<'_>, link: &Link) -> Result<Content, ApiError> {
    let options: ViewOptions = parse_parameters(link.path(), &link.query())?;
    let (view, sidecar) = (View::open(dashboard, link, options)?, dashboard.sidecar);
    let body = html! {
        @if !sidecar.is_ready { (unreachable(dashboard)) }
        // The engine's models may be other tenants' adapters, and the ledger's counts are everyone's.
        @if dashboard.is_admin() { .pair { (engine(sidecar)) (storage(sidecar)) } }
        @else if sidecar.is_ready { section.card #engine { .bar { h2 { "Engine" } (badge(Tone::Good, "ready")) } } }
        @if let Some(view) = &view { (controls(view)?) (exactness::render(view)?) }
        @if dashboard.is_admin() {
            footer { code { "toktally doctor --upstream " (sidecar.upstream) } " tests the engine with requests of its own." }
        }
    };
    let by_source = "api,outcome,usage_source,cached_source,reasoning_source,timing_source";
    Ok(match view {
        Some(view) => Content::with_csv(body, view.csv(Route::Report).with("by", by_source)),
        None => body.into(),
    })
}

fn fact(term: impl maud::Render, value: impl maud::Render) -> Markup {
    html! { div { dt { (term) } dd { (value) } } }
}

fn engine(sidecar: &SidecarStatus) -> Markup {
    html! {
        section.card #engine {
            .bar {
                h2 { "Engine" }
                @if sidecar.is_ready { (badge(Tone::Good, "ready")) } @else { (badge(Tone::Bad, "unreachable")) }
            }
            dl.facts {
                (fact("Address", html! { code { (sidecar.upstream) } }))
                @if let Some(engine) = &sidecar.engine {
                    (fact("Kind", html! { (name(Some(&engine.name))) " " small { (engine.summary) } }))
                    @if engine.wants_key {
                        (fact("Key", html! { (badge(Tone::Warn, "wanted")) " Set " code { "TOKTALLY_UPSTREAM_API_KEY" } "." }))
                    }
                    @for model in engine.models.iter().take(MAX_MODELS) {
                        @let counting = if model.counts_ids { "is counted" } else { "cannot be counted" };
                        (fact("Model", html! {
                            (name(Some(&model.name))) " "
                            small { "Reasoning " (counting) " from token ids. The parser is " (model.parser) "." }
                        }))
                    }
                    @if let Some(more @ 1..) = engine.models.len().checked_sub(MAX_MODELS) {
                        (fact("And", counted(more as u64, "more model")))
                    }
                }
            }
        }
    }
}

fn storage(SidecarStatus { listen, ledger, sinks, .. }: &SidecarStatus) -> Markup {
    let trouble = |number: u64, noun: &str, what: &str| {
        html! { @if number > 0 { " " (badge(Tone::Bad, &format!("{} {what}", counted(number, noun)))) } }
    };
    html! {
        section.card #sidecar {
            .bar { h2 { "toktally " (env!("CARGO_PKG_VERSION")) } }
            dl.facts {
                @if let Some(listen) = listen { (fact("Listens on", html! { code { (listen.to_string()) } })) }
                (fact("Ledger", html! {
                    (format!("{:.1} s behind", ledger.lag.as_secs_f64()))
                    (trouble(ledger.queued, "record", "waiting for the disk"))
                    (trouble(ledger.write_errors, "write", "failed"))
                    (trouble(ledger.dropped, "record", "lost"))
                }))
                @for sink in sinks {
                    (fact(capitalised(&sink.name.replace('_', " ")), html! {
                        (counted(sink.shipped, "record")) " shipped, " (counted(sink.lag.records, "record")) " waiting"
                        (trouble(sink.errors, "attempt", "failed"))
                        (trouble(sink.rejected, "record", "rejected"))
                    }))
                }
            }
        }
    }
}
