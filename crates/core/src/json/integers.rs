//! Small integers and long lists of them. Token ids are most of the bytes that accounting adds to a response.

use wide::{i8x16, u8x64};

use super::{byte_at, bytes_at};

/// One in each byte of a word.
const ONES: u64 = u64::from_le_bytes([1; 8]);
/// How many bytes of a list are checked at a time.
const BLOCK_BYTES: usize = 128;

/// Reads an integer of at most nine digits, and gives the place after it.
#[inline(always)]
pub(crate) fn integer(input: &[u8], at: usize) -> Option<(u32, usize)> {
    let Some(word @ [b'1'..=b'9', ..]) = bytes_at::<8>(input, at) else { return digit_by_digit(input, at) };
    let (values, others) = digit_values(word);
    if others == 0 {
        return digit_by_digit(input, at);
    }
    let length = others.trailing_zeros() / 8;
    // With zeros put in front to make eight digits, neighbours join into numbers of two, four and eight digits.
    let digits = values << (64 - 8 * length);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    let value = fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32;
    Some((value, at + length as usize))
}

/// The place after the digits at `at`, if there are any, and else `at`.
#[inline(always)]
pub(super) fn after_digits(input: &[u8], mut at: usize) -> usize {
    while let Some(word) = bytes_at(input, at) {
        match digit_values(word) {
            (_, 0) => at += word.len(),
            (_, others) => return at + others.trailing_zeros() as usize / 8,
        }
    }
    while byte_at(input, at).is_ascii_digit() {
        at += 1;
    }
    at
}

/// Eight bytes with each digit as its value, and a mask whose lowest bit is in the first byte that is no digit.
#[inline(always)]
fn digit_values(word: &[u8; 8]) -> (u64, u64) {
    let values = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'0'));
    // Any other byte has its top bit set, now or on adding what takes 10 to 128.
    (values, (values | values.wrapping_add(ONES * (128 - 10))) & (ONES * 128))
}

#[inline]
fn digit_by_digit(input: &[u8], start: usize) -> Option<(u32, usize)> {
    if byte_at(input, start) == b'0' {
        return Some((0, start + 1));
    }
    let (mut value, mut at) = (0, start);
    while let digit @ b'0'..=b'9' = byte_at(input, at) {
        if value >= 100_000_000 {
            return None;
        }
        (value, at) = (value * 10 + u32::from(digit - b'0'), at + 1);
    }
    (at > start).then_some((value, at))
}

/// Reads the list of integers at `at` into `list`, and gives the place after it.
#[inline(always)]
pub(crate) fn read_list(input: &[u8], at: usize, list: &mut Vec<u32>) -> Option<usize> {
    let mut at = (byte_at(input, at) == b'[').then_some(at + 1)?;
    if let Some((first, end)) = integer(input, at) {
        list.push(first);
        at = if byte_at(input, end) == b',' { read_run(input, end, list) } else { end };
    }
    (byte_at(input, at) == b']').then_some(at + 1)
}

/// Reads the run of `,123` at `at` into `list`, and gives the place after it. An integer that the end of `input` may
/// have cut is left unread.
#[inline(never)]
pub(crate) fn read_run(input: &[u8], mut at: usize, list: &mut Vec<u32>) -> usize {
    while byte_at(input, at) == b','
        && let Some((id, end)) = integer(input, at + 1 + usize::from(byte_at(input, at + 1) == b' '))
        && matches!(byte_at(input, end), b',' | b']')
    {
        list.push(id);
        at = end;
    }
    at
}

/// Passes over the start of a run of `,123` without reading it, and gives its length and its number of integers.
/// At least `spared` whole integers follow, unless the length is 0.
pub(crate) fn skip_run(input: &[u8], spared: usize) -> (usize, u64) {
    if input.first() != Some(&b',') {
        return (0, 0);
    }
    let (mut checked, mut commas) = (0, 0);
    while let Some(count) = input.get(checked..).and_then(<[u8]>::first_chunk).and_then(commas_in_block) {
        checked += BLOCK_BYTES;
        commas += u64::from(count);
    }
    // The integer after the last comma may go on beyond what was checked.
    let from_the_end = input.iter().take(checked).enumerate().rev();
    let stop = from_the_end.filter(|(_, byte)| **byte == b',').nth(spared);
    stop.map_or((0, 0), |(at, _)| (at, commas - spared as u64 - 1))
}

/// `None` unless the block is all digits and commas, with no empty element and no leading zero. It comes with the
/// two bytes that follow it.
#[inline]
fn commas_in_block(block: &[u8; BLOCK_BYTES + 2]) -> Option<u8> {
    let all = |byte: u8| i8x16::splat(byte.cast_signed());
    let vector = |bytes: &[u8; 16]| wide::u8x16::from_array(*bytes).cast_signed();
    let ([bytes @ .., _, _], [_, nexts @ .., _], [_, _, thirds @ ..]) = (block, block, block);
    // A comparison gives -1 in each lane of which it is true.
    let (mut faults, mut commas) = (i8x16::ZERO, i8x16::ZERO);
    for ((byte, next), third) in bytes.as_chunks().0.iter().zip(nexts.as_chunks().0).zip(thirds.as_chunks().0) {
        let (byte, next, third) = (vector(byte), vector(next), vector(third));
        let is_comma = byte.simd_eq(all(b','));
        // The addition makes the digits the ten lowest values.
        let is_no_digit = (byte + all(128 - b'0')).simd_gt(all(128 + 9));
        let starts_badly = next.simd_eq(all(b',')) | (next.simd_eq(all(b'0')) & third.simd_gt(all(b',')));
        faults |= (is_comma & starts_badly) | (is_comma ^ is_no_digit);
        commas -= is_comma;
    }
    (faults.to_bitmask() == 0).then(|| commas.reduce_add().cast_unsigned())
}

/// The length and the number of the first integers in a run of `,123`, up to `wanted` of them.
pub(crate) fn first_ids(run: &[u8], wanted: usize) -> (usize, usize) {
    let (mut length, mut ids) = (0, 0);
    for block in run.as_chunks().0 {
        let mut commas = u8x64::from_array(*block).simd_eq(u8x64::splat(b',')).to_bitmask();
        let count = commas.count_ones() as usize;
        if ids + count > wanted {
            (ids..wanted).for_each(|_| commas &= commas - 1);
            return (length + commas.trailing_zeros() as usize, wanted);
        }
        (length, ids) = (length + block.len(), ids + count);
    }
    for &byte in run.split_at(length).1 {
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

    proptest! {
        #[test]
        fn eight_bytes_at_once_read_as_one_at_a_time(digits in "[0-9]{0,11}", tail: Vec<u8>) {
            let input = [digits.as_bytes(), &tail].concat();
            assert_eq!(integer(&input, 0), digit_by_digit(&input, 0));
        }

        #[test]
        fn a_block_that_passes_is_a_run_of_integers(
            text in "(,[1-9][0-9]{0,5}|,0){65}",
            changes in prop::collection::vec((1..BLOCK_BYTES, prop_oneof![any::<u8>(), b','..=b':']), 0..3),
        ) {
            let mut block = *text.as_bytes().first_chunk().unwrap();
            changes.iter().for_each(|&(at, byte)| block[at] = byte);
            let Some(commas) = commas_in_block(&block) else {
                assert!(!changes.is_empty());
                return Ok(());
            };
            let elements = Vec::from_iter(block[1..BLOCK_BYTES].split(|byte| *byte == b','));
            assert_eq!(usize::from(commas), elements.len());
            for element in &elements[..elements.len() - 1] {
                assert!(matches!(element, [b'0'] | [b'1'..=b'9', ..]) && element.iter().all(u8::is_ascii_digit));
            }
        }

        #[test]
        fn skipping_and_then_reading_ends_where_reading_alone_does(
            text in r"((,[1-9][0-9]{0,5}|,0){0,120}(,|,01|, 7|\.5|,-1|\]| )?){1,3}",
            spared in 0..20usize,
        ) {
            let (input, mut all, mut last) = (text.as_bytes(), Vec::new(), Vec::new());
            let (length, skipped) = skip_run(input, spared);
            assert_eq!(read_run(input, length, &mut last), read_run(input, 0, &mut all));
            assert_eq!(last, all[skipped as usize..]);
            assert!(length == 0 || last.len() >= spared);
        }
    }

    #[test]
    fn most_of_a_long_run_is_skipped() {
        let (length, skipped) = skip_run(",12345".repeat(1000).as_bytes(), 16);
        assert!(skipped > 960 && length as u64 == skipped * 6, "{length} {skipped}");
    }
}
