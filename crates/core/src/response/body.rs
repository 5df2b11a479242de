//! Either kind of body behind one face, and the bytes that wait while the tokenizer counts.

use std::time::Duration;

use super::document::Document;
use super::stream::Stream;
use super::whole::Whole;
use crate::Api;
use crate::account::Account;
use crate::dialect::Node;
use crate::skip::Skip;

#[derive(Debug)]
pub(super) struct Body {
    reader: Reader,
    /// What arrived during a pause. A host reads no more while it counts, so this is at most one read.
    backlog: Vec<u8>,
    ended: bool,
}

#[derive(Debug)]
enum Reader {
    Opaque,
    Stream(Box<Stream>),
    Whole(Box<Whole>),
}

/// What a `content-type` says, in any letter case and wherever in it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Media {
    pub(super) is_bytes: bool,
    is_events: bool,
    is_json: bool,
    is_unstated: bool,
}

impl Media {
    pub(super) fn of(content_type: &str) -> Self {
        let says = |word: &[u8]| content_type.as_bytes().windows(word.len()).any(|it| it.eq_ignore_ascii_case(word));
        Self {
            is_bytes: says(b"octet-stream"),
            is_events: says(b"event-stream"),
            is_json: says(b"json"),
            is_unstated: content_type.trim_ascii().is_empty(),
        }
    }
}

impl Body {
    /// A body that is passed on unread.
    pub(super) fn opaque() -> Self {
        Self { reader: Reader::Opaque, backlog: Vec::new(), ended: false }
    }

    pub(super) fn new(media: Media, amends: bool, fast_path: bool, account: &mut Account) -> Self {
        let (plan, dialect) = (account.plan, account.dialect);
        let hidden: &[Node] = match plan.api {
            _ if !plan.adds_ids => &[],
            Api::Responses => &[Node::InputMessages, Node::OutputMessages],
            _ => &[Node::PromptIds, Node::OutputIds],
        };
        account.streaming = media.is_events || (!media.is_json && (plan.stream || plan.restreams));
        let reader = if account.streaming {
            Reader::Stream(Box::new(Stream::new(Document::new(dialect.in_event, hidden), fast_path)))
        } else if media.is_json || media.is_unstated || !matches!(plan.api, Api::Transcription | Api::Translation) {
            Reader::Whole(Box::new(Whole::new(Document::new(dialect.in_body, hidden), amends)))
        } else {
            Reader::Opaque
        };
        Self { reader, ..Self::opaque() }
    }

    pub(super) fn is_opaque(&self) -> bool {
        matches!(self.reader, Reader::Opaque)
    }

    pub(super) fn is_paused(&self) -> bool {
        match &self.reader {
            Reader::Opaque => false,
            Reader::Stream(stream) => stream.is_paused(),
            Reader::Whole(whole) => whole.is_paused(),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended && !self.is_paused()
    }

    pub(super) fn held_bytes(&self) -> usize {
        match &self.reader {
            Reader::Opaque => 0,
            Reader::Stream(stream) => stream.held_bytes(),
            Reader::Whole(whole) => whole.held_bytes(),
        }
    }

    pub(super) fn feed(&mut self, input: &[u8], now: Duration, account: &mut Account, out: &mut Vec<u8>) {
        let unread = match &mut self.reader {
            Reader::Opaque => &[],
            Reader::Stream(stream) => stream.feed(input, now, account, out),
            Reader::Whole(whole) => whole.feed(input, now, account, out),
        };
        self.backlog.extend_from_slice(unread);
    }

    pub(super) fn end(&mut self, now: Duration, account: &mut Account, out: &mut Vec<u8>) {
        self.ended = true;
        match &mut self.reader {
            Reader::Stream(stream) if !stream.is_paused() => stream.end(now, account, out),
            Reader::Whole(whole) => whole.end(now, account, out),
            Reader::Opaque | Reader::Stream(_) => {}
        }
    }

    pub(super) fn abandon(&self, now: Duration, account: &mut Account) {
        if let Reader::Whole(whole) = &self.reader {
            whole.abandon(now, account);
        }
    }

    pub(super) fn resume(&mut self, now: Duration, account: &mut Account, out: &mut Vec<u8>) {
        match &mut self.reader {
            Reader::Opaque => {}
            Reader::Stream(stream) => stream.resume(now, account, out),
            Reader::Whole(whole) => whole.resume(now, account, out),
        }
        let backlog = std::mem::take(&mut self.backlog);
        self.feed(&backlog, now, account, out);
        if self.ended {
            self.end(now, account, out);
        }
    }

    /// The memory budget is used up.
    pub(super) fn spill(&mut self, account: &mut Account, out: &mut Vec<u8>) {
        match &mut self.reader {
            Reader::Opaque => {}
            Reader::Stream(stream) => stream.spill(Skip::MemoryFull, account, out),
            Reader::Whole(whole) => whole.spill(Skip::MemoryFull, account, out),
        }
    }
}
