//! The figures and the cost of each row of a segment.

use toktally_core::{CachedSource, Money, Outcome, PriceHistory, Pricing, ReasoningSource, Record, UsageSource};

use crate::Result;
use crate::store::index::{Column, Segment};

/// The columns that sums and prices need. A scan calls `read` for each segment, and then `each`.
pub(super) struct PricedColumns<'a> {
    prompt: &'a Column,
    cached: &'a Column,
    cached_missing: &'a Column,
    completion: &'a Column,
    reasoning: &'a Column,
    audio: &'a Column,
    /// Counted from `first_us`.
    time_us: &'a Column,
    first_us: i64,
    outcome: Decoded<'a, Outcome>,
    usage_source: Decoded<'a, UsageSource>,
    reasoning_source: Decoded<'a, ReasoningSource>,
    cached_source: Decoded<'a, CachedSource>,
    cut_in_thought: Decoded<'a, bool>,
    model_prices: Decoded<'a, &'a PriceHistory>,
    served_prices: Decoded<'a, &'a PriceHistory>,
    any_prices: Option<&'a PriceHistory>,
}

impl<'a> PricedColumns<'a> {
    pub(super) fn read(segment: &'a Segment<'_>, pricing: &'a Pricing) -> Result<Self> {
        let column = |name| segment.column(name);
        Ok(Self {
            prompt: column("prompt_tokens")?,
            cached: column("cached_tokens")?,
            cached_missing: column("cached_missing")?,
            completion: column("completion_tokens")?,
            reasoning: column("reasoning_tokens")?,
            audio: column("audio_seconds")?,
            time_us: column("time_us")?,
            first_us: segment.extent.first_us,
            outcome: Decoded::new(column("outcome")?, Outcome::from_word),
            usage_source: Decoded::new(column("usage_source")?, UsageSource::from_word),
            reasoning_source: Decoded::new(column("reasoning_source")?, ReasoningSource::from_word),
            cached_source: Decoded::new(column("cached_source")?, CachedSource::from_word),
            cut_in_thought: Decoded::new(column("cut_in_thought")?, |flag| flag.parse().ok()),
            model_prices: Decoded::new(column("model")?, |name| pricing.history(name)),
            served_prices: Decoded::new(column("served_model")?, |name| pricing.history(name)),
            any_prices: pricing.history(Pricing::ANY_MODEL),
        })
    }

    /// Visits each of `rows` with its place among them, its figures and its cost. The figures go through a [`Record`],
    /// so that the rules that price and sum them are those of any record.
    #[inline(never)] // After its caller's many early returns, the compiler would take the loop for cold code.
    pub(super) fn each(&self, rows: &[usize], mut visit: impl FnMut(usize, &Record, Option<Money>)) {
        let mut record = Record::default();
        for (index, &row) in rows.iter().enumerate() {
            record.outcome = self.outcome.at(row).unwrap_or(Outcome::Failed);
            record.usage_source = self.usage_source.at(row).unwrap_or_default();
            record.reasoning_source = self.reasoning_source.at(row).unwrap_or_default();
            record.cached_source = self.cached_source.at(row).unwrap_or_default();
            record.cached_missing = self.cached_missing.number(row) == Some(1);
            record.cut_in_thought = self.cut_in_thought.at(row);
            record.prompt_tokens = self.prompt.number(row);
            record.cached_tokens = self.cached.number(row);
            record.completion_tokens = self.completion.number(row);
            record.reasoning_tokens = self.reasoning.number(row);
            record.audio_seconds = self.audio.number(row).map(f64::from_bits);
            let start_us = self.first_us.wrapping_add_unsigned(self.time_us.number(row).unwrap_or(0));
            let histories = [self.model_prices.at(row), self.served_prices.at(row), self.any_prices];
            visit(index, &record, PriceHistory::cost(histories, start_us.div_euclid(1_000_000), &record));
        }
    }
}

/// What each row's name means. Each distinct name is looked up once.
struct Decoded<'a, T> {
    codes: &'a [u64],
    by_code: Vec<Option<T>>,
}

impl<'a, T: Copy> Decoded<'a, T> {
    fn new(column: &'a Column, meaning: impl Fn(&str) -> Option<T>) -> Self {
        Self { codes: &column.codes, by_code: column.names().map(|name| meaning(name?)).collect() }
    }

    fn at(&self, row: usize) -> Option<T> {
        self.by_code[self.codes[row] as usize]
    }
}
