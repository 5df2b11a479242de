//! Where strings end, and what they stand for. Strings are most of a request, so they are searched with vector instructions.

use std::ops::Range;

use wide::{u8x16, u8x64};

use super::{byte_at, bytes_at};

/// The place of the next quote, backslash or control character, or else of the input's end.
#[inline(always)]
pub(super) fn string_stop(input: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes_at(input, at) {
        let bytes = u8x16::from_array(*block);
        // Flipping one bit puts the quote right after the control characters, so one comparison finds them all.
        let flipped = bytes ^ u8x16::splat(b'"' ^ 0x20);
        match (flipped.min(u8x16::splat(0x20)).simd_eq(flipped) | bytes.simd_eq(u8x16::splat(b'\\'))).to_bitmask() {
            0 => at += block.len(),
            stops => return at + stops.trailing_zeros() as usize,
        }
    }
    stop_in_last_bytes(input, at)
}

#[inline(never)]
fn stop_in_last_bytes(input: &[u8], mut at: usize) -> usize {
    while !matches!(byte_at(input, at), b'"' | b'\\' | ..0x20) {
        at += 1;
    }
    at
}

/// The place after the string at `at`. `None` unless all of it is there, on one line.
#[inline(always)]
pub(crate) fn after_string(input: &[u8], at: usize) -> Option<usize> {
    let mut at = (byte_at(input, at) == b'"').then_some(at + 1)?;
    loop {
        at = string_stop(input, at);
        match byte_at(input, at) {
            b'"' => return Some(at + 1),
            b'\\' if byte_at(input, at + 1) >= b' ' => at += 2,
            _ => return None,
        }
    }
}

/// Where the string is that only closing brackets follow in a JSON value.
pub(crate) fn last_string(value: &[u8]) -> Option<Range<usize>> {
    let closing = value.iter().rposition(|byte| !b"]}".contains(byte)).filter(|&at| byte_at(value, at) == b'"')?;
    // Every quote inside a string follows a backslash, and the one that opens it cannot.
    let opening = (1..closing).rfind(|&at| byte_at(value, at) == b'"' && byte_at(value, at - 1) != b'\\')?;
    Some(opening..closing + 1)
}

/// The place of the quote that ends the string which `at` is inside, or else of the input's end. `escaped` then carries
/// over to the next call whether the last byte was a backslash that escapes the next one.
#[inline(always)]
pub(super) fn string_end(input: &[u8], at: usize, escaped: &mut bool) -> usize {
    let stop = if *escaped { at } else { string_stop(input, at) };
    if !*escaped && byte_at(input, stop) == b'"' { stop } else { end_among_escapes(input, stop, escaped) }
}

/// Source code and tool results have an escape every few bytes, and a stop at each would cost more than all else
/// that a long prompt needs. So 64 bytes are judged at once, as masks with one bit for each byte.
#[inline(never)]
fn end_among_escapes(input: &[u8], mut at: usize, escaped: &mut bool) -> usize {
    const ODD_PLACES: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    let mut first_is_escaped = u64::from(std::mem::take(escaped));
    while let Some(block) = bytes_at(input, at) {
        let places_of = |byte| u8x64::from_array(*block).simd_eq(u8x64::splat(byte)).to_bitmask();
        let backslashes = places_of(b'\\') & !first_is_escaped;
        // In a run of backslashes, every other one escapes. The subtraction's borrow goes through each run, and leaves
        // a bit on those that do, and on the byte after the run if that is escaped. The method is simdjson's.
        let marks = (backslashes << 1 | ODD_PLACES).wrapping_sub(backslashes) ^ ODD_PLACES;
        let ends = places_of(b'"') & !(marks | first_is_escaped);
        if ends != 0 {
            return at + ends.trailing_zeros() as usize;
        }
        (at, first_is_escaped) = (at + block.len(), (marks & backslashes) >> 63);
    }
    at += first_is_escaped as usize;
    while at < input.len() {
        at = string_stop(input, at);
        match input.get(at) {
            None | Some(b'"') => return at,
            Some(b'\\') => at += 2,
            Some(_) => at += 1,
        }
    }
    *escaped = at > input.len();
    input.len()
}

/// The text that the inside of a JSON string stands for. What is malformed becomes U+FFFD.
pub(crate) fn unescape(mut raw: &[u8]) -> String {
    let mut text = String::with_capacity(raw.len());
    while let Some(at) = memchr::memchr(b'\\', raw) {
        let (plain, escape) = raw.split_at(at);
        text.push_str(&String::from_utf8_lossy(plain));
        raw = escape;
        // Consecutive escapes are decoded together, since two may be one character.
        let units = std::iter::from_fn(|| escaped_unit(&mut raw));
        text.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
    }
    text + &String::from_utf8_lossy(raw)
}

fn escaped_unit(raw: &mut &[u8]) -> Option<u16> {
    const MALFORMED: u16 = char::REPLACEMENT_CHARACTER as u16;
    let (unit, rest) = match raw.strip_prefix(b"\\")? {
        [b'u', a, b, c, d, rest @ ..] => {
            let add = |unit: u16, digit: &u8| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16);
            ([a, b, c, d].into_iter().try_fold(0, add).unwrap_or(MALFORMED), rest)
        }
        [b'n', rest @ ..] => (0x0A, rest),
        [b't', rest @ ..] => (0x09, rest),
        [b'r', rest @ ..] => (0x0D, rest),
        [b'b', rest @ ..] => (0x08, rest),
        [b'f', rest @ ..] => (0x0C, rest),
        [plain @ (b'"' | b'\\' | b'/'), rest @ ..] => (u16::from(*plain), rest),
        rest => (MALFORMED, rest),
    };
    *raw = rest;
    Some(unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end_byte_by_byte(input: &[u8]) -> Option<usize> {
        let mut escaped = false;
        input.iter().position(|&byte| {
            let ends = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            ends
        })
    }

    #[test]
    fn a_value_that_ends_in_anything_else_has_no_last_string() {
        for value in ["[]", r#"{"a":1}"#, r#"["a",[]]"#, r#"{"a":"b","c":null}"#] {
            assert_eq!(last_string(value.as_bytes()), None, "{value}");
        }
    }

    proptest::proptest! {
        #[test]
        fn the_last_string_is_found_whatever_it_holds(first in r#"["\\\]}a]{0,6}"#, last in r#"["\\\]}a]{0,6}"#) {
            let value = serde_json::json!([first, {"key": last}]).to_string();
            let found = last_string(value.as_bytes()).unwrap();
            assert_eq!(value[found], serde_json::json!(last).to_string());
        }

        #[test]
        fn many_bytes_at_once_stop_where_one_at_a_time_does(start in "[ !#-\\[\\]-~é]{0,40}", rest: Vec<u8>) {
            let bytes = [start.as_bytes(), &rest].concat();
            let stop = bytes.iter().position(|byte| *byte < b' ' || b"\"\\".contains(byte));
            assert_eq!(string_stop(&bytes, 0), stop.unwrap_or(bytes.len()));
        }

        #[test]
        fn a_string_ends_at_the_same_quote_however_it_is_cut(
            text in r#"((a{1,9}|\n|\\"|\\n|(\\\\){1,40}){0,40}\\?"?){1,3}"#,
            size in 1..300usize,
        ) {
            let mut escaped = false;
            let mut pieces = text.as_bytes().chunks(size).enumerate();
            let end = pieces.find_map(|(number, piece)| {
                let end = string_end(piece, 0, &mut escaped);
                (end < piece.len()).then_some(number * size + end)
            });
            assert_eq!(end, end_byte_by_byte(text.as_bytes()));
        }

        #[test]
        fn unescaping_undoes_either_way_of_escaping(characters: Vec<char>) {
            let text: String = characters.into_iter().collect();
            let short = serde_json::to_vec(&text).unwrap();
            assert_eq!(unescape(&short[1..short.len() - 1]), text);
            let long: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
            assert_eq!(unescape(long.as_bytes()), text);
        }
    }
}
