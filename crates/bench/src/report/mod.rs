//! The report of `bench serve`: one list of figures, shown as text, JSON or HTML.

mod goodput;
mod html;
mod json;
mod text;
mod timeline;

use crate::backend::Backend;
use crate::load::{Reply, Run};
use crate::output::{count_each, usage_caveat};
use crate::prompts::LengthSource;
use crate::stats::Spread;
pub(crate) use goodput::Objective;
use timeline::Timeline;

const MAX_REASONS_SHOWN: usize = 10;

/// What was asked for.
pub(crate) struct Setup<'a> {
    pub(crate) backend: Backend,
    pub(crate) model: &'a str,
    pub(crate) request_rate: f64,
    pub(crate) max_concurrency: Option<usize>,
    pub(crate) percentiles: &'a [f64],
    pub(crate) objectives: &'a [Objective],
    pub(crate) lengths: Option<LengthSource>,
    pub(crate) dataset_caveat: Option<String>,
    /// After Ctrl-C, how many requests had not ended.
    pub(crate) unfinished: Option<usize>,
}

pub(crate) struct Report<'a> {
    setup: Setup<'a>,
    run: &'a Run<Reply>,
    timeline: Timeline,
    latencies: Vec<Latency>,
    /// The server's own times, each with the client's for the same requests.
    server: Vec<(Latency, Option<Spread>)>,
}

/// One figure of the whole run, with vLLM's label and result key where it has the figure.
struct Total {
    label: &'static str,
    key: &'static str,
    value: Figure,
}

enum Figure {
    Count(u64),
    Real(f64),
    Unknown,
}

/// One time, in milliseconds, over all requests that have it.
struct Latency {
    title: &'static str,
    name: &'static str,
    key: &'static str,
    spread: Option<Spread>,
}

impl Latency {
    fn new(title: &'static str, name: &'static str, key: &'static str, values: impl Iterator<Item = f64>) -> Self {
        Self { title, name, key, spread: Spread::of(values) }
    }
}

/// Rows of a label and one or two values, under a title.
struct Section {
    title: &'static str,
    rows: Vec<(String, Vec<String>)>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(setup: Setup<'a>, run: &'a Run<Reply>) -> Self {
        let replies = || run.successes();
        let mut latencies = Vec::new();
        let mut server = Vec::new();
        if setup.backend.generates() {
            let answers = replies().filter(|reply| reply.thought).filter_map(|reply| reply.first_answer_ms);
            latencies = vec![
                Latency::new("Time to First Token", "TTFT", "ttft", replies().map(Reply::ttft_ms)),
                Latency::new("Time to First Answer Token (after thought)", "TTFA", "ttfa", answers),
                Latency::new(
                    "Time per Output Token (excl. 1st token)",
                    "TPOT",
                    "tpot",
                    replies().filter_map(Reply::tpot_ms),
                ),
                Latency::new("Inter-token Latency", "ITL", "itl", replies().flat_map(Reply::gaps_ms)),
            ];
            let beside = |title, name, key, theirs: fn(&Reply) -> Option<f64>, ours: fn(&Reply) -> f64| {
                let timed = replies().filter(|reply| theirs(reply).is_some());
                (Latency::new(title, name, key, replies().filter_map(theirs)), Spread::of(timed.map(ours)))
            };
            server = vec![
                beside(
                    "Prompt Time, Server and Client",
                    "prompt",
                    "server_prompt",
                    |r| r.server_prompt_ms,
                    Reply::ttft_ms,
                ),
                beside(
                    "Generation Time, Server and Client",
                    "generation",
                    "server_predicted",
                    |reply| reply.server_predicted_ms,
                    Reply::generation_ms,
                ),
            ];
        }
        latencies.push(Latency::new("End-to-end Latency", "E2EL", "e2el", replies().map(Reply::latency_ms)));
        Self { setup, run, timeline: Timeline::of(run), latencies, server }
    }

    fn totals(&self) -> Vec<Total> {
        use Figure::{Count, Real, Unknown};
        // Counts are the server's word, so their sum may be absurd, but it must not overflow.
        let sum = |of: fn(&Reply) -> Option<u64>| self.run.successes().filter_map(of).reduce(u64::saturating_add);
        let seconds = self.run.elapsed.as_secs_f64();
        let rate = |count: u64| Real(if count == 0 { 0.0 } else { count as f64 / seconds });
        let completed = self.run.successes().count() as u64;
        let objectives = self.setup.objectives;
        let good = self.run.successes().filter(|reply| goodput::meets(reply, objectives)).count() as u64;
        let input = sum(|reply| Some(reply.prompt_tokens)).unwrap_or(0);
        let output = sum(|reply| Some(reply.output_tokens)).unwrap_or(0);
        let inputs = sum(|reply| Some(reply.inputs as u64)).unwrap_or(0);
        let reasoning = sum(|reply| reply.reasoning_tokens).map_or(Unknown, Count);
        let cached = sum(|reply| reply.cached_tokens).map_or(Unknown, Count);
        let (peak_chunks, peak_requests) = self.timeline.peaks();
        let (all, streams, whole) = (true, self.setup.backend.generates(), !self.setup.backend.generates());
        let rows = [
            (all, "Successful requests", "completed", Count(completed)),
            (all, "Failed requests", "failed", Count(self.run.failures().count() as u64)),
            (all, "Benchmark duration (s)", "duration", Real(seconds)),
            (all, "Total input tokens", "total_input_tokens", Count(input)),
            (streams, "Total cached tokens", "total_cached_tokens", cached),
            (streams, "Total generated tokens", "total_output_tokens", Count(output)),
            (streams, "Total reasoning tokens", "total_reasoning_tokens", reasoning),
            (whole, "Total inputs", "total_input_sequences", Count(inputs)),
            (all, "Request throughput (req/s)", "request_throughput", rate(completed)),
            (!objectives.is_empty(), "Request goodput (req/s)", "request_goodput", rate(good)),
            (whole, "Input throughput (inputs/s)", "input_sequence_throughput", rate(inputs)),
            (streams, "Output token throughput (tok/s)", "output_throughput", rate(output)),
            (streams, "Peak output token throughput (tok/s)", "max_output_tokens_per_s", Real(peak_chunks as f64)),
            (streams, "Peak concurrent requests", "max_concurrent_requests", Count(peak_requests)),
            (all, "Total token throughput (tok/s)", "total_token_throughput", rate(input.saturating_add(output))),
        ];
        rows.into_iter().filter(|row| row.0).map(|(_, label, key, value)| Total { label, key, value }).collect()
    }

    fn sections(&self) -> Vec<Section> {
        let row = |label: &str, value: String| (label.to_owned(), vec![value]);
        let mut totals: Vec<_> = (self.totals().into_iter())
            .map(|total| match total.value {
                Figure::Count(count) => row(total.label, count.to_string()),
                Figure::Real(number) => row(total.label, format!("{number:.2}")),
                Figure::Unknown => row(total.label, "not reported".into()),
            })
            .collect();
        let Setup { max_concurrency, request_rate, .. } = self.setup;
        let limits = [
            max_concurrency.map(|limit| row("Maximum request concurrency", limit.to_string())),
            request_rate.is_finite().then(|| row("Request rate configured (RPS)", format!("{request_rate:.2}"))),
        ];
        totals.splice(2..2, limits.into_iter().flatten());

        let mut sections = vec![Section { title: "Serving Benchmark Result", rows: totals }];
        let alone = self.latencies.iter().map(|latency| (latency, None));
        for (latency, client) in alone.chain(self.server.iter().map(|(latency, client)| (latency, client.as_ref()))) {
            let Some(spread) = &latency.spread else { continue };
            let row = |statistic: &str, of: &dyn Fn(&Spread) -> f64| {
                let values = [Some(spread), client].into_iter().flatten().map(|spread| format!("{:.2}", of(spread)));
                (format!("{statistic} {} (ms)", latency.name), values.collect())
            };
            let mut rows = vec![row("Mean", &Spread::mean), row("Median", &Spread::median)];
            rows.extend(self.setup.percentiles.iter().map(|p| row(&format!("P{p}"), &|spread| spread.percentile(*p))));
            sections.push(Section { title: latency.title, rows });
        }
        sections
    }

    /// What a reader must know before trusting the figures.
    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(count) = self.setup.unfinished {
            notes.push(format!("Interrupted: {count} requests had not ended, and are left out."));
        }
        notes.extend(self.setup.lengths.and_then(LengthSource::caveat).map(str::to_owned));
        notes.extend(self.setup.dataset_caveat.clone());
        notes.extend(usage_caveat(self.run.without_usage()));
        let reasons = count_each(self.run.failures());
        notes.extend(reasons.iter().take(MAX_REASONS_SHOWN).map(|(reason, count)| format!("{count} failed: {reason}")));
        if let more @ 1.. = reasons.len().saturating_sub(MAX_REASONS_SHOWN) {
            notes.push(format!("--json lists {more} more reasons."));
        }
        notes
    }
}
