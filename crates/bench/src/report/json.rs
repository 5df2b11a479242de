//! The report under vLLM's result keys. A figure that is not known is null.

use serde_json::{Value, json};

use super::{Figure, Report};
use crate::load::{Attempt, Reply};
use crate::output::{count_each, number_or_inf};
use crate::stats::Spread;

impl Report<'_> {
    pub(crate) fn json(&self, detailed: bool) -> Value {
        let failures = count_each(self.run.failures())
            .into_iter()
            .map(|(reason, count)| json!({"reason": reason, "count": count}));
        let mut result = json!({
            "backend": self.setup.backend.name(),
            "model_id": self.setup.model,
            "request_rate": number_or_inf(self.setup.request_rate),
            "max_concurrency": self.setup.max_concurrency,
            "prompt_lengths": self.setup.lengths,
            "responses_without_usage": self.run.without_usage(),
            "request_goodput": null,
            "interrupted": self.setup.unfinished.is_some(),
            "failures": failures.collect::<Value>(),
        });
        for total in self.totals() {
            result[total.key] = match total.value {
                Figure::Count(count) => count.into(),
                Figure::Real(number) => number.into(),
                Figure::Unknown => Value::Null,
            };
        }
        for latency in &self.latencies {
            self.add_spread(&mut result, latency.key, latency.spread.as_ref());
        }
        for (latency, client) in &self.server {
            self.add_spread(&mut result, latency.key, latency.spread.as_ref());
            self.add_spread(&mut result, &latency.key.replace("server", "client"), client.as_ref());
        }
        if detailed {
            self.add_requests(&mut result);
        }
        result
    }

    fn add_spread(&self, result: &mut Value, key: &str, spread: Option<&Spread>) {
        result[format!("mean_{key}_ms")] = json!(spread.map(Spread::mean));
        result[format!("median_{key}_ms")] = json!(spread.map(Spread::median));
        result[format!("std_{key}_ms")] = json!(spread.map(Spread::std));
        for percent in self.setup.percentiles {
            result[format!("p{percent}_{key}_ms")] = json!(spread.map(|spread| spread.percentile(*percent)));
        }
    }

    /// One list a figure, with a place for each request. As in vLLM, times are in seconds, and a failure has zeros.
    fn add_requests(&self, result: &mut Value) {
        let attempts = |of: fn(&Attempt<Reply>) -> Value| self.run.attempts.iter().map(of).collect::<Value>();
        result["request_ids"] = attempts(|attempt| json!(attempt.request_id));
        result["start_times"] = attempts(|attempt| json!(attempt.sent.as_secs_f64()));
        result["errors"] = attempts(|attempt| json!(attempt.outcome.as_ref().err().map_or("", String::as_str)));
        let failed = Reply::default();
        let replies = |of: fn(&Reply) -> Value| {
            self.run.attempts.iter().map(|attempt| of(attempt.outcome.as_ref().unwrap_or(&failed))).collect::<Value>()
        };
        result["input_lens"] = replies(|reply| json!(reply.prompt_tokens));
        result["latencies"] = replies(|reply| json!(reply.latency_ms() / 1e3));
        if self.setup.backend.generates() {
            result["output_lens"] = replies(|reply| json!(reply.output_tokens));
            result["ttfts"] = replies(|reply| json!(reply.ttft_ms() / 1e3));
            result["itls"] = replies(|reply| reply.gaps_ms().map(|gap| gap / 1e3).collect());
        }
    }
}
