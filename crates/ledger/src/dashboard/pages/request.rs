//! The page of one request: its figures with their sources, where its time went, its record and its session.

use std::ops::ControlFlow;

use jiff::tz::TimeZone;
use maud::{Markup, html};
use toktally_core::internal::fields::{FIELDS, Kind, Value};
use toktally_core::{Record, TimingSource};

use super::exactness::{self, Figure};
use super::request_list::{cost, request_list, token_counts};
use crate::Error;
use crate::api::{ApiError, Route};
use crate::dashboard::chart::{BLUE, GREEN, GREY, ORANGE, background, swatch};
use crate::dashboard::context::Dashboard;
use crate::dashboard::frame::Content;
use crate::dashboard::link::{Link, Page};
use crate::dashboard::timeline::written;
use crate::dashboard::widgets::{CostFormat, Tile, Tone, badge, cost_heading, linked, name, outcome, prose, tiles};
use crate::query::{Key, Order, Selection, Snapshot, Stored, parse_parameters, time_zone};
use crate::text::{UNKNOWN, millis};

const SESSION_REQUESTS: usize = 50;
/// The fields whose value links to all the requests that share it.
const LINKED: [&str; 6] = ["model", "tenant", "user", "session", "client", "instance"];

#[derive(clap::Args)]
struct Options {
    #[arg(long, value_name = "ID")]
    id: String,
    #[arg(long, value_name = "NAME", value_parser = time_zone)]
    time_zone: Option<TimeZone>,
}

/// None if the caller has no such request.
pub(in crate::dashboard) fn render(dashboard: &Dashboard<'_>, link: &Link) -> Result<Option<Content>, ApiError> {
    let options: Options = parse_parameters(link.path(), &link.query())?;
    let zone = options.time_zone.map_or_else(|| time_zone(dashboard.pricing().time_zone()), Ok)?;
    let snapshot = match dashboard.api.snapshot() {
        Err(Error::Missing(_)) => return Ok(None),
        snapshot => snapshot?,
    };
    let Some(Stored { time_us, record, .. }) = find(&snapshot, options.id.trim())? else { return Ok(None) };
    let body = html! {
        p #applied {
            strong { (written(time_us, "%b %-d, %Y %H:%M:%S", &zone)) } " "
            span.quiet { (zone.iana_name().unwrap_or("UTC")) } " " (outcome(&record)) " "
            @if let Some(why) = &record.skipped { (badge(Tone::Warn, &format!("not counted: {why}"))) " " }
            code { (name(Some(&record.id))) }
        }
        (figures(dashboard, &record))
        (time_bar(&record))
        @if let Some(name) = &record.session { (session(dashboard, &snapshot, name, &record.id, &zone, link)?) }
        (fields(dashboard, &record, &all_requests(link)))
    };
    let csv = Page::Request.link().at(Route::Requests.path()).with("id", &record.id).with("format", "csv");
    Ok(Some(Content::with_csv(body, csv)))
}

/// The record that has this id as its own, or else the newest that has it as another. Clients choose those others.
fn find(snapshot: &Snapshot, id: &str) -> crate::Result<Option<Stored>> {
    let mut found = None;
    let selection = Selection { id: Some(id.to_owned()), ..Selection::default() };
    snapshot.records(&selection, Order::NewestFirst, |stored| -> crate::Result<_> {
        let is_own = stored.record.id == id;
        if is_own || found.is_none() {
            found = Some(stored);
        }
        Ok(if is_own { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(found)
}

fn session(
    dashboard: &Dashboard<'_>,
    snapshot: &Snapshot,
    session: &str,
    own_id: &str,
    zone: &TimeZone,
    link: &Link,
) -> Result<Markup, ApiError> {
    let mut selection = Selection::default();
    selection.add_typed(Key::Field("session"), session, false)?;
    let mut page = snapshot.page(&selection, None, SESSION_REQUESTS)?;
    page.records.retain(|other| other.record.id != own_id);
    Ok(html! {
        section.card #session {
            .bar {
                h2 { "Other requests of session " (name(Some(session))) }
                @if page.next.is_some() {
                    a href=(all_requests(link).with("session", session).to_string()) { "These are the newest. Show all" }
                }
            }
            @if page.records.is_empty() { p.none { "It has no others." } }
            @else { (request_list(dashboard, &page.records, zone, link)) }
        }
    })
}

fn all_requests(link: &Link) -> Link {
    link.without(&["id"]).to(Page::Requests).with("range", "all")
}

fn source(figure: &Figure, word: &str) -> Markup {
    let source = figure.source(word);
    html! { (badge(source.tone(), source.verdict)) " " (source.reason) }
}

fn figures(dashboard: &Dashboard<'_>, record: &Record) -> Markup {
    let (pricing, [prompt, cached, completion, reasoning]) = (dashboard.pricing(), token_counts(record));
    let usage = source(&exactness::USAGE, record.usage_source.as_str());
    let priced = pricing.cost(record);
    let basis = match priced {
        None if record.total_tokens().is_none() => html! { (badge(Tone::Plain, "missing")) " there are no counts" },
        None => html! { (badge(Tone::Plain, "missing")) " the model has no price" },
        Some(_) if record.cost_is_estimate() => {
            html! { (badge(Tone::Warn, "estimated")) " a count is estimated or missing" }
        }
        Some(_) => html! { (badge(Tone::Good, "exact")) " at the price of its time" },
    };
    tiles([
        Tile::new(cost_heading(pricing), cost(dashboard, record, CostFormat::for_total(priced))).note(Some(basis)),
        Tile::new("Prompt tokens", prompt).note(Some(&usage)),
        Tile::new("Cached tokens", cached).note(Some(source(&exactness::CACHED, record.cached_source.as_str()))),
        Tile::new("Completion tokens", completion).note(Some(&usage)),
        Tile::new("Reasoning tokens", reasoning)
            .note(Some(source(&exactness::REASONING, record.reasoning_source.as_str()))),
    ])
}

fn time_bar(record: &Record) -> Markup {
    let prompt = if record.timing_source == TimingSource::Proxy { "Queue and prompt" } else { "Prompt" };
    let known = [
        ("Queue", ORANGE, record.queue_ms),
        (prompt, BLUE, record.prompt_ms),
        ("Generation", GREEN, record.predicted_ms),
    ];
    let mut parts = Vec::from_iter(known.into_iter().filter_map(|(name, colour, ms)| Some((name, colour, ms?))));
    let rest = record.duration_ms.unwrap_or(0.0) - parts.iter().map(|part| part.2).sum::<f64>();
    if rest > 0.0 {
        parts.push((if parts.is_empty() { "The whole request" } else { "The rest" }, GREY, rest));
    }
    let whole_ms: f64 = parts.iter().map(|part| part.2).sum();
    html! {
        section.card #times {
            .bar {
                h2 { "Duration: " (millis(record.duration_ms)) }
                span.note { (source(&exactness::TIMES, record.timing_source.as_str())) }
            }
            @if whole_ms > 0.0 {
                .phases {
                    @for (_, colour, ms) in &parts { i style=(format!("{};width:{:.2}%", background(*colour), ms / whole_ms * 100.0)) {} }
                }
            }
            ul.legend {
                @for (name, colour, ms) in &parts { li { (swatch(*colour)) (name) " " b { (millis(Some(*ms))) } } }
                @for (name, ms) in [("First token after", record.ttft_ms), ("Per output token", record.tpot_ms)] {
                    @if ms.is_some() { li { (name) " " b { (millis(ms)) } } }
                }
            }
        }
    }
}

fn fields(dashboard: &Dashboard<'_>, record: &Record, all_requests: &Link) -> Markup {
    html! {
        section.card #record {
            .bar {
                h2 { "The record" }
                span.note { (UNKNOWN) " is unknown" @if !dashboard.is_admin() { ", or a figure of the shared cache, which needs the admin token" } "." }
            }
            dl.fields {
                @for field in FIELDS {
                    div {
                        dt { code { (field.name) } }
                        dd {
                            @match (field.get)(record) {
                                Value::Null => span.quiet { (UNKNOWN) },
                                Value::Integer(flag) if field.kind == Kind::Flag => (flag != 0),
                                Value::Integer(number) => (number),
                                Value::Real(number) => (number),
                                Value::Text(text) => {
                                    @let link = LINKED.contains(&field.name).then(|| all_requests.with(field.name, &text));
                                    (linked(link, name(Some(&text))))
                                }
                            }
                        }
                        dd.note { (prose(field.doc.trim())) }
                    }
                }
            }
        }
    }
}
