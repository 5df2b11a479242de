//! The fast path. A stream's token events differ only in a few values, so the last one is a template for the next.
//!
//! Whatever does not fit the template exactly goes the general way, which then makes a new template.

use super::document::Document;
use crate::dialect::Node;
use crate::json::{Kind, integer};
use crate::observed::{Listener, Output};
use crate::settings::MIN_HELD_BYTES;

/// A longer event could be past a limit, which only the general path checks.
const MAX_EVENT_BYTES: usize = MIN_HELD_BYTES;
/// An event with more ids than this goes the general way.
const MAX_IDS: usize = 32;

/// The stream offers each event to [`pass`](Self::pass) first, and to [`learn`](Self::learn) if it went the general way.
#[derive(Debug, Default)]
pub(crate) struct Template {
    /// An event as it went out, or nothing if there is no template.
    event: Vec<u8>,
    /// The values that vary, in order: what each is, and where it starts and ends in `event`.
    /// There is at most one of each. They are stored inline, which saves each token a cache miss.
    holes: [Option<(Hole, u32, u32)>; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hole {
    Index,
    Sequence,
    /// The inside of a string.
    Thought,
    Answer,
    Ids {
        hidden: bool,
    },
}

impl Template {
    /// Makes the event in `document` the template if it is a plain token event, and says whether it is.
    pub(crate) fn learn(&mut self, document: &Document) -> bool {
        let facts = &document.facts;
        let special = [
            Node::Usage,
            Node::Timings,
            Node::Metrics,
            Node::PromptIds,
            Node::ToolCall,
            Node::Logprobs,
            Node::IdCarrier,
            Node::ChoiceUsage,
            Node::VendorUsage,
            Node::SummedCompletion,
            Node::CallId,
            Node::Status,
        ];
        let is_plain = facts.has_thought != facts.has_answer
            && !facts.repeats
            && !facts.finishes()
            && !facts.is_true(Node::Done)
            && !special.into_iter().any(|node| facts.has(node))
            && document.held.bytes.len() <= MAX_EVENT_BYTES;
        if !is_plain {
            return false;
        }
        self.event.clone_from(&document.held.bytes);
        self.holes = Default::default();
        let mut free = self.holes.iter_mut();
        let mut text = Some(if facts.has_thought { Hole::Thought } else { Hole::Answer });
        for field in &facts.fields {
            let (start, end) = (field.span.start as u32, field.span.end as u32);
            let hole = match (field.node, field.kind) {
                (Node::Index, Kind::Scalar) => Some((Hole::Index, start, end)),
                (Node::Sequence, Kind::Scalar) => Some((Hole::Sequence, start, end)),
                (Node::OutputIds, Kind::Array) => {
                    // The document has already put `null` in the place of a list that it hides.
                    let hidden = self.event.get(start as usize..end as usize) == Some(b"null");
                    Some((Hole::Ids { hidden }, start, end))
                }
                (Node::Thought | Node::ThoughtAlias | Node::Answer, Kind::String) if end - start > 2 => {
                    text.take().map(|hole| (hole, start + 1, end - 1))
                }
                _ => None,
            };
            if hole.is_some()
                && let Some(slot) = free.next()
            {
                *slot = hole;
            }
        }
        true
    }

    /// Passes the event at the start of `input` if it fits, and gives its length.
    #[inline]
    pub(crate) fn pass(&self, input: &[u8], listener: &mut impl Listener, out: &mut Vec<u8>) -> Option<usize> {
        let input = input.get(..MAX_EVENT_BYTES).unwrap_or(input);
        let (mut rest, mut known) = (input, 0);
        let (mut output, mut list, mut count, mut hidden_ids) = (Output::default(), [0; MAX_IDS], None, None);
        for (hole, start, end) in self.holes.iter().map_while(|hole| *hole) {
            rest = after(rest, self.event.get(known..start as usize)?)?;
            known = end as usize;
            match hole {
                Hole::Index => (output.index, rest) = integer(rest).map(|(index, rest)| (index.into(), rest))?,
                Hole::Sequence => rest = integer(rest)?.1,
                Hole::Thought => (output.thought, rest) = text(rest)?,
                Hole::Answer => (output.answer, rest) = text(rest)?,
                Hole::Ids { hidden } => {
                    let from = input.len() - rest.len();
                    (count, rest) = ids(rest, &mut list).map(|(count, rest)| (Some(count), rest))?;
                    hidden_ids = hidden.then_some((from, input.len() - rest.len()));
                }
            }
        }
        rest = after(rest, self.event.get(known..).filter(|tail| !tail.is_empty())?)?;
        let event = input.get(..input.len() - rest.len())?;
        match hidden_ids {
            None => out.extend_from_slice(event),
            Some((from, to)) => {
                let (head, tail) = (event.get(..from)?, event.get(to..)?);
                out.extend_from_slice(head);
                out.extend_from_slice(b"null");
                out.extend_from_slice(tail);
            }
        }
        let text_bytes = (output.thought.len() + output.answer.len()) as u64;
        listener.output(Output { text_bytes, ids: count.and_then(|count| list.get(..count)), ..output });
        Some(event.len())
    }
}

#[cfg(not(target_family = "wasm"))]
#[inline]
fn after<'a>(input: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    input.strip_prefix(prefix)
}

/// `strip_prefix`, eight bytes at a time: WebAssembly's `memcmp` goes byte by byte.
#[cfg(target_family = "wasm")]
#[inline]
fn after<'a>(input: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (head, rest) = input.split_at_checked(prefix.len())?;
    let differ = |ours: &[u8; 8], theirs: &[u8; 8]| u64::from_ne_bytes(*ours) ^ u64::from_ne_bytes(*theirs);
    let difference = match (head.last_chunk(), prefix.last_chunk()) {
        (Some(ours), Some(theirs)) => {
            let words = head.as_chunks().0.iter().zip(prefix.as_chunks().0);
            words.fold(differ(ours, theirs), |sum, (ours, theirs)| sum | differ(ours, theirs))
        }
        _ => head.iter().zip(prefix).fold(0, |sum, (ours, theirs)| sum | u64::from(ours ^ theirs)),
    };
    (difference == 0).then_some(rest)
}

/// Splits before the quote that ends a string which is not empty and stays on its line.
#[inline]
fn text(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = input;
    loop {
        rest = match rest {
            [b'"', ..] => return input.split_at_checked(input.len() - rest.len()).filter(|(text, _)| !text.is_empty()),
            [] | [b'\n' | b'\r', ..] | [b'\\', b'\n' | b'\r', ..] => return None,
            [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
        };
    }
}

/// Reads a list that is not empty into `list`, and gives its length and what follows it.
#[inline]
fn ids<'a>(input: &'a [u8], list: &mut [u32]) -> Option<(usize, &'a [u8])> {
    let mut rest = input.strip_prefix(b"[")?;
    for (place, id) in list.iter_mut().enumerate() {
        (*id, rest) = integer(rest)?;
        rest = match rest {
            [b']', after @ ..] => return Some((place + 1, after)),
            [b',', b' ', after @ ..] | [b',', after @ ..] => after,
            _ => return None,
        };
    }
    None
}
