//! Numbering the groups that records fall into.

use std::borrow::Cow;
use std::cmp::Ordering;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use jiff::tz::TimeZone;
use smallvec::SmallVec;

use super::key::{Key, Label};
use super::name_set::{MAX_NAMES, NameSet};
use crate::Result;
use crate::store::index::Segment;

/// Gives each combination of the keys' values a number, counting from 0.
/// A scan calls `assign` for each segment, and keeps its sums in a list by those numbers.
pub(super) struct GroupIndex<'a> {
    zone: &'a TimeZone,
    keys: Vec<KeyValues>,
    /// The numbers of each group's values. Unused with one key, where a value's number is that of its group.
    combinations: IndexSet<SmallVec<[usize; 2]>, RandomState>,
}

/// The values of one key so far. Only one of the two sets is in use.
struct KeyValues {
    key: Key,
    names: NameSet,
    period_starts_us: IndexSet<i64, RandomState>,
}

impl<'a> GroupIndex<'a> {
    pub(super) fn new(keys: &[Key], zone: &'a TimeZone) -> Self {
        let values = |key: &Key| KeyValues {
            key: key.clone(),
            names: NameSet::default(),
            period_starts_us: IndexSet::default(),
        };
        Self { zone, keys: keys.iter().map(values).collect(), combinations: IndexSet::default() }
    }

    pub(super) fn len(&self) -> usize {
        match &self.keys[..] {
            [only] => only.names.len() + only.period_starts_us.len(),
            _ => self.combinations.len(),
        }
    }

    /// Whether it holds more than a sidecar can spare.
    pub(super) fn is_large(&self) -> bool {
        self.len() >= MAX_NAMES || self.keys.iter().any(|values| values.names.is_large())
    }

    /// The group of each of these rows.
    pub(super) fn assign(&mut self, segment: &Segment<'_>, rows: &[usize]) -> Result<Vec<usize>> {
        let numbers = self.keys.iter_mut().map(|values| values.numbers(segment, rows, self.zone));
        let mut numbers = numbers.collect::<Result<Vec<_>>>()?;
        if numbers.is_empty() && !rows.is_empty() {
            self.combinations.insert(SmallVec::new());
            return Ok(vec![0; rows.len()]);
        }
        if numbers.len() == 1 {
            return Ok(numbers.swap_remove(0));
        }
        let mut combination = SmallVec::<[usize; 2]>::new();
        let group_of = |index: usize| {
            combination.clear();
            combination.extend(numbers.iter().map(|key| key[index]));
            let known = self.combinations.get_index_of(&combination);
            known.unwrap_or_else(|| self.combinations.insert_full(combination.clone()).0)
        };
        Ok((0..rows.len()).map(group_of).collect())
    }

    /// A group's value for the key at `place`.
    pub(super) fn text(&self, group: usize, place: usize) -> Option<Cow<'_, str>> {
        let (values, number) = self.value(group, place);
        match values.key {
            Key::Period(period) => period.label(values.period_starts_us[number], self.zone).map(Cow::Owned),
            _ => values.names.name(number).map(Cow::Borrowed),
        }
    }

    pub(super) fn labels(&self, group: usize) -> Vec<Label> {
        let label = |place| {
            let (values, number) = self.value(group, place);
            let start_us = values.period_starts_us.get_index(number).copied().unwrap_or(0);
            Label { start_us, text: self.text(group, place).map(Cow::into_owned) }
        };
        (0..self.keys.len()).map(label).collect()
    }

    /// Orders two groups as their [`labels`](Self::labels) would, without making those.
    pub(super) fn compare(&self, one: usize, other: usize) -> Ordering {
        let label = |group: usize, place: usize| {
            let (values, number) = self.value(group, place);
            match values.key {
                Key::Period(_) => (values.period_starts_us[number], None),
                _ => (0, values.names.name(number)),
            }
        };
        let places = 0..self.keys.len();
        places.clone().map(|place| label(one, place)).cmp(places.map(|place| label(other, place)))
    }

    fn value(&self, group: usize, place: usize) -> (&KeyValues, usize) {
        (&self.keys[place], if self.keys.len() == 1 { group } else { self.combinations[group][place] })
    }
}

impl KeyValues {
    /// The number of each row's value. A name is hashed once for the segment, and a period once for a run of rows.
    fn numbers(&mut self, segment: &Segment<'_>, rows: &[usize], zone: &TimeZone) -> Result<Vec<usize>> {
        if let Key::Period(period) = self.key {
            let (time_us, mut current, mut number) = (segment.times_us()?, 0..0, 0);
            let number_of = |&row: &usize| {
                if !current.contains(&time_us(row)) {
                    current = period.around(time_us(row), zone);
                    number = self.period_starts_us.insert_full(current.start).0;
                }
                number
            };
            return Ok(rows.iter().map(number_of).collect());
        }
        let Some(names) = self.key.names(segment)? else { unreachable!("only a period has no names") };
        let mut by_code = vec![0; names.by_code.len()];
        for (code, name, _) in names.of_rows(rows) {
            by_code[code] = self.names.number(name);
        }
        Ok(rows.iter().map(|&row| by_code[names.column.codes[row] as usize]).collect())
    }
}
