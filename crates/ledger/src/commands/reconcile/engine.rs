//! Reading vLLM's counters from its `/metrics`.

use std::collections::BTreeSet;
use std::ops::{Add, Sub};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use toktally_upstream::UpstreamUrl;
use ureq::tls::{RootCerts, TlsConfig};

use crate::exposition::{label, sample};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_METRICS_BYTES: u64 = 64 << 20;

pub(super) struct Engine {
    url: String,
    agent: ureq::Agent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts {
    pub requests: i128,
    pub prompt_tokens: i128,
    pub completion_tokens: i128,
}

/// One look at the metrics, summed over models and data-parallel engines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Reading {
    pub counts: Counts,
    /// Requests that are running or waiting.
    pub busy: u64,
    /// When the counters were 0. vLLM does not say when it has several API processes.
    pub started_us: Option<i64>,
    pub models: BTreeSet<String>,
}

impl Engine {
    pub(super) fn new(upstream: &UpstreamUrl) -> Self {
        let url = format!("{}/metrics", upstream.to_string().trim_end_matches("/metrics"));
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let config = ureq::Agent::config_builder().timeout_global(Some(TIMEOUT)).proxy(None).tls_config(tls);
        Self { url, agent: config.build().into() }
    }

    pub(super) fn read(&self) -> anyhow::Result<Reading> {
        let get =
            || self.agent.get(&self.url).call()?.body_mut().with_config().limit(MAX_METRICS_BYTES).read_to_string();
        let metrics = get().with_context(|| format!("cannot read {}; --upstream is the engine's URL", self.url))?;
        parse(&metrics).with_context(|| self.url.clone())
    }
}

fn parse(metrics: &str) -> anyhow::Result<Reading> {
    let mut reading = Reading::default();
    let mut has_counters = false;
    for (name, labels, value) in metrics.lines().filter_map(sample) {
        let count = i128::from(value as u64);
        match name {
            "vllm:prompt_tokens_total" => {
                has_counters = true;
                reading.counts.prompt_tokens += count;
                reading.models.extend(label(labels, "model_name").map(str::to_owned));
            }
            "vllm:generation_tokens_total" => reading.counts.completion_tokens += count,
            "vllm:request_success_total" if !matches!(label(labels, "finished_reason"), Some("abort" | "error")) => {
                reading.counts.requests += count;
            }
            "vllm:num_requests_running" | "vllm:num_requests_waiting" => {
                reading.busy = reading.busy.saturating_add(value as u64);
            }
            "vllm:prompt_tokens_created" => _ = reading.started_us.get_or_insert((value * 1e6) as i64),
            _ => {}
        }
    }
    ensure!(has_counters, "there is no vllm:prompt_tokens_total; this needs vLLM, run without --disable-log-stats");
    Ok(reading)
}

impl Counts {
    fn combine(self, other: Self, each: fn(i128, i128) -> i128) -> Self {
        Self {
            requests: each(self.requests, other.requests),
            prompt_tokens: each(self.prompt_tokens, other.prompt_tokens),
            completion_tokens: each(self.completion_tokens, other.completion_tokens),
        }
    }

    pub(super) fn lacks_tokens(self) -> bool {
        self.prompt_tokens < 0 || self.completion_tokens < 0
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, i128::saturating_add)
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, i128::saturating_sub)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_upstream_finds_the_metrics() {
        for upstream in ["h:1", "h:1/", "http://h:1", "http://h:1/v1", "h:1/v1/", "http://h:1/metrics"] {
            assert_eq!(Engine::new(&upstream.parse().unwrap()).url, "http://h:1/metrics");
        }
    }
}
