//! One figure for each name. That is quicker than a table, which has all figures and the latencies.

use std::borrow::Cow;
use std::cmp::Reverse;

use toktally_core::Pricing;

use super::figures::Addend;
use super::group_index::GroupIndex;
use super::groups::LARGE_GROUPS;
use super::key::Key;
use super::name_set::NameSet;
use super::priced::PricedColumns;
use super::selection::Selection;
use super::snapshot::Snapshot;
use crate::{Error, Result};

/// Clients choose names, so a key is no longer counted once it has this many.
const MAX_NAMES: usize = 50_000;

/// The names of one key, each with its requests, the most first. Incomplete if there are more than [`MAX_NAMES`].
pub(crate) type Counts = Vec<(Option<String>, u64)>;

/// One sum for each name of a key.
pub(crate) struct Sums<'a> {
    index: GroupIndex<'a>,
    addend: Addend,
    by_group: Vec<u128>,
}

impl Sums<'_> {
    pub(crate) fn largest_first(&self) -> impl Iterator<Item = (Option<Cow<'_, str>>, u128)> {
        let mut groups = Vec::from_iter(0..self.by_group.len());
        groups.sort_unstable_by_key(|&group| (Reverse(self.by_group[group]), group));
        groups.into_iter().map(|group| (self.index.text(group, 0), self.by_group[group]))
    }
}

impl Snapshot {
    /// The counts of each key, from one scan of the selected records. A period has no names, and so no counts.
    pub(crate) fn counts(&self, selection: &Selection, keys: &[Key]) -> Result<Vec<Counts>> {
        let mut per_key = Vec::from_iter(keys.iter().map(|key| (key, NameSet::default(), Vec::<u64>::new())));
        for extent in self.candidates(selection)? {
            let Some((segment, rows)) = self.select(selection, extent)? else { continue };
            for (key, seen, requests) in per_key.iter_mut().filter(|(_, seen, _)| seen.len() < MAX_NAMES) {
                let Some(names) = key.names(&segment)? else { continue };
                for (_, name, count) in names.of_rows(&rows) {
                    let number = seen.number(name);
                    requests.resize(seen.len(), 0);
                    requests[number] += count;
                }
            }
        }
        let sorted = |(_, seen, requests): (_, NameSet, Vec<u64>)| {
            let mut counts: Counts =
                (0..seen.len()).map(|number| seen.name(number).map(str::to_owned)).zip(requests).collect();
            counts.sort_by_key(|(_, requests)| Reverse(*requests));
            counts
        };
        Ok(per_key.into_iter().map(sorted).collect())
    }

    /// For each key, the sums of what its addend gives for the selected records, from one scan.
    pub(crate) fn sums<'a>(
        &self,
        selection: &'a Selection,
        pricing: &Pricing,
        wanted: impl IntoIterator<Item = (Key, Addend)>,
    ) -> Result<Vec<Sums<'a>>> {
        let empty = |(key, addend)| Sums { index: GroupIndex::new(&[key], &selection.zone), addend, by_group: vec![] };
        let mut all = Vec::from_iter(wanted.into_iter().map(empty));
        for extent in self.candidates(selection)? {
            let Some((segment, rows)) = self.select(selection, extent)? else { continue };
            let groups = all.iter_mut().map(|sums| sums.index.assign(&segment, &rows)).collect::<Result<Vec<_>>>()?;
            if self.is_bounded && all.iter().any(|sums| sums.index.len() > LARGE_GROUPS) {
                return Err(Error::TooManyRows);
            }
            all.iter_mut().for_each(|sums| sums.by_group.resize(sums.index.len(), 0));
            PricedColumns::read(&segment, pricing)?.each(&rows, |index, record, cost| {
                for (sums, groups) in all.iter_mut().zip(&groups) {
                    sums.by_group[groups[index]] += (sums.addend)(record, cost);
                }
            });
        }
        Ok(all)
    }
}
