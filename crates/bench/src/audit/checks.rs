//! Holding a response's figures against its ids and against each other.

use std::collections::BTreeSet;

use serde_json::Value;

use super::evidence::Evidence;

/// Room for a rate that was rounded, or worked out from a time that was.
const RATE_TOLERANCE: f64 = 0.01;
/// Room for two machines' clocks to run a little differently.
const CLOCK_TOLERANCE: f64 = 0.01;
const CLOCK_SLACK_MS: f64 = 2.0;

/// What a check concerns, in the words of the JSON result.
pub(super) const CHECKS: [&str; 8] = [
    "usage",
    "prompt_tokens",
    "completion_tokens",
    "total_tokens",
    "cached_tokens",
    "reasoning_tokens",
    "running_usage",
    "timings",
];

#[derive(Default)]
pub(super) struct Verdict {
    /// The checks for which the response gave enough to go by.
    pub(super) checked: BTreeSet<&'static str>,
    pub(super) findings: Vec<(&'static str, String)>,
}

/// What the audit knows beside the response.
pub(super) struct Expected {
    pub(super) reasoning_tokens: Option<u64>,
    /// Whether a thought without a reasoning count is a finding.
    pub(super) count_is_due: bool,
    pub(super) running_usage: bool,
}

/// A usage object's counts, with reasoning inside completion however the server wrote it.
struct Counts {
    prompt: u64,
    completion: u64,
    cached: Option<u64>,
    reasoning: Option<u64>,
}

impl Verdict {
    pub(super) fn on(evidence: &Evidence, expected: &Expected) -> Self {
        let mut verdict = Self::default();
        if let Some(counts) = verdict.usage(&evidence.usage) {
            verdict.ids(&counts, evidence, expected);
            if !evidence.timings.is_null() {
                verdict.timings(&counts, evidence);
            }
        }
        verdict
    }

    fn check(&mut self, name: &'static str, holds: bool, describe_failure: String) {
        self.checked.insert(name);
        if !holds {
            self.findings.push((name, describe_failure));
        }
    }

    fn usage(&mut self, usage: &Value) -> Option<Counts> {
        self.check("usage", !usage.is_null(), "the response has no usage".into());
        let mut count = |pointer: &str, required: bool| {
            let value = usage.pointer(pointer).unwrap_or(&Value::Null);
            let fine = value.is_u64() || usage.is_null() || (value.is_null() && !required);
            self.check("usage", fine, format!("{} is {value}, which is no count", &pointer[1..]));
            value.as_u64()
        };
        let (prompt, completion) = (count("/prompt_tokens", true), count("/completion_tokens", true));
        let total = count("/total_tokens", false);
        let cached = count("/prompt_tokens_details/cached_tokens", false);
        let reasoning = count("/completion_tokens_details/reasoning_tokens", false);
        let (prompt, mut completion) = (prompt?, completion?);
        if let Some(total) = total {
            // Some APIs count reasoning beside completion, not inside it.
            let with_reasoning = completion.saturating_add(reasoning.unwrap_or(0));
            if prompt.checked_add(with_reasoning) == Some(total) {
                completion = with_reasoning;
            }
            let holds = prompt.checked_add(completion) == Some(total);
            self.check("total_tokens", holds, format!("total_tokens is {total}, not {prompt} + {completion}"));
        }
        if let Some(cached) = cached {
            self.check(
                "cached_tokens",
                cached <= prompt,
                format!("cached_tokens is {cached}, of a prompt of {prompt}"),
            );
        }
        if let Some(reasoning) = reasoning {
            self.check(
                "usage",
                reasoning <= completion,
                format!("reasoning_tokens is {reasoning}, of {completion} in all"),
            );
        }
        Some(Counts { prompt, completion, cached, reasoning })
    }

    fn ids(&mut self, counts: &Counts, evidence: &Evidence, expected: &Expected) {
        let mut compare = |name, claimed: u64, ids: u64| {
            self.check(name, claimed == ids, format!("{name} is {claimed}, but the ids hold {ids}"));
        };
        if let Some(ids) = evidence.prompt_len() {
            compare("prompt_tokens", counts.prompt, ids);
        }
        let Some(ids) = evidence.output_len() else { return };
        compare("completion_tokens", counts.completion, ids);
        // Ids that do not add up prove nothing further.
        if ids != counts.completion {
            return;
        }
        match (counts.reasoning, expected.reasoning_tokens) {
            (Some(claimed), Some(truth)) => compare("reasoning_tokens", claimed, truth),
            (None, Some(truth @ 1..)) if expected.count_is_due => {
                self.check(
                    "reasoning_tokens",
                    false,
                    format!("there is no reasoning_tokens, but the ids hold {truth}"),
                );
            }
            _ => {}
        }
        // A single pair is the final usage, from a server that ignored the option.
        if expected.running_usage && evidence.running.len() > 1 {
            let wrong = evidence.running.iter().find(|(ids, claimed)| ids != claimed);
            let (ids, claimed) = wrong.copied().unwrap_or_default();
            self.check(
                "running_usage",
                wrong.is_none(),
                format!("a running completion_tokens is {claimed}, after {ids} ids"),
            );
        }
    }

    fn timings(&mut self, counts: &Counts, evidence: &Evidence) {
        let mut number = |key: &str, least: f64| {
            let value = &evidence.timings[key];
            let number = value.as_f64().filter(|number| *number >= least);
            self.check("timings", number.is_some() || value.is_null(), format!("timings.{key} is {value}"));
            number
        };
        let [prompt_n, prompt_ms, prompt_rate] =
            ["prompt_n", "prompt_ms", "prompt_per_second"].map(|key| number(key, 0.0));
        let [predicted_n, predicted_ms, predicted_rate] =
            ["predicted_n", "predicted_ms", "predicted_per_second"].map(|key| number(key, 0.0));
        // -1 means unknown.
        let cache_n = number("cache_n", -1.0).filter(|count| *count >= 0.0);
        let mut check = |holds: bool, describe_failure: String| self.check("timings", holds, describe_failure);

        let Counts { prompt, completion, .. } = *counts;
        if let Some(n) = prompt_n {
            // llama.cpp leaves cached tokens out.
            let holds = [n, n + cache_n.unwrap_or(0.0)].contains(&(prompt as f64));
            check(holds, format!("timings.prompt_n is {n}, but prompt_tokens is {prompt}"));
        }
        if let Some(n) = predicted_n {
            check(n == completion as f64, format!("timings.predicted_n is {n}, but completion_tokens is {completion}"));
        }
        if let Some(n) = cache_n {
            check(n <= prompt as f64, format!("timings.cache_n is {n}, of a prompt of {prompt}"));
            if let Some(cached) = counts.cached {
                check(n == cached as f64, format!("timings.cache_n is {n}, but cached_tokens is {cached}"));
            }
        }
        // llama.cpp does not count the first generated token in its rate.
        let phases = [
            ("prompt", prompt_n, prompt_ms, prompt_rate, 0.0),
            ("predicted", predicted_n, predicted_ms, predicted_rate, 1.0),
        ];
        for (phase, n, ms, rate, uncounted) in phases {
            let (Some(n), Some(ms), Some(rate)) = (n, ms, rate) else { continue };
            let fits = |n: f64| {
                let exact = if ms > 0.0 { n * 1e3 / ms } else { 0.0 };
                (rate - exact).abs() <= exact * RATE_TOLERANCE
            };
            check(
                fits(n) || fits(n - uncounted),
                format!("timings.{phase}_per_second is {rate}, for {n} tokens in {ms} ms"),
            );
        }
        let (claimed, elapsed) = (prompt_ms.unwrap_or(0.0) + predicted_ms.unwrap_or(0.0), evidence.elapsed_ms);
        let holds = claimed <= elapsed * (1.0 + CLOCK_TOLERANCE) + CLOCK_SLACK_MS;
        check(holds, format!("timings add up to {claimed:.1} ms, but the whole exchange took {elapsed:.1} ms"));
    }
}
