//! Which records a query is about.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use toktally_core::internal::fields::{FIELDS, Kind};

use super::calendar::show;
use super::key::Key;
use crate::Result;
use crate::store::index::{Segment, normal_user};

/// How people see, and ask for, the records that have no value for a key.
pub const NO_NAME: &str = "(none)";

/// A record is selected if it passes every part.
#[derive(Clone, Debug)]
pub struct Selection {
    /// Requests that started at or after this.
    pub since: Option<Timestamp>,
    /// Requests that started before this.
    pub until: Option<Timestamp>,
    /// Whose hours, days and months the periods are.
    pub zone: TimeZone,
    pub filters: Vec<Filter>,
    /// Our id, or that of the request, the response or the trace.
    pub id: Option<String>,
}

/// Takes, or leaves out, the records that have one of some values for a key.
#[derive(Clone, Debug)]
pub struct Filter {
    pub key: Key,
    pub values: Vec<Option<String>>,
    pub excludes: bool,
}

impl Default for Selection {
    fn default() -> Self {
        Self { since: None, until: None, zone: TimeZone::UTC, filters: Vec::new(), id: None }
    }
}

impl Selection {
    /// Adds a value as a person typed it. Values of one key are alternatives.
    pub fn add_typed(&mut self, key: Key, typed: &str, excludes: bool) -> Result<(), String> {
        let mut values = vec![Some(if typed == NO_NAME { typed.to_owned() } else { stored_form(&key, typed)? })];
        values.extend((typed == NO_NAME).then_some(None));
        match self.filters.iter_mut().find(|filter| filter.key == key && filter.excludes == excludes) {
            Some(filter) => filter.values.extend(values),
            None => self.filters.push(Filter { key, values, excludes }),
        }
        Ok(())
    }

    /// Refuses a range with nothing in it.
    pub fn checked(self) -> Result<Self, String> {
        match self.since.zip(self.until) {
            Some((since, until)) if since >= until => Err(format!(
                "the range from {} until {} is empty: it ends before `until`, so one day is that date until the next",
                show(since, &self.zone),
                show(until, &self.zone)
            )),
            _ => Ok(self),
        }
    }

    /// Each part that is set, in words: "since ...", "tenant acme", "not client bench".
    pub fn describe(&self) -> Vec<String> {
        let ends = [("since", self.since), ("until", self.until)];
        let ends = ends.into_iter().filter_map(|(word, time)| Some(format!("{word} {}", show(time?, &self.zone))));
        let filters = self.filters.iter().map(|Filter { key, values, excludes }| {
            let mut names: Vec<_> = values.iter().map(|value| value.as_deref().unwrap_or(NO_NAME)).collect();
            names.dedup();
            format!("{}{key} {}", if *excludes { "not " } else { "" }, names.join(" or "))
        });
        ends.chain(filters).chain(self.id.iter().map(|id| format!("id {id}"))).collect()
    }

    pub(crate) fn range_us(&self) -> Range<i64> {
        self.since.map_or(i64::MIN, Timestamp::as_microsecond)..self.until.map_or(i64::MAX, Timestamp::as_microsecond)
    }

    /// The rows of a segment that are in the range and pass the filters, and `also`. The id is left to the caller.
    pub(super) fn rows(&self, segment: &Segment<'_>, also: Option<&Filter>) -> Result<Vec<usize>> {
        let mut rows: Vec<usize> = (0..segment.extent.records).collect();
        for Filter { key, values, excludes } in also.into_iter().chain(&self.filters) {
            // No record has a period for a name.
            let Some(names) = key.names(segment)? else { return Ok(Vec::new()) };
            let is_listed = |name: Option<&str>| values.iter().any(|value| value.as_deref() == name);
            let passes: Vec<bool> = names.by_code.iter().map(|name| is_listed(name.as_deref()) != *excludes).collect();
            rows.retain(|&row| passes[names.column.codes[row] as usize]);
        }
        let range = self.range_us();
        let is_all_in_range = range.contains(&segment.extent.first_us) && range.contains(&segment.extent.last_us);
        if !rows.is_empty() && !is_all_in_range {
            let time_us = segment.times_us()?;
            rows.retain(|&row| range.contains(&time_us(row)));
        }
        Ok(rows)
    }
}

/// Names are exact, but for e-mail addresses. Fixed words may be in any letter case, and an unknown one is an error.
fn stored_form(key: &Key, typed: &str) -> Result<String, String> {
    let field = match key {
        Key::Field("user") => return Ok(normal_user(typed).into_owned()),
        Key::Field(name) => FIELDS.iter().find(|field| field.name == *name),
        Key::Tag(_) => None,
        Key::Period(_) => return Err(format!("{key} is not a filter; give the range with since and until")),
    };
    let words = match field.map(|field| field.kind) {
        Some(Kind::Word(words)) => words,
        Some(Kind::Flag) => &["true", "false"],
        _ => return Ok(typed.to_owned()),
    };
    let word = crate::text::plain_key(typed.trim());
    if words.contains(&word.as_str()) {
        Ok(word)
    } else {
        Err(format!("{typed:?} is no {key}; write one of {}", words.join(", ")))
    }
}
