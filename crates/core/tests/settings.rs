//! Settings as people write them, and the errors that they get.

use toktally_core::{Engine, Meter, Settings};

#[test]
fn an_error_names_the_key_the_value_and_what_is_allowed() {
    for (json, key, parts) in [
        (r#"{"engin": "vllm"}"#, "engin", ["unknown key", "`engine`, `reasoning`"]),
        (r#"{"engine": "tgi"}"#, "engine", ["`tgi`", "`generic`"]),
        (r#"{"timings": {"stile": "off"}}"#, "timings.stile", ["`stile`", "`style`"]),
        (r#"{"timings": "off"}"#, "timings", ["\"off\"", "a table"]),
        (
            r#"{"models": {"M": {"reasoning": {"parser": "qwen"}}}}"#,
            "models.M.reasoning.parser",
            ["`qwen`", "nearest are qwen3"],
        ),
        (r#"{"reasoning": {"token_ids": {"</think>": -4}}}"#, "reasoning.token_ids.</think>", ["-4", "a token id"]),
        (r#"{"reasoning": {"token_ids": {"</think>": []}}}"#, "reasoning.token_ids.</think>", ["[]", "1 to 12"]),
        (r#"{"reasoning": {"markers": {"end": "</t>"}}}"#, "reasoning.markers", ["`start`", "starts_open"]),
        (r#"{"limits": {"held_bytes_total": 5}}"#, "limits.held_bytes_total", ["5 is", "1024"]),
        (r#"{"tenant": {"header": "x tenant"}}"#, "tenant.header", ["`x tenant`", "hyphens"]),
        (r#"{"strict": true, "Strict": false}"#, "strict", ["twice", "letter cases"]),
        ("{", "", ["not JSON", "line 1"]),
    ] {
        let error = Settings::from_json(json).unwrap_err();
        assert_eq!(error.key(), key, "{error}");
        assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
    }
}

#[test]
fn keys_and_words_are_read_in_any_case_and_names_are_not() {
    let json = "\u{feff}{\r\n\"Models\": {\"Qwen\": {\"ENGINE\": \"vLLM\", \"Reasoning\": {\"Parser\": \"Qwen3\", \"Token_IDs\": {\"</think>\": 5}}}}}\r\n";
    let meter = Meter::new(Settings::from_json(json).unwrap());
    let profile = meter.profile(Some("Qwen"));
    assert_eq!((profile.engine, &*profile.parser, profile.counts_ids), (Engine::Vllm, "qwen3", true));
    assert!(!meter.profile(Some("qwen")).counts_ids);
}

#[test]
fn a_host_gets_its_own_keys_back() {
    let document = serde_json::json!({"Cluster": "vllm", "strict": true});
    let (_, own) = Settings::split(document, &["cluster"]).unwrap();
    assert_eq!(serde_json::Value::from(own), serde_json::json!({"cluster": "vllm"}));
}

#[test]
fn custom_markers_count_once_their_ids_are_known() {
    let json = r#"{"reasoning": {"markers": {"start": "<a>", "end": "</a>"}, "token_ids": {"<a>": [1, 2]}}}"#;
    let meter = Meter::new(Settings::from_json(json).unwrap());
    assert!(!meter.profile(None).counts_ids);
    assert!(meter.with_tokenizer(None, &|_| vec![3]).profile(None).counts_ids);
}

#[test]
fn a_model_inherits_custom_markers_unless_it_names_a_parser() {
    let json = r#"{"reasoning": {"markers": {"start": "<a>", "end": "</a>"}}, "models": {
        "own-ids": {"reasoning": {"token_ids": {"<a>": 1, "</a>": 2}}},
        "own-parser": {"reasoning": {"parser": "qwen3"}}}}"#;
    let meter = Meter::new(Settings::from_json(json).unwrap());
    let profile = meter.profile(Some("own-ids"));
    assert_eq!((&*profile.parser, profile.counts_ids), ("custom", true));
    assert_eq!(meter.profile(Some("own-parser")).parser, "qwen3");
}
