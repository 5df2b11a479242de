//! The filter state that access logs and rate limits read. Envoy puts `wasm.` before each key.

use toktally_core::Record;

use crate::host;

const TOTAL: &str = "toktally.total_tokens";
const COST: &str = "toktally.cost_micros";
const USUAL_RECORD_BYTES: usize = 1280;

pub(crate) fn publish(record: &Record, cost_micros: Option<u64>) {
    let mut json = Vec::with_capacity(USUAL_RECORD_BYTES);
    if serde_json::to_writer(&mut json, record).is_ok() {
        host::set_state("toktally", &json);
    }
    let counts = [
        ("toktally.prompt_tokens", record.prompt_tokens),
        ("toktally.cached_tokens", record.cached_tokens),
        ("toktally.completion_tokens", record.completion_tokens),
        ("toktally.reasoning_tokens", record.reasoning_tokens),
        (TOTAL, record.total_tokens()),
        (COST, cost_micros),
    ];
    for (key, count) in counts {
        // A rate limit needs a number. The record tells unknown from none.
        host::set_state(key, count.unwrap_or(0).to_string().as_bytes());
    }
}

/// Envoy's rate limit filter logs a warning for each request that leaves it no number.
pub(crate) fn publish_unmetered() {
    host::set_state(TOTAL, b"0");
    host::set_state(COST, b"0");
}
