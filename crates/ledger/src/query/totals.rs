//! The sums over a set of records.

use std::ops::Index;

use toktally_core::{CachedSource, Money, Outcome, ReasoningSource, Record};

use crate::histogram::Histogram;

/// What is summed. Token counts are exact ones unless their name says otherwise, and costs are in femtos.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sum {
    Requests,
    Completed,
    /// Requests that have a cost.
    Priced,
    Cost,
    Prompt,
    Cached,
    /// The prompt tokens of the requests that have an exact cached count, be it 0.
    PromptWithCached,
    Output,
    Reasoning,
    /// The output tokens of the requests that have an exact reasoning count, be it 0.
    OutputWithReasoning,
    /// Requests with an exact reasoning count, be it 0.
    KnowReasoning,
    AudioUs,
    /// Requests with no usage at all.
    Uncounted,
    /// Requests with usage and no cost.
    Unpriced,
    /// Requests whose cost is, or would be, an estimate.
    Estimated,
    EstimatedPrompt,
    EstimatedCached,
    EstimatedOutput,
    EstimatedReasoning,
    EstimatedCost,
    // Wasted work, in three kinds that do not overlap. Their tokens and costs include estimates.
    Aborted,
    AbortedTokens,
    AbortedCost,
    Failed,
    FailedTokens,
    FailedCost,
    /// Completed requests whose output ended inside a thought, so that they have no answer.
    CutInThought,
    CutInThoughtTokens,
    CutInThoughtCost,
}

const SUMS: usize = Sum::CutInThoughtCost as usize + 1;

/// The sums are 128 bits wide so that no count, however absurd, makes them overflow.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    sums: [u128; SUMS],
    pub ttft_ms: Histogram,
    pub tpot_ms: Histogram,
}

impl Totals {
    /// Adds a record to the sums, but not to the histograms.
    #[inline]
    pub fn count(&mut self, record: &Record, cost: Option<Money>) {
        let mut add = |sum: Sum, amount: u128| self.sums[sum as usize] += amount;
        let [prompt, output] =
            [record.prompt_tokens, record.completion_tokens].map(|count| u128::from(count.unwrap_or(0)));
        let cached = record.cached_tokens.map(|cached| prompt.min(cached.into()));
        let femtos = cost.map_or(0, Money::femtos);
        add(Sum::Requests, 1);
        add(Sum::Completed, (record.outcome == Outcome::Completed).into());
        add(Sum::Priced, cost.is_some().into());
        add(if record.cost_is_estimate() { Sum::EstimatedCost } else { Sum::Cost }, femtos);
        if record.total_tokens().is_none() && record.audio_seconds.is_none() {
            add(Sum::Uncounted, 1);
        } else if cost.is_none() || record.cost_is_estimate() {
            add(Sum::Unpriced, cost.is_none().into());
            add(Sum::Estimated, record.cost_is_estimate().into());
        }

        let is_estimate = record.usage_is_estimate();
        add(if is_estimate { Sum::EstimatedPrompt } else { Sum::Prompt }, prompt);
        add(if is_estimate { Sum::EstimatedOutput } else { Sum::Output }, output);
        match cached {
            Some(cached) if is_estimate || record.cached_source == CachedSource::Model => {
                add(Sum::EstimatedCached, cached)
            }
            Some(cached) => {
                add(Sum::Cached, cached);
                add(Sum::PromptWithCached, prompt);
            }
            None => {}
        }
        match record.reasoning_tokens {
            Some(tokens) if is_reasoning_exact(record) => {
                add(Sum::Reasoning, tokens.into());
                add(Sum::OutputWithReasoning, output);
                add(Sum::KnowReasoning, 1);
            }
            Some(tokens) => add(Sum::EstimatedReasoning, tokens.into()),
            None => {}
        }
        if let Some(seconds) = record.audio_seconds {
            add(Sum::AudioUs, ((seconds * 1e6 + 0.5) as u64).into());
        }

        let wasted = match record.outcome {
            Outcome::Completed if record.cut_in_thought != Some(true) => return,
            Outcome::Completed => [Sum::CutInThought, Sum::CutInThoughtTokens, Sum::CutInThoughtCost],
            Outcome::Aborted => [Sum::Aborted, Sum::AbortedTokens, Sum::AbortedCost],
            _ => [Sum::Failed, Sum::FailedTokens, Sum::FailedCost],
        };
        wasted.into_iter().zip([1, prompt + output, femtos]).for_each(|(sum, amount)| add(sum, amount));
    }

    pub fn add(&mut self, other: &Self) {
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, more)| *sum += more);
        self.ttft_ms.add(&other.ttft_ms);
        self.tpot_ms.add(&other.tpot_ms);
    }

    /// `part` must have been counted in these totals.
    pub(super) fn subtract(&mut self, part: &Self) {
        self.sums.iter_mut().zip(part.sums).for_each(|(sum, less)| *sum -= less);
        self.ttft_ms.subtract(&part.ttft_ms);
        self.tpot_ms.subtract(&part.tpot_ms);
    }

    pub fn is_empty(&self) -> bool {
        self[Sum::Requests] == 0
    }

    pub fn has_estimates(&self) -> bool {
        self[Sum::Estimated] + self[Sum::EstimatedReasoning] > 0
    }

    /// Prompt and completion tokens, estimates included.
    pub fn all_tokens(&self) -> u128 {
        self[Sum::Prompt] + self[Sum::Output] + self[Sum::EstimatedPrompt] + self[Sum::EstimatedOutput]
    }

    /// The cost, estimates included. None if no request has a price.
    pub fn all_cost(&self) -> Option<Money> {
        (self[Sum::Priced] > 0).then(|| Money::from_femtos(self[Sum::Cost] + self[Sum::EstimatedCost]))
    }

    /// One of the sums of costs. None if no request has a price.
    pub fn money(&self, sum: Sum) -> Option<Money> {
        (self[Sum::Priced] > 0).then(|| Money::from_femtos(self[sum]))
    }

    /// Cached over prompt tokens, among the requests that have an exact cached count.
    pub fn cache_hit_rate(&self) -> Option<f64> {
        self.share(Sum::Cached, Sum::PromptWithCached)
    }

    /// Reasoning over completion tokens, among the requests that have an exact reasoning count.
    pub fn reasoning_share(&self) -> Option<f64> {
        self.share(Sum::Reasoning, Sum::OutputWithReasoning)
    }

    fn share(&self, part: Sum, whole: Sum) -> Option<f64> {
        (self[whole] > 0).then(|| (self[part] as f64 / self[whole] as f64 * 1e6).round() / 1e6)
    }
}

impl Index<Sum> for Totals {
    type Output = u128;

    fn index(&self, sum: Sum) -> &u128 {
        &self.sums[sum as usize]
    }
}

pub(crate) fn is_reasoning_exact(record: &Record) -> bool {
    !record.usage_is_estimate()
        && matches!(record.reasoning_source, ReasoningSource::TokenIds | ReasoningSource::Engine)
}
