//! What every installed host must do: a streamed answer gains its reasoning count and timings, and leaves a record.

use anyhow::{Result, ensure};
use serde_json::Value;

pub(super) const PATH: &str = "/v1/chat/completions";
pub(super) const QUESTION: &str =
    r#"{"model":"tiny-thinker","messages":[],"stream":true,"stream_options":{"include_usage":true}}"#;

/// Sends the question to a proxy in front of the replay engine.
pub(crate) fn ask(proxy_url: &str) -> Result<String> {
    let request = toktally_testkit::agent().post(format!("{proxy_url}{PATH}")).content_type("application/json");
    Ok(request.send(QUESTION)?.body_mut().read_to_string()?)
}

/// The replay engine thinks for 5 of its 10 tokens, and does not say so.
pub(crate) fn judge(answer: &str, record: &Value) -> Result<()> {
    for part in [r#""reasoning_tokens":5"#, r#""timings":{"prompt_n":18"#, "data: [DONE]"] {
        ensure!(answer.contains(part), "the answer has no {part}:\n{answer}");
    }
    let exact =
        record["outcome"] == "completed" && record["completion_tokens"] == 10 && record["reasoning_tokens"] == 5;
    ensure!(exact, "the record is wrong: {record}");
    Ok(())
}
