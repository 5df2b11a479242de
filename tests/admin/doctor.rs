//! `toktally doctor` against the replay engine.

use std::process::Command;

use serde_json::{Value, json};
use toktally_replay::{Engine, Identity, MODEL, Script, Synthetic, THINK_END};
use toktally_testkit::{Sidecar, free_port};

use crate::BINARY;
use crate::scene::{Scene, chat};

struct Run {
    succeeded: bool,
    out: String,
    err: String,
}

fn doctor(upstream: &str, args: &[&str]) -> Run {
    let output = Command::new(BINARY).env_clear().args(["doctor", "--upstream", upstream]).args(args).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { succeeded: output.status.success(), out: text(output.stdout), err: text(output.stderr) }
}

impl Run {
    /// Asserts a figure's verdict, and a part of its reason or of the fixes below it.
    #[track_caller]
    fn says(&self, figure: &str, verdict: &str, part: &str) -> &Self {
        let mut lines = self.out.lines().skip_while(|line| !line.starts_with(&format!("  {figure:<24}{verdict} ")));
        let first = lines.next().unwrap_or_else(|| panic!("{figure} is not {verdict}:\n{}{}", self.out, self.err));
        let mut all = lines.take_while(|line| line.starts_with("   ")).chain([first]);
        assert!(self.succeeded && all.any(|line| line.contains(part)), "{figure} lacks {part:?}:\n{}", self.out);
        self
    }

    #[track_caller]
    fn fails_with(&self, part: &str) {
        assert!(!self.succeeded && (self.err.clone() + &self.out).contains(part), "{}{}", self.out, self.err);
    }
}

fn engine(identity: Identity, answer: Synthetic) -> Engine {
    let engine = Engine::start_as(identity).unwrap();
    engine.always(Synthetic { gap_ms: 5.0, ..answer });
    engine
}

#[test]
fn a_plain_vllm_gets_a_flag_for_each_gap_and_its_wrong_count_is_named() {
    let engine = engine(Identity::vllm(), Synthetic { claimed_reasoning_tokens: Some(0), ..Default::default() });
    let run = doctor(&format!("127.0.0.1:{}/v1/", engine.port()), &[]);
    assert!(run.out.contains("is vLLM 0.32.0."), "{}{}", run.out, run.err);
    run.says("Token counts, streamed", "exact", "usage")
        .says("Abandoned streams", "exact", "token ids")
        .says("Cached tokens", "missing", "--enable-prompt-tokens-details")
        .says("Reasoning", "exact", "5 of 10")
        .says("Engine's own reasoning", "wrong", "says 0 where the token ids show 5")
        .says("Times", "missing", "--restream")
        .says("Times, streamed", "estimated", "start vLLM with --enable-per-request-metrics");
    assert_eq!(engine.requests().len(), 4);
}

#[test]
fn a_vllm_with_every_flag_has_nothing_to_fix() {
    let answer =
        Synthetic { claimed_reasoning_tokens: Some(5), cached_tokens: Some(0), metrics: true, ..Default::default() };
    let engine = engine(Identity::vllm(), answer);
    let run = doctor(&engine.url(), &[]);
    run.says("Engine's own reasoning", "right", "5").says("Times", "exact", "engine").says(
        "Cached tokens",
        "exact",
        "",
    );
    assert!(!run.out.contains("fix:"), "{}", run.out);
    assert_eq!(engine.requests().len(), 2);
}

#[test]
fn an_old_vllm_is_not_told_of_a_flag_that_it_lacks() {
    let engine = engine(Identity { version: Some("0.16.0".into()), ..Identity::vllm() }, Synthetic::default());
    doctor(&engine.url(), &[]).says("Times", "missing", "upgrade vLLM").says("Engine's own reasoning", "absent", "");
}

#[test]
fn another_engine_gets_no_vllm_field_and_no_vllm_flag() {
    let engine = engine(Identity::silent(), Synthetic::default());
    let run = doctor(&engine.url(), &[]);
    run.says("Reasoning", "missing", "--tokenizer").says("Abandoned streams", "estimated", "--tokenizer");
    assert!(!run.out.contains("--enable"), "{}", run.out);
    for request in engine.requests() {
        let known = ["model", "messages", "max_tokens", "stream", "stream_options"];
        assert!(request.json().as_object().unwrap().keys().all(|key| known.contains(&&**key)), "{}", request.text());
    }
}

#[test]
fn markers_that_miss_the_thought_are_not_called_exact() {
    let token_ids = [("[THINK]".to_owned(), 70_000), ("[/THINK]".to_owned(), 70_001)].into();
    let engine = engine(Identity { token_ids, ..Identity::vllm() }, Synthetic::default());
    doctor(&engine.url(), &[]).says("Reasoning", "missing", "--reasoning-parser");
    doctor(&engine.url(), &["--reasoning-parser", "mistral"]).says("Reasoning", "wrong", "--reasoning-parser");
}

#[test]
fn a_model_that_does_not_chat_is_probed_on_the_route_that_it_has() {
    for route in ["/v1/completions", "/v1/embeddings"] {
        let engine = Engine::start().unwrap();
        engine.respond_with(move |request| match request.path == route {
            true => Synthetic::default().into(),
            false => Script::json(400, r#"{"error":{"message":"not this API"}}"#).into(),
        });
        assert!(!doctor(&engine.url(), &[]).says("Token counts", "exact", "usage").out.contains("Reasoning"));
    }
}

#[test]
fn a_model_that_refuses_the_thinking_switch_is_asked_without_it() {
    let engine = Engine::start().unwrap();
    engine.respond_with(|request| match request.json().get("chat_template_kwargs") {
        Some(_) => Script::json(400, r#"{"error":{"message":"not supported"}}"#).into(),
        None => Synthetic::default().into(),
    });
    doctor(&engine.url(), &[]).says("Reasoning, streamed", "exact", "5 of 10");
}

#[test]
fn a_failure_names_its_cause() {
    let silent = format!("127.0.0.1:{}", free_port());
    doctor(&silent, &[]).fails_with(&format!("no whole answer from http://{silent}/"));
    doctor(&silent, &["--reasoning-parser", "qwen"]).fails_with("qwen3");

    let engine = engine(Identity { api_key: Some("k".into()), ..Identity::vllm() }, Synthetic::default());
    doctor(&engine.url(), &[]).fails_with("--upstream-api-key");
    assert!(doctor(&engine.url(), &["--upstream-api-key", "k"]).succeeded);
    engine.always(Script::json(404, r#"{"error":{"message":"no such\u001b[2J model"}}"#));
    doctor(&engine.url(), &["--upstream-api-key", "k", "--model", "typo"]).fails_with("404 (no such [2J model)");
}

#[test]
fn a_route_that_gives_a_500_is_taken_as_absent_but_a_busy_engine_is_not_judged() {
    let engine = Engine::start_as(Identity { base_path: "/unused".into(), ..Identity::vllm() }).unwrap();
    engine.respond_with(|request| match request.path.as_str() {
        "/version" => Script::json(500, "{}").into(),
        "/v1/models" => Script::json(200, r#"{"data":[{"id":"m","owned_by":"acme"}]}"#).into(),
        _ => Synthetic::default().into(),
    });
    doctor(&engine.url(), &[]).says("Token counts", "exact", "usage");
    engine.always(Script::json(429, "{}"));
    doctor(&engine.url(), &["--model", "m", "--print", "toml"]).fails_with("less busy");
}

#[test]
fn printed_toml_makes_a_sidecar_exact_without_discovery() {
    let engine = Engine::start().unwrap();
    let run = doctor(&engine.url(), &["--print", "TOML"]);
    assert!(run.succeeded && engine.requests().is_empty(), "{}", run.err);
    engine.set_identity(Identity::silent());
    let scene = Scene { sidecar: Sidecar::builder(BINARY, &engine.url()).config(&run.out).start(), engine };
    scene.send(&chat(MODEL, true));
    let record = scene.sidecar.wait_for_records(1).remove(0);
    assert_eq!((&record["reasoning_tokens"], &record["reasoning_source"]), (&json!(5), &json!("token_ids")));
}

#[test]
fn printed_gateway_settings_are_by_model_whatever_its_name() {
    let odd = "a\"b: #c\n\u{2028}\u{85}模型";
    let engine = Engine::start_as(Identity { models: vec![MODEL.into(), odd.into()], ..Identity::vllm() }).unwrap();
    for (format, before_settings) in [("envoy", "value: |\n"), ("istio", "pluginConfig:\n")] {
        let run = doctor(&engine.url(), &["--print", format, "--reasoning-parser", "minimax_m2"]);
        assert!(!run.out.contains(['\u{2028}', '\u{85}']));
        let settings = run.out.split_once(before_settings).unwrap().1;
        let meter = toktally_core::Meter::new(toktally_core::Settings::from_json(settings).unwrap());
        assert!(meter.profile(Some(odd)).counts_ids && !meter.profile(Some("unlisted")).counts_ids);
        let reasoning = &serde_json::from_str::<Value>(settings).unwrap()["models"][MODEL]["reasoning"];
        assert_eq!(
            (&reasoning["parser"], &reasoning["token_ids"]["</think>"]),
            (&json!("minimax_m2"), &json!(THINK_END))
        );
    }
}

#[test]
fn each_engine_is_named_and_gets_its_own_advice() {
    for (owner, name, figure, advice) in [
        ("vllm-frontend-rs", "the Rust front end of vLLM 0.32.0", "Cached tokens", "--enable-prompt-tokens-details"),
        ("sglang", "SGLang", "Cached tokens", "--enable-cache-report"),
        ("llamacpp", "llama.cpp", "Reasoning", "--tokenizer"),
        ("nvidia", "NVIDIA Dynamo", "Reasoning", "reasoning.token_ids"),
        ("tensorrt_llm", "TensorRT-LLM 0.32.0", "Reasoning", "--tokenizer"),
    ] {
        let engine = engine(Identity { owner: owner.into(), ..Identity::vllm() }, Synthetic::default());
        let run = doctor(&engine.url(), &[]);
        assert!(run.out.contains(&format!(" is {name}.\nIt is asked ")), "{}{}", run.out, run.err);
        run.says(figure, "missing", advice);
    }
}

#[test]
fn ollama_is_told_of_its_own_route_and_is_printed_by_its_name() {
    let engine = Engine::start_as(Identity { base_path: "/unused".into(), ..Identity::vllm() }).unwrap();
    engine.respond_with(|request| match request.path.as_str() {
        "/v1/models" => Script::json(200, r#"{"data":[{"id":"tt:latest","owned_by":"library"}]}"#).into(),
        "/api/version" => Script::json(200, r#"{"version":"0.24.0"}"#).into(),
        "/v1/chat/completions" => Synthetic::default().into(),
        _ => Script::json(404, "{}").into(),
    });
    assert!(doctor(&engine.url(), &[]).says("Times", "missing", "/api/chat").out.contains(" is Ollama 0.24.0."));
    assert!(doctor(&engine.url(), &["--print", "toml"]).out.contains(r#"engine = "ollama""#));
}
