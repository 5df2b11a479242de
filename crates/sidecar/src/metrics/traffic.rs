//! What each finished request adds to the totals.

use std::collections::BTreeMap;

use toktally_core::{Api, CachedSource, Money, Outcome, Record};
use toktally_ledger::cache;

use super::histogram::{FIRST_TOKEN_SECONDS, Gaps, Histogram, PER_TOKEN_SECONDS, SECONDS, TOKENS};
use super::labels::{Label, Labels};

/// Caps the pairs of model and tenant. The caps on each label alone would allow their product in series.
const PAIRS_PER_LABEL_VALUE: usize = 10;

#[derive(Clone)]
pub(super) struct Traffic {
    pub(super) models: Labels,
    pub(super) tenants: Labels,
    /// Histograms have many series, so they are kept by API and model, and not by tenant.
    pub(super) operations: BTreeMap<(Api, Label), Operation>,
    /// By model and tenant.
    pub(super) usage: BTreeMap<(Label, Label), Usage>,
    pub(super) skipped: BTreeMap<String, u64>,
    /// That of the costs in `usage`.
    pub(super) currency: String,
    pub(super) paths: Labels,
    /// POSTs that passed without a record, by path.
    pub(super) unrecorded: BTreeMap<Label, u64>,
    max_pairs: usize,
}

impl Traffic {
    pub(super) fn new(label_cap: usize) -> Self {
        Self {
            models: Labels::new(label_cap),
            tenants: Labels::new(label_cap),
            operations: BTreeMap::new(),
            usage: BTreeMap::new(),
            skipped: BTreeMap::new(),
            currency: String::new(),
            paths: Labels::new(label_cap),
            unrecorded: BTreeMap::new(),
            max_pairs: label_cap.saturating_mul(PAIRS_PER_LABEL_VALUE),
        }
    }

    pub(super) fn add(&mut self, record: &Record, cost: Option<Money>, disagreed: bool, gaps: Option<&Gaps>) {
        let served = was_served(record);
        let model = self.models.label(record.model.as_deref(), served);
        let mut tenant = self.tenants.label(record.tenant.as_deref(), served);
        if tenant != Label::OTHER && self.usage.len() >= self.max_pairs && !self.usage.contains_key(&(model, tenant)) {
            self.tenants.overflows += u64::from(served);
            tenant = Label::OTHER;
        }
        self.usage.entry((model, tenant)).or_default().add(record, cost);

        let operation = self.operations.entry((record.api, model)).or_insert_with(Operation::new);
        operation.add(record);
        operation.disagreements += u64::from(disagreed);
        if let Some(gaps) = gaps {
            operation.gaps.add_gaps(gaps);
        }
        if let Some(reason) = &record.skipped {
            *self.skipped.entry(reason.clone()).or_default() += 1;
        }
    }

    /// Costs start again from 0 in another currency, since amounts in two cannot be added.
    pub(super) fn set_currency(&mut self, currency: &str) {
        if self.currency != currency {
            currency.clone_into(&mut self.currency);
            self.usage.values_mut().for_each(|usage| usage.cost_femtos.clear());
        }
    }
}

/// A refusal can also come as an error event in a stream whose status is 200.
fn was_served(record: &Record) -> bool {
    record.status.is_some_and(|status| (200..300).contains(&status))
        && (record.outcome != Outcome::Failed || record.completion_tokens.is_some_and(|tokens| tokens > 0))
}

/// Prompt, cached, completion and reasoning tokens, each with its source.
fn tokens(record: &Record) -> [(Option<u64>, &'static str); 4] {
    let source = record.usage_source.as_str();
    [
        (record.prompt_tokens, source),
        (record.cached_tokens, if record.cached_source == CachedSource::Model { "estimate" } else { source }),
        (record.completion_tokens, source),
        (record.reasoning_tokens, record.reasoning_source.as_str()),
    ]
}

/// The histograms of one API and model.
#[derive(Clone)]
pub(super) struct Operation {
    /// In the order of [`tokens`].
    pub(super) tokens: [Histogram; 4],
    pub(super) durations: BTreeMap<Option<ErrorType>, Histogram>,
    pub(super) first_token: Histogram,
    pub(super) per_token: Histogram,
    pub(super) gaps: Histogram,
    pub(super) disagreements: u64,
    /// The prompt tokens of requests that have a cached count, and the completion tokens of those with a reasoning count.
    pub(super) share_bases: [u64; 2],
    pub(super) cache: cache::Totals,
}

impl Operation {
    fn new() -> Self {
        Self {
            tokens: std::array::from_fn(|_| Histogram::new(TOKENS)),
            durations: BTreeMap::new(),
            first_token: Histogram::new(FIRST_TOKEN_SECONDS),
            per_token: Histogram::new(PER_TOKEN_SECONDS),
            gaps: Histogram::new(SECONDS),
            disagreements: 0,
            share_bases: [0; 2],
            cache: cache::Totals::default(),
        }
    }

    fn add(&mut self, record: &Record) {
        let seconds = |ms: Option<f64>| ms.map(|ms| ms / 1000.0);
        for (histogram, (count, _)) in self.tokens.iter_mut().zip(tokens(record)) {
            histogram.observe(count.map(|count| count as f64));
        }
        let wholes =
            [record.cached_tokens.and(record.prompt_tokens), record.reasoning_tokens.and(record.completion_tokens)];
        for (base, whole) in self.share_bases.iter_mut().zip(wholes) {
            *base = base.saturating_add(whole.unwrap_or(0));
        }
        self.cache.count(&cache::Sample::of(record));
        let durations = self.durations.entry(ErrorType::of(record)).or_insert_with(|| Histogram::new(SECONDS));
        durations.observe(seconds(record.duration_ms));
        self.first_token.observe(seconds(record.ttft_ms));
        self.per_token.observe(seconds(record.tpot_ms));
    }
}

/// OpenTelemetry's `error.type`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ErrorType {
    Aborted,
    Status(u16),
    /// An error event or a broken response.
    Broken,
}

impl ErrorType {
    fn of(record: &Record) -> Option<Self> {
        match (record.outcome, record.status) {
            (Outcome::Completed, _) => None,
            (Outcome::Aborted, _) => Some(Self::Aborted),
            (_, Some(status @ 300..)) => Some(Self::Status(status)),
            _ => Some(Self::Broken),
        }
    }
}

/// The counters of one model and tenant.
#[derive(Clone)]
pub(super) struct Usage {
    pub(super) requests: BTreeMap<Outcome, u64>,
    /// By source, in the order of [`tokens`].
    pub(super) tokens: [BTreeMap<&'static str, u64>; 4],
    pub(super) audio_seconds: f64,
    /// By `exact` or `estimate`. Whole units keep the sum exact.
    pub(super) cost_femtos: BTreeMap<&'static str, u128>,
}

impl Default for Usage {
    fn default() -> Self {
        // `increase()` misses the first failure of a series that did not exist before it.
        let requests = [Outcome::Completed, Outcome::Aborted, Outcome::Failed].map(|outcome| (outcome, 0)).into();
        Self { requests, tokens: Default::default(), audio_seconds: 0.0, cost_femtos: BTreeMap::new() }
    }
}

impl Usage {
    fn add(&mut self, record: &Record, cost: Option<Money>) {
        if let Some(cost) = cost {
            let total =
                self.cost_femtos.entry(if record.cost_is_estimate() { "estimate" } else { "exact" }).or_default();
            *total = total.saturating_add(cost.femtos());
        }
        *self.requests.entry(record.outcome).or_default() += 1;
        for (by_source, (count, source)) in self.tokens.iter_mut().zip(tokens(record)) {
            if let Some(count) = count {
                let total = by_source.entry(source).or_default();
                *total = total.saturating_add(count);
            }
        }
        self.audio_seconds += record.audio_seconds.filter(|seconds| seconds.is_finite()).unwrap_or(0.0).max(0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(model: &str, tenant: &str) -> Record {
        let mut record = Record::default();
        (record.model, record.tenant, record.status) = (Some(model.into()), Some(tenant.into()), Some(200));
        record
    }

    #[test]
    fn pairs_of_model_and_tenant_are_capped_and_no_request_is_lost() {
        let mut traffic = Traffic::new(20);
        for pair in 0..900 {
            traffic.add(&record(&format!("m{}", pair / 30), &format!("t{}", pair % 30)), None, false, None);
        }
        assert!(traffic.usage.len() <= 200 + 21, "{}", traffic.usage.len());
        assert_eq!(traffic.usage.values().flat_map(|usage| usage.requests.values()).sum::<u64>(), 900);
    }

    #[test]
    fn a_request_without_a_part_is_not_in_the_base_of_its_share() {
        let (mut traffic, mut record) = (Traffic::new(1), record("m", "t"));
        (record.prompt_tokens, record.completion_tokens, record.reasoning_tokens) = (Some(100), Some(12), Some(7));
        traffic.add(&record, None, false, None);
        (record.cached_tokens, record.reasoning_tokens) = (Some(0), None);
        traffic.add(&record, None, false, None);
        assert_eq!(Vec::from_iter(traffic.operations.values().map(|it| it.share_bases)), [[100, 12]]);
    }

    #[test]
    fn a_stream_that_holds_only_an_error_claims_no_label() {
        let mut traffic = Traffic::new(1);
        let mut refused = record("junk", "junk");
        refused.outcome = Outcome::Failed;
        traffic.add(&refused, None, false, None);
        assert_eq!(traffic.usage.keys().collect::<Vec<_>>(), [&(Label::OTHER, Label::OTHER)]);
    }
}
