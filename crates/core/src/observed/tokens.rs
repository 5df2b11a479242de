//! What we count ourselves: token ids and token events, choice by choice.

use std::sync::Arc;

use smallvec::SmallVec;

use super::listener::Output;
use super::reported::Usage;
use crate::dialect::{Facts, Node, Plan};
use crate::rules::markers::Markers;
use crate::rules::parsers::Rule;
use crate::rules::reasoning::{Counter, Phase, PromptTail, Switches};

#[derive(Debug)]
pub(crate) struct Tokens {
    markers: Option<Arc<Markers>>,
    switches: Switches,
    hides_reasoning: bool,
    tail: PromptTail,
    /// How an output starts, going by the prompt. It is kept because a running usage needs it for each token.
    by_prompt: Phase,
    /// Whether a prompt's ids have been read. Each choice of a chat repeats them.
    has_prompt_ids: bool,
    pub(super) may_have_lost_ids: bool,
    choices: Choices,
    choices_per_prompt: u64,
    /// The most choices that are told apart.
    limit: usize,
    /// Whether a choice's index was past the limit.
    overflowed: bool,
    /// Output ids of all choices, once any list of them has come.
    ids: Option<u64>,
    /// Whether some text came without its ids.
    lacks_ids: bool,
    /// Events with a token in them.
    pub(crate) events: u64,
    pub(crate) events_since_usage: u64,
    pub(crate) text_bytes: u64,
    /// Choices that have a finish reason.
    pub(super) finished: u64,
}

/// The usual single choice is stored inline. Between two tokens the processor's caches forget this stream, so every
/// pointer that a token follows is a cache miss.
type Choices = SmallVec<[Choice; 1]>;

#[derive(Clone, Debug, Default)]
struct Choice {
    counter: Counter,
    ids: u64,
    /// Whether the engine sent the choice's first text as a thought or as an answer, and the same for its last.
    first_text: Option<Text>,
    last_text: Option<Text>,
    /// Set on the first choice of each prompt.
    prompt: Option<u64>,
    /// The engine's running totals for this choice.
    running_completion: u64,
    running_reasoning: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Text {
    Thought,
    /// Or a tool call.
    Answer,
}

impl Tokens {
    pub(super) fn new(markers: Option<Arc<Markers>>, plan: &Plan, limit: usize) -> Self {
        let tail = PromptTail::new(plan.continues_message);
        Self {
            by_prompt: markers.as_deref().map_or(Phase::Unopened, |markers| tail.start(markers, plan.switches)),
            markers,
            switches: plan.switches,
            hides_reasoning: plan.hides_reasoning,
            tail,
            has_prompt_ids: false,
            may_have_lost_ids: false,
            choices: Choices::new(),
            choices_per_prompt: plan.choices_per_prompt.max(1),
            limit,
            overflowed: false,
            ids: None,
            lacks_ids: false,
            events: 0,
            events_since_usage: 0,
            text_bytes: 0,
            finished: 0,
        }
    }

    pub(super) fn counts_reasoning(&self) -> bool {
        self.markers.is_some()
    }

    pub(super) fn last_prompt_ids_needed(&self) -> Option<usize> {
        self.tail.last_ids_needed()
    }

    pub(super) fn prompt_ids(&mut self, ids: &[u32]) {
        if let Some(markers) = self.markers.as_deref().filter(|_| !self.has_prompt_ids) {
            self.tail.extend(markers, ids);
            self.by_prompt = self.tail.start(markers, self.switches);
        }
    }

    pub(super) fn prompt_end(&mut self, index: u64, ids: u64) {
        self.has_prompt_ids = true;
        self.set_prompt(index, ids);
    }

    fn set_prompt(&mut self, index: u64, tokens: u64) {
        if let Some(first) = choice(&mut self.choices, index - index % self.choices_per_prompt, self.limit) {
            first.prompt = Some(tokens);
        }
    }

    /// Counts an output, and says whether its choice is within the limit.
    #[inline]
    pub(super) fn output(&mut self, output: Output<'_>) -> bool {
        let (has_thought, has_answer) = (!output.thought.is_empty(), !output.answer.is_empty() || output.calls_tool);
        let has_text = has_thought || has_answer;
        let is_event =
            u64::from(has_text || (!output.ids_follow_text && output.ids.is_some_and(|ids| !ids.is_empty())));
        self.events += is_event;
        self.events_since_usage += is_event;
        self.text_bytes += output.text_bytes;
        self.finished += u64::from(output.finishes);
        match output.ids {
            Some(ids) => {
                *self.ids.get_or_insert(0) += ids.len() as u64;
                self.lacks_ids &= !output.ids_follow_text;
            }
            None if has_text => self.lacks_ids = true,
            None => return true,
        }
        let counted = self.markers.as_deref().zip(output.ids);
        let Some(choice) = choice(&mut self.choices, output.index, self.limit) else {
            self.overflowed |= counted.is_some();
            return counted.is_none();
        };
        if has_text {
            choice.first_text.get_or_insert(if has_thought { Text::Thought } else { Text::Answer });
            choice.last_text = Some(if has_answer { Text::Answer } else { Text::Thought });
        }
        if let Some((markers, ids)) = counted {
            choice.ids += ids.len() as u64;
            ids.iter().for_each(|&id| choice.counter.push(markers, id));
        }
        true
    }

    /// Notes a document with a usage. A running usage belongs to the choice that it came with.
    pub(super) fn usage_seen(&mut self, facts: &Facts, usage: &Usage, is_final: bool) {
        self.events_since_usage = 0;
        if is_final {
            return;
        }
        if let Some(prompt) = usage.prompt {
            self.set_prompt(facts.index, prompt);
        }
        // `usage` keeps an earlier count in place of a 0, and that may be another choice's.
        let own = [Node::CompletionTokens, Node::SummedCompletion].into_iter().find_map(|node| facts.count(node));
        if let Some(choice) = choice(&mut self.choices, facts.index, self.limit) {
            choice.running_completion = own.or(facts.count(Node::PredictedN)).unwrap_or(choice.running_completion);
            choice.running_reasoning = usage.reasoning;
        }
    }

    /// The tokens of every prompt that has started, each once.
    pub(crate) fn prompt(&self) -> Option<u64> {
        self.choices.iter().filter_map(|choice| choice.prompt).reduce(|sum, tokens| sum + tokens)
    }

    /// The sums of each choice's latest running completion and reasoning counts.
    pub(crate) fn running(&self) -> (u64, Option<u64>) {
        let reasoning =
            self.choices.iter().filter_map(|choice| choice.running_reasoning).reduce(|sum, count| sum + count);
        (self.choices.iter().map(|choice| choice.running_completion).sum(), reasoning)
    }

    /// The number of output ids, if nothing was generated without them.
    pub(crate) fn complete_ids(&self) -> Option<u64> {
        // An engine that hides reasoning withholds all ids, so that none so far does not mean no tokens so far.
        let none_yet = (self.has_prompt_ids && !self.hides_reasoning).then_some(0);
        self.ids.or(none_yet).filter(|_| !self.lacks_ids && !self.may_have_lost_ids)
    }

    /// Our reasoning count over all choices, if the ids add up to `completion`.
    pub(crate) fn reasoning(&self, completion: u64) -> Option<u64> {
        let ids = self.ids.or(self.has_prompt_ids.then_some(0));
        self.markers.as_ref().filter(|_| ids == Some(completion) && !self.overflowed)?;
        self.choices.iter().map(|choice| self.count(choice)).sum()
    }

    /// The same for one choice.
    pub(crate) fn reasoning_of(&self, index: u64, completion: u64) -> Option<u64> {
        let choice = self.choices.get(usize::try_from(index).ok()?)?;
        self.count(choice).filter(|_| choice.ids == completion && (self.has_prompt_ids || self.ids.is_some()))
    }

    /// Whether any choice's ids end inside a thought.
    pub(crate) fn ids_end_in_thought(&self) -> bool {
        self.choices
            .iter()
            .any(|choice| choice.ids > 0 && self.start(choice).is_some_and(|start| choice.counter.is_open(start)))
    }

    /// Whether any choice's last text was a thought, or `None` if there has been no text.
    pub(crate) fn text_ends_in_thought(&self) -> Option<bool> {
        self.choices.iter().filter_map(|choice| choice.last_text).map(|text| text == Text::Thought).max()
    }

    fn count(&self, choice: &Choice) -> Option<u64> {
        let (start, counter) = (self.start(choice)?, &choice.counter);
        let count = counter.count(start);
        // `auto` only guesses at the markers. If the engine found a thought where they show none, or an end where they
        // show none, it splits the output by other markers.
        let is_contradicted = self.markers.as_deref()?.rule == Rule::Auto
            && choice.first_text == Some(Text::Thought)
            && (count == 0 || (counter.is_open(start) && choice.last_text == Some(Text::Answer)));
        (!is_contradicted).then_some(count)
    }

    /// Whether the choice starts inside a thought, if that can be known.
    fn start(&self, choice: &Choice) -> Option<Phase> {
        let (markers, by_prompt) = (self.markers.as_deref()?, self.by_prompt);
        if choice.counter.needs_no_prompt() {
            Some(by_prompt)
        } else if markers.rule != Rule::Auto {
            // The parser's default stands in for a prompt that the API does not return.
            (self.has_prompt_ids || !self.may_have_lost_ids).then_some(by_prompt)
        } else if by_prompt != Phase::Unopened {
            Some(by_prompt)
        } else if choice.first_text == Some(Text::Thought) {
            // No marker has said how the output starts, so what the engine shows decides.
            Some(Phase::Open)
        } else {
            (self.has_prompt_ids && !self.hides_reasoning).then_some(by_prompt)
        }
    }
}

#[inline(always)]
fn choice(choices: &mut Choices, index: u64, limit: usize) -> Option<&mut Choice> {
    let index = usize::try_from(index).ok().filter(|&index| index < limit)?;
    if choices.len() <= index {
        add_choices(choices, index + 1);
    }
    choices.get_mut(index)
}

#[cold]
fn add_choices(choices: &mut Choices, count: usize) {
    choices.resize_with(count, Choice::default);
}
