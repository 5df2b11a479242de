//! Numbering the distinct names that a scan meets.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Numbers names from 0, in the order in which they come. `None`, for the records without one, is a name too.
///
/// A month can have a million sessions, and then most of the time goes in waiting for memory. So the names lie end to
/// end in one string, and the table has enough of each hash to grow, or to pass over a name, without reading it.
#[derive(Default)]
pub(super) struct NameSet {
    text: String,
    /// Where each name ends in `text`.
    ends: Vec<usize>,
    nameless: Option<usize>,
    table: HashTable<Slot>,
    hasher: RandomState,
}

struct Slot {
    hash: u32,
    number: u32,
}

impl NameSet {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    /// A new name gets the next number.
    pub(super) fn number(&mut self, name: Option<&str>) -> usize {
        let (hash, next) = (self.hasher.hash_one(name) as u32, self.len());
        // hashbrown uses both the low and the high bits of a 64-bit hash, so the 32 bits are repeated.
        let widened = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let is_same = |slot: &Slot| slot.hash == hash && self.name(slot.number as usize) == name;
        if let Some(known) = self.table.find(widened(hash), is_same) {
            return known.number as usize;
        }
        match name {
            Some(name) => self.text.push_str(name),
            None => self.nameless = Some(next),
        }
        self.ends.push(self.text.len());
        self.table.insert_unique(widened(hash), Slot { hash, number: next as u32 }, |slot| widened(slot.hash));
        next
    }

    pub(super) fn name(&self, number: usize) -> Option<&str> {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        (self.nameless != Some(number)).then(|| &self.text[start..self.ends[number]])
    }
}
