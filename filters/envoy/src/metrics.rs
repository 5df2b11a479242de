//! Counters and histograms.
//!
//! Envoy's metrics have no labels of their own. Ours go in the name, as `label=.=value;.;`, which is Istio's
//! convention, and the bootstrap's `stats_tags` take them out again. Samples are integers, hence the small units.

use std::collections::BTreeMap;

use proxy_wasm::types::MetricType::{self, Counter, Histogram};
use toktally_core::{Finished, Record};

use crate::host::{self, Metric};
use crate::labels::{Labels, OTHER, printable};

/// The cap on pairs of model and tenant, as a multiple of the cap on each. A pair costs Envoy about 15 KB.
const PAIRS_PER_LABEL_VALUE: usize = 10;

/// One worker's metrics. `observe` takes each record, and defines a series when it is first needed.
pub(crate) struct Metrics {
    models: Labels,
    tenants: Labels,
    pairs: Labels,
    /// By their labels, as they are spelled in a name.
    families: BTreeMap<String, Vec<Series>>,
    /// The second of the monotonic clock up to which uptime has been counted.
    counted_second: u64,
}

type Label = (&'static str, &'static str);

struct Series {
    name: &'static str,
    labels: Vec<Label>,
    metric: Metric,
}

impl Metrics {
    pub(crate) fn new(label_values: usize) -> Self {
        Self {
            models: Labels::new("toktally.models", label_values),
            tenants: Labels::new("toktally.tenants", label_values),
            pairs: Labels::new("toktally.pairs", label_values.saturating_mul(PAIRS_PER_LABEL_VALUE)),
            families: BTreeMap::new(),
            counted_second: host::now().as_secs(),
        }
    }

    pub(crate) fn observe(&mut self, finished: &Finished, cost_micros: Option<u64>, lacks_markers: bool) {
        let record = &finished.record;
        let labels = self.model_and_tenant_labels(record);
        let mut family = self.family(&labels);
        family.add(Counter, "requests_total", &[("outcome", record.outcome.as_str())], 1);
        let (usage, reasoning) = (record.usage_source.as_str(), record.reasoning_source.as_str());
        for (kind, source, count) in [
            ("prompt", usage, record.prompt_tokens),
            ("cached", usage, record.cached_tokens),
            ("completion", usage, record.completion_tokens),
            ("reasoning", reasoning, record.reasoning_tokens),
        ] {
            if let Some(count) = count {
                family.add(Counter, "tokens_total", &[("kind", kind), ("source", source)], count);
            }
        }
        for (kind, name, value, scale) in [
            (Counter, "audio_milliseconds_total", record.audio_seconds, 1e3),
            (Histogram, "request_duration_milliseconds", record.duration_ms, 1.0),
            (Histogram, "time_to_first_token_milliseconds", record.ttft_ms, 1.0),
            (Histogram, "time_per_output_token_microseconds", record.tpot_ms, 1e3),
        ] {
            if let Some(value) = value {
                family.add(kind, name, &[], (value * scale).round() as u64);
            }
        }
        if let Some(cost) = cost_micros {
            let source = if record.cost_is_estimate() { "estimate" } else { "exact" };
            family.add(Counter, "cost_micros_total", &[("source", source)], cost);
        }
        if lacks_markers {
            family.add(Counter, "requests_without_markers_total", &[], 1);
        }
        if finished.disagreed {
            family.add(Counter, "reasoning_disagreements_total", &[], 1);
        }
        if let Some(reason) = &record.skipped {
            self.family(&spelled(&[("reason", reason)])).add(Counter, "skipped_requests_total", &[], 1);
        }
    }

    /// Every thread adds to one counter, so its rate is the number of live VMs. No stat of Envoy's shows a failed one.
    pub(crate) fn count_uptime(&mut self) {
        let second = host::now().as_secs();
        let elapsed = second - std::mem::replace(&mut self.counted_second, second);
        self.family("").add(Counter, "vm_seconds_total", &[], elapsed);
    }

    pub(crate) fn count_unmetered_post(&mut self) {
        self.family("").add(Counter, "unmetered_posts_total", &[], 1);
    }

    fn model_and_tenant_labels(&mut self, record: &Record) -> String {
        let served = matches!(record.status, Some(200..300));
        let model = printable(record.model.as_deref().unwrap_or_default());
        let tenant = printable(record.tenant.as_deref().unwrap_or_default());
        let wanted = spelled(&[("model", &model), ("tenant", &tenant)]);
        if self.families.contains_key(&wanted) {
            return wanted;
        }
        let model = if self.models.admit(&model, served) { &model } else { OTHER };
        let tenant = if self.tenants.admit(&tenant, served) { &tenant } else { OTHER };
        let mut granted = spelled(&[("model", model), ("tenant", tenant)]);
        if tenant != OTHER && !self.pairs.admit(&granted, served) {
            granted = spelled(&[("model", model), ("tenant", OTHER)]);
        }
        if served && granted != wanted {
            self.family("").add(Counter, "label_overflows_total", &[], 1);
        }
        granted
    }

    fn family<'a>(&'a mut self, labels: &'a str) -> Family<'a> {
        Family { labels, series: self.families.entry(labels.to_owned()).or_default() }
    }
}

/// The metrics that share the labels which come from a request.
struct Family<'a> {
    labels: &'a str,
    series: &'a mut Vec<Series>,
}

impl Family<'_> {
    fn add(&mut self, kind: MetricType, name: &'static str, labels: &[Label], value: u64) {
        if let Some(series) = self.series.iter().find(|series| series.name == name && series.labels == labels) {
            return series.metric.add(value);
        }
        let full_name = format!("toktally_{name}.{}{}", self.labels, spelled(labels));
        if let Some(metric) = Metric::define(kind, full_name.trim_end_matches('.')) {
            metric.add(value);
            self.series.push(Series { name, labels: labels.to_vec(), metric });
        }
    }
}

/// An empty value is left out, which to Prometheus is the same.
fn spelled(labels: &[(&str, &str)]) -> String {
    let mut text = String::with_capacity(96);
    for &(label, value) in labels.iter().filter(|(_, value)| !value.is_empty()) {
        text.extend([label, "=.=", value, ";.;"]);
    }
    text
}
