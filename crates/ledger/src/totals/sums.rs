//! The sums over a set of records.

use std::ops::Index;

use serde::{Deserialize, Serialize};
use toktally_core::{Outcome, ReasoningSource, Record, UsageSource};

use super::histogram::Histogram;
use crate::settings::Billable;
use crate::{Error, Result};

/// What is summed. Rollups store the sums in this order, so a change needs a migration that rebuilds them.
#[derive(Clone, Copy)]
pub(crate) enum Sum {
    Requests,
    Completed,
    Aborted,
    Failed,
    /// Requests whose usage is not known to be exact.
    Estimated,
    /// Requests with no usage at all.
    Uncounted,
    /// Requests with an exact cached count, be it 0.
    KnowCached,
    /// Requests with an exact reasoning count, be it 0.
    KnowReasoning,
    UncachedInput,
    CachedInput,
    Output,
    Reasoning,
    AudioUs,
    EstimatedUncachedInput,
    EstimatedCachedInput,
    EstimatedOutput,
    EstimatedReasoning,
}

const SUMS: usize = Sum::EstimatedReasoning as usize + 1;

/// The sums are 128 bits wide so that no count, however absurd, makes them overflow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Totals {
    sums: [u128; SUMS],
    pub ttft_ms: Histogram,
    pub tpot_ms: Histogram,
}

impl Totals {
    pub(crate) fn count(&mut self, record: &Record) {
        let mut add = |sum: Sum, amount: u128| self.sums[sum as usize] += amount;
        add(Sum::Requests, 1);
        match record.outcome {
            Outcome::Completed => add(Sum::Completed, 1),
            Outcome::Aborted => add(Sum::Aborted, 1),
            _ => add(Sum::Failed, 1),
        }
        let exact = is_exact(record);
        match Billable::of(record) {
            None => add(Sum::Uncounted, 1),
            Some(used) if exact => {
                add(Sum::UncachedInput, used.uncached_input);
                add(Sum::CachedInput, used.cached_input);
                add(Sum::Output, used.output);
                add(Sum::AudioUs, used.audio_us);
                add(Sum::KnowCached, record.cached_tokens.is_some().into());
            }
            Some(used) => {
                add(Sum::Estimated, 1);
                add(Sum::EstimatedUncachedInput, used.uncached_input);
                add(Sum::EstimatedCachedInput, used.cached_input);
                add(Sum::EstimatedOutput, used.output);
                // A duration is the engine's whatever the source of the counts.
                add(Sum::AudioUs, used.audio_us);
            }
        }
        match record.reasoning_tokens {
            Some(tokens) if is_reasoning_exact(record) => {
                add(Sum::Reasoning, tokens.into());
                add(Sum::KnowReasoning, 1);
            }
            Some(tokens) => add(Sum::EstimatedReasoning, tokens.into()),
            None => {}
        }
        record.ttft_ms.into_iter().for_each(|ms| self.ttft_ms.count(ms));
        record.tpot_ms.into_iter().for_each(|ms| self.tpot_ms.count(ms));
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, more)| *sum += more);
        self.ttft_ms.add(&other.ttft_ms);
        self.tpot_ms.add(&other.tpot_ms);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, less)| *sum = sum.saturating_sub(less));
        self.ttft_ms.subtract(&other.ttft_ms);
        self.tpot_ms.subtract(&other.tpot_ms);
    }

    /// Becomes the totals of one record, and keeps its buffers.
    pub(crate) fn reset_to(&mut self, record: &Record) {
        self.sums = Default::default();
        self.ttft_ms.clear();
        self.tpot_ms.clear();
        self.count(record);
    }

    pub(crate) fn exact(&self) -> Billable {
        Billable {
            uncached_input: self[Sum::UncachedInput],
            cached_input: self[Sum::CachedInput],
            output: self[Sum::Output],
            audio_us: self[Sum::AudioUs],
        }
    }

    pub(crate) fn exact_tokens(&self) -> u128 {
        self.exact().prompt() + self[Sum::Output]
    }

    pub(crate) fn estimated(&self) -> Billable {
        Billable {
            uncached_input: self[Sum::EstimatedUncachedInput],
            cached_input: self[Sum::EstimatedCachedInput],
            output: self[Sum::EstimatedOutput],
            audio_us: 0,
        }
    }

    /// The requests that have any usage.
    pub(crate) fn counted(&self) -> u128 {
        self[Sum::Requests] - self[Sum::Uncounted]
    }

    pub(crate) fn is_empty(&self) -> bool {
        self[Sum::Requests] == 0
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_allocvec(self).map_err(Error::Totals)
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(Error::Totals)
    }
}

impl Index<Sum> for Totals {
    type Output = u128;

    fn index(&self, sum: Sum) -> &u128 {
        &self.sums[sum as usize]
    }
}

/// False if the record has token counts that are not known to be exact.
pub(crate) fn is_exact(record: &Record) -> bool {
    matches!(record.usage_source, UsageSource::Engine | UsageSource::TokenIds) || record.total_tokens().is_none()
}

pub(crate) fn is_reasoning_exact(record: &Record) -> bool {
    is_exact(record) && matches!(record.reasoning_source, ReasoningSource::TokenIds | ReasoningSource::Engine)
}
