//! Small integers and long lists of them. Token ids are most of the bytes that accounting adds to a response.

/// One in each byte of a word.
pub(super) const ONES: u64 = u64::from_le_bytes([1; 8]);
/// How many bytes of a list are checked at a time.
const BLOCK_BYTES: usize = 32;

/// Reads an integer of at most nine digits from the start of `input`, and gives what follows it.
#[inline(always)]
pub(crate) fn integer(input: &[u8]) -> Option<(u32, &[u8])> {
    let Some(word @ [b'1'..=b'9', ..]) = input.first_chunk::<8>() else { return digit_by_digit(input) };
    // A digit's byte becomes its value. Any other byte gets its top bit set, now or on adding what takes 10 to 128.
    let values = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'0'));
    let others = (values | values.wrapping_add(ONES * (128 - 10))) & (ONES * 128);
    if others == 0 {
        return digit_by_digit(input);
    }
    let length = others.trailing_zeros() / 8;
    // With zeros put in front to make eight digits, neighbours join into numbers of two, four and eight digits.
    let digits = values << (64 - 8 * length);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    let value = fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32;
    Some((value, input.get(length as usize..)?))
}

fn digit_by_digit(input: &[u8]) -> Option<(u32, &[u8])> {
    let (mut value, mut rest) = match input {
        [b'0', rest @ ..] => return Some((0, rest)),
        [digit @ b'1'..=b'9', rest @ ..] => (u32::from(digit - b'0'), rest),
        _ => return None,
    };
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        if value >= 100_000_000 {
            return None;
        }
        value = value * 10 + u32::from(digit - b'0');
        rest = after;
    }
    Some((value, rest))
}

/// Reads the run of `,123` at the start of `input` into `list`, and gives its length. An integer that the end of
/// `input` may have cut is left unread.
pub(crate) fn read_run(input: &[u8], list: &mut Vec<u32>) -> usize {
    let mut rest = input;
    while let [b',', b' ', next @ ..] | [b',', next @ ..] = rest
        && let Some((id, after @ [b',' | b']', ..])) = integer(next)
    {
        list.push(id);
        rest = after;
    }
    input.len() - rest.len()
}

/// Passes over the start of a run of `,123` without reading it, and gives its length and its number of integers.
/// At least `spared` whole integers follow, unless the length is 0.
pub(crate) fn skip_run(input: &[u8], spared: usize) -> (usize, u64) {
    if input.first() != Some(&b',') {
        return (0, 0);
    }
    // The filter is built for size, and the compiler then uses no vector instructions of its own accord.
    let commas_in_block = if cfg!(target_family = "wasm") { commas_by_words } else { commas_by_bytes };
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
/// two bytes that follow it. Nothing here branches, so that the compiler can use vector instructions.
fn commas_by_bytes(block: &[u8; BLOCK_BYTES + 2]) -> Option<u8> {
    let ([bytes @ .., _, _], [_, nexts @ .., _], [_, _, thirds @ ..]) = (block, block, block);
    let (mut faults, mut commas) = (0, 0);
    for ((&byte, &next), &third) in bytes.iter().zip(nexts).zip(thirds) {
        let is_comma = byte == b',';
        let starts_badly = (next == b',') | ((next == b'0') & third.is_ascii_digit());
        faults |= u8::from((is_comma & starts_badly) | !(is_comma | byte.is_ascii_digit()));
        commas += u8::from(is_comma);
    }
    (faults == 0).then_some(commas)
}

/// The same, eight bytes at a time. Each mask has the top bit set in the bytes that it is true of.
fn commas_by_words(block: &[u8; BLOCK_BYTES + 2]) -> Option<u8> {
    const TOPS: u64 = ONES * 128;
    let within = |word: u64, first: u8, count: u64| {
        let offsets = word ^ (ONES * u64::from(first));
        !(((offsets & !TOPS) + ONES * (128 - count)) | offsets) & TOPS
    };
    let (mut faults, mut commas) = (0, 0);
    for at in (0..BLOCK_BYTES).step_by(8) {
        let word = |ahead: usize| block.get(at + ahead..)?.first_chunk().copied().map(u64::from_le_bytes);
        let (bytes, nexts, thirds) = (word(0)?, word(1)?, word(2)?);
        let is_comma = within(bytes, b',', 1);
        let starts_badly = within(nexts, b',', 1) | (within(nexts, b'0', 1) & within(thirds, b'0', 10));
        faults |= (is_comma & starts_badly) | (TOPS ^ (is_comma | within(bytes, b'0', 10)));
        commas += is_comma.count_ones() as u8;
    }
    (faults == 0).then_some(commas)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn eight_bytes_at_once_read_as_one_at_a_time(digits in "[0-9]{0,11}", tail: Vec<u8>) {
            let input = [digits.as_bytes(), &tail].concat();
            assert_eq!(integer(&input), digit_by_digit(&input));
        }

        #[test]
        fn a_block_is_judged_by_words_as_by_bytes(
            text in "(,[1-9][0-9]{0,5}|,0){17}",
            changes in prop::collection::vec((0..BLOCK_BYTES + 2, prop_oneof![any::<u8>(), b','..=b':']), 0..3),
        ) {
            let mut block = *text.as_bytes().first_chunk().unwrap();
            changes.into_iter().for_each(|(at, byte)| block[at] = byte);
            assert_eq!(commas_by_words(&block), commas_by_bytes(&block));
        }

        #[test]
        fn skipping_and_then_reading_ends_where_reading_alone_does(
            text in r"((,[1-9][0-9]{0,5}|,0){0,60}(,|,01|, 7|\.5|,-1|\]| )?){1,3}",
            spared in 0..20usize,
        ) {
            let (input, mut all, mut last) = (text.as_bytes(), Vec::new(), Vec::new());
            let (length, skipped) = skip_run(input, spared);
            assert_eq!(length + read_run(&input[length..], &mut last), read_run(input, &mut all));
            assert_eq!(last, all[skipped as usize..]);
            assert!(length == 0 || last.len() >= spared);
        }
    }

    #[test]
    fn most_of_a_long_run_is_skipped() {
        let (length, skipped) = skip_run(",12345".repeat(1000).as_bytes(), 16);
        assert!(skipped > 970 && length as u64 == skipped * 6, "{length} {skipped}");
    }
}
