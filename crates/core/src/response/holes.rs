//! The places in an event where the next one may differ, and still mean the same apart from the values there.

use std::ops::Range;

use crate::dialect::Node;
use crate::json::Kind;

/// An event with more holes than this gets no template.
const MAX_HOLES: usize = 48;

/// The document notes these as it reads an event, so a template relies on nothing that the reader has not seen.
///
/// Whatever the reader acts on and has no hole for must come again byte for byte, and must do nothing the second time.
/// Where that is not so, as with a prompt's ids, the reader calls [`give_up`](Self::give_up).
#[derive(Clone, Debug, Default)]
pub(super) struct Holes {
    /// In the order of the event.
    pub(super) list: Vec<Hole>,
    /// What the listener gets, one for each choice.
    pub(super) outputs: Vec<OutputPlaces>,
    pub(super) are_complete: bool,
    /// The holes that the current choice has had, a bit for each kind.
    in_choice: u8,
}

/// One whole JSON value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hole {
    pub(super) kind: HoleKind,
    /// The place in `outputs` of the choice that it is in.
    pub(super) output: u8,
    /// Where it is in the event as that goes out.
    pub(super) start: u16,
    pub(super) end: u16,
    /// The length that it goes out with, in the last event that fitted.
    pub(super) length: u16,
    /// Whether another value has been seen in it. Until then it is compared like the bytes around it, which is cheaper.
    pub(super) varies: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HoleKind {
    /// A value that the reader passes over. Any other of its kind will do.
    Unread(Kind),
    /// The same, for an object or an array whose last value is the string from `start` to `end`. A tool call's events
    /// differ only there, and comparing the bytes around it is quicker than reading them.
    EndsInString {
        kind: Kind,
        start: u16,
        end: u16,
    },
    Number(Node),
    Index,
    /// A string that is not empty.
    Thought,
    Answer,
    Ids {
        hidden: bool,
    },
}

/// An [`Output`](crate::observed::Output), with places for its slices.
#[derive(Clone, Debug, Default)]
pub(super) struct OutputPlaces {
    pub(super) index: u64,
    pub(super) ids_follow_text: bool,
    pub(super) calls_tool: bool,
    /// In the list of all the event's ids.
    pub(super) ids: Option<Range<u16>>,
    /// These three are in the event as it came.
    pub(super) thought: Range<u16>,
    pub(super) answer: Range<u16>,
    pub(super) hidden: Option<Range<u16>>,
}

impl Holes {
    /// Starts on an event. Without this call, nothing is noted.
    pub(super) fn begin(&mut self) {
        self.list.clear();
        self.outputs.clear();
        (self.are_complete, self.in_choice) = (true, 0);
    }

    pub(super) fn give_up(&mut self) {
        self.are_complete = false;
    }

    #[inline]
    pub(super) fn add(&mut self, kind: HoleKind, span: Range<u64>) {
        if self.are_complete {
            self.are_complete = self.try_add(kind, span).is_some();
        }
    }

    fn try_add(&mut self, kind: HoleKind, span: Range<u64>) -> Option<()> {
        let (start, end) = (u16::try_from(span.start).ok()?, u16::try_from(span.end).ok()?);
        let bit = match kind {
            HoleKind::Unread(_) | HoleKind::EndsInString { .. } | HoleKind::Number(_) => 0,
            HoleKind::Index => 1,
            HoleKind::Thought => 2,
            HoleKind::Answer => 4,
            HoleKind::Ids { .. } => 8,
        };
        // An output has one place for each kind, and a hole cannot be inside another.
        let has_place = self.in_choice & bit == 0 && self.list.last().is_none_or(|last| last.end <= start);
        self.in_choice |= bit;
        let varies = matches!(kind, HoleKind::Thought | HoleKind::Answer | HoleKind::Ids { .. });
        let hole = Hole { kind, output: self.outputs.len() as u8, start, end, length: end - start, varies };
        (has_place && self.list.len() < MAX_HOLES).then(|| self.list.push(hole))
    }

    /// The current choice has ended. With `swaps_texts`, a label has said that its answer is a thought.
    #[inline]
    pub(super) fn end_choice(&mut self, output: OutputPlaces, swaps_texts: bool) {
        if !self.are_complete || (std::mem::take(&mut self.in_choice) == 0 && !output.calls_tool) {
            return;
        }
        let place = self.outputs.len();
        for hole in self.list.iter_mut().filter(|hole| swaps_texts && usize::from(hole.output) == place) {
            hole.kind = match hole.kind {
                HoleKind::Thought => HoleKind::Answer,
                HoleKind::Answer => HoleKind::Thought,
                other => other,
            };
        }
        self.outputs.push(output);
        self.are_complete = self.outputs.len() < MAX_HOLES;
    }
}
