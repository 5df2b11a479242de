//! The figures of a report's row, and the orders that rows can have.

use std::str::FromStr;

use toktally_core::{Money, Outcome, Record};

use super::totals::{Sum, Totals};

/// Unknown sorts below any value.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Cell {
    Count(u128),
    Number(Option<f64>),
    Money(Option<Money>),
}

/// A name in CSV and JSON, and how to get its value.
pub type Figure = (&'static str, fn(&Totals) -> Cell);

/// Programs read these by name and by position. So a new one goes at the end, and none is changed or removed.
pub static FIGURES: &[Figure] = &[
    ("requests", |row| Cell::Count(row[Sum::Requests])),
    ("completed", |row| Cell::Count(row[Sum::Completed])),
    ("aborted", |row| Cell::Count(row[Sum::Aborted])),
    ("failed", |row| Cell::Count(row[Sum::Failed])),
    ("prompt_tokens", |row| Cell::Count(row[Sum::Prompt])),
    ("cached_tokens", |row| Cell::Count(row[Sum::Cached])),
    ("completion_tokens", |row| Cell::Count(row[Sum::Output])),
    ("reasoning_tokens", |row| Cell::Count(row[Sum::Reasoning])),
    ("audio_seconds", |row| Cell::Number(Some(row[Sum::AudioUs] as f64 / 1e6))),
    ("cache_hit_rate", |row| Cell::Number(row.cache_hit_rate())),
    ("reasoning_share", |row| Cell::Number(row.reasoning_share())),
    ("cost", |row| Cell::Money(row.money(Sum::Cost))),
    ("ttft_p50_ms", |row| Cell::Number(row.ttft_ms.percentile(50))),
    ("ttft_p99_ms", |row| Cell::Number(row.ttft_ms.percentile(99))),
    ("tpot_p50_ms", |row| Cell::Number(row.tpot_ms.percentile(50))),
    ("tpot_p99_ms", |row| Cell::Number(row.tpot_ms.percentile(99))),
    ("estimated_requests", |row| Cell::Count(row[Sum::Estimated])),
    ("estimated_prompt_tokens", |row| Cell::Count(row[Sum::EstimatedPrompt])),
    ("estimated_cached_tokens", |row| Cell::Count(row[Sum::EstimatedCached])),
    ("estimated_completion_tokens", |row| Cell::Count(row[Sum::EstimatedOutput])),
    ("estimated_reasoning_tokens", |row| Cell::Count(row[Sum::EstimatedReasoning])),
    ("estimated_cost", |row| Cell::Money(row.money(Sum::EstimatedCost))),
    ("uncounted_requests", |row| Cell::Count(row[Sum::Uncounted])),
    ("unpriced_requests", |row| Cell::Count(row[Sum::Unpriced])),
    ("aborted_tokens", |row| Cell::Count(row[Sum::AbortedTokens])),
    ("aborted_cost", |row| Cell::Money(row.money(Sum::AbortedCost))),
    ("failed_tokens", |row| Cell::Count(row[Sum::FailedTokens])),
    ("failed_cost", |row| Cell::Money(row.money(Sum::FailedCost))),
    ("cut_in_thought_requests", |row| Cell::Count(row[Sum::CutInThought])),
    ("cut_in_thought_tokens", |row| Cell::Count(row[Sum::CutInThoughtTokens])),
    ("cut_in_thought_cost", |row| Cell::Money(row.money(Sum::CutInThoughtCost))),
];

/// What one record, with its cost, adds to a sum.
pub(crate) type Addend = fn(&Record, Option<Money>) -> u128;

/// Prompt and completion tokens, estimates included.
pub(crate) const TOKENS: Addend = |record, _| record.total_tokens().unwrap_or(0).into();
/// In femtos, estimates included.
pub(crate) const COST: Addend = |_, cost| cost.map_or(0, Money::femtos);

/// Names sort in ascending order, and figures with the largest first.
#[derive(Clone, Copy, Debug, Default)]
pub enum Sort {
    #[default]
    Name,
    Requests,
    /// Estimates included.
    Tokens,
    /// Estimates included.
    Cost,
    Figure(&'static Figure),
}

impl Sort {
    pub(super) fn value(self, row: &Totals) -> Cell {
        match self {
            Self::Name => Cell::Count(0),
            Self::Requests => Cell::Count(row[Sum::Requests]),
            Self::Tokens => Cell::Count(row.all_tokens()),
            Self::Cost => Cell::Money(row.all_cost()),
            Self::Figure((_, value)) => value(row),
        }
    }

    /// What one record adds to its row's [`value`](Self::value), for the orders in which that is a plain sum.
    pub(super) fn addend(self) -> Option<Addend> {
        match self {
            Self::Requests => Some(|_, _| 1),
            Self::Tokens => Some(TOKENS),
            Self::Cost => Some(COST),
            Self::Figure(("aborted", _)) => Some(|record, _| (record.outcome == Outcome::Aborted).into()),
            Self::Figure(("failed", _)) => Some(|record, _| (record.outcome == Outcome::Failed).into()),
            Self::Figure(("prompt_tokens", _)) => Some(|record, _| exact(record, record.prompt_tokens)),
            Self::Figure(("completion_tokens", _)) => Some(|record, _| exact(record, record.completion_tokens)),
            Self::Name | Self::Figure(_) => None,
        }
    }
}

fn exact(record: &Record, tokens: Option<u64>) -> u128 {
    tokens.filter(|_| !record.usage_is_estimate()).unwrap_or(0).into()
}

impl FromStr for Sort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match crate::text::plain_key(text.trim()).as_str() {
            "name" => Ok(Self::Name),
            "requests" => Ok(Self::Requests),
            "tokens" => Ok(Self::Tokens),
            "cost" => Ok(Self::Cost),
            word => FIGURES.iter().find(|(name, _)| *name == word).map(Self::Figure).ok_or_else(|| {
                let names = Vec::from_iter(FIGURES.iter().map(|(name, _)| *name)).join(", ");
                format!("{text:?} is not an order; write name, tokens, or one of {names}")
            }),
        }
    }
}
