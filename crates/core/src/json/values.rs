//! The values of JSON scalars and strings.

use super::integers::{ONES, integer};

/// No real count is larger, and sums of millions of such counts still fit a database's integer.
const MAX_COUNT: f64 = 1e12;
/// Keys and tokens are seldom longer, and end before a vector search has got going.
const SHORT_TEXT_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Scalar {
    #[default]
    Null,
    Bool(bool),
    Number(f64),
}

impl Scalar {
    /// Reads a scalar. Any other text is a number that counts nothing.
    pub(crate) fn read(text: &[u8]) -> Self {
        match (text, integer(text)) {
            (b"null", _) => Self::Null,
            (b"true", _) => Self::Bool(true),
            (b"false", _) => Self::Bool(false),
            (_, Some((small, []))) => Self::Number(small.into()),
            _ => Self::Number(serde_json::from_slice(text).unwrap_or(f64::NAN)),
        }
    }

    /// The value as a length of time or a count, unless it is negative or absurd.
    pub(crate) fn amount(self) -> Option<f64> {
        match self {
            Self::Number(number) if (0.0..=MAX_COUNT).contains(&number) => Some(number),
            _ => None,
        }
    }

    /// The value as a count, unless it is negative, fractional or absurd.
    pub(crate) fn count(self) -> Option<u64> {
        self.amount().filter(|number| *number as u64 as f64 == *number).map(|number| number as u64)
    }
}

pub(super) fn is_scalar(text: &[u8]) -> bool {
    fn digits(text: &[u8]) -> Option<&[u8]> {
        let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        text.get(length..).filter(|_| length > 0)
    }
    fn after_number(text: &[u8]) -> Option<&[u8]> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let mut rest = unsigned.strip_prefix(b"0").or_else(|| digits(unsigned))?;
        if let [b'.', fraction @ ..] = rest {
            rest = digits(fraction)?;
        }
        if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
            rest = digits(exponent)?;
        }
        Some(rest)
    }
    matches!(text, b"null" | b"true" | b"false" | b"NaN" | b"Infinity" | b"-Infinity")
        || after_number(text).is_some_and(<[u8]>::is_empty)
}

/// The place of the first quote or backslash.
#[inline]
pub(super) fn string_stop(input: &[u8]) -> Option<usize> {
    // The top bit is set in the first byte that equals `byte`, and in none before it.
    let equal = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES * 128)
    };
    let (mut passed, mut rest) = (0, input);
    while passed < SHORT_TEXT_BYTES
        && let Some((word, after)) = rest.split_first_chunk()
    {
        let word = u64::from_le_bytes(*word);
        match equal(word, b'"') | equal(word, b'\\') {
            0 => (passed, rest) = (passed + 8, after),
            stops => return Some(passed + stops.trailing_zeros() as usize / 8),
        }
    }
    memchr::memchr2(b'"', b'\\', rest).map(|at| passed + at)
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

    proptest::proptest! {
        #[test]
        fn eight_bytes_at_once_stop_where_one_at_a_time_does(mut bytes: Vec<u8>, near in r#"[!#"\\\[\]a]{0,9}"#) {
            bytes.extend(near.bytes());
            assert_eq!(string_stop(&bytes), bytes.iter().position(|byte| b"\"\\".contains(byte)));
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

    #[test]
    fn only_sane_whole_numbers_are_counts() {
        let count = |text: &str| Scalar::read(text.as_bytes()).count();
        assert_eq!([count("0"), count("7.0"), count("1e3"), count("4294967296")], [0, 7, 1000, 1 << 32].map(Some));
        assert_eq!(["-1", "1.5", "NaN", "1e30", "null", "true"].map(count), [None; 6]);
    }
}
