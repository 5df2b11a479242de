//! The kinds of JSON values, and the values of scalars.

use super::integers::{after_digits, integer};
use super::{byte_at, bytes_at};

/// No real count is larger, and sums of millions of such counts still fit a database's integer.
const MAX_COUNT: f64 = 1e12;
/// The longest key or scalar that is kept. Every key that we know fits, even with each letter escaped.
pub(super) const MAX_WORD_BYTES: usize = 192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Object,
    Array,
    String,
    /// A number, `true`, `false` or `null`.
    Scalar,
}

impl Kind {
    /// The kind of the value that starts with this byte. A scalar consists of bytes that could start one.
    #[inline(always)]
    pub(super) fn of(first_byte: u8) -> Option<Self> {
        static BY_BYTE: [Option<Kind>; 256] = {
            let mut kinds = [None; 256];
            let mut rest = kinds.as_mut_slice();
            while let [before @ .., kind] = rest {
                *kind = match before.len() as u8 {
                    b'{' => Some(Kind::Object),
                    b'[' => Some(Kind::Array),
                    b'"' => Some(Kind::String),
                    b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' | b'+' | b'.' => Some(Kind::Scalar),
                    _ => None,
                };
                rest = before;
            }
            kinds
        };
        *BY_BYTE.get(usize::from(first_byte))?
    }
}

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
        match (text, integer(text, 0)) {
            (b"null", _) => Self::Null,
            (b"true", _) => Self::Bool(true),
            (b"false", _) => Self::Bool(false),
            (_, Some((small, end))) if end == text.len() => Self::Number(small.into()),
            _ => Self::Number(serde_json::from_slice(text).unwrap_or(f64::NAN)),
        }
    }

    /// The value as a length of time or a count, unless it is negative or absurd.
    #[inline]
    pub(crate) fn amount(self) -> Option<f64> {
        match self {
            Self::Number(number) if (0.0..=MAX_COUNT).contains(&number) => Some(number),
            _ => None,
        }
    }

    /// The value as a count, unless it is negative, fractional or absurd.
    #[inline]
    pub(crate) fn count(self) -> Option<u64> {
        // x86 converts signed integers in one instruction, and unsigned ones in a dozen.
        self.amount().filter(|number| *number as i64 as f64 == *number).map(|number| number as i64 as u64)
    }
}

/// The scalar at `at`, and the place after it. `None` as for [`after_scalar`].
#[inline(always)]
pub(crate) fn read_scalar(input: &[u8], at: usize) -> Option<(Scalar, usize)> {
    if bytes_at(input, at) == Some(b"null") {
        return ends_scalar(input, at + 4).then_some((Scalar::Null, at + 4));
    }
    match integer(input, at) {
        Some((small, end)) if ends_scalar(input, end) => Some((Scalar::Number(small.into()), end)),
        _ => read_any_scalar(input, at),
    }
}

#[inline(never)]
fn read_any_scalar(input: &[u8], at: usize) -> Option<(Scalar, usize)> {
    let end = after_scalar(input, at)?;
    Some((Scalar::read(input.get(at..end)?), end))
}

/// The place after the scalar at `at`. `None` unless it is valid, of a usual length, and seen to end.
#[inline(always)]
pub(super) fn after_scalar(input: &[u8], at: usize) -> Option<usize> {
    after_spelling(input, at).filter(|&end| ends_scalar(input, end) && end - at < MAX_WORD_BYTES)
}

pub(super) fn is_scalar(text: &[u8]) -> bool {
    after_spelling(text, 0) == Some(text.len())
}

#[inline(always)]
fn ends_scalar(input: &[u8], at: usize) -> bool {
    input.get(at).is_some_and(|&byte| Kind::of(byte) != Some(Kind::Scalar))
}

#[inline(always)]
fn after_spelling(input: &[u8], start: usize) -> Option<usize> {
    let mut at = start + usize::from(byte_at(input, start) == b'-');
    at = match byte_at(input, at) {
        b'1'..=b'9' => after_digits(input, at),
        b'0' => at + 1,
        _ => return after_word(input, start),
    };
    let digits_from = |first: usize| Some(after_digits(input, first)).filter(|&end| end > first);
    if byte_at(input, at) == b'.' {
        at = digits_from(at + 1)?;
    }
    if matches!(byte_at(input, at), b'e' | b'E') {
        at = digits_from(at + 1 + usize::from(matches!(byte_at(input, at + 1), b'+' | b'-')))?;
    }
    Some(at)
}

#[inline(never)]
fn after_word(input: &[u8], at: usize) -> Option<usize> {
    Some(match input.get(at..)? {
        [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => at + 4,
        [b'f', b'a', b'l', b's', b'e', ..] => at + 5,
        rest => at + ["NaN", "Infinity", "-Infinity"].iter().find(|word| rest.starts_with(word.as_bytes()))?.len(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sane_whole_numbers_are_counts() {
        let count = |text: &str| Scalar::read(text.as_bytes()).count();
        assert_eq!([count("0"), count("7.0"), count("1e3"), count("4294967296")], [0, 7, 1000, 1 << 32].map(Some));
        assert_eq!(["-1", "1.5", "NaN", "1e30", "null", "true"].map(count), [None; 6]);
    }
}
