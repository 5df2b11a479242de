//! What records are grouped and filtered by.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::calendar::Period;
use crate::Result;
use crate::store::index::{Column, Segment, UNAUTHORIZED};

/// The fields of a record that are keys. Each must be a column of names in the index.
const FIELDS: [&str; 15] = [
    "model",
    "tenant",
    "user",
    "session",
    "client",
    "instance",
    "api",
    "outcome",
    "finish_reason",
    "cut_in_thought",
    "served_model",
    "usage_source",
    "cached_source",
    "reasoning_source",
    "timing_source",
];
pub(crate) const PERIODS: [(&str, Period); 4] =
    [("hour", Period::Hour), ("day", Period::Day), ("week", Period::Week), ("month", Period::Month)];

/// Made by parsing its name: `user`, `tag:department`, `day`.
#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Field(&'static str),
    Tag(String),
    Period(Period),
}

/// A row's value for one key. Periods sort by their start, and names by their text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    /// 0 unless the key is a period.
    pub start_us: i64,
    pub text: Option<String>,
}

/// A column of a segment, and the key's value for each of its codes.
pub(super) struct Names<'a> {
    pub column: &'a Column,
    pub by_code: Vec<Option<Cow<'a, str>>>,
}

impl Names<'_> {
    /// The codes that these rows have, each with its name and its number of rows.
    pub(super) fn of_rows(&self, rows: &[usize]) -> impl Iterator<Item = (usize, Option<&str>, u64)> {
        let mut counts = vec![0; self.by_code.len()];
        rows.iter().for_each(|&row| counts[self.column.codes[row] as usize] += 1);
        let used = counts.into_iter().enumerate().filter(|(_, count)| *count > 0);
        used.map(|(code, count)| (code, self.by_code[code].as_deref(), count))
    }
}

impl Key {
    /// Every key but the tags.
    pub(crate) fn built_in() -> impl Iterator<Item = Self> {
        FIELDS.into_iter().map(Self::Field).chain(PERIODS.map(|(_, period)| Self::Period(period)))
    }

    /// The keys in their order, without repeats.
    pub(super) fn distinct(keys: &[Self]) -> Vec<Self> {
        let firsts = keys.iter().enumerate().filter(|&(place, key)| !keys[..place].contains(key));
        firsts.map(|(_, key)| key.clone()).collect()
    }

    /// None for a period.
    pub(super) fn names<'a>(&self, segment: &'a Segment<'_>) -> Result<Option<Names<'a>>> {
        let (column, tag) = match self {
            Self::Field(name) => (segment.column(name)?, None),
            Self::Tag(key) => (segment.column("tags")?, Some(key)),
            Self::Period(_) => return Ok(None),
        };
        let value = |name: Option<&'a str>| match (name?, tag) {
            (tags, Some(key)) if tags != UNAUTHORIZED => tag_value(tags, key).map(Cow::Owned),
            (name, _) => Some(name.into()),
        };
        Ok(Some(Names { column, by_code: column.names().map(value).collect() }))
    }
}

/// The tag of that key, or else of one that differs in letter case alone.
fn tag_value(json: &str, key: &str) -> Option<String> {
    let mut tags: BTreeMap<String, String> = serde_json::from_str(json).ok()?;
    tags.remove(key).or_else(|| tags.into_iter().find(|(other, _)| other.eq_ignore_ascii_case(key)).map(|tag| tag.1))
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((kind, tag)) = text.trim().split_once(':')
            && kind.eq_ignore_ascii_case("tag")
            && !tag.trim().is_empty()
        {
            return Ok(Self::Tag(tag.trim().to_owned()));
        }
        let word = crate::text::plain_key(text.trim());
        let field = FIELDS.into_iter().find(|name| *name == word).map(Self::Field);
        let period = PERIODS.into_iter().find(|(name, _)| *name == word).map(|(_, period)| Self::Period(period));
        field.or(period).ok_or_else(|| {
            let periods = PERIODS.map(|(name, _)| name).join(", ");
            format!("{text:?} is not a key; write {}, {periods} or tag:KEY", FIELDS.join(", "))
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Field(name) => f.write_str(name),
            Self::Tag(key) => write!(f, "tag:{key}"),
            Self::Period(period) => f.write_str(PERIODS.iter().find(|it| it.1 == *period).map_or("period", |it| it.0)),
        }
    }
}
