//! What the engine says about its own work.

use crate::dialect::{Facts, Node, UsageShape};
use crate::rules::timings::round_ms;

/// The engine's latest figures. A later value replaces an earlier one, and a null replaces nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reported {
    pub(crate) usage: Usage,
    /// Whether the counts are those of the whole request, not a running total.
    pub(crate) is_final: bool,
    /// Whether the latest usage was inside a choice, and so covers only that one.
    pub(crate) is_in_choice: bool,
    /// Whether the engine sends `timings` itself.
    pub(crate) has_timings: bool,
    pub(crate) audio_seconds: Option<f64>,
    pub(crate) queue_ms: Option<f64>,
    pub(crate) prompt_ms: Option<f64>,
    pub(crate) predicted_ms: Option<f64>,
    /// Tokens drafted, and those of them accepted.
    pub(crate) drafts: Option<(u64, u64)>,
    pub(crate) finals: Finals,
    /// Whether `usage` comes from a usage, and not only from `timings`.
    has_usage: bool,
    prompt_parts: PromptParts,
}

/// A usage in the record's terms, whatever the API's habits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// Cached tokens included.
    pub(crate) prompt: Option<u64>,
    pub(crate) cached: Option<u64>,
    /// Reasoning included.
    pub(crate) completion: Option<u64>,
    pub(crate) reasoning: Option<u64>,
    /// The engine's total has tokens that its prompt and completion leave out. Such a usage is never edited.
    pub(crate) exceeds_its_parts: bool,
}

/// The final usages that came with the engine's own `timings`, added up. llama.cpp sends one for each choice.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Finals {
    pub(crate) count: u64,
    pub(crate) prompt: u64,
    pub(crate) completion: u64,
}

/// A prompt as Anthropic counts it: the tokens that were new, read from the cache, and written to it.
#[derive(Clone, Copy, Debug, Default)]
struct PromptParts([Option<u64>; 3]);

impl Reported {
    /// Takes in a document's figures, and says whether it had token counts. In a list of replies, each prompt is
    /// repeated for each of its `choices_per_prompt`.
    pub(crate) fn read(&mut self, facts: &Facts, shape: UsageShape, choices_per_prompt: u64, is_final: bool) -> bool {
        if !facts.has_figures {
            return false;
        }
        self.read_times(facts);
        self.audio_seconds = facts.amount(Node::Seconds).or(self.audio_seconds);
        let counted = self.read_usage(facts, shape) || self.read_timings_counts(facts);
        if counted && facts.has(Node::Item) {
            let Usage { prompt, cached, .. } = &mut self.usage;
            [prompt, cached].into_iter().flatten().for_each(|tokens| *tokens /= choices_per_prompt.max(1));
        }
        self.is_final |= counted && is_final;
        // A text completion has its usage on each finish chunk.
        let ends_choice = facts.finishes() && facts.object(Node::Usage).is_some();
        if counted && (is_final || ends_choice) && facts.object(Node::Timings).is_some() {
            self.finals.count += 1;
            self.finals.prompt = self.finals.prompt.saturating_add(self.usage.prompt.unwrap_or(0));
            self.finals.completion = self.finals.completion.saturating_add(self.usage.completion.unwrap_or(0));
        }
        counted
    }

    /// Takes a final usage of zeros, which [`read`](Self::read) passes over, for the truth.
    pub(super) fn accept_zeros(&mut self, facts: &Facts) {
        if !self.has_counts() && facts.count(Node::PromptTokens) == Some(0) {
            let (zero, cached) = (Some(0), facts.count(Node::CachedTokens));
            self.usage = Usage { prompt: zero, completion: zero, cached, ..Usage::default() };
            self.is_final = true;
        }
    }

    pub(crate) fn has_counts(&self) -> bool {
        self.usage.prompt.or(self.usage.completion).is_some()
    }

    pub(crate) fn has_times(&self) -> bool {
        self.prompt_ms.is_some() || self.predicted_ms.is_some()
    }

    fn read_usage(&mut self, facts: &Facts, shape: UsageShape) -> bool {
        // Where a usage has parts, its own counts are only those of the last part.
        let count = |summed, own| facts.count(summed).or_else(|| facts.count(own));
        let total = facts.count(Node::TotalTokens).filter(|_| !facts.has(Node::SummedPrompt));
        let mut prompt = count(Node::SummedPrompt, Node::PromptTokens);
        let mut completion = count(Node::SummedCompletion, Node::CompletionTokens);
        if shape == UsageShape::PromptOnly {
            // Beside a total, images are a part of the prompt that has been counted.
            let images = facts.count(Node::ImageTokens).filter(|_| total.is_none());
            prompt = prompt.or(total).map(|text| text + images.unwrap_or(0));
            completion = prompt.map(|_| 0);
        }
        let (read, written) =
            (count(Node::SummedCacheRead, Node::CacheRead), count(Node::SummedCacheWritten, Node::CacheWritten));
        // A server that does not count writes zeros.
        if prompt.or(completion).is_none() || [prompt, completion, read, written, total].iter().all(is_zero) {
            return false;
        }

        let in_cache = read.unwrap_or(0) + written.unwrap_or(0);
        let beyond_parts = prompt.zip(completion).zip(total).map_or(0, |((prompt, completion), total)| {
            if shape == UsageShape::PromptOnly { 0 } else { total.saturating_sub(prompt + completion) }
        });
        // Gateways copy Anthropic's cache counts into other APIs, with or without adding them to the prompt.
        let cache_is_apart = shape == UsageShape::CacheApart
            || (in_cache > 0 && (beyond_parts == in_cache || prompt.is_some_and(|prompt| prompt < in_cache)));
        let hidden_thought = if cache_is_apart { beyond_parts.saturating_sub(in_cache) } else { beyond_parts };
        self.prompt_parts.update(if cache_is_apart { [prompt, read, written] } else { [prompt, None, None] });

        let named = [Node::SummedCached, Node::CachedTokens, Node::CacheHits].map(|node| facts.count(node));
        let cached = named.into_iter().chain([read]).max().flatten().or(facts.count(Node::CacheN));
        let reasoning = [Node::SummedReasoning, Node::ReasoningTokens, Node::FlatReasoningTokens];
        let reasoning = reasoning.into_iter().map(|node| facts.count(node)).max().flatten();
        self.usage = Usage {
            prompt: self.prompt_parts.total(),
            cached: unless_wiped(cached, self.usage.cached),
            completion: unless_wiped(completion.map(|shown| shown + hidden_thought), self.usage.completion),
            // An earlier reasoning count belongs to an earlier completion count, so it is not kept.
            reasoning: reasoning.max((hidden_thought > 0).then_some(hidden_thought)),
            exceeds_its_parts: beyond_parts > 0 || (cache_is_apart && shape == UsageShape::Chat),
        };
        (self.has_usage, self.is_in_choice) = (true, facts.has(Node::ChoiceUsage));
        true
    }

    /// Without a usage, llama.cpp's `timings` give the counts. Their `prompt_n` leaves the cached tokens out.
    fn read_timings_counts(&mut self, facts: &Facts) -> bool {
        self.usage.cached = facts.count(Node::CacheN).or(self.usage.cached);
        let (Some(prompt), Some(completion)) = (facts.count(Node::PromptN), facts.count(Node::PredictedN)) else {
            return false;
        };
        // A usage on a finish chunk covers one choice, and the others may still be running.
        let counts = !self.has_usage || (facts.choices > 0 && !self.is_final);
        if counts {
            self.usage.prompt = Some(prompt + facts.count(Node::CacheN).unwrap_or(0));
            self.usage.completion = Some(completion);
        }
        counts
    }

    fn read_times(&mut self, facts: &Facts) {
        let ms = |node| facts.amount(node).map(round_ms);
        if facts.object(Node::Timings).is_some() {
            self.has_timings = true;
            (self.prompt_ms, self.predicted_ms) = (ms(Node::PromptMs), ms(Node::PredictedMs));
        }
        if facts.object(Node::Metrics).is_some() {
            self.queue_ms = ms(Node::QueueTime);
            self.drafts =
                facts.count(Node::Drafted).filter(|&drafted| drafted > 0).zip(facts.count(Node::DraftsAccepted));
            if !self.has_timings {
                (self.prompt_ms, self.predicted_ms) = (ms(Node::FirstTokenTime), ms(Node::GenerationTime));
            }
        }
        let from_ns = |node| facts.number(node).filter(|ns| *ns >= 0.0).map(|ns| round_ms(ns / 1e6));
        self.prompt_ms = from_ns(Node::PromptNs).or(self.prompt_ms);
        self.predicted_ms = from_ns(Node::PredictedNs).or(self.predicted_ms);
    }
}

impl PromptParts {
    /// A later event may move tokens between the parts. Zeros that only make the prompt smaller stand for "unknown".
    fn update(&mut self, parts: [Option<u64>; 3]) {
        let merged = |keep: fn(Option<u64>, Option<u64>) -> Option<u64>| {
            let mut merged = parts;
            merged.iter_mut().zip(self.0).for_each(|(new, old)| *new = keep(*new, old));
            Self(merged)
        };
        let as_written = merged(Option::or);
        *self = if as_written.total() >= self.total() { as_written } else { merged(unless_wiped) };
    }

    fn total(&self) -> Option<u64> {
        let [new, read, written] = self.0;
        Some(new? + read.unwrap_or(0) + written.unwrap_or(0))
    }
}

fn is_zero(count: &Option<u64>) -> bool {
    count.unwrap_or(0) == 0
}

/// The newer count, unless it is a null or a 0 in place of a real one.
fn unless_wiped(new: Option<u64>, old: Option<u64>) -> Option<u64> {
    if is_zero(&new) { old.or(new) } else { new }
}
