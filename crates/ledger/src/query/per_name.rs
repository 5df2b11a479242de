//! One figure for each name. That is quicker than a table, which has all figures and the latencies.

use std::cmp::Reverse;

use toktally_core::Pricing;

use super::figures::Addend;
use super::key::Key;
use super::name_set::NameSet;
use super::priced::PricedColumns;
use super::selection::Selection;
use super::snapshot::Snapshot;
use crate::Result;
use crate::store::index::Segment;

/// Clients choose names, so a key is no longer counted once it has this many.
const MAX_COUNTED_NAMES: usize = 50_000;

/// The names of one key, each with its requests, the most first. Incomplete if there are more than [`MAX_COUNTED_NAMES`].
pub(crate) type Counts = Vec<(Option<String>, u64)>;

/// One sum for each name of a key. Made by `new`, filled by [`Snapshot::add_up`], and read with `largest_first`.
///
/// Once there are more names than a sidecar can spare memory for, the records of further ones are left out.
pub(crate) struct Sums {
    key: Key,
    addend: Addend,
    names: NameSet,
    by_name: Vec<u128>,
}

impl Sums {
    /// The `reserved` names have room however many others come before them.
    pub(crate) fn new<'a>(key: Key, addend: Addend, reserved: impl Iterator<Item = Option<&'a str>>) -> Self {
        let mut names = NameSet::default();
        reserved.for_each(|name| _ = names.number(name));
        Self { key, addend, names, by_name: Vec::new() }
    }

    pub(crate) fn largest_first(&self) -> impl Iterator<Item = (Option<&str>, u128)> {
        let mut numbers = Vec::from_iter(0..self.by_name.len());
        numbers.sort_unstable_by_key(|&number| (Reverse(self.by_name[number]), number));
        numbers.into_iter().map(|number| (self.names.name(number), self.by_name[number]))
    }

    /// The number of each row's name, if there is room for it.
    fn assign(&mut self, segment: &Segment<'_>, rows: &[usize]) -> Result<Vec<Option<usize>>> {
        let Some(names) = self.key.names(segment)? else { return Ok(vec![None; rows.len()]) };
        let mut by_code = vec![None; names.by_code.len()];
        for (code, name, _) in names.of_rows(rows) {
            by_code[code] = if self.names.is_large() { self.names.find(name) } else { Some(self.names.number(name)) };
        }
        self.by_name.resize(self.names.len(), 0);
        Ok(rows.iter().map(|&row| by_code[names.column.codes[row] as usize]).collect())
    }
}

impl Snapshot {
    /// The counts of each key, from one scan of the selected records. A period has no names, and so no counts.
    pub(crate) fn counts(&self, selection: &Selection, keys: &[Key]) -> Result<Vec<Counts>> {
        let mut per_key = Vec::from_iter(keys.iter().map(|key| (key, NameSet::default(), Vec::<u64>::new())));
        for extent in self.candidates(selection)? {
            let Some((segment, rows)) = self.select(selection, extent)? else { continue };
            for (key, seen, requests) in per_key.iter_mut().filter(|(_, seen, _)| seen.len() < MAX_COUNTED_NAMES) {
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

    /// Adds the selected records to each of `all`, in one scan.
    pub(crate) fn add_up(&self, selection: &Selection, pricing: &Pricing, all: &mut [Sums]) -> Result<()> {
        for extent in self.candidates(selection)? {
            let Some((segment, rows)) = self.select(selection, extent)? else { continue };
            let numbers = all.iter_mut().map(|sums| sums.assign(&segment, &rows)).collect::<Result<Vec<_>>>()?;
            PricedColumns::read(&segment, pricing)?.each(&rows, |index, record, cost| {
                for (sums, numbers) in all.iter_mut().zip(&numbers) {
                    if let Some(number) = numbers[index] {
                        sums.by_name[number] += (sums.addend)(record, cost);
                    }
                }
            });
        }
        Ok(())
    }
}
