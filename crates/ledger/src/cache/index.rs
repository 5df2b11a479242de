//! Which blocks have been used, and how long ago.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

/// What a run takes besides its hashes: its entries in the maps, at their emptiest.
const RUN_BYTES: usize = 192;
/// A group has 64 runs, or 64 groups of the level below.
const GROUP_BITS: usize = 6;

/// An LRU stack of blocks, each known by a hash that also covers all the blocks before it in its prompt.
///
/// A block's *depth* is the number of blocks that were used after it. A cache of N blocks still has those of a depth
/// below N, so one index answers for every size. As in vLLM, a prompt's last block is evicted before its first.
///
/// Each [`touch`](Self::touch) stores its blocks as one *run*. A later prompt can only take blocks from the front of a
/// run, so only a run's first hash is ever looked up, and a block takes just its eight bytes.
pub struct Index {
    /// By the number of the touch that made them.
    runs: BTreeMap<u64, Box<[u64]>>,
    by_first_hash: BTreeMap<u64, u64>,
    /// The blocks in each group of runs, so that a depth is a short sum.
    groups: [BTreeMap<u64, usize>; 3],
    touches: u64,
    /// The last touch before the cache was emptied.
    emptied_after: u64,
    bytes: usize,
    max_bytes: usize,
}

impl Index {
    /// Beyond `max_bytes`, it forgets its oldest blocks.
    pub fn new(max_bytes: usize) -> Self {
        let (runs, by_first_hash, groups) = Default::default();
        Self { runs, by_first_hash, groups, touches: 0, emptied_after: 0, bytes: 0, max_bytes }
    }

    /// The depth of each of a prompt's blocks, up to the first that is not known.
    pub fn depths(&self, blocks: &[u64]) -> Vec<u32> {
        self.depths_of(&self.matches(blocks))
    }

    /// Gives the same as [`depths`](Self::depths), and makes these blocks the newest.
    pub fn touch(&mut self, blocks: &[u64]) -> Vec<u32> {
        let matches = self.matches(blocks);
        let depths = self.depths_of(&matches);
        for (number, taken) in matches {
            let run = self.remove(number);
            self.insert(number, run.get(taken..).unwrap_or_default());
        }
        self.touches += 1;
        self.insert(self.touches, blocks);
        while self.bytes > self.max_bytes
            && let Some(&oldest) = self.runs.keys().next()
        {
            self.remove(oldest);
        }
        depths
    }

    /// The engine has lost its cache. The blocks so far stay known, at a depth that no size reaches.
    pub fn cache_emptied(&mut self) {
        self.emptied_after = self.touches;
    }

    /// The runs that the start of a prompt is in, each with its number of the prompt's blocks.
    fn matches(&self, mut blocks: &[u64]) -> Vec<(u64, usize)> {
        let mut matches = Vec::new();
        while let Some(&number) = blocks.first().and_then(|hash| self.by_first_hash.get(hash))
            && let Some(run) = self.runs.get(&number)
        {
            let length = run.iter().zip(blocks).take_while(|(known, hash)| known == hash).count();
            matches.push((number, length));
            blocks = &blocks[length..];
        }
        matches
    }

    fn depths_of(&self, matches: &[(u64, usize)]) -> Vec<u32> {
        let mut depths = Vec::new();
        for &(number, length) in matches {
            let first = if number > self.emptied_after { self.blocks_after(number) } else { usize::MAX };
            depths.extend((0..length).map(|place| u32::try_from(first.saturating_add(place)).unwrap_or(u32::MAX)));
        }
        depths
    }

    /// The blocks in all runs that are newer than this one.
    fn blocks_after(&self, number: u64) -> usize {
        let rest_of_group = |level: usize| {
            let member = number >> (GROUP_BITS * level);
            let last = if level == self.groups.len() { u64::MAX } else { member | ((1 << GROUP_BITS) - 1) };
            (Excluded(member), Included(last))
        };
        let in_groups = self.groups.iter().zip(1..).flat_map(|(groups, level)| groups.range(rest_of_group(level)));
        self.runs.range(rest_of_group(0)).map(|(_, run)| run.len()).chain(in_groups.map(|(_, blocks)| *blocks)).sum()
    }

    fn insert(&mut self, number: u64, blocks: &[u64]) {
        let Some(&first) = blocks.first() else { return };
        self.by_first_hash.insert(first, number);
        self.runs.insert(number, blocks.into());
        self.bytes += RUN_BYTES + size_of_val(blocks);
        for (groups, level) in self.groups.iter_mut().zip(1..) {
            *groups.entry(number >> (GROUP_BITS * level)).or_default() += blocks.len();
        }
    }

    fn remove(&mut self, number: u64) -> Box<[u64]> {
        let Some(run) = self.runs.remove(&number) else { return Box::default() };
        self.by_first_hash.remove(&run[0]);
        self.bytes -= RUN_BYTES + size_of_val(&*run);
        for (groups, level) in self.groups.iter_mut().zip(1..) {
            let group = number >> (GROUP_BITS * level);
            let blocks = groups.entry(group).or_default();
            *blocks -= run.len();
            if *blocks == 0 {
                groups.remove(&group);
            }
        }
        run
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A prompt of a tree in which each block has three children.
    fn prompt(random: &mut fastrand::Rng) -> Vec<u64> {
        let mut hash = 0;
        Vec::from_iter((0..random.usize(..7)).map(|_| {
            hash = hash * 4 + random.u64(1..4);
            hash
        }))
    }

    #[test]
    fn depths_are_the_places_in_a_plain_lru_list() {
        let (mut index, mut newest_first, mut random) =
            (Index::new(usize::MAX), Vec::<u64>::new(), fastrand::Rng::with_seed(1));
        // So that the touches cross an edge of every level of groups.
        index.touches = (1 << 18) - 5000;
        for _ in 0..10_000 {
            let blocks = prompt(&mut random);
            let place = |hash: &u64| newest_first.iter().position(|known| known == hash).map(|place| place as u32);
            assert_eq!(index.touch(&blocks), Vec::from_iter(blocks.iter().map_while(place)));
            newest_first.retain(|known| !blocks.contains(known));
            newest_first.splice(..0, blocks);
        }
    }

    #[test]
    fn the_oldest_blocks_are_forgotten_beyond_the_limit() {
        let mut index = Index::new(2 * (RUN_BYTES + 16));
        for blocks in [[1, 2], [3, 4], [1, 2], [5, 6]] {
            index.touch(&blocks);
        }
        assert_eq!([[1, 2], [3, 4], [5, 6]].map(|blocks| index.depths(&blocks)), [vec![2, 3], vec![], vec![0, 1]]);
    }

    #[test]
    fn an_emptied_cache_has_nothing_at_any_size_until_it_is_used_again() {
        let mut index = Index::new(usize::MAX);
        index.touch(&[1, 2]);
        index.cache_emptied();
        assert_eq!(index.touch(&[1]), [u32::MAX]);
        assert_eq!(index.depths(&[1, 2]), [0, u32::MAX]);
    }
}
