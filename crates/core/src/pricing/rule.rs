//! Finding a request's price, and applying it.

use super::money::Money;
use super::time::{Zone, parse_time};
use crate::record::{Outcome, Record};

/// A request that would cost a million million or more has no cost, so that no sum of costs can overflow.
const MAX_FEMTOS: u128 = 10_u128.pow(12 + Money::PLACES);

/// The prices, currency and time zone of the [`Settings`](crate::Settings).
///
/// ```
/// use toktally_core::{Record, Settings};
///
/// let settings = Settings::from_json(r#"{"prices": {"*": {"input": 0.1, "output": 0.3}}}"#)?;
/// let mut record = Record::default();
/// (record.prompt_tokens, record.completion_tokens) = (Some(1000), Some(200));
/// assert_eq!(settings.pricing().cost(&record).unwrap().to_string(), "0.00016");
/// # Ok::<(), toktally_core::SettingsError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pricing {
    pub(crate) models: Vec<(String, PriceHistory)>,
    pub(crate) currency: Option<String>,
    pub(crate) time_zone: Option<String>,
}

/// One model's prices, oldest first.
#[derive(Clone, Debug, PartialEq)]
pub struct PriceHistory(pub(crate) Vec<Price>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Price {
    /// Unix time in seconds.
    pub(crate) from: i64,
    pub(crate) rates: Rates,
    /// The rates of a whole request whose prompt has more than this many tokens.
    pub(crate) above: Option<(u64, Rates)>,
}

/// Each is in billionths of the currency: per million tokens, per minute of audio, or per request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rates {
    pub(crate) input: u128,
    pub(crate) cached_input: u128,
    pub(crate) output: u128,
    pub(crate) audio_minute: u128,
    pub(crate) request: u128,
}

impl Pricing {
    /// The name whose price applies to every model that has none of its own.
    pub const ANY_MODEL: &str = "*";

    /// Whether no price is set.
    pub fn is_empty(&self) -> bool {
        self.models.is_empty()
    }

    /// The currency of the prices, if the settings name one.
    pub fn currency(&self) -> Option<&str> {
        self.currency.as_deref()
    }

    /// The IANA name of the zone whose days and months count. The default is `UTC`.
    pub fn time_zone(&self) -> &str {
        self.time_zone.as_deref().unwrap_or("UTC")
    }

    /// What a request costs at the price that was in force when it started: that of its `model`, else that of its
    /// `served_model`, else that of `"*"`. `None` without a price or without usage.
    ///
    /// [`Record::cost_is_estimate`] says whether the result is exact.
    pub fn cost(&self, record: &Record) -> Option<Money> {
        let names = [record.model.as_deref(), record.served_model.as_deref(), Some(Self::ANY_MODEL)];
        // A record without a readable time is taken to be new.
        let start = parse_time(&record.time, &Zone::UTC).unwrap_or(i64::MAX);
        PriceHistory::cost(names.map(|name| self.history(name?)), start, record)
    }

    /// The model's own entry, or else the only one that differs in nothing but letter case and Ollama's `:latest`.
    pub fn history(&self, model: &str) -> Option<&PriceHistory> {
        fn untagged(name: &str) -> &str {
            name.strip_suffix(":latest").unwrap_or(name)
        }
        let mut alike = self.models.iter().filter(|(name, _)| untagged(name).eq_ignore_ascii_case(untagged(model)));
        let exact = alike.clone().find(|(name, _)| name == model);
        exact.or_else(|| alike.next().filter(|_| alike.next().is_none())).map(|(_, history)| history)
    }
}

impl PriceHistory {
    /// [`Pricing::cost`] for a caller that prices many records, and so looks up each name and reads each time once.
    /// `histories` are those of the model, the served model and `"*"`, and `start` is Unix time in seconds.
    #[inline]
    pub fn cost(histories: [Option<&Self>; 3], start: i64, record: &Record) -> Option<Money> {
        let price = histories.iter().find_map(|history| (*history)?.0.iter().rfind(|price| price.from <= start))?;
        match &price.above {
            Some((threshold, rates)) if record.prompt_tokens.is_some_and(|tokens| tokens > *threshold) => rates,
            _ => &price.rates,
        }
        .cost(record)
    }
}

impl Rates {
    #[inline]
    fn cost(&self, record: &Record) -> Option<Money> {
        let has_usage = record.total_tokens().is_some() || record.audio_seconds.is_some();
        // Some routes report no usage, and a charge per request is the only way to price those.
        if !has_usage && (self.request == 0 || record.outcome != Outcome::Completed) {
            return None;
        }
        let prompt = record.prompt_tokens.unwrap_or(0);
        let cached = record.cached_tokens.unwrap_or(0).min(prompt);
        // A billionth per million tokens is one femto per token.
        let parts = [
            (self.input, prompt - cached),
            (self.cached_input, cached),
            (self.output, record.completion_tokens.unwrap_or(0)),
            (self.request, 1_000_000),
        ];
        let mut femtos = record.audio_seconds.map_or(Some(0), |seconds| self.audio_femtos(seconds))?;
        for (rate, count) in parts {
            femtos = femtos.checked_add(rate.checked_mul(count.into())?)?;
        }
        (femtos < MAX_FEMTOS).then_some(Money::from_femtos(femtos))
    }

    /// A sixtieth has no exact decimal form, so the cost of audio is rounded, to 12 places.
    fn audio_femtos(&self, seconds: f64) -> Option<u128> {
        let microseconds = (seconds * 1e6 + 0.5) as u64;
        Some(self.audio_minute.checked_mul(microseconds.into())?.checked_add(30_000)? / 60_000 * 1000)
    }
}
