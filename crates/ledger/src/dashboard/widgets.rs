//! Small parts that several pages use.

use maud::{Markup, html};
use toktally_core::{Money, Outcome, Pricing, Record};

use super::link::Link;
use crate::query::{Key, NO_NAME};
use crate::text::{UNKNOWN, count, places_for, printable, rounded};

/// A headline figure.
pub(super) struct Tile {
    name: String,
    figure: Markup,
    /// Beside the name.
    badge: Option<Markup>,
    notes: Vec<Markup>,
}

impl Tile {
    pub(super) fn new(name: impl Into<String>, figure: impl maud::Render) -> Self {
        Self { name: name.into(), figure: figure.render(), badge: None, notes: Vec::new() }
    }

    pub(super) fn badge(self, badge: Option<Markup>) -> Self {
        Self { badge, ..self }
    }

    pub(super) fn note(mut self, note: Option<impl maud::Render>) -> Self {
        self.notes.extend(note.map(|note| note.render()));
        self
    }
}

pub(super) fn tiles(tiles: impl IntoIterator<Item = Tile>) -> Markup {
    html! {
        dl #totals {
            @for Tile { name, figure, badge, notes } in tiles {
                .card {
                    dt { span { (name) } @if let Some(badge) = badge { " " (badge) } }
                    dd.figure { (figure) }
                    @for note in notes { dd.note { (note) } }
                }
            }
        }
    }
}

/// Writes all the costs of one column with the same decimal places.
#[derive(Clone, Copy)]
pub(super) struct CostFormat {
    places: u32,
}

impl CostFormat {
    /// With the places that `report` gives a column of this total.
    pub(super) fn for_total(total: Option<Money>) -> Self {
        Self { places: places_for(total.unwrap_or_default()) }
    }

    /// With the places that the smallest costs need, within reason.
    pub(super) fn for_each(costs: impl IntoIterator<Item = Money>) -> Self {
        Self { places: costs.into_iter().map(places_for).max().unwrap_or(2).min(6) }
    }

    /// A cost that is not 0 never reads as 0.
    pub(super) fn text(self, cost: Option<Money>) -> String {
        let Some(cost) = cost else { return UNKNOWN.into() };
        let smallest = Money::from_femtos(10_u128.pow(Money::PLACES - self.places));
        if cost.femtos() > 0 && cost.femtos() * 2 < smallest.femtos() {
            return format!("<{}", rounded(smallest, self.places));
        }
        let text = rounded(cost, self.places);
        let grouped = |(whole, places): (&str, &str)| Some(format!("{}.{places}", count(whole.parse::<u128>().ok()?)));
        text.split_once('.').and_then(grouped).unwrap_or(text)
    }
}

/// "Cost (EUR)"
pub(super) fn cost_heading(pricing: &Pricing) -> String {
    pricing.currency().map_or("Cost".to_owned(), |currency| format!("Cost ({currency})"))
}

/// "Finish reason"
pub(super) fn key_heading(key: &Key) -> String {
    match key {
        Key::Field("api") => "API".to_owned(),
        Key::Tag(tag) => capitalised(&printable(tag)),
        _ => capitalised(&key.to_string().replace('_', " ")),
    }
}

pub(super) fn capitalised(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}

/// Text that a client chose. It cannot change the direction of what stands beside it.
pub(super) fn name(text: Option<&str>) -> Markup {
    html! { @if let Some(text) = text { bdi { (printable(text)) } } @else { span.quiet { (NO_NAME) } } }
}

pub(super) fn linked(link: Option<Link>, content: impl maud::Render) -> Markup {
    html! { @if let Some(link) = link { a href=(link.to_string()) { (content) } } @else { (content) } }
}

/// A count that links to the requests behind it, if there are any.
pub(super) fn request_count(requests: impl Into<u128>, link: Option<Link>) -> Markup {
    let requests = requests.into();
    html! { @if requests == 0 { span.quiet { "0" } } @else { (linked(link, count(requests))) } }
}

/// "1 request", "2 requests"
pub(super) fn counted(number: impl Into<u128>, noun: &str) -> String {
    let number = number.into();
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Good,
    Warn,
    Bad,
    Plain,
}

impl Tone {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
            Self::Plain => "plain",
        }
    }
}

pub(super) fn badge(tone: Tone, text: &str) -> Markup {
    html! { span.badge.(tone.class()) { (text) } }
}

pub(super) fn outcome(record: &Record) -> Markup {
    let tone = match record.outcome {
        Outcome::Completed => Tone::Good,
        Outcome::Aborted => Tone::Warn,
        _ => Tone::Bad,
    };
    let status = record.status.filter(|status| *status >= 400).map(|status| format!(" {status}"));
    badge(tone, &format!("{}{}", record.outcome.as_str(), status.unwrap_or_default()))
}

/// A bar that is filled to a share between 0 and 1. The figure stands beside it, so it is only decoration.
pub(super) fn meter(share: f64, tone: Tone) -> Markup {
    html! { span.meter.(tone.class()) { i style=(format!("width:{:.1}%", share.clamp(0.0, 1.0) * 100.0)) {} } }
}

/// The rise or fall from `before`. None where there is nothing to compare.
pub(super) fn change(now: u128, before: u128) -> Option<Markup> {
    let percent = (now as f64 / before as f64 - 1.0) * 100.0;
    let text = match before {
        0 if now == 0 => return None,
        0 => "new".to_owned(),
        _ if percent >= 999.5 => format!("×{}", count(now / before)),
        _ if percent.abs() < 0.5 => "±0%".to_owned(),
        _ => format!("{percent:+.0}%").replace('-', "−"),
    };
    Some(html! { span.change { (text) } })
}

/// A message that was written for a terminal, with `code` set as code.
pub(super) fn prose(text: &str) -> Markup {
    html! {
        @for (place, part) in printable(text).split('`').enumerate() {
            @if place % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// In place of a page's content.
pub(super) fn notice(title: &str, body: Markup) -> Markup {
    html! { section.card.notice { h2 { (title) } (body) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_of_costs_has_one_number_of_places_and_hides_no_cost() {
        let format = CostFormat::for_total("1240".parse().ok());
        let shown = ["1234.5", "1.04", "0.988", "0.004", "0"].map(|cost| format.text(cost.parse().ok()));
        assert_eq!(shown, ["1,234.50", "1.04", "0.99", "<0.01", "0.00"]);
    }
}
