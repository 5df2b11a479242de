//! What a meter makes of several requests in a row, and of the engine's list of models.

use std::time::Duration;

use serde_json::{Value, json};
use toktally_core::{Ending, Exchange, Meter, Record, Settings, Start, UsageSource};

const NOW: Duration = Duration::ZERO;
const UNKNOWN_FIELD: &str = r#"{"error":{"message":"Extra inputs are not permitted: stream_options"}}"#;

fn meter(settings: &str) -> Meter {
    Meter::new(Settings::from_json(settings).unwrap())
}

/// A meter that has found an engine with these models.
fn in_front_of(engine: &str, owner: &str, models: &[&str]) -> Meter {
    let meter = meter(&json!({"engine": engine}).to_string());
    let list: Vec<Value> = models.iter().map(|name| json!({"id": name, "owned_by": owner})).collect();
    let mut discovery = meter.discovery(None);
    while let Some(probe) = discovery.probe() {
        let status = if probe.path == "/v1/models" { 200 } else { 404 };
        discovery.answer(status, json!({"data": list}).to_string().as_bytes());
    }
    meter.with_findings(&discovery.finish())
}

/// An exchange whose request has reached the engine, and what the engine got.
fn sent(meter: &Meter, request: &Value) -> (Exchange, Value) {
    let mut exchange = meter.begin(Start::new(NOW, NOW, 0), "POST", "/v1/chat/completions", |_| None).unwrap();
    let mut out = Vec::new();
    exchange.request_bytes(request.to_string().as_bytes(), &mut out);
    exchange.request_end(&mut out);
    exchange.request_sent(NOW);
    (exchange, serde_json::from_slice(&out).unwrap())
}

fn answered(mut exchange: Exchange, status: u16, body: &str) -> Record {
    exchange.response_head(NOW, status, |name| (name == "content-type").then_some("application/json".into()));
    exchange.response_bytes(NOW, body.as_bytes(), &mut Vec::new());
    exchange.finish(NOW, Ending::Clean).unwrap().record
}

fn left(meter: &Meter, request: &Value) -> Record {
    sent(meter, request).0.finish(NOW, Ending::ClientLeft).unwrap().record
}

fn chat(model: &str, text: &str) -> Value {
    json!({"model": model, "messages": [{"role": "user", "content": text}]})
}

fn stream(model: &str) -> Value {
    json!({"model": model, "stream": true})
}

fn reply(model: &str, prompt_tokens: u64) -> String {
    json!({"model": model, "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 1}}).to_string()
}

fn added(meter: &Meter, model: &str) -> Vec<String> {
    let (_, got) = sent(meter, &stream(model));
    got.as_object().unwrap().keys().filter(|key| stream(model).get(key).is_none()).cloned().collect()
}

fn names(record: &Record) -> (Option<&str>, Option<&str>) {
    (record.model.as_deref(), record.served_model.as_deref())
}

#[test]
fn a_name_that_the_engine_does_not_list_is_replaced_by_the_served_one() {
    let meter = in_front_of("auto", "llamacpp", &["real"]);
    for served in ["real", "cheap"] {
        let record = answered(sent(&meter, &chat("cheap", "Hi")).0, 200, &reply(served, 9));
        assert_eq!(names(&record), (Some("real"), Some("real")));
    }
    assert_eq!(names(&left(&meter, &chat("cheap", "Hi"))), (Some("real"), None));
}

#[test]
fn a_listed_alias_stays_and_so_does_a_name_that_was_refused() {
    let meter = in_front_of("auto", "vllm", &["base", "alias"]);
    assert_eq!(
        names(&answered(sent(&meter, &chat("alias", "Hi")).0, 200, &reply("base", 9))),
        (Some("alias"), Some("base"))
    );
    assert_eq!(names(&answered(sent(&meter, &chat("typo", "Hi")).0, 404, "{}")), (Some("typo"), None));
}

#[test]
fn ollamas_default_tag_makes_no_second_model() {
    let meter = in_front_of("ollama", "library", &["other:7b", "tt:latest"]);
    for name in ["tt", "tt:latest", "TT"] {
        let record = answered(sent(&meter, &chat(name, "Hi")).0, 200, &reply(name, 9));
        assert_eq!(names(&record), (Some("tt:latest"), Some("tt:latest")));
    }
}

#[test]
fn each_models_own_requests_teach_its_estimates() {
    let (meter, words) = (meter(""), |count| "word ".repeat(count));
    for count in [5, 200, 40] {
        answered(sent(&meter, &chat("wordy", &words(count))).0, 200, &reply("wordy", 60 + count as u64));
    }
    let [wordy, other] = ["wordy", "other"].map(|model| left(&meter, &chat(model, &words(20))));
    assert_eq!(wordy.usage_source, UsageSource::Estimate);
    assert!((76..=84).contains(&wordy.prompt_tokens.unwrap()), "{wordy:?}");
    assert!((20..40).contains(&other.prompt_tokens.unwrap()), "{other:?}");
}

#[test]
fn an_image_is_not_estimated_by_the_length_of_its_data() {
    let image = json!({"type": "image_url", "image_url": {"url": "Qk0a".repeat(100_000)}});
    let record = left(&meter(""), &json!({"messages": [{"role": "user", "content": [image]}]}));
    assert!((500..600).contains(&record.prompt_tokens.unwrap()), "{record:?}");
}

#[test]
fn a_request_that_the_engine_did_not_take_on_has_no_prompt_count() {
    let meter = meter("");
    let mut unsent = meter.begin(Start::new(NOW, NOW, 0), "POST", "/v1/chat/completions", |_| None).unwrap();
    unsent.request_bytes(chat("m", "Hi").to_string().as_bytes(), &mut Vec::new());
    assert_eq!(unsent.finish(NOW, Ending::ClientLeft).unwrap().record.prompt_tokens, None);
    assert_eq!(answered(sent(&meter, &chat("m", "Hi")).0, 429, "{}").prompt_tokens, None);
}

#[test]
fn a_cached_count_is_missing_only_if_the_engine_might_have_given_one() {
    let (meter, request) = (meter(""), chat("m", "Hi"));
    assert!(left(&meter, &request).cached_missing);
    answered(sent(&meter, &request).0, 200, &reply("m", 9));
    assert!(!left(&meter, &request).cached_missing);
    answered(sent(&meter, &request).0, 200, r#"{"usage":{"prompt_tokens":9,"completion_tokens":1,"cached_tokens":8}}"#);
    assert!(left(&meter, &request).cached_missing);
}

#[test]
fn a_field_is_dropped_once_a_retry_without_it_succeeds() {
    let meter = meter(r#"{"engine":"vllm"}"#);
    let (mut exchange, _) = sent(&meter, &stream("m"));
    assert!(exchange.may_be_refused() && exchange.retry_as_written(400, b"no"));
    answered(exchange, 200, &reply("m", 9));
    // The error named no field, so the one beyond OpenAI's API is blamed first.
    assert_eq!(added(&meter, "m"), ["stream_options"]);
    assert_eq!(added(&meter, "another"), ["return_token_ids", "stream_options"]);
}

#[test]
fn a_retry_that_fails_too_blames_no_field() {
    let meter = meter("");
    let (mut exchange, _) = sent(&meter, &stream("m"));
    assert!(exchange.retry_as_written(422, UNKNOWN_FIELD.as_bytes()));
    assert!(!exchange.retry_as_written(422, UNKNOWN_FIELD.as_bytes()));
    answered(exchange, 422, UNKNOWN_FIELD);
    assert_eq!(added(&meter, "m"), ["stream_options"]);
}

#[test]
fn without_a_retry_only_an_error_that_complains_of_our_field_drops_it() {
    let meter = meter("");
    answered(sent(&meter, &stream("m")).0, 400, r#"{"error":"unknown role"}"#);
    assert_eq!(added(&meter, "m"), ["stream_options"]);
    answered(sent(&meter, &stream("m")).0, 422, UNKNOWN_FIELD);
    assert!(added(&meter, "m").is_empty());
}

#[test]
fn an_error_that_quotes_the_client_cannot_turn_a_working_field_off() {
    let generic = meter("");
    answered(sent(&generic, &stream("m")).0, 200, &reply("m", 9));
    assert!(!sent(&generic, &stream("m")).0.may_be_refused());
    answered(sent(&generic, &stream("m")).0, 400, UNKNOWN_FIELD);
    assert_eq!(added(&generic, "m"), ["stream_options"]);

    let vllm = meter(r#"{"engine":"vllm"}"#);
    answered(sent(&vllm, &stream("m")).0, 400, UNKNOWN_FIELD);
    assert_eq!(added(&vllm, "m"), ["return_token_ids", "stream_options"]);
}

#[test]
fn an_engine_whose_responses_cannot_be_decoded_is_no_longer_asked_for_ids() {
    let meter = meter(r#"{"engine":"vllm"}"#);
    let (mut exchange, _) = sent(&meter, &stream("m"));
    exchange.response_head(NOW, 200, |name| (name == "content-encoding").then_some("br".into()));
    exchange.finish(NOW, Ending::Clean);
    assert!(added(&meter, "m").is_empty());
}

#[test]
fn ids_stay_hidden_wherever_a_stale_content_length_ends() {
    let settings = r#"{"engine":"vllm","reasoning":{"parser":"qwen3","token_ids":{"<think>":8,"</think>":9}}}"#;
    let whole = r#"{"choices":[{"message":{"content":"a"},"token_ids":[777]}],"prompt_token_ids":[777,777]}"#;
    let events = format!("data: {whole}\n\n").repeat(2);
    for (request, content_type, body) in
        [(json!({}), "application/json", whole), (stream("m"), "text/event-stream", &events)]
    {
        for length in 0..body.len() {
            let (mut exchange, mut out) = (sent(&meter(settings), &request).0, Vec::new());
            exchange.response_head(NOW, 200, |name| match name {
                "content-type" => Some(content_type.into()),
                "content-length" => Some(length.to_string().into()),
                _ => None,
            });
            body.bytes().for_each(|byte| exchange.response_bytes(NOW, &[byte], &mut out));
            exchange.response_end(NOW, &mut out);
            let hidden = body.replace("[777,777]", "null").replace("[777]", "null");
            assert_eq!(String::from_utf8(out).unwrap(), hidden, "with a length of {length}");
        }
    }
}
