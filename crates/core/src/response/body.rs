//! A body, whether it is a stream or one document, and the bytes that wait while the tokenizer counts its text.

use std::borrow::Cow;
use std::time::Duration;

use super::document::Document;
use super::framing::Framing;
use super::stream::Stream;
use super::whole::Whole;
use crate::context::Context;
use crate::dialect::{Delivery, UsageShape};
use crate::observed::Observed;
use crate::skip::Skip;
use crate::sse::Framer;

#[derive(Debug)]
pub(super) struct Body {
    reader: Reader,
    /// What arrived during a pause. A host reads no more while it counts, so this is at most one read.
    backlog: Vec<u8>,
    ended: bool,
}

#[derive(Debug)]
enum Reader {
    Unread,
    Stream(Box<Stream>),
    Whole(Box<Whole>),
}

/// How a body is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Events,
    /// NDJSON.
    Lines,
    Json,
    /// Binary embeddings, whose usage is in a header.
    Bytes,
    Unread,
}

impl Format {
    /// By the `content-type` if that is clear, in any letter case, and else by what the request asked for.
    pub(super) fn of<'h>(header: &impl Fn(&str) -> Option<Cow<'h, str>>, context: &Context) -> Self {
        let content_type = header("content-type").unwrap_or_default();
        let says = |word: &[u8]| content_type.as_bytes().windows(word.len()).any(|it| it.eq_ignore_ascii_case(word));
        // At `/invocations`, a body with `messages` may be answered with embeddings.
        let may_be_embeddings = || context.dialect.usage == UsageShape::PromptOnly || header("metadata").is_some();
        if says(b"event-stream") {
            Self::Events
        } else if says(b"ndjson") || says(b"jsonl") {
            Self::Lines
        } else if says(b"json") {
            Self::Json
        } else if says(b"octet-stream") && may_be_embeddings() {
            Self::Bytes
        } else if context.plan.delivery != Delivery::Whole {
            Self::Events
        } else if context.dialect.has_text_replies && !content_type.trim_ascii().is_empty() {
            Self::Unread
        } else {
            Self::Json
        }
    }
}

impl Body {
    /// `is_edited` says whether our figures go into it.
    pub(super) fn new(format: Format, context: &Context, is_edited: bool, fast_path: bool) -> Self {
        let dialect = context.dialect;
        let document = |schema| Document::new(dialect, schema, context.plan.hidden());
        let stream = |framing| Reader::Stream(Box::new(Stream::new(framing, document(dialect.in_event), fast_path)));
        let reader = match format {
            Format::Events => stream(Framing::ServerSent(Framer::default())),
            Format::Lines => stream(Framing::Lines { at_line_start: true }),
            Format::Json => Reader::Whole(Box::new(Whole::new(document(dialect.in_body), is_edited))),
            Format::Bytes | Format::Unread => Reader::Unread,
        };
        Self { reader, backlog: Vec::new(), ended: false }
    }

    pub(super) fn is_unread(&self) -> bool {
        matches!(self.reader, Reader::Unread)
    }

    pub(super) fn is_paused(&self) -> bool {
        match &self.reader {
            Reader::Unread => false,
            Reader::Stream(stream) => stream.is_paused(),
            Reader::Whole(whole) => whole.is_paused(),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended && !self.is_paused()
    }

    pub(super) fn held_bytes(&self) -> usize {
        match &self.reader {
            Reader::Unread => 0,
            Reader::Stream(stream) => stream.held_bytes(),
            Reader::Whole(whole) => whole.held_bytes(),
        }
    }

    pub(super) fn feed(&mut self, input: &[u8], now: Duration, observed: &mut Observed, out: &mut Vec<u8>) {
        let unread = match &mut self.reader {
            Reader::Unread => &[],
            Reader::Stream(stream) => stream.feed(input, now, observed, out),
            Reader::Whole(whole) => whole.feed(input, now, observed, out),
        };
        self.backlog.extend_from_slice(unread);
    }

    pub(super) fn end(&mut self, now: Duration, observed: &mut Observed, out: &mut Vec<u8>) {
        self.ended = true;
        match &mut self.reader {
            Reader::Stream(stream) if !stream.is_paused() => stream.end(now, observed, out),
            Reader::Whole(whole) => whole.end(now, observed, out),
            Reader::Unread | Reader::Stream(_) => {}
        }
    }

    pub(super) fn salvage(&mut self, now: Duration, observed: &mut Observed) {
        match &mut self.reader {
            Reader::Unread => {}
            Reader::Stream(stream) => stream.read_cut_event(observed),
            Reader::Whole(whole) => whole.salvage(now, observed),
        }
    }

    pub(super) fn resume(&mut self, now: Duration, observed: &mut Observed, out: &mut Vec<u8>) {
        match &mut self.reader {
            Reader::Unread => {}
            Reader::Stream(stream) => stream.resume(now, observed, out),
            Reader::Whole(whole) => whole.resume(now, observed, out),
        }
        let backlog = std::mem::take(&mut self.backlog);
        self.feed(&backlog, now, observed, out);
        if self.ended {
            self.end(now, observed, out);
        }
    }

    /// If the bytes so far stop inside a document, sends on what is held of it and says so. It is still read.
    pub(super) fn release_unfinished(&mut self, observed: &mut Observed, out: &mut Vec<u8>) -> bool {
        if let Reader::Stream(stream) = &mut self.reader {
            stream.read_cut_event(observed);
        }
        match &mut self.reader {
            Reader::Stream(stream) if stream.is_inside_document() => stream.release(out),
            Reader::Whole(whole) if whole.is_inside_document() => whole.release(out),
            _ => return false,
        }
        true
    }

    /// The memory budget is used up.
    pub(super) fn spill(&mut self, observed: &mut Observed, out: &mut Vec<u8>) {
        match &mut self.reader {
            Reader::Unread => {}
            Reader::Stream(stream) => stream.spill(Skip::MemoryFull, observed, out),
            Reader::Whole(whole) => whole.spill(Skip::MemoryFull, observed, out),
        }
    }
}
