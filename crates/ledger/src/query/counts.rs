//! How many requests each name has. Nothing is priced or added up, so this is many times quicker than a table.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::group_index::GroupIndex;
use super::key::Key;
use super::selection::Selection;
use super::snapshot::Snapshot;
use crate::Result;

/// Clients choose names, so a key is no longer counted once it has this many.
const MAX_NAMES: usize = 50_000;

/// The names of one key, each with its requests, the most first. Incomplete if there are more than [`MAX_NAMES`].
pub(crate) type Counts = Vec<(Option<String>, u64)>;

impl Snapshot {
    /// The counts of each key, from one scan of the selected records.
    pub(crate) fn counts(&self, selection: &Selection, keys: &[Key]) -> Result<Vec<Counts>> {
        let empty = |key| (GroupIndex::new(std::slice::from_ref(key), &selection.zone), Vec::<u64>::new());
        let mut tallies = Vec::from_iter(keys.iter().map(empty));
        for extent in self.candidates(selection)? {
            let Some((segment, rows)) = self.select(selection, extent)? else { continue };
            for (index, requests) in tallies.iter_mut().filter(|(index, _)| index.len() < MAX_NAMES) {
                let groups = index.assign(&segment, &rows)?;
                requests.resize(index.len(), 0);
                groups.into_iter().for_each(|group| requests[group] += 1);
            }
        }
        let sorted = |(index, requests): (GroupIndex<'_>, Vec<u64>)| {
            let names = (0..requests.len()).map(|group| index.text(group, 0).map(Cow::into_owned));
            let mut counts: Counts = names.zip(requests.iter().copied()).collect();
            counts.sort_by_key(|(_, requests)| Reverse(*requests));
            counts
        };
        Ok(tallies.into_iter().map(sorted).collect())
    }
}
