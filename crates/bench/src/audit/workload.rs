//! The requests of an audit: plain ones, and the kinds on which accounting tends to go wrong.

use serde_json::{Value, json};

use crate::request::overlay;

const SUM: &str = "What is 17 times 3?";
const COLOUR: &str = "Name a primary colour.";
/// Its thought and answer hold characters of several tokens, which a count of text gets wrong.
const GREETING: &str = "Greet me in three languages.";
const TAG: &str = "Which tag ends a thought?";

/// Each kind of request by name, streamed and whole.
pub(super) fn cases(model: &str, max_tokens: usize) -> Vec<(String, Value)> {
    let ask = |question: &str| json!([{"role": "user", "content": question}]);
    // Long enough to fill cache blocks. It is sent twice, so the second request can hit them.
    let preamble = json!({"role": "system", "content": "Answer in few words, and check your arithmetic. ".repeat(32)});
    let kinds = [
        ("chat", json!({"messages": ask(SUM)})),
        ("chat-long-prefix", json!({"messages": [preamble, {"role": "user", "content": COLOUR}]})),
        ("chat-multibyte", json!({"messages": ask(GREETING)})),
        ("chat-marker-in-answer", json!({"messages": ask(TAG)})),
        ("chat-cut-short", json!({"messages": ask(SUM), "max_tokens": max_tokens.min(5)})),
        ("chat-one-token", json!({"messages": ask(COLOUR), "max_tokens": 1})),
        // vLLM refuses several greedy choices.
        ("chat-two-choices", json!({"messages": ask(COLOUR), "n": 2, "temperature": 0.8})),
        (
            "chat-thinking-off",
            json!({"messages": ask(COLOUR), "chat_template_kwargs": {"enable_thinking": false, "thinking": false}}),
        ),
        ("text", json!({"prompt": SUM, "max_tokens": max_tokens.min(16)})),
        ("text-two-prompts", json!({"prompt": [SUM, GREETING], "max_tokens": max_tokens.min(16)})),
    ];
    let streamed = json!({"stream": true, "stream_options": {"include_usage": true}});
    let running = json!({"stream": true, "stream_options": {"include_usage": true, "continuous_usage_stats": true}});
    let base = json!({"model": model, "max_tokens": max_tokens, "temperature": 0, "return_token_ids": true});
    let merged = |parts: &[&Value]| -> Value {
        let mut body = json!({});
        parts.iter().filter_map(|part| part.as_object()).for_each(|fields| overlay(&mut body, fields));
        body
    };
    let streams = kinds.iter().map(|(name, fields)| (format!("{name}-stream"), merged(&[&base, fields, &streamed])));
    let wholes = kinds.iter().map(|(name, fields)| (format!("{name}-whole"), merged(&[&base, fields])));
    let running = ("chat-running-usage".to_owned(), merged(&[&base, &json!({"messages": ask(SUM)}), &running]));
    streams.chain([running]).chain(wholes).collect()
}
