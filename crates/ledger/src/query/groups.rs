//! Gathering records into the rows of a table.

use std::cmp::{Ordering, Reverse};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use jiff::tz::TimeZone;
use smallvec::SmallVec;
use toktally_core::{Money, Record};

use super::figures::{Addend, Sort};
use super::key::{Key, Label};
use super::totals::Totals;
use crate::Result;
use crate::store::index::Segment;

/// A top N keeps whole totals, of some 700 bytes, for only this many groups. There can be a million sessions.
const MAX_TOTALS_FOR_TOP: usize = if cfg!(test) { 8 } else { 20_000 };

/// The most whole totals, and the most groups of a top N, that a query inside a sidecar may hold.
const LARGE_TOTALS: usize = if cfg!(test) { 1000 } else { 25_000 };
const LARGE_GROUPS: usize = 1_000_000;

/// Which rows a table has, and in what order.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    pub keys: Vec<Key>,
    pub sort: Sort,
    pub reverse: bool,
    /// Keep this many rows, and add the rest up as `others`.
    pub top: Option<usize>,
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

/// For each key, the start of a period, or a name's place in `Groups::names`, or -1 for no name.
type GroupId = SmallVec<[i64; 2]>;

/// A table in the making. For each segment the scan calls `assign`, and then `totals_for` with each of its rows. After
/// the last it asks `needs_another_scan`, and at the end it calls `finish`.
pub(super) struct Groups<'a> {
    grouping: &'a Grouping,
    zone: &'a TimeZone,
    names: IndexSet<Box<str>, RandomState>,
    ids: IndexSet<GroupId, RandomState>,
    /// For each group, its place in `totals`. Place 0 is shared by the groups that have none of their own.
    places: Vec<usize>,
    totals: Vec<Totals>,
    /// In a top N by a plain sum: that sum for each group, which says whose totals are wanted.
    ranking: Option<(Addend, Vec<u128>)>,
}

impl<'a> Groups<'a> {
    pub(super) fn new(grouping: &'a Grouping, zone: &'a TimeZone) -> Self {
        let ranking = grouping.top.and(grouping.sort.addend()).map(|addend| (addend, Vec::new()));
        let (names, ids) = (IndexSet::default(), IndexSet::default());
        Self { grouping, zone, names, ids, places: Vec::new(), totals: vec![Totals::default()], ranking }
    }

    /// The group of each of these rows.
    pub(super) fn assign(&mut self, segment: &Segment<'_>, rows: &[usize]) -> Result<Vec<usize>> {
        let parts =
            self.grouping.keys.iter().map(|key| self.id_parts(key, segment, rows)).collect::<Result<Vec<_>>>()?;
        let mut id = GroupId::new();
        let mut group_of = |index: usize| {
            id.clear();
            id.extend(parts.iter().map(|part| part[index]));
            self.ids.get_index_of(&id).unwrap_or_else(|| self.add_group(id.clone()))
        };
        Ok((0..rows.len()).map(&mut group_of).collect())
    }

    /// The totals that a record of this group is to be added to.
    pub(super) fn totals_for(&mut self, group: usize, record: &Record, cost: Option<Money>) -> &mut Totals {
        if let Some((addend, sums)) = &mut self.ranking {
            sums[group] += addend(record, cost);
        }
        &mut self.totals[self.places[group]]
    }

    /// Whether the table takes, or at its next scan would take, more memory than a sidecar can spare.
    pub(super) fn is_large(&self) -> bool {
        let rows = self.grouping.top.map_or(0, |top| top.min(self.ids.len()));
        self.totals.len().max(rows) > LARGE_TOTALS || self.ids.len() > LARGE_GROUPS
    }

    /// True if a group of the top N came too late to get totals of its own. Only the top N then have them.
    pub(super) fn needs_another_scan(&mut self) -> bool {
        let Some(((_, sums), top)) = self.ranking.take().zip(self.grouping.top) else { return false };
        let mut groups: Vec<usize> = (0..sums.len()).collect();
        if top < groups.len() {
            let rank =
                |&group: &usize| (Reverse(if self.grouping.reverse { !sums[group] } else { sums[group] }), group);
            groups.select_nth_unstable_by_key(top, rank);
            groups.truncate(top);
        }
        if groups.iter().all(|&group| self.places[group] > 0) {
            return false;
        }
        self.places.fill(0);
        groups.iter().zip(1..).for_each(|(&group, place)| self.places[group] = place);
        self.totals = vec![Totals::default(); groups.len() + 1];
        true
    }

    pub(super) fn finish(mut self) -> Table {
        let Grouping { sort, reverse, top, .. } = *self.grouping;
        let own = self.ids.iter().zip(&self.places).filter(|(_, place)| **place > 0);
        let mut order: Vec<_> =
            own.map(|(id, &place)| (sort.value(&self.totals[place]), self.labels(id), place)).collect();
        order.sort_unstable_by(|one, other| {
            let order = other.0.partial_cmp(&one.0).unwrap_or(Ordering::Equal).then_with(|| one.1.cmp(&other.1));
            if reverse { order.reverse() } else { order }
        });
        order.truncate(top.unwrap_or(usize::MAX));
        let mut table = Table { other_groups: self.ids.len() - order.len(), ..Table::default() };
        self.totals.iter().for_each(|totals| table.total.add(totals));
        let row = |(_, labels, place): (_, _, usize)| Row { labels, totals: std::mem::take(&mut self.totals[place]) };
        table.rows = order.into_iter().map(row).collect();
        self.totals.iter().for_each(|totals| table.others.add(totals));
        table
    }

    fn add_group(&mut self, id: GroupId) -> usize {
        let mut has_room = true;
        if let Some((_, sums)) = &mut self.ranking {
            sums.push(0);
            has_room = self.totals.len() <= MAX_TOTALS_FOR_TOP;
        }
        self.places.push(if has_room { self.totals.len() } else { 0 });
        self.totals.extend(has_room.then(Totals::default));
        self.ids.insert_full(id).0
    }

    /// One key's part of the [`GroupId`] of each row.
    fn id_parts(&mut self, key: &Key, segment: &Segment<'_>, rows: &[usize]) -> Result<Vec<i64>> {
        if let Key::Period(period) = key {
            let (time_us, mut current) = (segment.times_us()?, 0..0);
            let start = |&row: &usize| {
                if !current.contains(&time_us(row)) {
                    current = period.around(time_us(row), self.zone);
                }
                current.start
            };
            return Ok(rows.iter().map(start).collect());
        }
        let Some(names) = key.names(segment)? else { unreachable!("only a period has no names") };
        let mut intern =
            |name: &str| self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0);
        let mut by_code = vec![None; names.by_code.len()];
        let part = |&row: &usize| {
            let code = names.column.codes[row] as usize;
            *by_code[code].get_or_insert_with(|| names.by_code[code].as_deref().map_or(-1, |name| intern(name) as i64))
        };
        Ok(rows.iter().map(part).collect())
    }

    fn labels(&self, id: &GroupId) -> Vec<Label> {
        let label = |(key, &part): (&Key, &i64)| match key {
            Key::Period(period) => Label { start_us: part, text: period.label(part, self.zone) },
            _ => Label { start_us: 0, text: usize::try_from(part).ok().map(|place| self.names[place].to_string()) },
        };
        self.grouping.keys.iter().zip(id).map(label).collect()
    }
}
