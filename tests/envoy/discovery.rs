//! Learning the engine's kind and marker ids in the background.

use std::process::Command;

use serde_json::{Value, json};
use toktally_replay::{Engine, Identity, MODEL, Script};
use toktally_testkit::{Envoy, free_port, tool, wait_until};

use crate::metrics::page_with;
use crate::rig::{assert_has, chat, counted, filter, spawn};

fn start(discovery: Value, clusters: &[(&str, u16)]) -> Envoy {
    let mut envoy = Command::new(tool("envoy"));
    envoy.env("TOKTALLY_UPSTREAM_API_KEY", "sk-test");
    spawn(envoy, [vec![filter(&json!({"discovery": discovery}).to_string())]], clusters).0.ready()
}

/// An engine whose markers have other ids than the synthetic answers use, so that their thought is not counted.
fn other_vocabulary(model: &str) -> Identity {
    let token_ids = [("<think>".into(), 70_001), ("</think>".into(), 70_002)].into();
    Identity { models: vec![model.into()], token_ids, ..Identity::vllm() }
}

fn record_of(envoy: &Envoy, id: &str, model: &str) -> Value {
    chat(id, json!({"model": model, "stream": true})).send(envoy.addr()).unwrap();
    envoy.record(id)
}

#[test]
fn an_engine_that_starts_late_is_learned_and_learned_again_when_its_model_changes() {
    let port = free_port();
    let envoy = start(json!({"cluster": "engine", "interval_seconds": 1}), &[("engine", port)]);
    wait_until("a warning", || envoy.process.log().contains("cannot learn from cluster engine"));

    let engine = Engine::start_on(port, Identity { api_key: Some("sk-test".into()), ..Identity::vllm() }).unwrap();
    envoy.wait_for_discovery(MODEL);
    assert_has(&record_of(&envoy, "first", MODEL), &counted());
    assert!(!envoy.process.log().contains("sk-test"));

    let probes = engine.probes().len();
    wait_until("two more checks by each thread", || engine.probes().len() >= probes + 6);
    assert!(engine.probes()[probes..].iter().all(|probe| probe.path == "/v1/models"), "an unchanged engine is probed");

    drop(engine);
    let _engine = Engine::start_on(port, other_vocabulary("successor")).unwrap();
    envoy.wait_for_discovery("successor");
    let relearned = json!({"completion_tokens": 10, "reasoning_tokens": null});
    assert_has(&record_of(&envoy, "second", "successor"), &relearned);
}

#[test]
fn each_model_is_learned_from_its_own_cluster() {
    let (engine, other) = (Engine::start().unwrap(), Engine::start_as(other_vocabulary("other")).unwrap());
    let istio_name = "outbound|8000||other.llm.svc.cluster.local";
    let models = json!({
        MODEL: {"cluster": "engine", "authority": "thinker:8000"},
        "other": {"cluster": istio_name},
        "lost": {"cluster": "no-such-cluster"},
    });
    let envoy = start(json!({"models": models}), &[("engine", engine.port()), (istio_name, other.port())]);
    envoy.wait_for_discovery(MODEL);
    envoy.wait_for_discovery("other");

    assert_has(&record_of(&envoy, "own", MODEL), &counted());
    assert_has(&record_of(&envoy, "other", "other"), &json!({"completion_tokens": 10, "reasoning_tokens": null}));
    assert_has(&record_of(&envoy, "lost", "lost"), &json!({"completion_tokens": 10, "reasoning_tokens": null}));
    assert_eq!(engine.request("other").unwrap().json()["return_token_ids"], true);
    assert_eq!(engine.request("lost").unwrap().json().get("return_token_ids"), None);
    assert_eq!(engine.probes()[0].header("host"), Some("thinker:8000"));
    assert_eq!(other.probes()[0].header("host"), Some("other.llm.svc.cluster.local"));
    assert!(envoy.process.log().contains("cannot learn from cluster no-such-cluster"));
}

#[test]
fn a_made_up_name_is_recorded_and_priced_as_the_served_model() {
    let engine = Engine::start_as(Identity { owner: "llamacpp".into(), ..Identity::silent() }).unwrap();
    let prices = json!({MODEL: {"input": 1, "output": 4}, "cheap": {"input": 0, "output": 0}});
    let settings = json!({"discovery": {"cluster": "engine"}, "prices": prices}).to_string();
    let envoy = spawn(Command::new(tool("envoy")), [vec![filter(&settings)]], &[("engine", engine.port())]).0.ready();
    envoy.wait_for_discovery(MODEL);
    engine.always(Script::json(
        200,
        json!({"model": MODEL, "usage": {"prompt_tokens": 18, "completion_tokens": 10}}).to_string(),
    ));
    let request = chat("cheap", json!({"model": "cheap"})).header("x-openwebui-user-email", "Anna@example.com");
    request.send(envoy.addr()).unwrap();
    assert_has(&envoy.record("cheap"), &json!({"model": MODEL, "served_model": MODEL, "user": "anna@example.com"}));
    page_with(&envoy, r#"toktally_cost_micros_total{model="tiny-thinker",source="exact"} 58"#);
}
