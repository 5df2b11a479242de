//! JSON, read as it passes and edited by byte span.
//!
//! The readers take an input and a place in it, and give the place after what they read. Slices of the rest would be
//! neater, but they take two registers and twice the instructions.

mod edits;
mod integers;
mod scanner;
mod skip;
mod strings;
mod values;
mod walker;

pub(crate) use edits::{Edits, Span};
pub(crate) use integers::{first_ids, integer, read_list, read_run, skip_run};
pub(crate) use scanner::{ELEMENT, Scanner, Visitor};
pub(crate) use skip::after_value;
pub(crate) use strings::{after_string, last_string, unescape};
pub(crate) use values::{Kind, Scalar, read_scalar};
pub(crate) use walker::{Step, Walker};

/// The byte at a place. Past the end it is 0, which no JSON has.
#[inline(always)]
fn byte_at(input: &[u8], at: usize) -> u8 {
    input.get(at).copied().unwrap_or(0)
}

#[inline(always)]
fn bytes_at<const N: usize>(input: &[u8], at: usize) -> Option<&[u8; N]> {
    input.get(at..)?.first_chunk()
}

/// Appends as much of `bytes` as keeps `buffer` within `limit`.
#[inline]
pub(crate) fn extend_within(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    let room = limit.saturating_sub(buffer.len());
    buffer.extend_from_slice(bytes.get(..room).unwrap_or(bytes));
}
