//! Decides what the client sees of each event: the event, an edited one, or nothing.

use super::amend;
use super::document::Document;
use crate::account::Account;
use crate::dialect::{Facts, Meaning, Node};
use crate::engine::{Capabilities, VLLM_0_16};
use crate::json::{Edits, Kind};
use crate::request::Hiding;
use crate::{Api, TimingsStyle, UsageSource};

#[derive(Debug, Default)]
pub(super) struct Relay {
    edits: Edits,
    waiting: Option<Box<Waiting>>,
    /// Whether the engine puts usage on chunks although nobody asked it to.
    forces_usage: bool,
    /// Whether the first chunk that tells is one of vLLM 0.16.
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

impl Relay {
    pub(super) fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// Some gateways put an empty choice on their usage chunk.
    pub(super) fn refine(&self, meaning: Meaning, facts: &Facts, account: &Account) -> Meaning {
        let is_usage_chunk = facts.choices == 1
            && facts.object(Node::Usage).is_some()
            && !(facts.has_thought || facts.has_answer || facts.finishes() || facts.has(Node::OutputIds))
            && (account.all_choices_finished()
                || (has_empty_delta(facts) && !account.plan.running_usage && !self.forces_usage));
        if is_usage_chunk { Meaning { generated: false, final_usage: true, ..meaning } } else { meaning }
    }

    pub(super) fn event(&mut self, document: &mut Document, meaning: Meaning, account: &Account, out: &mut Vec<u8>) {
        if let Some(waiting) = self.waiting.as_mut().filter(|waiting| waiting.bytes.len() < 1 << 16)
            && document.bytes.trim_ascii().is_empty()
        {
            return waiting.bytes.extend_from_slice(&document.bytes);
        }
        self.looks_old = self.looks_old.or_else(|| looks_old(&document.facts));
        if meaning.failed && !meaning.terminal {
            // An error passes as it came, even one that has a usage.
            self.release(out);
            return document.emit(&mut self.edits, out);
        }
        if meaning.final_usage && !meaning.terminal && self.hides_usage(account) && !self.forces_usage {
            return self.fold_usage_chunk(document, account, out);
        }
        if meaning.terminal && !meaning.final_usage {
            self.end(account, out);
        }
        self.release(out);
        if meaning.final_usage {
            if !std::mem::replace(&mut self.sent_final, true) {
                amend::final_usage(&document.facts, account, &mut self.edits);
            }
        } else if document.facts.choices > 0 {
            return self.chunk(document, account, out);
        }
        document.emit(&mut self.edits, out);
    }

    /// An event with a choice.
    fn chunk(&mut self, document: &mut Document, account: &Account, out: &mut Vec<u8>) {
        let (facts, plan) = (&document.facts, &account.plan);
        let usage = facts.spot(Node::Usage).filter(|spot| spot.kind == Kind::Object);
        self.forces_usage |= usage.is_some() && !plan.running_usage && !facts.finishes();
        if self.is_only_there_for_ids(facts, account) {
            return;
        }
        let hides_usage = self.hides_usage(account) && !self.forces_usage;
        let woken = usage.filter(|_| hides_usage && plan.running_usage);
        match woken {
            Some(usage) => self.edits.remove(usage.member()),
            None => amend::running_usage(facts, account, &mut self.edits),
        }
        let shows_usage = usage.is_some() && woken.is_none();
        // vLLM always sends a usage chunk. Other engines may have put their last usage on the finish chunk.
        let waits = facts.finishes()
            && account.all_choices_finished()
            && (hides_usage || (shows_usage && !account.policy.engine.always_sends_usage_chunk));
        if plan.timings_per_token && !waits && !facts.has(Node::Timings) {
            let figures = account.figures();
            if figures.usage_source != UsageSource::Estimate && figures.completion > Some(0) {
                amend::timings(facts, account, &figures, &mut self.edits);
            }
        }
        if waits {
            let (bytes, facts) = (std::mem::take(&mut document.bytes), std::mem::take(&mut document.facts));
            self.waiting =
                Some(Box::new(Waiting { bytes, facts, edits: std::mem::take(&mut self.edits), shows_usage }));
        } else {
            document.emit(&mut self.edits, out);
        }
    }

    /// vLLM skips a step for which its parser has no text, unless it has ids to send. After 0.16, or logprobs.
    fn is_only_there_for_ids(&self, facts: &Facts, account: &Account) -> bool {
        account.plan.adds_ids
            && account.plan.api == Api::Chat
            && facts.choices == 1
            && has_empty_delta(facts)
            && !facts.has(Node::FinishReason)
            && facts.has(Node::OutputIds)
            && (!facts.has(Node::Logprobs) || self.engine(account).skips_logprobs_without_text)
    }

    fn engine(&self, account: &Account) -> Capabilities {
        if self.looks_old == Some(true) && !account.policy.knows_version { VLLM_0_16 } else { account.policy.engine }
    }

    fn hides_usage(&self, account: &Account) -> bool {
        match account.plan.hides_usage {
            Hiding::No => false,
            Hiding::Yes => true,
            Hiding::UnlessImplied => !self.engine(account).options_imply_usage,
        }
    }

    /// Drops the usage chunk, and moves back to the finish chunk what the engine would have put there.
    fn fold_usage_chunk(&mut self, usage_chunk: &Document, account: &Account, out: &mut Vec<u8>) {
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
            if account.settings.timings == TimingsStyle::LlamaCpp || account.plan.timings_per_token {
                amend::timings(facts, account, &account.figures(), edits);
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
    pub(super) fn end(&mut self, account: &Account, out: &mut Vec<u8>) {
        if let Some(waiting) = self.waiting.as_mut().filter(|waiting| waiting.shows_usage && !self.sent_final) {
            self.sent_final = true;
            waiting.edits.clear();
            amend::final_usage(&waiting.facts, account, &mut waiting.edits);
        }
        self.release(out);
    }
}

fn has_empty_delta(facts: &Facts) -> bool {
    facts.object(Node::Delta).is_some_and(|delta| delta.empty)
}

/// 0.16's role chunk has prompt ids and no `prompt_text`, and its text completions have `usage` on every chunk.
fn looks_old(facts: &Facts) -> Option<bool> {
    facts.spot(Node::PromptIds)?;
    Some(match facts.spot(Node::Delta) {
        Some(_) => facts.spot(Node::PromptText).is_none(),
        None => facts.spot(Node::Usage).is_some() && !facts.has(Node::Usage),
    })
}
