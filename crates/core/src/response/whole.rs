//! A body that is one JSON document. It passes as it is read, and is held only from its usage on.

use std::time::Duration;

use super::amend;
use super::document::Document;
use crate::dialect::{Content, Meaning, Node};
use crate::figures::text_worth_counting;
use crate::json::Edits;
use crate::observed::Observed;
use crate::skip::Skip;

/// The response calls [`feed`](Self::feed) with each piece, and [`end`](Self::end) after the last.
#[derive(Debug)]
pub(super) struct Whole {
    document: Document,
    state: State,
    /// Whether the end of the body is held, to be edited.
    is_edited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Reading,
    /// Waiting for the tokenizer's counts.
    Paused,
    Over,
}

impl Whole {
    pub(super) fn new(document: Document, is_edited: bool) -> Self {
        Self { document, state: State::Reading, is_edited }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.state == State::Paused
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.document.held_bytes()
    }

    /// Reads `input` until it is used up or the body pauses, and gives what is left.
    pub(super) fn feed<'a>(
        &mut self,
        mut input: &'a [u8],
        now: Duration,
        observed: &mut Observed,
        out: &mut Vec<u8>,
    ) -> &'a [u8] {
        if self.state == State::Reading {
            input = input.split_at(self.document.read(input, observed)).1;
            self.document
                .held
                .flush_to(self.document.editable_from.filter(|_| self.is_edited).unwrap_or(u64::MAX), out);
            if self.document.held.bytes.len() > observed.context().settings.limits.held_bytes_per_request {
                self.spill(Skip::TooLarge, observed, out);
            }
            if self.document.is_complete() {
                self.observe(now, observed);
                self.state = State::Paused;
                if text_worth_counting(observed).is_none() {
                    self.resume(now, observed, out);
                }
            } else if self.document.is_invalid() {
                self.end(now, observed, out);
                observed.skip(Skip::UnreadableResponse);
            }
        }
        if self.state != State::Over {
            return input;
        }
        out.extend_from_slice(input);
        &[]
    }

    /// Lets go of what is held. Ids stay hidden, and the body is still counted.
    pub(super) fn spill(&mut self, reason: Skip, observed: &mut Observed, out: &mut Vec<u8>) {
        if self.state == State::Reading && !self.document.held.bytes.is_empty() {
            observed.skip(reason);
            self.release(out);
        }
    }

    pub(super) fn is_inside_document(&self) -> bool {
        self.state == State::Reading && self.document.held.end() > 0
    }

    /// Sends on what is held, and goes on reading.
    pub(super) fn release(&mut self, out: &mut Vec<u8>) {
        self.is_edited = false;
        self.document.held.flush(out);
        self.document.held.bytes.shrink_to_fit();
    }

    fn observe(&self, now: Duration, observed: &mut Observed) {
        let facts = &self.document.facts;
        observed.note_document(
            facts,
            Meaning { content: Content::FinalUsage, terminal: true, failed: facts.is_error() },
            now,
        );
    }

    pub(super) fn resume(&mut self, now: Duration, observed: &mut Observed, out: &mut Vec<u8>) {
        if self.state != State::Paused {
            return;
        }
        let (facts, mut edits) = (&self.document.facts, Edits::default());
        // At `/invocations`, a body with `messages` may have been answered with embeddings.
        if self.is_edited
            && (facts.has(Node::Choices) || observed.answering_api().is_none() || !observed.context().dialect.is_edited)
        {
            amend::final_usage(facts, observed, &mut edits);
        }
        self.document.held.emit(&mut edits, out);
        observed.note_answered(now);
        self.state = State::Over;
    }

    /// The rest of the body will not be read. A usage that it did complete still counts: a client has its answer by
    /// then, and may leave while megabytes of prompt logprobs are still coming.
    pub(super) fn salvage(&mut self, now: Duration, observed: &mut Observed) {
        if self.state != State::Reading {
            return;
        }
        self.document.abandon(observed);
        observed.body_was_cut();
        if self.document.facts.object(Node::Usage).is_some() {
            self.observe(now, observed);
        }
    }

    /// Ends a body that never became a whole document.
    pub(super) fn end(&mut self, now: Duration, observed: &mut Observed, out: &mut Vec<u8>) {
        if self.state == State::Reading {
            self.salvage(now, observed);
            self.document.held.flush(out);
            self.state = State::Over;
        }
    }
}
