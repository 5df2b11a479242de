//! An event that has been read, as a pattern for later ones: the same bytes, with other values in its holes.

use std::ops::Range;

use super::document::Document;
use super::holes::{Hole, HoleKind, OutputPlaces};
use crate::compare::is_same;
use crate::dialect::{Facts, Node};
use crate::json::{Kind, Scalar, after_string, after_value, integer, last_string, read_list, read_scalar};
use crate::observed::{Listener, Output};

/// The longest event that becomes a template or fits one. It has too few ids for a reader to hand them over in batches.
const MAX_EVENT_BYTES: usize = 2048;
const NULL: &[u8] = b"null";

/// Made by [`learn`](Self::learn). [`fit`](Self::fit) compares an event with it and changes nothing else. If the event
/// fits, the other methods then do with it what its reader would have done.
#[derive(Debug, Default)]
pub(crate) struct Template {
    /// The event as its reader held it.
    event: Vec<u8>,
    holes: Vec<Hole>,
    outputs: Vec<OutputPlaces>,
    /// If they are kept: with the numbers of the last event that fitted, and the spans of the template's own.
    facts: Option<Box<Facts>>,
}

impl Template {
    /// Whether the event that `document` has just read can be a template, with or without its facts.
    pub(crate) fn can_learn(document: &Document, keeps_facts: bool) -> bool {
        document.holes.are_complete
            && document.held.bytes.len() <= MAX_EVENT_BYTES
            && document.facts.object(Node::Root).is_some()
            // Facts have one place for a node, so they could not tell which of its holes counts.
            && !(keeps_facts && document.facts.repeats)
    }

    /// Becomes the template of an event of which [`can_learn`](Self::can_learn) is true.
    pub(crate) fn learn(&mut self, document: &Document, keeps_facts: bool) {
        self.event.clone_from(&document.held.bytes);
        self.holes.clone_from(&document.holes.list);
        for hole in &mut self.holes {
            if let HoleKind::Unread(kind @ (Kind::Object | Kind::Array)) = hole.kind
                && let Some(string) = last_string(part(&self.event, &(hole.start..hole.end)))
            {
                let (start, end) = (hole.start + string.start as u16, hole.start + string.end as u16);
                hole.kind = HoleKind::EndsInString { kind, start, end };
            }
        }
        self.outputs.clone_from(&document.holes.outputs);
        self.facts = keeps_facts.then(|| Box::new(document.facts.clone()));
    }

    pub(super) fn event(&self) -> &[u8] {
        &self.event
    }

    pub(super) fn facts(&self) -> Option<&Facts> {
        self.facts.as_deref()
    }

    /// The event at the start of `input`, if it fits. Its ids are then in `ids`.
    ///
    /// Most holes, such as a time in seconds, keep their value for long. A hole that has never varied must match the
    /// template, unless `tries_all` is set.
    #[inline]
    pub(crate) fn fit<'a>(&mut self, input: &'a [u8], ids: &mut Vec<u32>, tries_all: bool) -> Option<&'a [u8]> {
        let input = input.get(..MAX_EVENT_BYTES).unwrap_or(input);
        let (mut at, mut known) = (0, 0);
        ids.clear();
        for hole in self.holes.iter_mut().filter(|hole| hole.varies || tries_all) {
            let start = after(input, at, self.event.get(known..usize::from(hole.start))?)?;
            known = usize::from(hole.end);
            let output = self.outputs.get_mut(usize::from(hole.output));
            match hole.kind {
                HoleKind::Thought | HoleKind::Answer => {
                    at = after_string(input, start).filter(|end| end - start > 2)?;
                    let text = start as u16 + 1..at as u16 - 1;
                    *(if hole.kind == HoleKind::Thought { &mut output?.thought } else { &mut output?.answer }) = text;
                }
                HoleKind::Ids { hidden } => {
                    let (output, first) = (output?, ids.len() as u16);
                    at = read_list(input, start, ids)?;
                    output.ids = Some(first..ids.len() as u16);
                    if hidden {
                        (output.hidden, hole.length) = (Some(start as u16..at as u16), NULL.len() as u16);
                        continue;
                    }
                }
                HoleKind::Unread(kind) => at = after_value(input, start, kind)?,
                HoleKind::EndsInString { kind, start: string_start, end: string_end } => {
                    at = after(input, start, part(&self.event, &(hole.start..string_start)))
                        .and_then(|at| after_string(input, at))
                        .and_then(|at| after(input, at, part(&self.event, &(string_end..hole.end))))
                        .or_else(|| after_value(input, start, kind))?;
                }
                HoleKind::Number(node) => {
                    let (number @ Scalar::Number(_), end) = read_scalar(input, start)? else { return None };
                    self.facts.as_mut()?.set(node, number);
                    at = end;
                }
                HoleKind::Index => {
                    let index;
                    (index, at) = integer(input, start)?;
                    output?.index = index.into();
                    self.facts.iter_mut().for_each(|facts| facts.index = index.into());
                }
            }
            hole.length = (at - start) as u16;
            hole.varies = hole.varies || input.get(start..at) != self.event.get(usize::from(hole.start)..known);
        }
        input.get(..after(input, at, self.event.get(known..)?)?)
    }

    /// Hands the texts and ids of the event that has just fitted to the listener.
    #[inline]
    pub(super) fn report(&self, event: &[u8], ids: &[u32], listener: &mut impl Listener) {
        for places in &self.outputs {
            let (thought, answer) = (part(event, &places.thought), part(event, &places.answer));
            listener.output(Output {
                index: places.index,
                ids: places.ids.as_ref().map(|range| part(ids, range)),
                thought,
                answer,
                text_bytes: (thought.len() + answer.len()) as u64,
                ids_follow_text: places.ids_follow_text,
                calls_tool: places.calls_tool,
                finishes: false,
            });
        }
    }

    /// Writes the event that has just fitted, with `null` for the lists that we asked for.
    #[inline]
    pub(super) fn write(&self, event: &[u8], out: &mut Vec<u8>) {
        let mut written = 0;
        for list in self.outputs.iter().filter_map(|output| output.hidden.as_ref()) {
            out.extend_from_slice(part(event, &(written..list.start)));
            out.extend_from_slice(NULL);
            written = list.end;
        }
        out.extend_from_slice(event.get(usize::from(written)..).unwrap_or_default());
    }

    /// Where a stretch of the template, whose ends are outside its holes, is in what [`write`](Self::write) writes.
    pub(super) fn moved(&self, stretch: &Range<u64>) -> Range<u64> {
        let mut moved = stretch.clone();
        for hole in self.holes.iter().filter(|hole| hole.varies && u64::from(hole.end) <= stretch.end) {
            let growth = i64::from(hole.length) - i64::from(hole.end - hole.start);
            moved.end = moved.end.wrapping_add_signed(growth);
            moved.start =
                moved.start.wrapping_add_signed(if u64::from(hole.end) <= stretch.start { growth } else { 0 });
        }
        moved
    }
}

#[inline(always)]
fn part<'a, T>(all: &'a [T], range: &Range<u16>) -> &'a [T] {
    all.get(usize::from(range.start)..usize::from(range.end)).unwrap_or_default()
}

/// The place after `expected`, if that is at `at`.
#[inline(always)]
fn after(input: &[u8], at: usize, expected: &[u8]) -> Option<usize> {
    let end = at + expected.len();
    is_same(input.get(at..end)?, expected).then_some(end)
}
