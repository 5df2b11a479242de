//! Takes a document through the scanner: where each value is, and which bytes are held.

use std::ops::Range;

use super::{Document, MemberStart, Open, State};
use crate::dialect::{FieldSpan, Node};
use crate::json::{Kind, Scalar, Span, Visitor};
use crate::observed::Listener;
use crate::response::holes::HoleKind;

impl Document {
    /// Reads JSON until it is used up or the document ends, and gives the number of bytes read.
    pub(crate) fn read(&mut self, json: &[u8], listener: &mut dyn Listener) -> usize {
        let (mut used, mut copied) = (0, 0);
        if self.state != State::Invalid {
            (used, copied) = self.scan(json, listener);
        }
        let end = if self.state == State::Invalid { json.len() } else { used };
        let start = if self.hiding.is_some() { used } else { copied };
        self.held.bytes.extend_from_slice(json.get(start..end).unwrap_or_default());
        end
    }

    /// One of an event's `data` lines has ended. To the JSON that is white space, which no string may contain.
    pub(crate) fn line_break(&mut self, listener: &mut dyn Listener) {
        if self.state == State::Reading && self.scanner.is_in_text() {
            self.state = State::Invalid;
        } else if self.state == State::Reading {
            self.scan(b"\n", listener);
        }
    }

    /// Gives how many bytes were read, and how many of those are in `held` or hidden.
    fn scan(&mut self, json: &[u8], listener: &mut dyn Listener) -> (usize, usize) {
        let mut scanner = std::mem::take(&mut self.scanner);
        let mut reading = Reading { document: self, listener, json, copied: 0 };
        let done = (scanner.scan(json, &mut reading), reading.copied);
        if scanner.has_failed() {
            self.state = State::Invalid;
        }
        self.scanner = scanner;
        done
    }
}

/// A document while it reads one piece. The piece is copied to `held` in one go, or in one for each stretch between
/// hidden lists.
struct Reading<'a> {
    document: &'a mut Document,
    listener: &'a mut dyn Listener,
    json: &'a [u8],
    /// How many bytes of the piece are in `held` or hidden, unless a hidden list is being read.
    copied: usize,
}

impl Reading<'_> {
    /// Where a place in the piece will be in `held`.
    #[inline(always)]
    fn position(&self, at: usize) -> u64 {
        self.document.held.end() + if self.document.hiding.is_some() { 0 } else { (at - self.copied) as u64 }
    }
}

impl Visitor for Reading<'_> {
    #[inline(always)]
    fn begin(&mut self, at: usize, key: &[u8], kind: Kind) -> bool {
        let (start, document) = (self.position(at), &mut *self.document);
        let Some(node) = document.name(key, kind) else {
            document.unread = (kind, start);
            return false;
        };
        document.begin_value(node, kind, start);
        if kind == Kind::Array && document.hiding.is_none() && document.is_hidden(node) {
            document.hiding = Some(node);
            document.held.bytes.extend_from_slice(self.json.get(self.copied..at).unwrap_or_default());
            document.held.bytes.extend_from_slice(b"null");
        }
        true
    }

    #[inline(always)]
    fn text(&mut self, text: Range<usize>) {
        if let (Some(open), Some(text)) = (self.document.open.last(), self.json.get(text)) {
            self.document.text(open.node, text, self.listener);
        }
    }

    #[inline(always)]
    fn end(&mut self, at: usize, kind: Kind, empty: bool, scalar: Option<Scalar>) {
        let (end, document) = (self.position(at), &mut *self.document);
        let Some(Open { node, start, member }) = document.open.pop() else { return };
        document.next_member = member;
        let mut field = FieldSpan { node, kind, span: Span { start, end, empty }, scalar, member: member.at..end };
        if document.end_value(&mut field, self.listener) {
            document.facts.add(field);
        }
        if document.hiding == Some(node) {
            (document.hiding, self.copied) = (None, at);
        }
    }

    #[inline(always)]
    fn passed_over(&mut self, at: usize) {
        let ((kind, start), end) = (self.document.unread, self.position(at));
        self.document.holes.add(HoleKind::Unread(kind), start..end);
    }

    #[inline(always)]
    fn comma(&mut self, at: usize) {
        let (comma, document) = (self.position(at), &mut *self.document);
        if document.next_member.is_first {
            document.facts.extend_first_member(document.next_member.at, comma + 1);
        }
        document.next_member = MemberStart { at: comma, is_first: false };
    }

    #[inline(never)]
    fn elements(&mut self, at: usize) -> usize {
        let (Document { open, choice, facts, .. }, run) =
            (&mut *self.document, self.json.get(at..).unwrap_or_default());
        let length = match open.last().map(|list| list.node) {
            Some(Node::OutputIds) => choice.output_id_run(run),
            Some(Node::PromptIds) => choice.prompt_id_run(run, self.listener),
            _ => 0,
        };
        choice.flush_ids(facts.choices, self.listener);
        at + length
    }
}
