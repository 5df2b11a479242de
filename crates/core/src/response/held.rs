//! The bytes of a document that have not gone out yet, and so can still be edited.

use crate::json::{Edits, Span};

/// Positions count from the document's first byte, whether or not that has gone out.
#[derive(Debug, Default)]
pub(crate) struct Held {
    pub(super) bytes: Vec<u8>,
    /// How many bytes have gone out.
    offset: u64,
}

impl Held {
    /// Starts on a new document, and keeps at most this much memory.
    pub(super) fn reset(&mut self, capacity: usize) {
        self.bytes.clear();
        self.bytes.shrink_to(capacity);
        self.offset = 0;
    }

    /// The position after the last byte.
    pub(super) fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// A value's bytes, if they have not gone out.
    pub(super) fn get(&self, span: Span) -> Option<&[u8]> {
        let place = |position: u64| usize::try_from(position.checked_sub(self.offset)?).ok();
        self.bytes.get(place(span.start)?..place(span.end)?)
    }

    /// Sends the bytes before `position` out unedited.
    pub(super) fn flush_to(&mut self, position: u64, out: &mut Vec<u8>) {
        let length = usize::try_from(position.saturating_sub(self.offset)).unwrap_or(usize::MAX).min(self.bytes.len());
        out.extend_from_slice(self.bytes.drain(..length).as_slice());
        self.offset += length as u64;
    }

    /// Sends all bytes out unedited.
    pub(super) fn flush(&mut self, out: &mut Vec<u8>) {
        self.flush_to(u64::MAX, out);
    }

    /// Sends all bytes out, with `edits` made.
    pub(super) fn emit(&mut self, edits: &mut Edits, out: &mut Vec<u8>) {
        edits.apply(&self.bytes, self.offset, out);
        self.offset = self.end();
        self.bytes.clear();
    }
}
