//! The generated text, kept only where a tokenizer may have to count it.

use super::listener::{Output, TEXT_START_BYTES};
use crate::json::unescape;
use crate::policy::Tags;
use crate::settings::Limits;

/// Text for the model's tokenizer, with no special tokens added. Either part may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TextToCount {
    /// The thoughts of all choices.
    pub reasoning: String,
    /// The rest of the output, where the completion has to be estimated too.
    pub answer: String,
}

#[derive(Debug)]
pub(crate) struct Transcript {
    /// Each choice's thought and answer, still escaped. `None` when no text is kept.
    choices: Option<Vec<(Vec<u8>, Vec<u8>)>>,
    held: usize,
    limits: Limits,
    answer_began: bool,
    /// Whether the output visibly had a thought, so that an engine's count of 0 is wrong.
    pub(crate) has_thought: bool,
    /// Whether a thought is inside the answer, where only its tags tell it apart.
    pub(crate) has_inline_thought: bool,
    /// The tokenizer's counts of the reasoning and the answer.
    pub(crate) counts: Option<(u64, u64)>,
}

impl Transcript {
    pub(super) fn new(keeps_text: bool, limits: &Limits) -> Self {
        let choices = keeps_text.then(Vec::new);
        Self {
            choices,
            held: 0,
            limits: *limits,
            answer_began: false,
            has_thought: false,
            has_inline_thought: false,
            counts: None,
        }
    }

    pub(super) fn text_limit(&self) -> usize {
        if self.choices.is_some() { self.limits.held_bytes_per_request.saturating_add(1) } else { TEXT_START_BYTES }
    }

    pub(crate) fn keeps_text(&self) -> bool {
        self.choices.is_some()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held
    }

    #[inline]
    pub(super) fn discard(&mut self) {
        if self.choices.is_some() {
            (self.choices, self.held) = (None, 0);
        }
    }

    pub(super) fn counted(&mut self, reasoning: u64, answer: u64) {
        self.counts = Some((reasoning, answer));
        self.discard();
    }

    #[inline]
    pub(super) fn add(&mut self, output: Output<'_>) {
        self.has_thought |= !output.thought.is_empty();
        if !self.answer_began && !output.answer.is_empty() {
            self.answer_began = true;
            self.has_inline_thought =
                output.answer.starts_with(b"<think>") || output.answer.starts_with(br"\u003cthink");
            self.has_thought |= self.has_inline_thought;
        }
        if self.choices.is_some() && self.keep(output).is_none() {
            self.discard();
        }
    }

    fn keep(&mut self, output: Output<'_>) -> Option<()> {
        self.held += output.thought.len() + output.answer.len();
        let choices = self.choices.as_mut().filter(|_| self.held <= self.limits.held_bytes_per_request)?;
        let index = usize::try_from(output.index).ok().filter(|&index| index < self.limits.choices)?;
        choices.resize_with(choices.len().max(index + 1), Default::default);
        let (thought, answer) = choices.get_mut(index)?;
        thought.extend_from_slice(output.thought);
        answer.extend_from_slice(output.answer);
        Some(())
    }

    /// The text so far, with thoughts that are inline between `tags` taken out of the answer.
    pub(crate) fn text(&self, tags: Option<&Tags>) -> Option<TextToCount> {
        let mut text = TextToCount::default();
        for (thought, answer) in self.choices.as_ref()? {
            let content = unescape(answer);
            let inline = tags.filter(|_| thought.is_empty()).and_then(|tags| split_inline(&content, tags));
            let (inline_thought, answer) = inline.unwrap_or(("", &content));
            text.reasoning += &unescape(thought);
            text.reasoning += inline_thought;
            text.answer += answer;
        }
        Some(text)
    }
}

/// The thought and the answer. An end tag alone closes a thought that the prompt opened.
fn split_inline<'a>(content: &'a str, tags: &Tags) -> Option<(&'a str, &'a str)> {
    let opened = tags.starts.iter().find_map(|start| content.trim_start().strip_prefix(start.as_str()));
    let text = opened.unwrap_or(content);
    let closed = tags.ends.iter().find_map(|end| text.split_once(end.as_str()));
    // An answer that only quotes both tags has no thought.
    let quotes =
        |(before, _): &(&str, &str)| opened.is_none() && tags.starts.iter().any(|start| before.contains(start));
    closed.filter(|parts| !quotes(parts)).or(opened.map(|thought| (thought, "")))
}
