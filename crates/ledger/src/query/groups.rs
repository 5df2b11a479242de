//! Gathering records into the rows of a table.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};

use jiff::tz::TimeZone;
use toktally_core::{Money, Record};

use super::figures::{Addend, Sort};
use super::group_index::GroupIndex;
use super::key::{Key, Label};
use super::selection::NO_NAME;
use super::totals::Totals;
use crate::Result;
use crate::store::index::Segment;

/// A top N keeps whole totals, of some 700 bytes, for only this many groups. There can be a million sessions.
const MAX_TOTALS_FOR_TOP: usize = if cfg!(test) { 8 } else { 20_000 };

/// The most whole totals that a query inside a sidecar may hold.
const LARGE_TOTALS: usize = if cfg!(test) { 1000 } else { 25_000 };

/// Which rows a table has, and in what order.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    pub keys: Vec<Key>,
    pub sort: Sort,
    pub reverse: bool,
    /// Keep this many rows, and add the rest up as `others`.
    pub top: Option<usize>,
    /// Only the groups with such a name get a row. The rest are added up as `others` too.
    pub search: Option<Search>,
}

/// Groups without a name go by [`NO_NAME`].
#[derive(Clone, Debug)]
pub enum Search {
    /// Text in lower case, which a name has in any case.
    Containing(String),
    OneOf(HashSet<String>),
}

impl Search {
    fn finds(&self, name: &str) -> bool {
        match self {
            Self::Containing(text) => name.to_lowercase().contains(text),
            Self::OneOf(names) => names.contains(name),
        }
    }
}

#[derive(Default)]
pub struct Table {
    pub rows: Vec<Row>,
    /// The totals of the groups that are not in `rows`, and how many those are.
    pub others: Totals,
    pub other_groups: usize,
    pub total: Totals,
}

pub struct Row {
    /// One for each key.
    pub labels: Vec<Label>,
    pub totals: Totals,
}

/// A table in the making. For each segment the scan calls `assign`, and then `count` and `count_latencies`. If
/// `needs_another_scan` after the last, it does so again with the rows whose group `is_late`, in the `late_segments`.
/// Then it calls `finish`.
pub(super) struct Groups<'a> {
    grouping: &'a Grouping,
    index: GroupIndex<'a>,
    /// For each group, its place in `totals`. Place 0 is shared by the groups that have none of their own.
    places: Vec<usize>,
    totals: Vec<Totals>,
    /// The groups that the search finds, or all without a search.
    found: Vec<usize>,
    /// In a top N by a plain sum: that sum for each group, which says whose totals are wanted.
    ranking: Option<(Addend, Vec<u128>)>,
    /// For each group, the first and the last segment that has it, counting the segments of the scan from 0.
    spans: Vec<[u32; 2]>,
    /// The totals from this place on are filled by the second scan. The first has counted their records in place 0.
    first_late_place: usize,
}

impl<'a> Groups<'a> {
    pub(super) fn new(grouping: &'a Grouping, zone: &'a TimeZone) -> Self {
        Self {
            grouping,
            index: GroupIndex::new(&grouping.keys, zone),
            places: Vec::new(),
            totals: vec![Totals::default()],
            found: Vec::new(),
            ranking: grouping.top.and(grouping.sort.addend()).map(|addend| (addend, Vec::new())),
            spans: Vec::new(),
            first_late_place: usize::MAX,
        }
    }

    /// The group of each of these rows. `number` counts the segments of the scan.
    pub(super) fn assign(&mut self, number: u32, segment: &Segment<'_>, rows: &[usize]) -> Result<Vec<usize>> {
        let groups = self.index.assign(segment, rows)?;
        (self.places.len()..self.index.len()).for_each(|group| self.add_group(group));
        if self.ranking.is_some() {
            self.spans.resize(self.index.len(), [number; 2]);
            groups.iter().for_each(|&group| self.spans[group][1] = number);
        }
        Ok(groups)
    }

    #[inline]
    pub(super) fn count(&mut self, group: usize, record: &Record, cost: Option<Money>) {
        if let Some((addend, sums)) = &mut self.ranking {
            sums[group] += addend(record, cost);
        }
        self.totals[self.places[group]].count(record, cost);
    }

    /// Takes each row's group with the buckets of its TTFT and TPOT. This is apart from `count` for speed: with many
    /// groups most histograms miss the processor's cache, and a short loop lets those misses overlap.
    #[inline(never)]
    pub(super) fn count_latencies(&mut self, rows: impl Iterator<Item = (usize, Option<u64>, Option<u64>)>) {
        for (group, ttft, tpot) in rows {
            let totals = &mut self.totals[self.places[group]];
            if let Some(bucket) = ttft {
                totals.ttft_ms.count(bucket as u16);
            }
            if let Some(bucket) = tpot {
                totals.tpot_ms.count(bucket as u16);
            }
        }
    }

    /// Whether the table takes, or at its next scan would take, more memory than a sidecar can spare.
    pub(super) fn is_large(&self) -> bool {
        let rows = self.grouping.top.map_or(0, |top| top.min(self.found.len()));
        self.totals.len().max(rows) > LARGE_TOTALS || self.index.is_large()
    }

    /// True if a group of the top N came too late to get totals of its own. Only the top N then have them.
    pub(super) fn needs_another_scan(&mut self) -> bool {
        let Some(((_, sums), top)) = self.ranking.take().zip(self.grouping.top) else { return false };
        let mut groups = std::mem::take(&mut self.found);
        if top < groups.len() {
            // Ties go by name, as in `finish`. The groups' numbers depend on records that are not selected.
            groups.select_nth_unstable_by(top, |&one, &other| {
                let order = sums[other].cmp(&sums[one]).then_with(|| self.index.compare(one, other));
                if self.grouping.reverse { order.reverse() } else { order }
            });
            groups.truncate(top);
        }
        if groups.iter().all(|&group| self.places[group] > 0) {
            return false;
        }
        groups.sort_unstable_by_key(|&group| self.places[group] == 0);
        self.first_late_place = 1 + groups.partition_point(|&group| self.places[group] > 0);
        let (mut places, mut totals) = (vec![0; self.places.len()], vec![Totals::default(); groups.len() + 1]);
        for (&group, place) in groups.iter().zip(1..) {
            places[group] = place;
            if place < self.first_late_place {
                totals[place] = std::mem::take(&mut self.totals[self.places[group]]);
            }
        }
        self.totals.iter().for_each(|dropped| totals[0].add(dropped));
        (self.places, self.totals) = (places, totals);
        true
    }

    pub(super) fn is_late(&self, group: usize) -> bool {
        self.places[group] >= self.first_late_place
    }

    /// The numbers of the segments that may have a late group. Few, if the groups are sessions.
    pub(super) fn late_segments(&self) -> BTreeSet<u32> {
        let late = self.spans.iter().enumerate().filter(|(group, _)| self.is_late(*group));
        late.flat_map(|(_, &[first, last])| first..=last).collect()
    }

    pub(super) fn finish(mut self) -> Table {
        if let Some(([shared, ..], late)) = self.totals.split_at_mut_checked(self.first_late_place) {
            late.iter().for_each(|totals| shared.subtract(totals));
        }
        let Grouping { sort, reverse, top, .. } = *self.grouping;
        let own = self.places.iter().enumerate().filter(|(_, place)| **place > 0);
        let mut order: Vec<_> =
            own.map(|(group, &place)| (sort.value(&self.totals[place]), self.index.labels(group), place)).collect();
        order.sort_unstable_by(|one, other| {
            let order = other.0.partial_cmp(&one.0).unwrap_or(Ordering::Equal).then_with(|| one.1.cmp(&other.1));
            if reverse { order.reverse() } else { order }
        });
        order.truncate(top.unwrap_or(usize::MAX));
        let mut table = Table { other_groups: self.places.len() - order.len(), ..Table::default() };
        let row = |(_, labels, place): (_, _, usize)| Row { labels, totals: std::mem::take(&mut self.totals[place]) };
        table.rows = order.into_iter().map(row).collect();
        self.totals.iter().for_each(|totals| table.others.add(totals));
        table.total = table.others.clone();
        table.rows.iter().for_each(|row| table.total.add(&row.totals));
        table
    }

    fn add_group(&mut self, group: usize) {
        let is_found = self.grouping.search.as_ref().is_none_or(|search| {
            let mut names = (0..self.grouping.keys.len()).map(|place| self.index.text(group, place));
            names.any(|name| search.finds(name.as_deref().unwrap_or(NO_NAME)))
        });
        let mut has_own_totals = is_found;
        if let Some((_, sums)) = &mut self.ranking {
            sums.push(0);
            has_own_totals &= self.totals.len() <= MAX_TOTALS_FOR_TOP;
        }
        self.found.extend(is_found.then_some(group));
        self.places.push(if has_own_totals { self.totals.len() } else { 0 });
        self.totals.extend(has_own_totals.then(Totals::default));
    }
}
