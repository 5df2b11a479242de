//! What must hold for any input. `cargo xtask fuzz` searches for a breach, and a test tries seeded mutations.

mod caller;
mod exchange;
mod fast_path;
mod framing;
mod hiding;
mod http_client;
mod settings;
mod syntax;

use crate::Golden;

/// A fuzz target of `fuzz/`.
#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    /// Fails if a property does not hold for this input.
    pub check: fn(&[u8]) -> anyhow::Result<()>,
    /// Makes a starting input from a golden file.
    seed: fn(&Golden) -> Option<Vec<u8>>,
}

pub const SSE: Target = Target { name: "sse", check: syntax::sse, seed: |golden| Some(golden.response.body()) };
pub const JSON: Target = Target { name: "json", check: syntax::json, seed: syntax::json_seed };
pub const MULTIPART: Target = Target { name: "multipart", check: syntax::multipart, seed: syntax::multipart_seed };
pub const EXCHANGE: Target = Target { name: "exchange", check: exchange::check, seed: exchange::seed };
pub const FAST_PATH: Target = Target { name: "fast_path", check: fast_path::check, seed: fast_path::seed };
pub const HTTP_CLIENT: Target = Target { name: "http_client", check: http_client::check, seed: http_client::seed };
pub const CALLER: Target = Target { name: "caller", check: caller::check, seed: caller::seed };
pub const SETTINGS: Target = Target { name: "settings", check: settings::check, seed: settings::seed };
pub const TARGETS: [Target; 8] = [SSE, JSON, MULTIPART, EXCHANGE, FAST_PATH, HTTP_CLIENT, CALLER, SETTINGS];

/// The longest input that is worth trying.
pub const MAX_INPUT_BYTES: usize = 4096;

/// Pieces of syntax that random bytes would take long to find.
#[rustfmt::skip]
pub const WORDS: &[&str] = &[
    "data: ", "data:", "event: ", "\n\n", "\r\n", "\r", "\n", ": x\n", "[DONE]", "data: [DONE]\n\n", "\ndata: ", "\u{feff}",
    "null", "true", "false", "NaN", "-Infinity", "-1", "0", "1e400", "1.5", "18446744073709551615", "4294967296",
    "{}", "[]", "\"\"", ",", " ", "\\u0061", "\\ud83d", "\\\"", "\\\\", "49152", "49153", "49154", "<think>", "</think>",
    "\"usage\":null,", "\"usage\":{},", "\"usage\":{\"prompt_tokens\":1,\"completion_tokens\":2},", "\"choices\":[],",
    "\"token_ids\":[49153],", "\"token_ids\":null,", "\"prompt_token_ids\":[49152],", "\"delta\":{},", "\"index\":1,",
    "\"finish_reason\":\"stop\",", "\"error\":{},", "\"timings\":null,", "\"metrics\":{},", "\"system_fingerprint\":\"x\",",
    "\"completion_tokens_details\":{},", "\"prompt_tokens_details\":{},", "\"logprobs\":{},", "\"n\":2,", "\"echo\":true,",
    "\"stream\":true,", "\"stream\":false,", "\"stream_options\":{},", "\"stream_options\":null,", "\"include_usage\":false,",
    "\"continuous_usage_stats\":true,", "\"return_token_ids\":true,", "\"timings_per_token\":true,", "\r\n--b", "--",
];

impl Target {
    /// Starting inputs, from the golden files that are short enough.
    pub fn seeds(&self, goldens: &[Golden]) -> Vec<Vec<u8>> {
        goldens.iter().filter_map(self.seed).filter(|seed| seed.len() <= MAX_INPUT_BYTES).collect()
    }
}
