//! The presets and the form that choose a page's records, and the line that says what is chosen.

use maud::{Markup, html};
use toktally_core::internal::fields::{FIELDS, Kind};

use super::link::{Link, RANGE_PARAMETERS};
use super::range::Preset;
use super::view::View;
use super::widgets::{key_heading, name, notice};
use crate::Result;
use crate::query::{Counts, Key, NO_NAME, Selection};
use crate::text::{count, printable};

/// With more names than this, a filter is a text field that suggests the busiest.
const MAX_LISTED: usize = 1000;

/// One filter of the form.
struct Choice<'a> {
    key: Key,
    /// Its value in the page's address, if it has just one. Several are kept as they are, and removed by their chips.
    chosen: Option<&'a str>,
    names: Vec<String>,
    is_complete: bool,
}

pub(super) fn controls(view: &View<'_>) -> Result<Markup> {
    let (link, choices) = (view.link.without(&["cursor"]), choices(view)?);
    let is_in_form = |name: &str| {
        ["from", "to"].contains(&name) || choices.iter().any(|it| it.chosen.is_some() && it.key.to_string() == name)
    };
    let [from, to] = view.range.days().map_or([None, None], |days| days.map(|day| Some(day.to_string())));
    Ok(html! {
        section.card.controls aria-label="Range and filters" {
            nav.pills aria-label="Range" {
                @for (preset, word, words) in Preset::all() {
                    a href=(link.without(&RANGE_PARAMETERS).with("range", word).to_string())
                        aria-current=[(view.range.preset == Some(preset)).then_some("true")] { (words) }
                }
            }
            details.filters {
                summary { "Dates and filters" }
                form autocomplete="off" {
                    (hidden(&link.keeping(|name, _| !is_in_form(name))))
                    label { "First day" input type="date" name="from" value=[from]; }
                    label { "Last day" input type="date" name="to" value=[to]; }
                    @for choice in &choices { (choice.render()) }
                    button.button.primary { "Apply" }
                }
            }
        }
        p #applied {
            strong { (view.range.describe()) } " " span.quiet { (view.range.zone_name()) }
            @for (filter, value) in link.filters() { " " (chip(&link, filter, value)) }
        }
    })
}

/// A parameter in force, with a link that takes it away.
pub(super) fn chip(link: &Link, parameter: &str, value: &str) -> Markup {
    let rest = link.keeping(|other, its_value| (other, its_value) != (parameter, value));
    html! {
        span.chip {
            span { span.quiet { (name(Some(&parameter.replace('_', " ")))) } " " (name(Some(value))) }
            a href=(rest.to_string()) aria-label={ "Remove " (parameter) " " (value) } {}
        }
    }
}

/// The parameters that a form must send along.
pub(super) fn hidden(link: &Link) -> Markup {
    html! { @for (name, value) in link.pairs() { input type="hidden" name=(name) value=(value); } }
}

pub(super) fn nothing_matches(view: &View<'_>) -> Markup {
    let everything = view.link.keeping(|_, _| false).with("range", "all");
    let body = html! {
        p { "The ledger has requests, but none in this range with these filters." }
        p { a.button href=(everything.to_string()) { "Show everything" } }
    };
    notice("No requests match", body)
}

/// The lists have every name in the range, whatever the filters, so that one name can be changed for another.
fn choices<'a>(view: &'a View<'_>) -> Result<Vec<Choice<'a>>> {
    let claimed = ["tenant", "model", "user", "client"].into_iter().skip(usize::from(!view.dashboard.is_admin()));
    let keys = Vec::from_iter(claimed.map(Key::Field));
    let in_range = Selection { filters: Vec::new(), id: None, ..view.selection.clone() };
    let choice = |key: Key, names: Vec<String>, is_complete| {
        let values = Vec::from_iter(view.link.pairs().filter(|(name, _)| *name == key.to_string()));
        Choice {
            chosen: values.first().filter(|_| values.len() == 1).map(|(_, value)| *value),
            key,
            names,
            is_complete,
        }
    };
    let seen = |(key, counts): (&Key, Counts)| {
        let is_complete = counts.len() <= MAX_LISTED;
        let busiest = counts.into_iter().take(MAX_LISTED).map(|(name, _)| name.unwrap_or(NO_NAME.into()));
        let mut names = Vec::from_iter(busiest.filter(|name| !name.is_empty()));
        names.sort_by_cached_key(|name| (name.to_lowercase(), name.clone()));
        names.dedup();
        choice(key.clone(), names, is_complete)
    };
    let fixed = FIELDS.iter().filter_map(|field| match (field.name, field.kind) {
        ("api" | "outcome", Kind::Word(words)) => {
            Some(choice(Key::Field(field.name), words.iter().map(|word| (*word).to_owned()).collect(), true))
        }
        _ => None,
    });
    Ok(keys.iter().zip(view.snapshot.counts(&in_range, &keys)?).map(seen).chain(fixed).collect())
}

impl Choice<'_> {
    fn render(&self) -> Markup {
        let parameter = self.key.to_string();
        let unlisted = self.chosen.filter(|chosen| !self.names.iter().any(|name| name == chosen));
        html! {
            label {
                (key_heading(&self.key))
                @if self.is_complete {
                    select name=(parameter) {
                        option value="" { "All" }
                        @for name in unlisted.into_iter().chain(self.names.iter().map(String::as_str)) {
                            option value=(name) selected[self.chosen == Some(name)] { (printable(name)) }
                        }
                    }
                } @else {
                    " (top " (count(MAX_LISTED as u64)) " listed)"
                    input name=(parameter) value=[self.chosen] list={ (parameter) "-names" } placeholder="Type any name";
                    datalist id={ (parameter) "-names" } { @for name in &self.names { option value=(name) {} } }
                }
            }
        }
    }
}
