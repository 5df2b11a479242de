//! Decides what the client sees of each event: the event, an edited one, or nothing.

use super::amend;
use super::document::Document;
use crate::dialect::{AskedBy, Content, Facts, FieldSpan, Meaning, Node, NodeSet, UsageChunk};
use crate::engine::{Capabilities, VLLM_0_16};
use crate::figures::Figures;
use crate::json::{Edits, Kind};
use crate::observed::Observed;
use crate::{TimingsStyle, UsageSource};

/// The stream calls [`event`](Self::event) with each event that it has read, and [`end`](Self::end) after the last.
///
/// Events go out at once, except the last finish chunk: what belongs on it depends on whether a usage chunk follows.
#[derive(Debug, Default)]
pub(super) struct EventEditor {
    edits: Edits,
    waiting: Option<Box<Waiting>>,
    /// Whether the engine puts usage on chunks although nobody asked it to.
    forces_usage: bool,
    /// Whether the chunks have the shape of vLLM 0.16's, once one has shown it.
    looks_old: Option<bool>,
    /// Whether the final usage has gone out, with its `timings`.
    sent_final: bool,
}

/// The last finish chunk, while it is not known whether a usage chunk follows.
#[derive(Debug)]
struct Waiting {
    bytes: Vec<u8>,
    facts: Facts,
    /// Its edits, should it not be the one with the final usage.
    edits: Edits,
    shows_usage: bool,
}

/// What the editor does with every token event of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handling {
    Send,
    Drop,
    /// It depends on the event's figures or on the stream so far, so [`EventEditor::token_event`] has to be asked.
    Edit,
}

impl Handling {
    pub(super) fn of(facts: &Facts, hidden: NodeSet, observed: &Observed) -> Self {
        let is_for_ids = is_only_there_for_ids(facts, hidden);
        if facts.has_figures
            || facts.has(Node::IdCarrier)
            || facts.field(Node::Timings).is_some()
            || observed.context().plan.timings_per_token == AskedBy::Client
            || (is_for_ids && facts.has(Node::Logprobs))
        {
            Self::Edit
        } else if is_for_ids {
            Self::Drop
        } else {
            Self::Send
        }
    }
}

/// What is left to do for a chunk whose edits have been made.
enum Chunk {
    Dropped,
    Ready,
    Waits { shows_usage: bool },
}

impl EventEditor {
    pub(super) fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// Corrects what the dialect makes of an event alone, from the stream so far.
    pub(super) fn refine(&self, mut meaning: Meaning, facts: &Facts, observed: &Observed) -> Meaning {
        meaning.terminal |= observed.context().dialect.ends_with_last_choice && observed.all_choices_finished();
        // Some gateways put an empty choice on their usage chunk.
        let is_usage_chunk = facts.choices == 1
            && facts.object(Node::Usage).is_some()
            && !(facts.has_thought || facts.has_answer || facts.finishes() || facts.has(Node::OutputIds))
            && (observed.all_choices_finished()
                || (has_empty_delta(facts)
                    && observed.context().plan.running_usage == AskedBy::Nobody
                    && !self.forces_usage));
        if is_usage_chunk { Meaning { content: Content::FinalUsage, ..meaning } } else { meaning }
    }

    pub(super) fn event(&mut self, document: &mut Document, meaning: Meaning, observed: &Observed, out: &mut Vec<u8>) {
        // Stray blank lines stay behind the chunk that they follow.
        if let Some(waiting) = self.waiting.as_mut().filter(|waiting| waiting.bytes.len() < 1 << 16)
            && document.held.bytes.trim_ascii().is_empty()
        {
            return waiting.bytes.extend_from_slice(&document.held.bytes);
        }
        self.looks_old = self.looks_old.or_else(|| looks_old(&document.facts));
        let has_final_usage = meaning.content == Content::FinalUsage;
        if meaning.failed && !meaning.terminal {
            // An error passes as it came, even one that has a usage.
            self.release(out);
            return document.held.emit(&mut self.edits, out);
        }
        if has_final_usage && !meaning.terminal && self.hides_usage(observed) && !self.forces_usage {
            return self.fold_usage_chunk(document, observed, out);
        }
        if !self.hide_carrier(&document.facts, document.hidden, has_final_usage) {
            return;
        }
        if meaning.terminal && !has_final_usage {
            self.end(observed, out);
        }
        self.release(out);
        if has_final_usage {
            if !std::mem::replace(&mut self.sent_final, true) {
                amend::final_usage(&document.facts, observed, &mut self.edits);
            }
        } else if document.facts.choices > 0 {
            match self.chunk(&document.facts, document.hidden, observed) {
                Chunk::Dropped => return,
                Chunk::Ready => {}
                Chunk::Waits { shows_usage } => {
                    let (bytes, facts) =
                        (std::mem::take(&mut document.held.bytes), std::mem::take(&mut document.facts));
                    let edits = std::mem::take(&mut self.edits);
                    self.waiting = Some(Box::new(Waiting { bytes, facts, edits, shows_usage }));
                    return;
                }
            }
        }
        document.held.emit(&mut self.edits, out);
    }

    /// The fast path's [`event`](Self::event), for a token event that ends nothing, while no chunk waits. Gives the
    /// edits for the caller to apply, or `None` if the event is dropped.
    pub(super) fn token_event(&mut self, facts: &Facts, hidden: NodeSet, observed: &Observed) -> Option<&mut Edits> {
        let is_sent = self.hide_carrier(facts, hidden, false)
            && (facts.choices == 0 || matches!(self.chunk(facts, hidden, observed), Chunk::Ready));
        is_sent.then_some(&mut self.edits)
    }

    /// Takes out an `IdCarrier` that has only our ids, and says whether the event has anything else for the client.
    fn hide_carrier(&mut self, facts: &Facts, hidden: NodeSet, has_final_usage: bool) -> bool {
        let Some(carrier) = carrier_of_hidden_ids(facts, hidden) else { return true };
        let has_more = facts.choices > 0 || has_final_usage;
        if has_more {
            self.edits.remove(carrier.member.clone());
        }
        has_more
    }

    /// Makes the edits of an event with a choice.
    fn chunk(&mut self, facts: &Facts, hidden: NodeSet, observed: &Observed) -> Chunk {
        let plan = &observed.context().plan;
        let usage = facts.field(Node::Usage).filter(|field| field.kind == Kind::Object);
        self.forces_usage |= usage.is_some() && plan.running_usage == AskedBy::Nobody && !facts.finishes();
        if is_only_there_for_ids(facts, hidden)
            && (!facts.has(Node::Logprobs) || self.engine(observed).skips_logprobs_without_text)
        {
            self.edits.clear();
            return Chunk::Dropped;
        }
        let hides_usage = self.hides_usage(observed) && !self.forces_usage;
        let unasked = usage.filter(|_| match plan.running_usage {
            AskedBy::Nobody => false,
            // Without `include_usage`, most engines would not have sent the running usage that the client asked for.
            AskedBy::Client => hides_usage && !self.engine(observed).running_usage_stands_alone,
            AskedBy::Us => true,
        });
        // The finish chunk has the final `timings`, which the client gets in any case.
        if let Some(timings) =
            facts.field(Node::Timings).filter(|_| plan.timings_per_token == AskedBy::Us && !facts.finishes())
        {
            self.edits.remove(timings.member.clone());
        }
        match unasked {
            Some(usage) => self.edits.remove(usage.member.clone()),
            None => amend::running_usage(facts, observed, &mut self.edits),
        }
        let shows_usage = usage.is_some() && unasked.is_none();
        // The chunk waits if a hidden usage chunk will give it members, or if its own usage may be the final one.
        let waits = facts.finishes()
            && observed.all_choices_finished()
            && (hides_usage || (shows_usage && !observed.context().policy.engine.always_sends_usage_chunk));
        if plan.timings_per_token == AskedBy::Client && !waits && !facts.has(Node::Timings) {
            let figures = Figures::of(observed);
            if figures.counts.usage_source != UsageSource::Estimate && figures.counts.completion > Some(0) {
                amend::timings(facts, observed, &figures, &mut self.edits);
            }
        }
        if waits { Chunk::Waits { shows_usage } } else { Chunk::Ready }
    }

    /// Where discovery did not get the engine's version, the stream's shape stands in for it.
    fn engine(&self, observed: &Observed) -> Capabilities {
        if self.looks_old == Some(true) && !observed.context().policy.knows_version {
            VLLM_0_16
        } else {
            observed.context().policy.engine
        }
    }

    fn hides_usage(&self, observed: &Observed) -> bool {
        match observed.context().plan.usage_chunk {
            UsageChunk::Shown => false,
            UsageChunk::Hidden => true,
            UsageChunk::HiddenUnlessImplied => !self.engine(observed).options_imply_usage,
        }
    }

    /// Drops the usage chunk, and moves back to the finish chunk what the engine would have put there.
    fn fold_usage_chunk(&mut self, usage_chunk: &Document, observed: &Observed, out: &mut Vec<u8>) {
        if let Some(Waiting { facts, edits, .. }) = self.waiting.as_deref_mut()
            && let Some(root) = facts.object(Node::Root)
        {
            for (node, key) in [(Node::Fingerprint, "system_fingerprint"), (Node::Timings, "timings")] {
                if let Some(value) = usage_chunk.raw(node).filter(|_| usage_chunk.facts.has(node) && !facts.has(node)) {
                    let on_one_line = !value.contains(&b'\n') && !value.contains(&b'\r');
                    on_one_line.then(|| edits.set_raw(root, key, facts.span(node), value));
                }
            }
            // A client that sees no usage takes the prompt to be `prompt_n + cache_n`, as only this style has it.
            if observed.context().settings.timings == TimingsStyle::LlamaCpp
                || observed.context().plan.timings_per_token == AskedBy::Client
            {
                amend::timings(facts, observed, &Figures::of(observed), edits);
            }
        }
        self.sent_final = true;
        self.release(out);
    }

    /// Sends the waiting chunk out as an ordinary one.
    pub(super) fn release(&mut self, out: &mut Vec<u8>) {
        if let Some(mut waiting) = self.waiting.take() {
            waiting.edits.apply(&waiting.bytes, 0, out);
        }
    }

    /// No usage chunk came, so usage on the waiting chunk is the final one.
    pub(super) fn end(&mut self, observed: &Observed, out: &mut Vec<u8>) {
        if let Some(waiting) = self.waiting.as_mut().filter(|waiting| waiting.shows_usage && !self.sent_final) {
            self.sent_final = true;
            waiting.edits.clear();
            amend::final_usage(&waiting.facts, observed, &mut waiting.edits);
        }
        self.release(out);
    }
}

/// vLLM sends no chunk for a step in which its parser has no text, unless there are ids or logprobs to send.
fn is_only_there_for_ids(facts: &Facts, hidden: NodeSet) -> bool {
    has_empty_delta(facts)
        && hidden.contains(Node::OutputIds)
        && facts.choices == 1
        && !facts.has(Node::FinishReason)
        && facts.has(Node::OutputIds)
}

/// The `IdCarrier`, if it has nothing in it but lists that we asked for.
fn carrier_of_hidden_ids(facts: &Facts, hidden: NodeSet) -> Option<&FieldSpan> {
    let carrier =
        facts.field(Node::IdCarrier).filter(|_| hidden.contains(Node::IdCarrier) && !facts.has(Node::Unrelated))?;
    let is_inside = |field: &&FieldSpan| (carrier.span.start + 1..carrier.span.end).contains(&field.span.start);
    let mut lists = facts.fields.iter().filter(is_inside).filter(|field| field.kind == Kind::Array).peekable();
    (lists.peek().is_some() && lists.all(|list| hidden.contains(list.node))).then_some(carrier)
}

fn has_empty_delta(facts: &Facts) -> bool {
    facts.object(Node::Delta).is_some_and(|delta| delta.empty)
}

/// 0.16's role chunk has prompt ids and no `prompt_text`, and its text completions have `usage` on every chunk.
fn looks_old(facts: &Facts) -> Option<bool> {
    facts.field(Node::PromptIds)?;
    Some(match facts.field(Node::Delta) {
        Some(_) => facts.field(Node::PromptText).is_none(),
        None => facts.field(Node::Usage).is_some() && !facts.has(Node::Usage),
    })
}
