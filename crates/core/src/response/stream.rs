//! A stream of events: each is read to its end, and then goes out whole.

use std::time::Duration;

use super::document::Document;
use super::editor::EventEditor;
use super::fast_path::{FastPath, Passage};
use super::framing::Framing;
use crate::dialect::{Content, Meaning};
use crate::figures::text_worth_counting;
use crate::json::extend_within;
use crate::observed::Observed;
use crate::skip::Skip;
use crate::sse::Piece;

const DONE: &[u8] = b"[DONE]";

/// The response calls [`feed`](Self::feed) with each piece and [`end`](Self::end) after the last.
///
/// An event like an earlier one takes the `fast_path`. Any other goes from the `framer` to the `document`, which reads it,
/// and at its end to the `editor`, which decides what the client gets.
#[derive(Debug)]
pub(super) struct Stream {
    framer: Framing,
    document: Document,
    editor: EventEditor,
    fast_path: Option<FastPath>,
    /// The first bytes of the event's data, if it has a `data` line.
    data_start: Vec<u8>,
    /// Whether the event began at the start of a line, as one on the fast path will.
    began_cleanly: bool,
    flow: Flow,
    /// The event that waits for the tokenizer's counts.
    paused: Option<Meaning>,
}

/// What becomes of the current event's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    Held,
    /// Some have gone out, so the event can be neither edited nor dropped.
    Spilled,
    /// `[DONE]` has gone out ahead of its line endings, which may never come: an HTTP/2 peer can end with
    /// trailers, and Envoy then takes no more bytes.
    AfterDone,
}

impl Stream {
    pub(super) fn new(framer: Framing, mut document: Document, fast_path: bool) -> Self {
        if fast_path {
            document.holes.begin();
        }
        Self {
            framer,
            document,
            editor: EventEditor::default(),
            fast_path: fast_path.then(FastPath::default),
            data_start: Vec::new(),
            began_cleanly: true,
            flow: Flow::Held,
            paused: None,
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused.is_some()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.document.held_bytes() + self.fast_path.as_ref().map_or(0, |fast_path| fast_path.cut.len())
    }

    /// Reads `input` until it is used up or the stream pauses, and gives what is left.
    pub(super) fn feed<'a>(
        &mut self,
        mut input: &'a [u8],
        now: Duration,
        observed: &mut Observed,
        out: &mut Vec<u8>,
    ) -> &'a [u8] {
        while !input.is_empty() && self.paused.is_none() {
            // The assembled reply leaves at the terminal event, so nothing after that can be part of it.
            if observed.context().restreams() && observed.clock().answered.is_some() {
                return &[];
            }
            if let Self { fast_path: Some(fast_path), framer, document, editor, .. } = self
                && document.held.end() == 0
                && framer.at_line_start()
                && !editor.is_waiting()
            {
                input = fast_path.pass(input, &mut Passage { framer, document, editor, observed, now, out });
                if input.is_empty() {
                    break;
                }
                self.read_cut_event(observed);
            }
            let (used, piece) = self.framer.next(input);
            let (bytes, rest) = input.split_at(used);
            input = rest;
            self.take(piece, bytes, observed);
            if self.document.held.bytes.len() > observed.context().settings.limits.held_bytes_per_request {
                self.spill(Skip::TooLarge, observed, out);
            }
            if self.flow != Flow::Held {
                self.document.held.flush(out);
            }
            // A comment does not wait for a blank line: it may be all that keeps the connection alive.
            if piece == Piece::EventEnd || self.data_start == DONE || (self.framer.at_line_start() && self.is_comment())
            {
                self.end_event(now, observed, out);
            }
        }
        input
    }

    /// Reads the start of an event that the fast path has kept back. It has no end of an event in it.
    pub(super) fn read_cut_event(&mut self, observed: &mut Observed) {
        let Some(fast_path) = self.fast_path.as_mut().filter(|fast_path| !fast_path.cut.is_empty()) else { return };
        let cut = std::mem::take(&mut fast_path.cut);
        let mut rest = cut.as_slice();
        while !rest.is_empty() {
            let (used, piece) = self.framer.next(rest);
            let bytes;
            (bytes, rest) = rest.split_at(used);
            self.take(piece, bytes, observed);
        }
    }

    fn take(&mut self, piece: Piece, mut bytes: &[u8], observed: &mut Observed) {
        match piece {
            Piece::Frame | Piece::EventEnd => self.document.held.bytes.extend_from_slice(bytes),
            _ if self.flow == Flow::AfterDone => self.document.held.bytes.extend_from_slice(bytes),
            Piece::DataEnd => self.document.line_break(observed),
            Piece::Data => {
                let text = if self.data_start.is_empty() { bytes.trim_ascii_start() } else { bytes };
                extend_within(&mut self.data_start, text, DONE.len());
                while !bytes.is_empty() {
                    bytes = bytes.split_at(self.document.read(bytes, observed)).1;
                }
            }
        }
    }

    fn is_comment(&self) -> bool {
        self.flow == Flow::Held && self.document.held.bytes.starts_with(b":")
    }

    /// Lets go of the current event. Its ids stay hidden, and it is still counted.
    pub(super) fn spill(&mut self, reason: Skip, observed: &mut Observed, out: &mut Vec<u8>) {
        self.read_cut_event(observed);
        if self.paused.is_none() && !self.document.held.bytes.is_empty() {
            observed.skip(reason);
            self.release(out);
        }
    }

    /// Whether the bytes so far stop before the end of an event's JSON. Call `read_cut_event` first.
    pub(super) fn is_inside_document(&self) -> bool {
        self.document.held.end() > 0
            && self.flow != Flow::AfterDone
            && !self.document.is_complete()
            && !self.document.is_invalid()
    }

    /// Sends on what is held of the current event, and goes on reading it.
    pub(super) fn release(&mut self, out: &mut Vec<u8>) {
        self.editor.release(out);
        self.document.held.flush(out);
        self.document.held.bytes.shrink_to_fit();
        self.flow = Flow::Spilled;
    }

    fn end_event(&mut self, now: Duration, observed: &mut Observed, out: &mut Vec<u8>) {
        let meaning = if self.document.is_complete() {
            let meaning = self.editor.refine(
                (observed.context().dialect.meaning)(&self.document.facts),
                &self.document.facts,
                observed,
            );
            observed.note_document(&self.document.facts, meaning, now);
            meaning
        } else {
            self.document.facts.clear();
            Meaning { terminal: self.data_start == DONE, ..Meaning::default() }
        };
        // The tokenizer is asked once, so not while another choice may still be thinking.
        let awaits_choices = observed.has_usage_by_choice() && !observed.all_choices_finished();
        if (meaning.terminal || (meaning.content == Content::FinalUsage && !awaits_choices))
            && text_worth_counting(observed).is_some()
        {
            self.paused = Some(meaning);
        } else {
            self.send(meaning, now, observed, out);
        }
    }

    pub(super) fn resume(&mut self, now: Duration, observed: &mut Observed, out: &mut Vec<u8>) {
        if let Some(meaning) = self.paused.take() {
            self.send(meaning, now, observed, out);
        }
    }

    fn send(&mut self, meaning: Meaning, now: Duration, observed: &mut Observed, out: &mut Vec<u8>) {
        if self.flow == Flow::Held {
            let is_whole_lines = self.began_cleanly && self.document.held.bytes.ends_with(b"\n");
            if let Some(fast_path) = self.fast_path.as_mut().filter(|_| is_whole_lines) {
                fast_path.learn(&self.document, meaning, self.framer, observed);
            }
            self.editor.event(&mut self.document, meaning, observed, out);
        }
        if meaning.terminal {
            observed.note_answered(now);
        }
        self.document.reset();
        if self.fast_path.is_some() {
            self.document.holes.begin();
        }
        self.data_start.clear();
        self.flow = if self.framer.in_data() { Flow::AfterDone } else { Flow::Held };
        self.began_cleanly = self.framer.at_line_start();
    }

    /// The stream is over. It may pause once more, and then has to be ended again.
    pub(super) fn end(&mut self, now: Duration, observed: &mut Observed, out: &mut Vec<u8>) {
        self.read_cut_event(observed);
        if self.document.held.end() > 0 {
            self.end_event(now, observed, out);
        }
        if self.paused.is_none() && self.editor.is_waiting() && text_worth_counting(observed).is_some() {
            self.paused = Some(Meaning::default());
        }
        if self.paused.is_none() {
            self.editor.end(observed, out);
        }
    }
}
