//! Carries the prompt listeners from the request's reader to the response's. They get the prompt's ids and then the
//! output's, which is their order in the prefix cache.

use std::fmt;

use smallvec::SmallVec;

use super::listener::{Piece, PromptFacts, PromptListener};
use crate::Record;

/// Output ids are passed on this many at a time, so that most tokens follow no pointer.
const OUTPUT_BATCH: usize = 16;
/// A whole reply has its output before its prompt. Beyond this many ids, the output is not passed on.
const MAX_WAITING_IDS: usize = 1 << 16;

/// Owned by the request's reader, then by the exchange, and then by what is observed of the response.
#[derive(Default)]
pub(crate) struct PromptRelay {
    listeners: Vec<Box<dyn PromptListener>>,
    awaits_prompt: bool,
    has_one_output: bool,
    wants_output: bool,
    output: SmallVec<[u32; OUTPUT_BATCH]>,
}

impl PromptRelay {
    pub(crate) fn add(&mut self, listener: Box<dyn PromptListener>) {
        self.listeners.push(listener);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.listeners.is_empty()
    }

    pub(crate) fn piece(&mut self, piece: Piece<'_>) {
        self.listeners.iter_mut().for_each(|listener| listener.piece(piece));
    }

    pub(crate) fn request_read(&mut self, facts: &PromptFacts<'_>, has_one_prompt: bool) {
        (self.awaits_prompt, self.has_one_output) = (has_one_prompt && !self.is_empty(), facts.choices == 1);
        self.listeners.iter_mut().for_each(|listener| listener.request_read(facts));
    }

    pub(crate) fn response_begins(&mut self) {
        for listener in &mut self.listeners {
            self.wants_output |= listener.response_begins() && self.has_one_output && self.awaits_prompt;
        }
    }

    /// Takes ids as [`PromptListener::ids`] does.
    pub(crate) fn prompt_text(&mut self, text: &[u8]) {
        if self.awaits_prompt {
            self.listeners.iter_mut().for_each(|listener| listener.ids(text));
        }
    }

    pub(crate) fn prompt_ids(&mut self, ids: &[u32]) {
        if self.awaits_prompt {
            pass(ids, &mut self.listeners);
        }
    }

    /// Each choice may repeat the prompt, and only the first counts.
    pub(crate) fn prompt_ends(&mut self, ids: u64) {
        if std::mem::take(&mut self.awaits_prompt) {
            self.listeners.iter_mut().for_each(|listener| listener.prompt_ends(ids));
        }
    }

    #[inline]
    pub(crate) fn output_ids(&mut self, ids: &[u32]) {
        if self.wants_output {
            ids.iter().for_each(|&id| self.output.push(id));
            if self.output.len() >= OUTPUT_BATCH {
                self.pass_output();
            }
        }
    }

    #[inline(never)]
    fn pass_output(&mut self) {
        if self.awaits_prompt {
            self.wants_output &= self.output.len() < MAX_WAITING_IDS;
        } else {
            pass(&self.output, &mut self.listeners);
            self.output.clear();
        }
    }

    pub(crate) fn finish(mut self, record: &mut Record) {
        self.pass_output();
        self.listeners.iter_mut().for_each(|listener| listener.finish(record));
    }
}

/// Writes ids out as an engine would.
fn pass(ids: &[u32], listeners: &mut [Box<dyn PromptListener>]) {
    let (mut text, mut digits) = (SmallVec::<[u8; 256]>::new(), itoa::Buffer::new());
    for batch in ids.chunks(OUTPUT_BATCH) {
        text.clear();
        for &id in batch {
            text.push(b',');
            text.extend_from_slice(digits.format(id).as_bytes());
        }
        listeners.iter_mut().for_each(|listener| listener.ids(&text));
    }
}

impl fmt::Debug for PromptRelay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PromptRelay")
    }
}
