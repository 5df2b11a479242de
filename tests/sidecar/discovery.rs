//! Learning what the engine is, and learning it again.

use serde_json::json;
use toktally_replay::{End, Engine, Identity, Request, Script, Synthetic, THINK_END, THINK_START};
use toktally_testkit::{Sidecar, free_port, wait_until};

use crate::rig::*;
use crate::wire::{BareEngine, Wire};

/// `auto` gives no count where the markers contradict the text, so it would not show which markers are in use.
const NAMED_PARSER: [&str; 2] = ["--reasoning-parser", "qwen3"];

/// The same model name, with a vocabulary in which the synthetic answer's thought never ends.
fn other_vocabulary() -> Identity {
    let token_ids = [("<think>".into(), THINK_START), ("</think>".into(), THINK_END + 100)].into();
    Identity { token_ids, ..Identity::vllm() }
}

fn without_an_engine() -> (u16, Sidecar) {
    let port = free_port();
    (port, Sidecar::builder(BINARY, &format!("127.0.0.1:{port}")).args(NAMED_PARSER).unready().start())
}

#[test]
fn an_engine_that_is_down_gives_a_502_and_the_first_request_after_its_start_is_counted() {
    let (port, sidecar) = without_an_engine();
    assert_eq!((admin(&sidecar, "/health").0, admin(&sidecar, "/ready").0), (200, 503));
    let answer = chat().send(sidecar.addr()).unwrap();
    assert_error(&answer, 502);
    assert!(!answer.text().contains(&port.to_string()));

    let _engine = Engine::start_on(port, Identity::vllm()).unwrap();
    assert_eq!(reasoning_of(&chat().send(sidecar.addr()).unwrap()), Some(5));
    assert_eq!(admin(&sidecar, "/ready").0, 200);
    let records = sidecar.wait_for_records(2);
    assert_has(
        &records[0],
        json!({"status": 502, "outcome": "failed", "model": "tiny-thinker", "prompt_tokens": null}),
    );
    assert_has(&records[1], json!({"reasoning_source": "token_ids"}));
}

#[test]
fn ready_follows_the_engine_with_no_traffic() {
    let (port, sidecar) = without_an_engine();
    let engine = Engine::start_on(port, Identity::vllm()).unwrap();
    wait_until("ready", || admin(&sidecar, "/ready").0 == 200);
    drop(engine);
    wait_until("not ready", || admin(&sidecar, "/ready").0 == 503);
}

#[test]
fn a_restart_that_no_request_saw_still_brings_the_new_markers() {
    let (port, sidecar) = without_an_engine();
    for (identity, reasoning) in [(Identity::vllm(), 5), (other_vocabulary(), 9), (Identity::vllm(), 5)] {
        let engine = Engine::start_on(port, identity).unwrap();
        assert_eq!(reasoning_of(&chat().send(sidecar.addr()).unwrap()), Some(reasoning));
        drop(engine);
        wait_until("the sidecar to notice", || admin(&sidecar, "/ready").0 == 503);
    }
}

#[test]
fn markers_outlast_an_outage_whose_end_brings_no_better_ones() {
    let (port, sidecar) = without_an_engine();
    let engine = Engine::start_on(port, Identity::vllm()).unwrap();
    assert_eq!(reasoning_of(&chat().send(sidecar.addr()).unwrap()), Some(5));
    drop(engine);
    assert_error(&chat().send(sidecar.addr()).unwrap(), 502);

    let busy = Engine::start_on(port, Identity { base_path: "/unused".into(), ..Identity::vllm() }).unwrap();
    busy.respond_with(|it| if it.path == CHAT { Synthetic::default().into() } else { Script::json(429, "{}").into() });
    assert_eq!(reasoning_of(&chat().send(sidecar.addr()).unwrap()), Some(5));
}

#[test]
fn a_model_that_the_engine_did_not_list_has_the_findings_checked() {
    let rig = Rig::start(&NAMED_PARSER);
    rig.engine.set_identity(Identity { models: vec!["newer".into()], ..other_vocabulary() });
    let request = Request::json(CHAT, chat_body(false).replace("tiny-thinker", "newer"));
    wait_until("the new markers", || reasoning_of(&rig.send(request.clone())) == Some(9));
}

/// Answers as vLLM's own server does, which alone is asked whether it stores responses.
fn serve_as_vllm_itself(engine: &Engine, model: &'static str) {
    engine.respond_with(move |request| {
        let (status, body) = match request.path.as_str() {
            "/v1/models" => (200, json!({"data": [{"id": model, "owned_by": "vllm", "permission": []}]})),
            "/v1/responses" => (400, json!({"error": {"param": "background"}})),
            CHAT => (200, json!({"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1}})),
            _ => (404, json!({})),
        };
        Script::json(status, body.to_string()).into()
    });
}

#[test]
fn a_check_repeats_the_probe_that_vllm_logs_as_refused_only_if_the_engine_has_changed() {
    let engine = Engine::start_as(Identity { base_path: "/unused".into(), ..Identity::vllm() }).unwrap();
    serve_as_vllm_itself(&engine, "first");
    let rig = Rig::build(engine, |sidecar| sidecar);
    let asked = |path: &str| rig.engine.requests().iter().filter(|request| request.path == path).count();
    // Each request names a model that is not listed, which has the findings checked.
    wait_until("two more checks", || rig.send(chat()).complete && asked("/v1/models") >= 3);
    assert_eq!(asked("/v1/responses"), 1);
    serve_as_vllm_itself(&rig.engine, "second");
    wait_until("the probe again", || rig.send(chat()).complete && asked("/v1/responses") == 2);
}

#[test]
fn another_engine_is_ready_too_and_is_sent_nothing_that_only_vllm_knows() {
    let rig = Rig::build(Engine::start_as(Identity::silent()).unwrap(), |sidecar| sidecar);
    rig.send(Request::json(CHAT, r#"{"stream":true}"#));
    assert_eq!(rig.engine.requests()[0].json(), json!({"stream": true, "stream_options": {"include_usage": true}}));
}

#[test]
fn the_engines_key_goes_to_discovery_only() {
    let engine = Engine::start_as(Identity { api_key: Some("s3cret".into()), ..Identity::vllm() }).unwrap();
    let rig = Rig::build(engine, |sidecar| sidecar.env("TOKTALLY_UPSTREAM_API_KEY", "s3cret\n"));
    assert_eq!(reasoning_of(&rig.send(chat())), Some(5));
    assert!(rig.engine.probes().iter().all(|probe| probe.header("authorization") == Some("Bearer s3cret")));
    assert_eq!(rig.engine.requests()[0].header("authorization"), None);
    assert_eq!(rig.send(Request::get("/v1/models")).status, 401);
}

#[test]
fn without_the_engines_key_markers_are_still_found() {
    let engine = Engine::start_as(Identity { api_key: Some("s3cret".into()), ..Identity::vllm() }).unwrap();
    let rig = Rig::build(engine, |sidecar| sidecar);
    assert_eq!(reasoning_of(&rig.send(chat())), Some(5));
    assert!(rig.sidecar.log().contains("TOKTALLY_UPSTREAM_API_KEY"));
}

#[test]
fn a_discovery_that_hangs_holds_a_request_only_for_a_moment() {
    let (engine, sidecar) = BareEngine::with_sidecar(&[]);
    let _unanswered = engine.accept("/");
    let mut client = Wire::connect(sidecar.addr());
    client.post_chat(&chat_body(false));
    engine.accept(CHAT).0.send("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}").until("}");
    assert!(client.head().starts_with("HTTP/1.1 200"));
}

/// The record of a Messages stream with a thought, from a vLLM whose `/tokenize` gives this.
fn record_of_a_thought(tokenized: Script) -> (String, serde_json::Value) {
    let engine = Engine::start_as(Identity { base_path: "/unused".into(), ..Identity::vllm() }).unwrap();
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 4, "output_tokens": 0}}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "one "}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "two three"}}),
        json!({"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "four"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 6}}),
        json!({"type": "message_stop"}),
    ];
    let events: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    engine.respond_with(move |request| match request.path.as_str() {
        "/v1/models" => Script::json(200, r#"{"data":[{"id":"m","owned_by":"vllm"}]}"#).into(),
        "/v1/messages" => Script::events().write(events.clone()).into(),
        "/tokenize" if request.json()["prompt"] == "one two three" => tokenized.clone().into(),
        _ => Script::json(404, "{}").into(),
    });
    let mut rig = Rig::build(engine, |sidecar| sidecar);
    let answer = rig.send(Request::json("/v1/messages", r#"{"model":"m","stream":true}"#));
    assert!(answer.complete && answer.text().ends_with("{\"type\":\"message_stop\"}\n\n"), "{}", answer.text());
    (answer.text(), rig.only_record())
}

#[test]
fn the_engine_counts_a_thought_on_messages() {
    let (answer, record) = record_of_a_thought(Script::json(200, r#"{"tokens":[1,2,3]}"#));
    assert!(answer.contains(r#""thinking_tokens":3"#), "{answer}");
    assert_has(&record, json!({"reasoning_tokens": 3, "reasoning_source": "tokenizer", "completion_tokens": 6}));
}

#[test]
fn a_count_that_fails_or_hangs_is_only_unknown() {
    for tokenized in [Script::json(500, "{}"), Script::json(200, "<html>"), Script::new(200).end(End::Hang)] {
        let (answer, record) = record_of_a_thought(tokenized);
        assert!(!answer.contains("thinking_tokens"), "{answer}");
        assert_has(&record, json!({"outcome": "completed", "reasoning_tokens": null, "completion_tokens": 6}));
    }
}
