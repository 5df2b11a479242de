//! `bench audit`: it finds each contradiction, and none in a right answer.

use std::time::Duration;

use serde_json::{Value, json};
use toktally_replay::{Engine, Golden, Response, Script, Synthetic};
use toktally_testkit::Sidecar;

use crate::harness::*;

fn checks(result: &Value) -> Vec<&str> {
    result["findings"].as_array().unwrap().iter().map(|finding| finding["check"].as_str().unwrap()).collect()
}

/// Audits one stream of 4 prompt tokens and 5 more, 2 of them reasoning, whose last chunk has `accounting`.
fn audit_of(accounting: &Value) -> (i32, Value) {
    let engine = engine();
    let tokens = r#"{"choices":[{"index":0,"delta":{},"token_ids":[49152,7,8,49153,9]}],"prompt_token_ids":[1,2,3,4]}"#;
    engine.always(stream(&[tokens, &accounting.to_string(), "[DONE]"]).delay_head(Duration::from_millis(4)));
    bench(&engine.url(), "audit --reasoning-parser qwen3 --num-prompts 1").ending()
}

fn right_accounting() -> Value {
    json!({
        "choices": [],
        "usage": {
            "prompt_tokens": 4, "completion_tokens": 5, "total_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": 3}, "completion_tokens_details": {"reasoning_tokens": 2},
        },
        "timings": {
            "prompt_n": 4, "prompt_ms": 1.0, "prompt_per_second": 4000.0,
            "predicted_n": 5, "predicted_ms": 2.0, "predicted_per_second": 2500.0, "cache_n": 3,
        },
    })
}

fn changed(changes: &[(&str, Value)]) -> Value {
    let mut accounting = right_accounting();
    for (pointer, value) in changes {
        *accounting.pointer_mut(pointer).unwrap() = value.clone();
    }
    accounting
}

#[test]
fn right_figures_pass_in_each_convention() {
    let llama_cpp = [
        ("/timings/prompt_n", json!(1)),
        ("/timings/prompt_per_second", json!(1000)),
        ("/timings/predicted_per_second", json!(2000)),
    ];
    let no_clock = [
        ("/timings/predicted_ms", json!(0.0)),
        ("/timings/predicted_per_second", json!(0.0)),
        ("/timings/cache_n", json!(-1)),
    ];
    let reasoning_beside = [("/usage/completion_tokens", json!(3))];
    for changes in [&[][..], &llama_cpp, &no_clock, &reasoning_beside] {
        let (status, result) = audit_of(&changed(changes));
        assert_eq!(status, 0, "{result:#}");
        assert_has(&result["checked"], json!({"reasoning_tokens": 1, "timings": 1, "prompt_tokens": 1}));
    }
}

#[test]
fn a_thought_without_an_opening_marker_is_not_held_against_the_engine() {
    let engine = engine();
    let choice = json!({"index": 0, "delta": {"reasoning": "Hm"}, "token_ids": [7, 8, 49153, 9, 2]});
    let tokens = json!({"choices": [choice], "prompt_token_ids": [1, 2, 3, 4]}).to_string();
    let events = [&tokens, &right_accounting().to_string(), "[DONE]"];
    engine.always(stream(&events).delay_head(Duration::from_millis(4)));
    let (status, result) = bench(&engine.url(), "audit --num-prompts 1").ending();
    assert_eq!((status, checks(&result)), (0, vec![]), "{result:#}");
}

#[test]
fn each_wrong_figure_is_found() {
    for (pointer, value, check) in [
        ("/usage", json!(null), "usage"),
        ("/usage/prompt_tokens", json!("4"), "usage"),
        ("/usage/prompt_tokens", json!(5), "prompt_tokens"),
        ("/usage/completion_tokens", json!(6), "completion_tokens"),
        ("/usage/total_tokens", json!(10), "total_tokens"),
        ("/usage/prompt_tokens_details/cached_tokens", json!(5), "cached_tokens"),
        ("/usage/completion_tokens_details/reasoning_tokens", json!(3), "reasoning_tokens"),
        ("/usage/completion_tokens_details", json!(null), "reasoning_tokens"),
        ("/timings", json!({"prompt_n": 7}), "timings"),
        ("/timings", json!({"predicted_n": 4}), "timings"),
        ("/timings", json!({"prompt_ms": -1}), "timings"),
        ("/timings", json!({"predicted_ms": 1e9}), "timings"),
        ("/timings/cache_n", json!(2), "timings"),
        ("/timings/predicted_per_second", json!(2.5), "timings"),
    ] {
        let (status, result) = audit_of(&changed(&[(pointer, value)]));
        assert!(status == 1 && checks(&result).contains(&check), "{pointer}: {result:#}");
    }
}

#[test]
fn running_usage_must_keep_up_with_the_ids() {
    let engine = engine();
    let chunk = |tokens: u64| {
        json!({"choices": [{"token_ids": [7]}], "usage": {"prompt_tokens": 1, "completion_tokens": tokens}}).to_string()
    };
    engine.always(stream(&[&chunk(0), &chunk(2), "[DONE]"]));
    let (status, result) = bench(&engine.url(), "audit --num-prompts 11").ending();
    assert_eq!((status, checks(&result)), (1, vec!["running_usage"]));
}

#[test]
fn vllms_recorded_zero_for_minimax_is_found_however_the_markers_are_learned() {
    let exchange = &case("vllm-0.32-minimax_m2_append_think/basic-stream")["with_ids"];
    let audit = |engine: Engine, more: &[&str]| {
        engine.always(Response::recorded(exchange).unwrap().script(Duration::ZERO));
        let mut command = bench(&engine.url(), "audit --num-prompts 1 --request-id-prefix a-");
        assert_says(&command.args(more).text(), "a-0 (chat-stream): reasoning_tokens is 0, but the ids hold 12");
        assert_eq!(command.ending().0, 1);
    };
    let (flag, parser) = ("--reasoning-parser", "minimax_m2_append_think");
    audit(engine(), &[]);
    audit(engine(), &[flag, parser]);
    audit(silent_engine(), &[flag, parser, "--token-id", "</think>=49153"]);
    audit(silent_engine(), &[flag, parser, "--tokenizer", Golden::tokenizer_path().to_str().unwrap()]);
    assert_says(&bench(&silent_engine().url(), "audit").args([flag, parser]).error(), "--token-id");
}

#[test]
fn an_engine_that_miscounts_fails_alone_and_passes_through_the_sidecar() {
    let engine = engine();
    engine.always(Synthetic { claimed_reasoning_tokens: Some(0), ..Synthetic::default() });
    let (status, result) = bench(&engine.url(), "audit").ending();
    assert!(status == 1 && checks(&result).iter().all(|check| *check == "reasoning_tokens"), "{result:#}");

    let sidecar = Sidecar::start(BINARY, &engine.url(), &[]);
    let result = bench(&sidecar.url(), "audit").result();
    assert_has(&result["checked"], json!({"completion_tokens": 21, "reasoning_tokens": 17, "timings": 21}));
}

#[test]
fn an_audit_that_could_not_look_does_not_pass() {
    for (script, doubt) in [
        (stream(&[TOKEN, USAGE, "[DONE]"]), "no response had token ids"),
        (Script::json(400, "{}"), "every request was refused"),
        (Script::json(503, "{}"), "some requests failed"),
    ] {
        let engine = engine();
        engine.always(script);
        let (status, result) = bench(&engine.url(), "audit --num-prompts 2").ending();
        assert_eq!((status, &result["passed"]), (3, &json!(false)));
        assert_says(result["undecided"].as_str().unwrap(), doubt);
    }
}

#[test]
fn an_audit_with_a_named_parser_does_not_pass_until_it_has_checked_a_reasoning_count() {
    let engine = engine();
    // Without the prompt's ids, nothing says whether the output starts inside a thought.
    let tokens = r#"{"choices":[{"index":0,"delta":{},"token_ids":[7,8]}]}"#;
    engine.always(stream(&[tokens, USAGE, "[DONE]"]));
    let (status, result) = bench(&engine.url(), "audit --reasoning-parser qwen3 --num-prompts 1").ending();
    assert_eq!(status, 3);
    assert_says(result["undecided"].as_str().unwrap(), "no reasoning count could be checked");
}
