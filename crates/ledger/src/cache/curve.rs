//! What caches of several sizes would have served of one prompt.

use std::fmt;

/// The sizes that are modelled, as multiples of today's cache.
pub const SIZES: [f64; 5] = [0.5, 1.0, 2.0, 4.0, 8.0];

/// A record's `cache_curve`, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Curve {
    /// At each of [`SIZES`].
    pub by_size: [u64; SIZES.len()],
    /// From a cache that never evicts.
    pub reusable: u64,
}

impl Curve {
    /// `depths` are those that an index gives for the prompt's blocks. `capacity` gives the blocks that each size holds.
    pub fn new(depths: &[u32], prompt_tokens: u64, block_tokens: u64, capacity: impl Fn(f64) -> u32) -> Self {
        // An engine always computes the last token, to have something to sample from.
        let depths = &depths[..depths.len().min((prompt_tokens.saturating_sub(1) / block_tokens) as usize)];
        let served = |capacity: u32| depths.iter().take_while(|&&depth| depth < capacity).count() as u64 * block_tokens;
        Self { by_size: SIZES.map(|size| served(capacity(size))), reusable: depths.len() as u64 * block_tokens }
    }

    pub fn parse(text: &str) -> Option<Self> {
        // One pass over the bytes, since a report reads millions of these.
        let (mut counts, mut place, mut count) = ([0; SIZES.len()], 0, None);
        for byte in text.bytes() {
            if byte == b',' {
                *counts.get_mut(place)? = count.take()?;
                place += 1;
            } else {
                let digit = char::from(byte).to_digit(10)?;
                count = Some(count.unwrap_or(0_u64).checked_mul(10)?.checked_add(digit.into())?);
            }
        }
        (place == SIZES.len()).then_some(Self { by_size: counts, reusable: count? })
    }

    /// From the cache as it is.
    pub fn today(&self) -> u64 {
        self.by_size[1]
    }
}

impl fmt::Display for Curve {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.by_size.iter().try_for_each(|tokens| write!(f, "{tokens},"))?;
        write!(f, "{}", self.reusable)
    }
}
