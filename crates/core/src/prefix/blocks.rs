//! Cuts the text of a list of token ids into the blocks that a prefix cache keeps.

/// One in each byte of a word.
const ONES: u64 = u64::from_le_bytes([1; 8]);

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

/// The length and the number of the first ids of `text`, up to `wanted` of them.
fn first_ids(text: &[u8], wanted: usize) -> (usize, usize) {
    let (mut length, mut ids) = (0, 0);
    for word in text.as_chunks::<8>().0 {
        // Every digit has the bit 0x10 set, and a comma has not. The product's top byte is the sum of all eight.
        let mut commas = (!u64::from_le_bytes(*word) >> 4) & ONES;
        let count = (commas.wrapping_mul(ONES) >> 56) as usize;
        if ids + count > wanted {
            (ids..wanted).for_each(|_| commas &= commas - 1);
            return (length + commas.trailing_zeros() as usize / 8, wanted);
        }
        (length, ids) = (length + 8, ids + count);
    }
    for &byte in text.split_at(length).1 {
        if byte == b',' && ids == wanted {
            break;
        }
        (length, ids) = (length + 1, ids + usize::from(byte == b','));
    }
    (length, ids)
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
