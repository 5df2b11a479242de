//! Cuts the text of a list of token ids into the blocks that a prefix cache keeps.

use crate::json::first_ids;

/// Takes ids as a prompt listener gets them. A block's text is the same however the list was cut.
pub struct Blocks {
    block_ids: usize,
    /// The block that is not full yet, and its number of ids.
    open: Vec<u8>,
    open_ids: usize,
}

impl Blocks {
    /// For blocks of so many ids.
    pub fn new(block_ids: usize) -> Self {
        Self { block_ids: block_ids.max(1), open: Vec::new(), open_ids: 0 }
    }

    /// Calls `full` with the text of each block that these ids complete.
    pub fn add(&mut self, mut text: &[u8], mut full: impl FnMut(&[u8])) {
        while !text.is_empty() {
            let (length, ids) = first_ids(text, self.block_ids - self.open_ids);
            let (taken, rest) = text.split_at(length);
            (text, self.open_ids) = (rest, (self.open_ids + ids) % self.block_ids);
            if self.open_ids == 0 && self.open.is_empty() {
                full(taken);
                continue;
            }
            self.open.extend_from_slice(taken);
            if self.open_ids == 0 {
                full(&self.open);
                self.open.clear();
            }
        }
    }

    /// The text of the ids after the last full block.
    pub fn rest(&self) -> &[u8] {
        &self.open
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn text(ids: &[u32]) -> Vec<u8> {
        ids.iter().flat_map(|id| format!(",{id}").into_bytes()).collect()
    }

    proptest! {
        #[test]
        fn blocks_do_not_depend_on_the_cuts(
            ids in prop::collection::vec(prop_oneof![0..10u32, 0..200_000u32, any::<u32>()], 0..200),
            size in 1..40usize,
            cut in 1..90usize,
        ) {
            let (mut blocks, mut found) = (Blocks::new(size), Vec::new());
            ids.chunks(cut).for_each(|piece| blocks.add(&text(piece), |block| found.push(block.to_vec())));
            assert_eq!(found, Vec::from_iter(ids.chunks_exact(size).map(text)));
            assert_eq!(blocks.rest(), text(ids.chunks_exact(size).remainder()));
        }
    }
}
