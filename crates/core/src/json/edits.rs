//! Changes to a document by byte span, so that everything else survives as it came.

use std::ops::Range;

use serde::Serialize;

/// Room for the usage details and `timings`, which are written a few bytes at a time.
const USUAL_TEXT_BYTES: usize = 384;

/// Where a value is, counted from the start of its document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// Whether the value is `{}` or `[]`.
    pub(crate) empty: bool,
}

/// A list of edits. It keeps its memory when it is applied, so that editing each event allocates nothing.
#[derive(Debug, Default)]
pub(crate) struct Edits {
    /// In order of position: the bytes to take out, and where in `text` their replacement starts and ends.
    list: Vec<(Range<u64>, Range<usize>)>,
    text: Vec<u8>,
}

impl Edits {
    pub(crate) fn clear(&mut self) {
        self.list.clear();
        self.text.clear();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Moves the edits to another document, in which each stretch is at `moved(stretch)`.
    pub(crate) fn relocate(&mut self, moved: impl Fn(&Range<u64>) -> Range<u64>) {
        self.list.iter_mut().for_each(|(range, _)| *range = moved(range));
    }

    pub(crate) fn remove(&mut self, range: Range<u64>) {
        self.push(range, |_| {});
    }

    pub(crate) fn replace_raw(&mut self, value: Span, json: &[u8]) {
        self.push(value.start..value.end, |text| text.extend_from_slice(json));
    }

    /// Replaces a member's `value` if it has one, and otherwise adds the member at the end of `object`.
    pub(crate) fn set(&mut self, object: Span, key: &str, value: Option<Span>, new: &impl Serialize) {
        self.set_with(object, key, value, |text| {
            // Our own types have only string keys, and a Vec takes every write.
            let _ = serde_json::to_writer(text, new);
        });
    }

    /// [`Edits::set`] with a value that is already JSON.
    pub(crate) fn set_raw(&mut self, object: Span, key: &str, value: Option<Span>, json: &[u8]) {
        self.set_with(object, key, value, |text| text.extend_from_slice(json));
    }

    /// [`Edits::set`] with a value that `write` appends.
    pub(crate) fn set_with(&mut self, object: Span, key: &str, value: Option<Span>, write: impl FnOnce(&mut Vec<u8>)) {
        if let Some(value) = value {
            return self.push(value.start..value.end, write);
        }
        let brace = object.end.saturating_sub(1);
        let first = object.empty && !self.list.iter().any(|(range, _)| range.start == brace);
        self.push(brace..brace, |text| {
            text.extend_from_slice(if first { b"\"" } else { b",\"" });
            text.extend_from_slice(key.as_bytes());
            text.extend_from_slice(b"\":");
            write(text);
        });
    }

    fn push(&mut self, range: Range<u64>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.text.len();
        self.text.reserve(USUAL_TEXT_BYTES.saturating_sub(start));
        write(&mut self.text);
        let place = self.list.partition_point(|(earlier, _)| earlier.start <= range.start);
        self.list.insert(place, (range, start..self.text.len()));
    }

    /// Writes `bytes`, which start at `offset` in the document, with the edits made, and forgets the edits.
    pub(crate) fn apply(&mut self, bytes: &[u8], offset: u64, out: &mut Vec<u8>) {
        let place = |position: u64| usize::try_from(position.checked_sub(offset)?).ok();
        let mut copied = 0;
        for (range, text) in &self.list {
            // An edit of bytes that have gone out, or that another edit took, is left out.
            let (Some(start), Some(end)) = (place(range.start), place(range.end)) else { continue };
            let Some(before) = bytes.get(copied..start).filter(|_| end <= bytes.len()) else { continue };
            out.extend_from_slice(before);
            out.extend_from_slice(self.text.get(text.clone()).unwrap_or_default());
            copied = end;
        }
        out.extend_from_slice(bytes.get(copied..).unwrap_or_default());
        self.clear();
    }
}
