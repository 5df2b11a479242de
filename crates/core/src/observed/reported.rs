//! What the engine says about its own work.

use crate::dialect::{Dialect, Facts, Node, UsageShape};
use crate::rules::timings::round_ms;

/// The engine's latest figures. A later value replaces an earlier one, and a null replaces nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reported {
    /// Whether the counts are those of the whole request, not a running total.
    pub(crate) is_final: bool,
    /// Whether reasoning is counted beside the completion, not inside it.
    pub(crate) additive: bool,
    /// Whether the engine sends `timings` itself.
    pub(crate) has_timings: bool,
    pub(crate) completion: Option<u64>,
    pub(crate) reasoning: Option<u64>,
    pub(crate) cached: Option<u64>,
    pub(crate) audio_seconds: Option<f64>,
    pub(crate) queue_ms: Option<f64>,
    pub(crate) prompt_ms: Option<f64>,
    pub(crate) predicted_ms: Option<f64>,
    /// Tokens drafted, and those of them accepted.
    pub(crate) drafts: Option<(u64, u64)>,
    pub(crate) finals: Finals,
    has_usage: bool,
    prompt: Option<u64>,
    cache_read: Option<u64>,
    cache_written: Option<u64>,
}

/// The final usages that came with the engine's own `timings`, added up. llama.cpp sends one for each choice.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Finals {
    pub(crate) count: u64,
    pub(crate) prompt: u64,
    pub(crate) completion: u64,
}

impl Reported {
    /// Prompt tokens, cached ones included.
    pub(crate) fn prompt(&self) -> Option<u64> {
        Some(self.prompt? + self.cache_read.unwrap_or(0) + self.cache_written.unwrap_or(0))
    }

    /// Completion tokens, reasoning included.
    pub(crate) fn all_generated(&self) -> Option<u64> {
        Some(self.completion? + self.reasoning.filter(|_| self.additive).unwrap_or(0))
    }

    /// Takes in a document's figures, and says whether it had token counts.
    pub(crate) fn read(&mut self, facts: &Facts, dialect: &Dialect, is_final: bool) -> bool {
        self.read_times(facts);
        self.audio_seconds = facts.amount(Node::Seconds).or(self.audio_seconds);
        let counted = self.read_usage(facts, dialect) || self.read_timings_counts(facts);
        self.is_final |= counted && is_final;
        // A text completion has its usage on each finish chunk.
        let ends_choice = facts.finishes() && facts.object(Node::Usage).is_some();
        if counted && (is_final || ends_choice) && facts.object(Node::Timings).is_some() {
            self.finals.count += 1;
            self.finals.prompt = self.finals.prompt.saturating_add(self.prompt().unwrap_or(0));
            self.finals.completion = self.finals.completion.saturating_add(self.completion.unwrap_or(0));
        }
        counted
    }

    fn read_usage(&mut self, facts: &Facts, dialect: &Dialect) -> bool {
        let total = facts.count(Node::TotalTokens);
        let (prompt, completion) = match (facts.count(Node::PromptTokens), facts.count(Node::CompletionTokens)) {
            (prompt, _) if dialect.usage == UsageShape::PromptOnly => {
                // Beside a total, images are a part of the prompt that has been counted.
                let images = facts.count(Node::ImageTokens).filter(|_| total.is_none());
                let prompt = prompt.or(total).map(|text| text + images.unwrap_or(0));
                (prompt, prompt.map(|_| 0))
            }
            both => both,
        };
        if prompt.is_none() && completion.is_none() {
            return false;
        }
        self.has_usage = true;
        self.prompt = prompt.or(self.prompt);
        self.completion = completion.or(self.completion);
        self.cache_read = facts.count(Node::CacheRead).or(self.cache_read);
        self.cache_written = facts.count(Node::CacheWritten).or(self.cache_written);
        let cached = [Node::CachedTokens, Node::CacheHits, Node::CacheRead, Node::CacheN];
        self.cached = cached.into_iter().find_map(|node| facts.count(node)).or(self.cached);
        // An earlier reasoning count belongs to an earlier completion count.
        self.reasoning = facts.count(Node::ReasoningTokens).max(facts.count(Node::FlatReasoningTokens));
        self.additive = match (prompt, completion, self.reasoning) {
            (Some(prompt), Some(completion), Some(reasoning @ 1..)) => total == Some(prompt + completion + reasoning),
            _ => false,
        };
        true
    }

    /// Without a usage, llama.cpp's `timings` give the counts. Their `prompt_n` leaves the cached tokens out.
    fn read_timings_counts(&mut self, facts: &Facts) -> bool {
        self.cached = facts.count(Node::CacheN).or(self.cached);
        let (Some(prompt), Some(completion)) = (facts.count(Node::PromptN), facts.count(Node::PredictedN)) else {
            return false;
        };
        if !self.has_usage {
            self.prompt = Some(prompt + facts.count(Node::CacheN).unwrap_or(0));
            self.completion = Some(completion);
        }
        !self.has_usage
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
    }

    pub(crate) fn has_times(&self) -> bool {
        self.prompt_ms.is_some() || self.predicted_ms.is_some()
    }
}
