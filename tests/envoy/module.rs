//! The release module: its size, and the oldest Envoy that it supports.

use serde_json::json;
use toktally_replay::{Engine, MODEL};
use toktally_testkit::{Envoy, filter_module, tool};

use crate::rig::{assert_has, chat, counted};

#[test]
fn the_module_is_under_750_kb() {
    let size = filter_module().metadata().unwrap().len();
    assert!(size < 750_000, "the module has {size} bytes");
}

#[test]
fn the_oldest_supported_envoy_runs_the_shipped_configuration() {
    let engine = Engine::start().unwrap();
    let envoy = Envoy::shipped(
        &tool("envoy-oldest"),
        "envoy.yaml",
        filter_module(),
        engine.port(),
        &[("Qwen/Qwen3-8B", MODEL)],
    );
    envoy.wait_for_discovery(MODEL);
    for (id, fields) in
        [("whole", json!({})), ("stream", json!({"stream": true, "stream_options": {"include_usage": true}}))]
    {
        let answer = chat(id, fields).send(envoy.addr()).unwrap().text();
        assert!(answer.contains(r#""reasoning_tokens":5"#) && answer.contains(r#""timings":{"#), "{answer}");
        assert_has(&envoy.record(id), &counted());
    }
    assert!(envoy.metrics().contains(r#"toktally_requests_total{model="tiny-thinker",outcome="completed"} 2"#));
}
