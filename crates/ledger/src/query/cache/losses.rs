//! Who loses the most by changing an earlier part of a prompt.

use std::borrow::Cow;
use std::collections::HashMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use jiff::tz::TimeZone;

use crate::Result;
use crate::query::group_index::GroupIndex;
use crate::query::key::Key;
use crate::store::index::Segment;

/// What one client or session lost to one kind of change.
pub(crate) struct Loss {
    pub name: Option<String>,
    /// The `prompt_change` of the request that lost the most. The others may name another message.
    pub change: String,
    pub requests: u64,
    pub tokens: u64,
}

/// Takes `count` for each segment, and then `top`.
pub(super) struct Losses<'a> {
    names: GroupIndex<'a>,
    changes: GroupIndex<'a>,
    kinds: IndexSet<String, RandomState>,
    /// For each of `changes`, its place in `kinds`.
    kind_of_change: Vec<usize>,
    /// By the numbers of the name and of the kind.
    sums: HashMap<(usize, usize), LossSums, RandomState>,
}

#[derive(Default)]
struct LossSums {
    requests: u64,
    tokens: u64,
    largest: u64,
    change_of_largest: usize,
}

impl<'a> Losses<'a> {
    pub(super) fn by(field: &'static str, zone: &'a TimeZone) -> Self {
        let [names, changes] = [field, "prompt_change"].map(|field| GroupIndex::new(&[Key::Field(field)], zone));
        Self { names, changes, kinds: IndexSet::default(), kind_of_change: Vec::new(), sums: HashMap::default() }
    }

    /// Each of `rows` has a `prompt_change`, and lost tokens.
    pub(super) fn count(&mut self, segment: &Segment<'_>, rows: &[usize]) -> Result<()> {
        let (names, changes) = (self.names.assign(segment, rows)?, self.changes.assign(segment, rows)?);
        for change in self.kind_of_change.len()..self.changes.len() {
            let text = self.changes.text(change, 0).unwrap_or_default();
            self.kind_of_change.push(self.kinds.insert_full(kind(&text).to_owned()).0);
        }
        let lost = segment.column("lost_tokens")?;
        for ((&row, name), change) in rows.iter().zip(names).zip(changes) {
            let sums = self.sums.entry((name, self.kind_of_change[change])).or_default();
            let tokens = lost.number(row).unwrap_or(0);
            (sums.requests, sums.tokens) = (sums.requests + 1, sums.tokens.saturating_add(tokens));
            if tokens > sums.largest {
                (sums.largest, sums.change_of_largest) = (tokens, change);
            }
        }
        Ok(())
    }

    /// The largest first.
    pub(super) fn top(self, count: usize) -> Vec<Loss> {
        type Entry<'e> = (&'e (usize, usize), &'e LossSums);
        let words = |&(name, kind): &(usize, usize)| (self.names.text(name, 0), &self.kinds[kind]);
        let order = |one: &Entry<'_>, other: &Entry<'_>| {
            other.1.tokens.cmp(&one.1.tokens).then_with(|| words(one.0).cmp(&words(other.0)))
        };
        let mut entries = Vec::from_iter(&self.sums);
        if count < entries.len() {
            entries.select_nth_unstable_by(count, order);
            entries.truncate(count);
        }
        entries.sort_unstable_by(order);
        let loss = |(&(name, _), sums): Entry<'_>| Loss {
            name: self.names.text(name, 0).map(Cow::into_owned),
            change: self.changes.text(sums.change_of_largest, 0).unwrap_or_default().into_owned(),
            requests: sums.requests,
            tokens: sums.tokens,
        };
        entries.into_iter().map(loss).collect()
    }
}

/// A `prompt_change` without its message's number.
pub(super) fn kind(change: &str) -> &str {
    change.split(' ').next().unwrap_or(change)
}
