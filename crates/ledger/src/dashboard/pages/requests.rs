//! The Requests page: every selected request, newest first, a page at a time.

use maud::html;

use super::first_steps::first_steps;
use super::request_list::request_list;
use crate::api::{ApiError, LARGEST_PAGE, Route};
use crate::dashboard::context::Dashboard;
use crate::dashboard::controls::{controls, hidden, nothing_matches};
use crate::dashboard::frame::Content;
use crate::dashboard::link::{Link, Page};
use crate::dashboard::range::Preset;
use crate::dashboard::view::{View, ViewOptions};
use crate::dashboard::widgets::counted;
use crate::query::{Cursor, Key, Selection, parse_parameters};
use crate::text::count;

#[derive(clap::Args)]
struct Options {
    #[arg(long, value_name = "N", default_value = "50", value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    #[arg(long, value_name = "CURSOR")]
    cursor: Option<Cursor>,
    #[command(flatten)]
    view: ViewOptions,
}

pub(in crate::dashboard) fn render(dashboard: &Dashboard<'_>, link: &Link) -> Result<Content, ApiError> {
    let options: Options = parse_parameters(link.path(), &link.query())?;
    let Some(view) = View::open(dashboard, link, options.view)? else { return Ok(first_steps(dashboard).into()) };
    if let Some(session) = session_searched_for(&view)? {
        let mut by_session = view.link.without(&["id"]).with("session", session);
        if view.range.preset == Some(Preset::All) {
            by_session = by_session.with("range", "all");
        }
        return render(dashboard, &by_session);
    }
    let link = &view.link;
    let page = view.snapshot.page(&view.selection, options.cursor.as_ref(), options.limit.into())?;
    let outcomes = view.snapshot.counts(&view.selection, &[Key::Field("outcome")])?;
    let matches: u64 = outcomes.iter().flatten().map(|(_, requests)| requests).sum();
    let in_zone = link.keeping(|name, _| name == "time_zone");
    let body = html! {
        form.search autocomplete="off" role="search" {
            (hidden(&in_zone))
            input type="search" name="id" value=[link.get("id")] aria-label="Search by id"
                placeholder="Any id: record, request, response, trace, session";
            button.button { "Search" }
        }
        (controls(&view)?)
        @if matches == 0 { (nothing_matches(&view)) } @else {
            section.card #requests {
                .bar { h2 { (counted(matches, "request")) } span.note { "Newest first. Estimates are marked ≈." } }
                (request_list(dashboard, &page.records, &view.range.zone, &in_zone.at(Page::Request.path())))
                p.more {
                    @if options.cursor.is_some() { a.button href=(link.without(&["cursor"]).to_string()) { "Newest" } }
                    @if let Some(next) = &page.next { a.button rel="next" href=(link.with("cursor", next).to_string()) { "Older" } }
                }
            }
        }
    };
    let csv = view.csv(Route::Requests);
    if matches <= LARGEST_PAGE.into() {
        return Ok(Content::with_csv(body, csv));
    }
    let from_here = options.cursor.iter().fold(csv.with("limit", LARGEST_PAGE), |csv, it| csv.with("cursor", it));
    Ok(Content { body, csv: Some((from_here, format!("Download {} from here as CSV", count(LARGEST_PAGE)))) })
}

/// The id in the search, if it is no request's but some session's.
fn session_searched_for<'a>(view: &'a View<'_>) -> Result<Option<&'a str>, ApiError> {
    let Some(id) = &view.selection.id else { return Ok(None) };
    let mut of_session = Selection { id: None, ..view.selection.clone() };
    of_session.add_typed(Key::Field("session"), id, false)?;
    let has_any = |selection| view.snapshot.page(selection, None, 1).map(|page| !page.records.is_empty());
    Ok((!has_any(&view.selection)? && has_any(&of_session)?).then_some(id))
}
