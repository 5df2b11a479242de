//! What a meter makes of an engine's answers.

use std::time::Duration;

use serde_json::{Value, json};
use toktally_core::{Engine, Meter, Settings, Start};

/// Plays an engine that lists `models`, or refuses to. Each model's `</think>` is its name's length, plus 100.
fn discover(meter: &Meter, only: Option<&str>, models: Option<Value>) -> (Meter, usize) {
    let (mut discovery, mut probes) = (meter.discovery(only), 0);
    while let Some(probe) = discovery.probe() {
        let request: Value = serde_json::from_str(probe.body.as_deref().unwrap_or("{}")).unwrap();
        let end = 100 + request["model"].as_str().map_or(0, str::len);
        let tokens =
            |ids: &[usize], strings: &[&str]| json!({"tokens": ids, "token_strs": strings, "max_model_len": 8});
        let answer = match (probe.path, request["prompt"].as_str()) {
            ("/version", _) => Some(json!({"version": "0.32.0"})),
            ("/v1/models", _) => models.clone().map(|models| json!({"data": models})),
            (_, Some("<think>")) => Some(tokens(&[50], &["<think>"])),
            (_, Some("</think>")) => Some(tokens(&[end], &["</think>"])),
            (_, Some("[THINK]" | "[/THINK]")) => Some(tokens(&[0], &["<unk>"])),
            _ => Some(tokens(&[1, 2], &["a", "b"])),
        };
        discovery.answer(if answer.is_some() { 200 } else { 401 }, answer.unwrap_or_default().to_string().as_bytes());
        probes += 1;
    }
    (meter.with_findings(&discovery.finish()), probes)
}

fn meter(settings: &str) -> Meter {
    Meter::new(Settings::from_json(settings).unwrap())
}

fn served(owner: &str, names: &[&str]) -> Option<Value> {
    Some(names.iter().map(|name| json!({"id": name, "owned_by": owner})).collect())
}

fn end_id(meter: &Meter, model: &str) -> Option<u32> {
    meter.profile(Some(model)).token_ids.get("</think>").map(|ids| ids[0])
}

#[test]
fn auto_learns_vllm_and_only_the_markers_that_are_tokens() {
    let unlearned = meter("");
    assert_eq!(unlearned.profile(None).engine, Engine::Generic);
    let profile = discover(&unlearned, None, served("vllm", &["m"])).0.profile(Some("m"));
    assert_eq!((profile.engine, profile.counts_ids), (Engine::Vllm, true));
    assert_eq!(profile.token_ids.keys().collect::<Vec<_>>(), ["</think>", "<think>"]);
}

#[test]
fn another_engine_with_a_version_route_is_generic_and_is_not_probed() {
    let (learned, probes) = discover(&meter(""), None, served("acme", &["m"]));
    assert_eq!((learned.profile(Some("m")).engine, probes), (Engine::Generic, 2));
}

#[test]
fn vllm_is_known_without_its_api_key() {
    let learned = discover(&meter(""), None, None).0;
    assert_eq!((learned.profile(Some("any")).engine, end_id(&learned, "any")), (Engine::Vllm, Some(100)));
}

#[test]
fn models_with_different_ids_lend_them_to_no_other() {
    let learned = discover(&meter(""), None, served("vllm", &["m", "mm"])).0;
    assert_eq!(["m", "mm", "other"].map(|model| end_id(&learned, model)), [Some(101), Some(102), None]);
}

#[test]
fn adapters_share_their_parents_ids_without_probes() {
    let base = json!({"id": "m", "owned_by": "vllm"});
    let adapter = json!({"id": "lora", "owned_by": "vllm", "parent": "m"});
    let (learned, probes) = discover(&meter(""), None, Some(json!([base, adapter])));
    assert_eq!((end_id(&learned, "lora"), probes), (Some(101), discover(&meter(""), None, Some(json!([base]))).1));
}

#[test]
fn findings_after_a_restart_replace_the_old_ones() {
    let first = discover(&meter(""), None, served("vllm", &["m"])).0;
    let second = discover(&first, None, served("vllm", &["mm"])).0;
    assert_eq!(["m", "mm"].map(|model| end_id(&second, model)), [Some(102); 2]);
    let third = discover(&second, None, served("llamacpp", &["mm"])).0;
    assert_eq!((third.profile(Some("mm")).engine, end_id(&third, "mm")), (Engine::LlamaCpp, None));
}

#[test]
fn findings_about_one_model_leave_the_others_alone() {
    let first = discover(&meter(""), Some("m"), served("vllm", &["m"])).0;
    let second = discover(&first, Some("mm"), served("vllm", &["mm"])).0;
    assert_eq!(["m", "mm", "other"].map(|model| end_id(&second, model)), [Some(101), Some(102), None]);
    assert_eq!(second.profile(Some("other")).engine, Engine::Generic);
}

#[test]
fn settings_win_and_an_unlisted_model_inherits_no_ids() {
    let settings = r#"{"reasoning": {"parser": "step3", "token_ids": {"</think>": 7}}, "models": {"m": {}}}"#;
    let learned = discover(&meter(settings), None, served("vllm", &["m"])).0;
    assert_eq!(["m", "other"].map(|model| end_id(&learned, model)), [Some(7), None]);
    assert!(!learned.profile(Some("other")).counts_ids);
}

#[test]
fn responses_get_no_addition_from_an_engine_that_stores_them() {
    for (refused, adds) in [("background", true), ("response_id", false)] {
        let mut meter = meter(r#"{"reasoning": {"parser": "step3", "token_ids": {"</think>": 7}}}"#);
        let mut store_probes = 0;
        for _ in ["first", "again"] {
            let mut discovery = meter.discovery(None);
            while let Some(probe) = discovery.probe() {
                store_probes += u32::from(probe.path == "/v1/responses");
                let (status, answer) = match probe.path {
                    "/v1/models" => (200, json!({"data": [{"id": "m", "owned_by": "vllm", "permission": []}]})),
                    _ => (400, json!({"error": {"param": refused}})),
                };
                discovery.answer(status, answer.to_string().as_bytes());
            }
            meter = meter.with_findings(&discovery.finish());
        }
        let start = Start::new(Duration::ZERO, Duration::ZERO, 0);
        let (mut exchange, mut sent) = (meter.begin(start, "POST", "/v1/responses", |_| None).unwrap(), Vec::new());
        exchange.request_bytes(br#"{"model":"m"}"#, &mut sent);
        assert_eq!((sent.ends_with(br#""enable_response_messages":true}"#), store_probes), (adds, 1));
    }
}
