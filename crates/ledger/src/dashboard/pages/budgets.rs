//! The Budgets page: who stands where under each budget, and when it resets.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use toktally_core::Money;

use super::first_steps::first_steps;
use crate::Error;
use crate::api::{ApiError, Route};
use crate::budgets::{Action, Standing, Unit};
use crate::dashboard::context::Dashboard;
use crate::dashboard::frame::Content;
use crate::dashboard::link::{Link, Page};
use crate::dashboard::table::{Column, MANY_ROWS, Role, table};
use crate::dashboard::timeline::written;
use crate::dashboard::widgets::{CostFormat, Tone, badge, counted, key_heading, linked, meter, name, notice};
use crate::query::{Key, NO_NAME, parse_parameters, time_zone};
use crate::text::{count, percent};

/// From this share on, a bar has the colour of a warning.
const NEARLY_SPENT: f64 = 0.8;

#[derive(clap::Args)]
struct Options {
    /// The most rows of each budget
    #[arg(long, value_name = "N", default_value = "10", value_parser = clap::value_parser!(u16).range(1..))]
    top: u16,
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
}

pub(in crate::dashboard) fn render(dashboard: &Dashboard<'_>, link: &Link) -> Result<Content, ApiError> {
    let options: Options = parse_parameters(link.path(), &link.query())?;
    let standings = match dashboard.api.standings() {
        Err(Error::Missing(_)) => return Ok(first_steps(dashboard).into()),
        standings => standings?,
    };
    let (mut rows, zone) = (Vec::from_iter(standings.rows()), time_zone(dashboard.pricing().time_zone())?);
    if rows.is_empty() {
        return Ok(nothing_to_show(dashboard).into());
    }
    if let Some(text) = options.search.map(|text| text.trim().to_lowercase()) {
        rows.retain(|row| row.name().unwrap_or(NO_NAME).to_lowercase().contains(&text));
    }
    let body = html! {
        @if dashboard.is_admin() {
            form.search autocomplete="off" role="search" {
                input type="search" name="search" value=[link.get("search")] placeholder="Search names" aria-label="Search names";
                button.button { "Search" }
            }
        }
        @if rows.is_empty() { (notice("No name matches", html! { p { "Nobody of that name has spent anything." } })) }
        @for rows in rows.chunk_by(|one, other| std::ptr::eq(one.budget, other.budget)) {
            (budget(dashboard, link, rows, options.top.into(), &zone))
        }
        footer {
            "Spending includes estimates. Times are in " (zone.iana_name().unwrap_or("UTC")) "."
            @if let Some(names) = standings.cut_off_at() { " A budget follows only the " (count(names as u64)) " names that have spent most." }
        }
    };
    Ok(Content::with_csv(body, Page::Budgets.link().at(Route::Budgets.path()).with("format", "csv")))
}

fn nothing_to_show(dashboard: &Dashboard<'_>) -> Markup {
    if !dashboard.is_admin() {
        return notice("No budgets", html! { p { "This tenant has no budget of its own." } });
    }
    if !dashboard.api.budgets.is_empty() {
        return notice(
            "Nothing spent",
            html! { p { "Nothing has been spent under any budget in its current period." } },
        );
    }
    let body = html! {
        p { "A budget warns or refuses when a tenant, a user or a tag has spent so much. Add one to the settings file:" }
        pre { "[[budgets]]\nper = \"tenant\"\nperiod = \"month\"\ntokens = 50_000_000" }
    };
    notice("No budgets", body)
}

/// `rows` are those of one budget, the largest spending first.
fn budget(dashboard: &Dashboard<'_>, link: &Link, rows: &[Standing<'_>], top: usize, zone: &TimeZone) -> Markup {
    let Standing { budget, range_us, .. } = rows[0];
    let costs = CostFormat::for_total(Some(Money::from_femtos(budget.limit)));
    let amount =
        |amount| if budget.unit == Unit::Cost { costs.text(Some(Money::from_femtos(amount))) } else { count(amount) };
    let unit = if budget.unit == Unit::Cost { dashboard.pricing().currency().unwrap_or_default() } else { "tokens" };
    let [since, until] = [range_us.start, range_us.end].map(|us| Timestamp::from_microsecond(us).unwrap_or_default());
    let row = |row: &Standing<'_>| {
        let share = budget.share(row.spent);
        let tone = match budget.action {
            Action::Refuse if row.spent >= budget.limit => Tone::Bad,
            _ if share >= NEARLY_SPENT => Tone::Warn,
            _ => Tone::Good,
        };
        let usage = Page::Usage.link().with_range(since, until).with_name(&budget.per, row.name());
        vec![
            linked(Some(usage), name(row.name())),
            meter(share, tone),
            html! { (percent(Some(share))) },
            html! { (amount(row.spent)) },
            html! { (amount(budget.limit.saturating_sub(row.spent))) },
            badge(if row.spent < budget.limit { Tone::Good } else { tone }, row.state()),
        ]
    };
    let per = key_heading(&budget.per);
    let columns = [
        (per.as_str(), Role::Name),
        ("", Role::Wide),
        ("Used", Role::Lead),
        ("Spent", Role::Figure),
        ("Left", Role::Figure),
        ("State", Role::Figure),
    ];
    let used_up = rows.iter().filter(|row| row.spent >= budget.limit).count();
    html! {
        section.card.budget {
            .bar {
                h2 {
                    (amount(budget.limit)) " " (unit) " per " (Key::Period(budget.period).to_string())
                    @if budget.names.is_empty() { " for each " } @else { " for a listed " } (per.to_lowercase())
                }
                span.note {
                    @if budget.action == Action::Refuse { "Refuses" } @else { "Warns" } " at the limit, which "
                    (count(used_up as u64)) " of " (count(rows.len() as u64)) " reached. Resets "
                    b { (written(range_us.end, "%b %-d, %H:%M", zone)) } ", in " (wait(until.duration_since(dashboard.now).as_secs())) "."
                }
            }
            (table(&columns.map(|(heading, role)| Column::new(heading, role)), rows.iter().take(top).map(row)))
            @if rows.len() > top {
                p.more {
                    span.note { (counted((rows.len() - top) as u64, "other")) " spent less." }
                    @if top < MANY_ROWS { a.button href=(link.with("top", MANY_ROWS).to_string()) { "Show more" } }
                }
            }
        }
    }
}

fn wait(seconds: i64) -> String {
    match seconds.max(1).unsigned_abs().div_ceil(60) {
        minutes @ ..120 => counted(minutes, "minute"),
        minutes @ ..2880 => counted(minutes / 60, "hour"),
        minutes => counted(minutes / 1440, "day"),
    }
}
