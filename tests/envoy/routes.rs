//! Work that could pass unmetered: odd paths, unknown routes, and engines that refuse our fields.

use serde_json::json;
use toktally_replay::{Request, Script, Synthetic};

use crate::metrics::page_with;
use crate::protocols::{assert_rewritten, whole_reply};
use crate::rig::{Rig, assert_has, chat, counted, vllm};

fn post(id: &str, path: &str, body: &str) -> Request {
    Request::json(path, body.to_owned()).header("x-request-id", id)
}

#[test]
fn odd_spellings_of_a_path_are_metered_and_are_refused_under_strict_if_they_cannot_be() {
    let rig = Rig::start([vllm(json!({"strict": true}))]);
    rig.engine.always(Script::json(200, whole_reply("Hello", 18)));
    let paths = [
        "//v1/chat/completions",
        "/x/../v1/chat/completions",
        "/x/%2e%2e/v1/chat/completions",
        "/v1/chat/completions/",
    ];
    for (place, path) in paths.into_iter().enumerate() {
        let (good, bad) = (format!("good-{place}"), format!("bad-{place}"));
        assert_rewritten(&post(&good, path, r#"{"model":"m"}"#).send(rig.envoy.addr()).unwrap(), "Hello");
        assert_eq!(rig.engine.request(&good).unwrap().path, path);
        assert_has(&rig.envoy.record(&good), &counted());
        assert_eq!(post(&bad, path, "{nonsense").send(rig.envoy.addr()).unwrap().status, 400);
        assert_has(&rig.envoy.record(&bad), &json!({"outcome": "failed", "skipped": "unreadable_request"}));
    }
}

#[test]
fn an_unknown_route_is_recorded_if_its_reply_has_a_usage_and_is_counted_if_not() {
    let rig = Rig::start([vllm(json!({}))]);
    let usage = r#"{"usage":{"prompt_tokens":7,"completion_tokens":2}}"#;
    for (id, path, reply) in
        [("work", "/v9/new", usage), ("idle", "/v9/new", "{}"), ("echo", "/v1/responses/r/cancel", usage)]
    {
        rig.engine.on(id, Script::json(200, reply));
        assert_eq!(post(id, path, "{}").send(rig.envoy.addr()).unwrap().text(), reply);
    }
    assert_has(&rig.envoy.record("work"), &json!({"api": "other", "prompt_tokens": 7, "completion_tokens": 2}));
    page_with(&rig.envoy, "toktally_unmetered_posts_total{} 2");
}

#[test]
fn unknown_routes_can_be_refused_with_exceptions() {
    let rig = Rig::start([vllm(json!({"unknown_routes": {"refuse": true, "allow": ["/v1/files*"]}}))]);
    rig.engine.always(Script::json(200, "{}"));
    let refused = post("new", "/v9/new", "{}").send(rig.envoy.addr()).unwrap();
    assert!(refused.status / 100 == 4 && refused.text().contains("unknown_route"), "{}", refused.text());
    assert_has(&rig.envoy.record("new"), &json!({"outcome": "failed", "skipped": "unknown_route"}));
    assert_eq!(post("file", "/v1/files/a", "{}").send(rig.envoy.addr()).unwrap().status, 200);
    assert!(rig.engine.request("new").is_none());
}

#[test]
fn a_field_that_the_engine_refuses_costs_each_worker_one_request() {
    let rig = Rig::start([json!({})]);
    rig.engine.respond_with(|request| match request.json().get("stream_options") {
        Some(_) => {
            Script::json(422, r#"{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]}"#).into()
        }
        None => Synthetic::default().into(),
    });
    let send = |n| chat(&format!("r{n}"), json!({"stream": true})).send(rig.envoy.addr()).unwrap().status;
    let refused = (0..20).map(send).filter(|status| *status != 200).count();
    assert!((1..=2).contains(&refused), "{refused} were refused");
}
