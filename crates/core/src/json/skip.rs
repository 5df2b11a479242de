//! Passes over values that nobody reads, such as logprobs and a tool call's arguments, in one tight loop.
//!
//! It takes only JSON as engines write it, with no line breaks and no escapes in keys. At anything else, and where the
//! input ends, it stops at a place from which the scanner can go on.

use std::ops::Range;

use super::strings::{after_string, string_stop};
use super::values::{Kind, MAX_WORD_BYTES, after_scalar};
use super::{byte_at, bytes_at};

/// The containers that are open.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Nesting {
    pub(super) depth: u32,
    /// One bit for each, the innermost lowest: 1 for an object.
    objects: u128,
}

impl Nesting {
    pub(super) fn in_object(&self) -> bool {
        self.objects & 1 == 1
    }

    pub(super) fn is_full(&self) -> bool {
        self.depth == u128::BITS
    }

    pub(super) fn open(&mut self, kind: Kind) {
        (self.depth, self.objects) = (self.depth + 1, self.objects << 1 | u128::from(kind == Kind::Object));
    }

    pub(super) fn close(&mut self) {
        (self.depth, self.objects) = (self.depth - 1, self.objects >> 1);
    }
}

/// Where [`skip`] stopped.
pub(super) enum Stop {
    BeforeValue(usize),
    AfterValue(usize),
}

/// The place after the value at `at`. `None` unless it is of this kind and all there, on one line.
#[inline(always)]
pub(crate) fn after_value(input: &[u8], at: usize, kind: Kind) -> Option<usize> {
    match kind {
        Kind::String => after_string(input, at),
        Kind::Scalar => after_scalar(input, at),
        _ if Kind::of(byte_at(input, at)) != Some(kind) => None,
        Kind::Object | Kind::Array => {
            let mut nesting = Nesting::default();
            let Stop::AfterValue(end) = skip(input, at, &mut nesting, 0) else { return None };
            (nesting.depth == 0).then_some(end)
        }
    }
}

/// Goes from the start of a value until a value ends at the depth `floor`, or as far towards that as it can.
#[inline(never)]
pub(super) fn skip(input: &[u8], mut at: usize, nesting: &mut Nesting, floor: u32) -> Stop {
    loop {
        let end = match byte_at(input, at) {
            b'"' => after_string(input, at),
            b'{' if byte_at(input, at + 1) == b'}' => Some(at + 2),
            b'[' if byte_at(input, at + 1) == b']' => Some(at + 2),
            bracket @ (b'{' | b'[') => {
                let Some(first) = next_value(input, at + 1, bracket == b'{').filter(|_| !nesting.is_full()) else {
                    return Stop::BeforeValue(at);
                };
                nesting.open(if bracket == b'{' { Kind::Object } else { Kind::Array });
                at = first;
                continue;
            }
            _ => after_scalar(input, at),
        };
        let Some(mut end) = end else { return Stop::BeforeValue(at) };
        at = loop {
            match (byte_at(input, end), nesting.in_object()) {
                _ if nesting.depth == floor => return Stop::AfterValue(end),
                (b',', in_object) if let Some(value) = next_value(input, end + 1, in_object) => break value,
                (b'}', true) | (b']', false) => end += 1,
                _ => return Stop::AfterValue(end),
            }
            nesting.close();
        };
    }
}

/// The place of the next value, after a bracket or a comma.
#[inline(always)]
fn next_value(input: &[u8], at: usize, in_object: bool) -> Option<usize> {
    Some(if in_object { plain_key(input, at)?.1 } else { value_start(input, at)? })
}

/// Where a member's key is, and where its value starts. `None` unless all of the key is here, with no escape in it,
/// and the value's first byte.
#[inline(always)]
pub(super) fn plain_key(input: &[u8], at: usize) -> Option<(Range<usize>, usize)> {
    let start = match byte_at(input, at) {
        b'"' => at + 1,
        b' ' if byte_at(input, at + 1) == b'"' => at + 2,
        _ => return None,
    };
    let end = string_stop(input, start);
    if bytes_at(input, end) != Some(b"\":") || end - start > MAX_WORD_BYTES {
        return None;
    }
    Some((start..end, value_start(input, end + 2)?))
}

/// `at`, or the place after one space, if a value starts there.
#[inline(always)]
pub(super) fn value_start(input: &[u8], at: usize) -> Option<usize> {
    match byte_at(input, at) {
        first if Kind::of(first).is_some() => Some(at),
        b' ' => Kind::of(byte_at(input, at + 1)).map(|_| at + 1),
        _ => None,
    }
}
