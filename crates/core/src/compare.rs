//! Comparing long runs of bytes.

use wide::u8x16;

/// `==`. The `memcmp` of WebAssembly and of musl goes byte by byte, which took a third of the time for a long prompt
/// or a burst of events. So there it goes 16 bytes at a time.
#[inline(always)]
pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    if one.len() != other.len() || !cfg!(any(target_family = "wasm", target_env = "musl")) {
        return one == other;
    }
    is_same_by_blocks(one, other)
}

/// For slices of one length.
#[inline(always)]
fn is_same_by_blocks(one: &[u8], other: &[u8]) -> bool {
    let equal = |one: &[u8; 16], other: &[u8; 16]| u8x16::from_array(*one).simd_eq(u8x16::from_array(*other));
    let (Some(one_end), Some(other_end)) = (one.last_chunk(), other.last_chunk()) else { return one == other };
    let blocks = one.as_chunks().0.iter().zip(other.as_chunks().0);
    blocks.fold(equal(one_end, other_end), |all, (one, other)| all & equal(one, other)).to_bitmask() == 0xFFFF
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_in_any_byte_of_any_length_is_found() {
        for length in 0..70 {
            let bytes = Vec::from_iter(0..length);
            assert!(is_same_by_blocks(&bytes, &bytes));
            for place in 0..bytes.len() {
                let mut changed = bytes.clone();
                changed[place] ^= 0x80;
                assert!(!is_same_by_blocks(&bytes, &changed), "byte {place} of {length}");
            }
        }
    }
}
