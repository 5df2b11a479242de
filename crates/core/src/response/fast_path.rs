//! The fast path. A stream's token events have a few shapes, so most fit the template of an earlier one.
//!
//! Whatever fits none goes the general way, and then becomes a template itself.

use std::time::Duration;

use super::document::Document;
use super::editor::{EventEditor, Handling};
use super::framing::Framing;
use super::template::Template;
use crate::dialect::{Content, Meaning, Node};
use crate::observed::Observed;
use crate::settings::MIN_HELD_BYTES;

/// Several choices mix thoughts, answers, tool calls and empty deltas.
const MAX_SHAPES: usize = 4;
/// A longer start of an event could be past a memory limit, which only the general path checks.
const MAX_CUT_BYTES: usize = MIN_HELD_BYTES;
const TOKEN_EVENT: Meaning = Meaning { content: Content::Generated, terminal: false, failed: false };

/// Between two events, the stream offers its input to [`pass`](Self::pass). It shows each event that went the general
/// way to [`learn`](Self::learn).
#[derive(Debug, Default)]
pub(super) struct FastPath {
    /// The last one used comes first.
    shapes: Vec<Shape>,
    ids: Vec<u32>,
    /// The start of an event that the last read cut short. Nothing has read it yet.
    pub(super) cut: Vec<u8>,
}

#[derive(Debug)]
struct Shape {
    template: Template,
    handling: Handling,
    /// The framer's state after such an event.
    framer: Framing,
    /// Where the event's JSON starts and ends.
    json: (u16, u16),
}

/// What the fast path uses of its stream, for one read.
pub(super) struct Passage<'a> {
    pub(super) framer: &'a mut Framing,
    pub(super) document: &'a mut Document,
    pub(super) editor: &'a mut EventEditor,
    pub(super) observed: &'a mut Observed,
    pub(super) now: Duration,
    pub(super) out: &'a mut Vec<u8>,
}

impl FastPath {
    /// `document` has read an event of whole lines, and `framer` has come to its end.
    pub(super) fn learn(&mut self, document: &Document, meaning: Meaning, framer: Framing, observed: &Observed) {
        let Some(json) = document.facts.span(Node::Root).filter(|_| meaning == TOKEN_EVENT) else { return };
        let handling = Handling::of(&document.facts, document.hidden, observed);
        if !Template::can_learn(document, handling == Handling::Edit) {
            return;
        }
        let oldest = if self.shapes.len() == MAX_SHAPES { self.shapes.pop() } else { None };
        let mut template = oldest.map(|shape| shape.template).unwrap_or_default();
        template.learn(document, handling == Handling::Edit);
        self.shapes.insert(0, Shape { template, handling, framer, json: (json.start as u16, json.end as u16) });
    }

    /// Passes the events at the start of `input` that fit a template, and gives what is left. If anything is left, the
    /// general path must read what is in `cut` before it.
    #[inline]
    pub(super) fn pass<'a>(&mut self, mut input: &'a [u8], passage: &mut Passage<'_>) -> &'a [u8] {
        if !self.cut.is_empty() {
            let Some(rest) = self.join_cut_event(input, passage) else { return input };
            input = rest;
        }
        while let Some(&last) = input.last() {
            // An event that is cut inside a line fits nothing, so it is spared the comparisons.
            let is_cut = last != b'\n' && self.may_wait(input, passage.observed);
            match if is_cut { None } else { self.pass_event(input, passage) } {
                Some(length) => input = input.split_at(length).1,
                None if is_cut || self.may_wait(input, passage.observed) => {
                    self.cut.extend_from_slice(input);
                    return &[];
                }
                None => break,
            }
        }
        input
    }

    /// Gives what is left of `input`, unless the event has to go the general way.
    #[inline(never)]
    fn join_cut_event<'a>(&mut self, input: &'a [u8], passage: &mut Passage<'_>) -> Option<&'a [u8]> {
        let mut joined = std::mem::take(&mut self.cut);
        let earlier = joined.len();
        let (more, beyond) = input.split_at(input.len().min(MAX_CUT_BYTES.saturating_sub(earlier)));
        joined.extend_from_slice(more);
        let (rest, kept) = match self.pass_event(&joined, passage) {
            Some(length) => (input.get(length.saturating_sub(earlier)..), 0),
            None if beyond.is_empty() && self.may_wait(&joined, passage.observed) => (Some(beyond), joined.len()),
            None => (None, earlier),
        };
        joined.truncate(kept);
        self.cut = joined;
        rest
    }

    /// Whether `input` is the start of an event, of which the general path would send nothing yet.
    fn may_wait(&self, input: &[u8], observed: &Observed) -> bool {
        let Some(Shape { template, json: (start, end), .. }) = self.shapes.first() else { return false };
        // If the client leaves now, the tokenizer is asked for the text so far, and must get this event's too.
        if input.len() >= MAX_CUT_BYTES || observed.transcript().keeps_text() {
            return false;
        }
        let opening = template.event().get(..=usize::from(*start)).unwrap_or_default();
        let ending = template.event().get(usize::from(*end)..).unwrap_or_default();
        let Some(data) = input.strip_prefix(opening) else { return opening.starts_with(input) };
        let after_data = memchr::memchr2(b'\n', b'\r', data).and_then(|at| data.get(at..));
        after_data.is_none_or(|rest| rest.len() < ending.len() && ending.starts_with(rest))
    }

    /// The event at the start of `input`, and the place of the shape that it fits.
    #[inline(always)]
    fn find<'a>(&mut self, input: &'a [u8]) -> Option<(usize, &'a [u8])> {
        let mut tries_all = false;
        loop {
            for (place, shape) in self.shapes.iter_mut().enumerate() {
                if let Some(event) = shape.template.fit(input, &mut self.ids, tries_all) {
                    return Some((place, event));
                }
            }
            if std::mem::replace(&mut tries_all, true) {
                return None;
            }
        }
    }

    /// Passes the event at the start of `input` if it fits a template, and gives its length.
    #[inline(never)]
    fn pass_event(&mut self, input: &[u8], passage: &mut Passage<'_>) -> Option<usize> {
        let Passage { framer, document, editor, observed, now, out } = passage;
        let input = input.get(..observed.context().settings.limits.held_bytes_per_request).unwrap_or(input);
        let (place, event) = self.find(input)?;
        (0..place).rev().for_each(|earlier| self.shapes.swap(earlier, earlier + 1));
        let Shape { template, handling, framer: framer_after, .. } = self.shapes.first()?;
        if template.facts().is_some_and(|facts| editor.refine(TOKEN_EVENT, facts, observed) != TOKEN_EVENT) {
            return None;
        }
        **framer = *framer_after;
        template.report(event, &self.ids, *observed);
        let Some(facts) = template.facts() else {
            observed.token_arrived(*now);
            if *handling == Handling::Send {
                template.write(event, out);
            }
            return Some(event.len());
        };
        observed.note_document(facts, TOKEN_EVENT, *now);
        match editor.token_event(facts, document.hidden, observed) {
            None => {}
            Some(edits) if edits.is_empty() => template.write(event, out),
            Some(edits) => {
                // The document holds nothing between two events, so its buffer is free.
                let unedited = &mut document.held.bytes;
                template.write(event, unedited);
                edits.relocate(|stretch| template.moved(stretch));
                edits.apply(unedited, 0, out);
                unedited.clear();
            }
        }
        Some(event.len())
    }
}
