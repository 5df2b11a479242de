//! Each engine is recognised from the answers that its source gives, and is asked in its own way.

use serde_json::{Value, json};
use toktally_core::{Engine, Findings, Meter, Settings};

/// Plays an engine with these GET routes and a `/tokenize` like vLLM's. Gives the findings, and the paths asked.
fn discover(routes: &Value) -> (Findings, Vec<&'static str>) {
    let (mut discovery, mut paths) = (Meter::new(Settings::default()).discovery(None), Vec::new());
    while let Some(probe) = discovery.probe() {
        let request: Value = serde_json::from_str(probe.body.as_deref().unwrap_or("{}")).unwrap();
        let tokens = match request["prompt"].as_str() {
            Some("<think>") => vec![1],
            Some("</think>") => vec![2],
            _ => vec![7, 8],
        };
        match routes.get(probe.path) {
            Some(Value::Bool(true)) => {
                discovery.answer(200, json!({"tokens": tokens, "max_model_len": 8}).to_string().as_bytes());
            }
            Some(answer) => discovery.answer(200, answer.to_string().as_bytes()),
            None => discovery.answer(404, b"404 page not found"),
        }
        paths.push(probe.path);
    }
    paths.sort_unstable();
    paths.dedup();
    (discovery.finish(), paths)
}

fn list(models: &[(&str, &str)]) -> Value {
    json!({"data": models.iter().map(|(id, owner)| json!({"id": id, "owned_by": owner})).collect::<Vec<_>>()})
}

fn meter(findings: &Findings) -> Meter {
    Meter::new(Settings::default()).with_findings(findings)
}

#[test]
fn each_engine_is_known_by_its_owner_and_asked_only_on_its_own_routes() {
    for (owner, engine, (path, key), finds_markers) in [
        ("vllm", Engine::Vllm, ("/version", "version"), true),
        ("vllm-frontend-rs", Engine::Vllm, ("/version", "version"), true),
        ("sglang", Engine::Sglang, ("/server_info", "version"), true),
        ("llamacpp", Engine::LlamaCpp, ("/props", "build_info"), false),
        ("tensorrt_llm", Engine::TensorRtLlm, ("/version", "version"), false),
    ] {
        let (findings, paths) =
            discover(&json!({"/v1/models": list(&[("m", owner)]), path: {key: "1.2.3"}, "/tokenize": true}));
        assert_eq!((findings.engine(), findings.version()), (engine, Some("1.2.3")), "{owner}");
        assert_eq!(meter(&findings).profile(Some("m")).counts_ids, finds_markers, "{owner}");
        assert_eq!(paths.len(), 2 + usize::from(finds_markers), "{owner}: {paths:?}");
    }
}

#[test]
fn dynamo_is_known_with_or_without_a_route_that_tokenises() {
    let mut routes = json!({"/v1/models": list(&[("m", "nvidia")])});
    for counts_ids in [false, true] {
        let profile = meter(&discover(&routes).0).profile(Some("m"));
        assert_eq!((profile.engine, profile.counts_ids), (Engine::Dynamo, counts_ids));
        routes["/tokenize"] = true.into();
    }
}

#[test]
fn ollama_is_known_in_any_namespace_and_lists_a_model_with_or_without_its_tag() {
    for models in [&[("tt:latest", "library"), ("me/big:8b", "me")][..], &[("tt:latest", "nvidia")]] {
        let findings = discover(&json!({"/v1/models": list(models), "/api/version": {"version": "0.24.0"}})).0;
        assert_eq!((findings.engine(), findings.version()), (Engine::Ollama, Some("0.24.0")));
        assert_eq!(
            ["tt", "tt:latest", "t", "me/big"].map(|it| findings.lists(it).unwrap()),
            [true, true, false, false]
        );
    }
    let empty = json!({"/v1/models": {"data": null}, "/api/version": {"version": "0.24.0"}});
    assert_eq!(discover(&empty).0.engine(), Engine::Ollama);
}

#[test]
fn a_gateway_with_several_owners_is_generic() {
    let (findings, paths) = discover(&json!({"/v1/models": list(&[("a", "nvidia"), ("b", "vllm")])}));
    assert_eq!((findings.engine(), paths), (Engine::Generic, vec!["/v1/models", "/version"]));
}

#[test]
fn vllms_rust_front_end_is_known_without_its_list() {
    let version = json!({"version": "0.36.0", "rust_frontend_version": "0.1.0"});
    let findings = discover(&json!({"/version": version, "/tokenize": true})).0;
    assert_eq!(findings.engine_name(), "the Rust front end of vLLM");
}

#[test]
fn each_engine_tokenises_in_its_own_words() {
    let text = "a \"b\"\n";
    for (engine, expected) in [
        ("sglang", Some(("/tokenize", json!({"model": "m", "prompt": text, "add_special_tokens": false})))),
        ("llama.cpp", Some(("/tokenize", json!({"model": "m", "content": text, "add_special": false})))),
        ("tensorrt-llm", Some(("/_internal/tokenize", json!({"prompt": text})))),
        ("ollama", None),
        ("generic", None),
    ] {
        let meter = Meter::new(Settings::from_json(&json!({"engine": engine}).to_string()).unwrap());
        let probe = meter.tokenize_probe(Some("m"), text);
        assert_eq!(probe.map(|it| (it.path, serde_json::from_str(&it.body.unwrap()).unwrap())), expected, "{engine}");
        assert_eq!(meter.profile(None).engine.as_str(), engine);
    }
}
