//! Numbering the distinct names that a scan meets.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Clients choose names. A sidecar's scan may hold this many, and this much of their text.
pub(super) const MAX_NAMES: usize = if cfg!(test) { 2000 } else { 1_000_000 };
const MAX_TEXT_BYTES: usize = 48 << 20;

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

    /// Whether it holds as much as a sidecar can spare. It takes more names all the same.
    pub(super) fn is_large(&self) -> bool {
        self.len() >= MAX_NAMES || self.text.len() >= MAX_TEXT_BYTES
    }

    pub(super) fn find(&self, name: Option<&str>) -> Option<usize> {
        let hash = self.hash(name);
        let is_same = |slot: &Slot| slot.hash == hash && self.name(slot.number as usize) == name;
        self.table.find(widened(hash), is_same).map(|known| known.number as usize)
    }

    /// A new name gets the next number.
    pub(super) fn number(&mut self, name: Option<&str>) -> usize {
        self.find(name).unwrap_or_else(|| self.push(name))
    }

    fn push(&mut self, name: Option<&str>) -> usize {
        let (hash, next) = (self.hash(name), self.len());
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

    fn hash(&self, name: Option<&str>) -> u32 {
        self.hasher.hash_one(name) as u32
    }
}

/// hashbrown uses both the low and the high bits of a 64-bit hash, so the 32 bits are repeated.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
