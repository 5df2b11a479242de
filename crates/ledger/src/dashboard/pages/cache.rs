//! The Cache page: the parts of the prompt tokens over time, the hit rate by cache size, and who loses most and why.

use maud::{Markup, html};
use plotters::style::RGBColor;

use super::first_steps::first_steps;
use super::usage_charts::{self, Kind};
use crate::api::{ApiError, Route};
use crate::cache::{SIZES, Totals, Verdict};
use crate::dashboard::chart::{BLUE, Chart, GREEN, GREY, Layer, Marks, ORANGE, RED, short_number, swatch};
use crate::dashboard::context::Dashboard;
use crate::dashboard::controls::{controls, nothing_matches};
use crate::dashboard::frame::Content;
use crate::dashboard::link::{Link, Page};
use crate::dashboard::table::{Column, Role, table};
use crate::dashboard::timeline::Timeline;
use crate::dashboard::view::{View, ViewOptions};
use crate::dashboard::widgets::{Tile, Tone, badge, counted, key_heading, linked, meter, name, prose, tiles};
use crate::query::{CacheOptions, CacheReport, Grouping, Key, Loss, Sum, advice, parse_parameters};
use crate::text::{count, percent, share};

const LOSERS: usize = 5;

/// The name, colour and meaning of each of [`Totals::parts`].
const PARTS: [(&str, RGBColor, &str); 5] = [
    ("Cached", GREEN, "served from the cache"),
    ("Missed", ORANGE, "reusable, but evicted or elsewhere"),
    ("Lost", RED, "after a change to the prompt"),
    ("New", BLUE, "not seen before"),
    ("Unexplained", GREY, "not seen by the model"),
];

pub(in crate::dashboard) fn render(dashboard: &Dashboard<'_>, link: &Link) -> Result<Content, ApiError> {
    let options: ViewOptions = parse_parameters(link.path(), &link.query())?;
    let Some(view) = View::open(dashboard, link, options)? else { return Ok(first_steps(dashboard).into()) };
    let timeline = Timeline::of(&view)?;
    let (content, route) = match dashboard.is_admin() {
        true => (explained(&view, &timeline)?, Route::Cache),
        false => (own_hits(&view, &timeline)?, Route::Report),
    };
    let body = html! { (controls(&view)?) (content.unwrap_or_else(|| nothing_matches(&view))) };
    Ok(Content::with_csv(body, view.csv(route).with("by", Key::Period(timeline.report_period()))))
}

/// For a viewer: only the counts that the tenant's own report has.
fn own_hits(view: &View<'_>, timeline: &Timeline) -> crate::Result<Option<Markup>> {
    const KINDS: [Kind; 2] = [
        ("Cached", GREEN, |totals| totals[Sum::Cached]),
        ("Not cached", BLUE, |totals| totals[Sum::PromptWithCached] - totals[Sum::Cached]),
    ];
    let over_time = Grouping { keys: vec![Key::Period(timeline.period)], ..Grouping::default() };
    let [table] = view.snapshot.tables(&view.selection, view.dashboard.pricing(), [&over_time])?;
    let periods = timeline.align(table.rows.iter().map(|row| (row.labels[0].start_us, &row.totals)));
    let parts = KINDS.map(|(name, colour, of)| Tile::new(name, count(of(&table.total))).badge(Some(swatch(colour))));
    Ok((!table.total.is_empty()).then(|| {
        html! {
            (tiles([Tile::new("Hit rate", percent(table.total.cache_hit_rate()))].into_iter().chain(parts)))
            (usage_charts::counts("parts-chart", "Prompt tokens", timeline, &periods, &KINDS))
            footer {
                "These are the requests with an exact cached count. Why the rest was not cached needs the admin token, "
                "since all tenants share the cache."
            }
        }
    }))
}

fn explained(view: &View<'_>, timeline: &Timeline) -> crate::Result<Option<Markup>> {
    let options = CacheOptions::by(Key::Period(timeline.period), LOSERS);
    let report = CacheReport::new(&view.snapshot, view.selection.clone(), &options)?;
    if report.rows.is_empty() {
        return Ok(None);
    }
    let total = &report.total;
    let periods = timeline.align(report.rows.iter().map(|(labels, totals)| (labels[0].start_us, totals)));
    let layer = |(place, (name, colour, _)): (usize, (&str, RGBColor, &str))| {
        Layer::new(name, colour, &periods, |totals| {
            let tokens = totals.parts()[place].1;
            Some((tokens as f64, count(tokens)))
        })
    };
    let chart = Chart {
        id: "parts-chart",
        title: format!("Prompt tokens per {}", timeline.unit),
        slots: &timeline.slots,
        layers: PARTS.into_iter().enumerate().map(layer).collect(),
        marks: Marks::StackedBars,
        axis: short_number,
    };
    let tile = |((name, colour, meaning), (_, tokens)): ((&str, RGBColor, &str), (&str, u64))| {
        let tile = Tile::new(name, percent(share(tokens, total.prompt))).badge(Some(swatch(colour)));
        tile.note(Some(counted(tokens, "token"))).note(Some(meaning))
    };
    let shown_parts = if total.unexplained > 0 { 5 } else { 4 };
    let advice = advice::advice(&report);
    Ok(Some(html! {
        (tiles(PARTS.into_iter().zip(total.parts()).take(shown_parts).map(tile)))
        (chart.render("No request in this range has a cached count. The Status page says how to get one."))
        .pair {
            (curve(total))
            section.card #advice {
                .bar { h2 { "What to do" } }
                @if advice.is_empty() { p.none { "There is no advice for these requests." } }
                ul.advice { @for line in &advice { li { (prose(line)) } } }
            }
        }
        .pair { (losers(view, "client", &report.clients)) (losers(view, "session", &report.sessions)) }
        footer { @for note in advice::notes(&report) { (note.trim_end_matches('.')) ". " } }
    }))
}

fn curve(total: &Totals) -> Markup {
    let sizes = SIZES.iter().map(|size| if *size == 1.0 { "Today's".to_owned() } else { format!("{size} ×") });
    let hits = total.curve.by_size.into_iter().chain([total.curve.reusable]);
    let (tone, verdict) = match total.verdict() {
        Verdict::Agrees => (Tone::Good, "agrees with the engine"),
        Verdict::Unchecked => (Tone::Plain, "unchecked"),
        Verdict::Off => (Tone::Bad, "off"),
    };
    html! {
        section.card #curve {
            .bar { h2 { "Modelled hit rate by cache size" } (badge(tone, verdict)) }
            @if total.modelled_prompt == 0 { p.none { "The model has seen none of these requests. It needs vLLM's token ids." } } @else {
                @if total.verdict() != Verdict::Off {
                    dl.curve {
                        @for (size, tokens) in sizes.chain(["No limit".to_owned()]).zip(hits) {
                            @let rate = share(tokens, total.modelled_prompt);
                            dt { (size) }
                            dd { (meter(rate.unwrap_or(0.0), if size == "Today's" { Tone::Good } else { Tone::Plain })) b { (percent(rate)) } }
                        }
                    }
                }
                p.note { (prose(&advice::check(total))) }
            }
        }
    }
}

fn losers(view: &View<'_>, field: &'static str, losses: &[Loss]) -> Markup {
    let key = Key::Field(field);
    let row = |loss: &Loss| {
        let requests = view.link.to(Page::Requests).with_name(&key, loss.name.as_deref());
        vec![
            linked(Some(requests), name(loss.name.as_deref())),
            name(Some(&loss.change)),
            html! { (count(loss.requests)) },
            html! { (count(loss.tokens)) },
        ]
    };
    let columns = [
        Column::new(key_heading(&key), Role::Name),
        Column::new("What changes", Role::Text),
        Column::new("Times", Role::Figure),
        Column::new("Lost tokens", Role::Lead),
    ];
    html! {
        section.card id={ (field) "-losses" } {
            .bar { h2 { "The " (field) "s that lose the most" } }
            @if losses.is_empty() { p.none { "No change to a prompt lost any tokens." } }
            @else { (table(&columns, losses.iter().map(row))) }
        }
    }
}
