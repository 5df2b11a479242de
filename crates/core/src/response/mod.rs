//! A response on its way to the client: decoded if need be, read, edited, and for `restream` assembled.
//!
//! Reading is in `document`, `choice`, `embedded` and `template`, and writes to [`Observed`]. Editing is in `editor`
//! and `amend`, and only reads it. `stream` and `whole` do the one and then the other for each document, and
//! `fast_path` does both for an event that fits a template.

mod amend;
mod assemble;
mod body;
mod choice;
mod document;
mod editor;
mod embedded;
mod fast_path;
mod framing;
mod held;
mod holes;
mod inflate;
mod stream;
mod template;
mod whole;

use std::borrow::Cow;
use std::time::Duration;

use self::assemble::Assembler;
use self::body::{Body, Format};
use self::choice::KEPT_CAPACITY;
pub(crate) use self::document::Document;
use self::inflate::{Inflater, STEP_BYTES};
#[cfg(feature = "internal")]
pub(crate) use self::template::Template;
use crate::context::Context;
use crate::dialect::{Content, Meaning, NodeSet};
use crate::json::extend_within;
use crate::memory::Reservation;
use crate::observed::Observed;
use crate::prefix::PromptRelay;
use crate::skip::Skip;

const MAX_ERROR_BYTES: usize = 2048;

/// What a host has to do to the response's head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResponsePlan {
    /// The body may change its length: remove or recompute `content-length`. If false, the output equals the input.
    pub rewrites: bool,
    /// A compressed body is decoded, since it has things to hide: remove `content-encoding`.
    pub decodes: bool,
    /// The stream becomes one `application/json` body, whose status is [`Exchange::status`](crate::Exchange::status)
    /// once that body has come out.
    pub assembles: bool,
}

/// The exchange makes one from the response's head, calls [`feed`](Self::feed) with each piece of the body, and
/// [`end`](Self::end) after the last. It owns all that is [observed](Self::observed) of the response.
#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) plan: ResponsePlan,
    observed: Observed,
    body: Body,
    inflater: Option<Box<Inflater>>,
    assembler: Option<Box<Assembler>>,
    /// How many bytes the head's `content-length` still promises.
    remaining: Option<u64>,
    /// The start of an error's body.
    error_text: Vec<u8>,
    /// Takes the body's output where the client does not get that. It is kept so that an event allocates nothing.
    edited: Vec<u8>,
}

impl Response {
    pub(crate) fn new<'h>(
        context: Context,
        status: u16,
        header: impl Fn(&str) -> Option<Cow<'h, str>>,
        fast_path: bool,
        now: Duration,
    ) -> Self {
        let encoding = header("content-encoding").map(|name| name.trim().to_ascii_lowercase()).unwrap_or_default();
        let is_encoded = !matches!(encoding.as_str(), "" | "identity");
        let declared = if is_success(status) { Format::of(&header, &context) } else { Format::Unread };
        let must_decode = is_encoded && !matches!(declared, Format::Unread | Format::Bytes);
        let inflater = must_decode.then(|| Inflater::new(&encoding)).flatten().map(Box::new);
        let is_undecodable = must_decode && inflater.is_none();
        let format = if is_undecodable { Format::Unread } else { declared };

        // A compressed body is passed on as it came, unless it has something to hide.
        let rewrites = !matches!(format, Format::Bytes | Format::Unread)
            && context.is_edited()
            && (!is_encoded || !context.plan.additions.is_empty());
        let assembles = context.restreams() && format == Format::Events;
        let mut response = Self {
            status,
            plan: ResponsePlan { rewrites, decodes: rewrites && is_encoded, assembles },
            body: Body::new(format, &context, rewrites, fast_path),
            inflater,
            error_text: Vec::new(),
            edited: Vec::new(),
            assembler: assembles.then(|| Assembler::new(context.dialect)).flatten().map(Box::new),
            remaining: header("content-length").and_then(|length| length.trim().parse().ok()),
            observed: Observed::new(context, matches!(format, Format::Events | Format::Lines)),
        };
        if is_undecodable {
            response.observed.skip(Skip::EncodedResponse);
        } else if format == Format::Bytes {
            response.read_metadata(header("metadata").as_deref().unwrap_or_default(), now);
        }
        response
    }

    pub(crate) fn relay(&mut self) -> &mut PromptRelay {
        &mut self.observed.relay
    }

    pub(crate) fn observed(&self) -> &Observed {
        &self.observed
    }

    pub(crate) fn request_sent(&mut self, at: Duration) {
        self.observed.request_sent(at);
    }

    pub(crate) fn feed(&mut self, input: &[u8], now: Duration, out: &mut Vec<u8>) {
        if !self.plan.rewrites {
            out.extend_from_slice(input);
        }
        if !self.is_success() {
            extend_within(&mut self.error_text, input, MAX_ERROR_BYTES);
        }
        if self.inflater.is_none() {
            self.with_body(out, |body, observed, out| body.feed(input, now, observed, out));
        } else {
            self.inflate(input, now, out);
        }
        // Another filter may have lengthened the body and left the header as it was.
        self.remaining = self.remaining.and_then(|remaining| remaining.checked_sub(input.len() as u64));
        if self.remaining == Some(0) {
            self.reach_declared_end(now, out);
        }
    }

    #[inline(never)]
    fn inflate(&mut self, input: &[u8], now: Duration, out: &mut Vec<u8>) {
        for step in input.chunks(STEP_BYTES) {
            let Some((decoded, is_sound)) = self.inflater.as_mut().map(|inflater| inflater.decode(step)) else { break };
            self.with_body(out, |body, observed, out| body.feed(&decoded, now, observed, out));
            if !is_sound {
                self.observed.skip(Skip::EncodedResponse);
            }
        }
    }

    /// Nothing may be held now: with trailers, a host learns of the end too late to send anything more. But a document
    /// that is unfinished may yet go on, and its ids must stay hidden if it does.
    fn reach_declared_end(&mut self, now: Duration, out: &mut Vec<u8>) {
        let mut may_go_on = false;
        self.with_body(out, |body, observed, out| may_go_on = body.release_unfinished(observed, out));
        if may_go_on {
            self.remaining = None;
        } else {
            self.end(now, out);
        }
    }

    /// Reserves memory for what is held. If there is too little, it lets go of the text that was kept for the
    /// tokenizer, and then of the bytes that were kept to be edited.
    #[inline]
    pub(crate) fn fit_into(&mut self, memory: &mut Reservation, out: &mut Vec<u8>) {
        if memory.hold(self.held_bytes() + self.observed.transcript().held_bytes()) || self.is_paused() {
            return;
        }
        self.observed.discard_text();
        // Letting go of everything first makes this a new claim, which the budget can refuse.
        memory.hold(0);
        if !memory.hold(self.held_bytes()) {
            self.with_body(out, Body::spill);
            memory.hold(self.held_bytes());
        }
    }

    pub(crate) fn end(&mut self, now: Duration, out: &mut Vec<u8>) {
        self.with_body(out, |body, observed, out| body.end(now, observed, out));
    }

    /// If the body was not read to its end, takes what can still be learned from it.
    pub(crate) fn salvage(&mut self, now: Duration) {
        self.body.salvage(now, &mut self.observed);
    }

    /// Takes the tokenizer's counts of the thought and the answer, and goes on if it was waiting for them.
    pub(crate) fn text_counted(&mut self, reasoning: u64, answer: u64, now: Duration, out: &mut Vec<u8>) {
        self.observed.text_counted(reasoning, answer);
        if self.is_paused() {
            self.with_body(out, |body, observed, out| body.resume(now, observed, out));
        }
    }

    /// Whether it waits for the tokenizer's counts.
    pub(crate) fn is_paused(&self) -> bool {
        self.body.is_paused()
    }

    /// Whether every byte that the head promised has gone out.
    pub(crate) fn is_delivered(&self) -> bool {
        self.remaining == Some(0) && !self.is_paused()
    }

    pub(crate) fn is_unread(&self) -> bool {
        self.body.is_unread()
    }

    pub(crate) fn is_success(&self) -> bool {
        is_success(self.status)
    }

    pub(crate) fn error_text(&self) -> &[u8] {
        &self.error_text
    }

    /// Whether the engine has finished generating, and its usage is still to come.
    pub(crate) fn awaits_usage(&self) -> bool {
        let observed = &self.observed;
        let has_generated = !observed.is_stream() || observed.all_choices_finished();
        let is_over = observed.clock().answered.is_some() || observed.reported().is_final || self.body.has_ended();
        has_generated && !is_over && !self.is_unread()
    }

    fn held_bytes(&self) -> usize {
        self.body.held_bytes() + self.assembler.as_ref().map_or(0, |assembler| assembler.held_bytes())
    }

    /// Lets the body take a step. What it writes goes to the client, to the assembler, or nowhere if the client gets
    /// the engine's own bytes.
    fn with_body(&mut self, out: &mut Vec<u8>, step: impl FnOnce(&mut Body, &mut Observed, &mut Vec<u8>)) {
        if self.plan.rewrites && !self.plan.assembles {
            return step(&mut self.body, &mut self.observed, out);
        }
        let mut edited = std::mem::take(&mut self.edited);
        step(&mut self.body, &mut self.observed, &mut edited);
        self.assemble(&edited, out);
        if edited.capacity() <= KEPT_CAPACITY {
            edited.clear();
            self.edited = edited;
        }
    }

    fn assemble(&mut self, events: &[u8], out: &mut Vec<u8>) {
        let Some(assembler) = &mut self.assembler else { return };
        assembler.feed(events);
        if assembler.held_bytes() > self.observed.context().settings.limits.held_bytes_total {
            out.extend_from_slice(assemble::TOO_LARGE);
            (self.status, self.assembler) = (502, None);
            self.observed.skip(Skip::MemoryFull);
        }
        let is_over = self.observed.clock().answered.is_some() || self.body.has_ended();
        if let Some(assembler) = self.assembler.take_if(|_| is_over) {
            self.status = assembler.finish(self.observed.has_whole_answer(), out).unwrap_or(self.status);
        }
    }

    /// Embeddings in the `bytes` encoding have their usage in the header `metadata`.
    fn read_metadata(&mut self, json: &str, now: Duration) {
        let dialect = self.observed.context().dialect;
        let mut document = Document::new(dialect, dialect.in_body, NodeSet::default());
        if document.read_all(json.as_bytes(), &mut self.observed) {
            self.observed.note_document(
                &document.facts,
                Meaning { content: Content::FinalUsage, ..Meaning::default() },
                now,
            );
        }
    }
}

fn is_success(status: u16) -> bool {
    (200..300).contains(&status)
}
