//! Prompts that share prefixes: the `prefix_repetition` dataset, and traces.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};
use toktally_replay::Engine;

use crate::harness::*;

fn prompts(engine: &Engine) -> Vec<String> {
    bodies(engine).iter().map(|body| body["prompt"].as_str().unwrap().to_owned()).collect()
}

/// How many tokens two prompts have in common at their start, where a word is a token.
fn shared_words(a: &str, b: &str) -> usize {
    a.split_whitespace().zip(b.split_whitespace()).take_while(|(a, b)| a == b).count()
}

fn line(timestamp: u64, input_length: u64, output_length: u64, hash_ids: &[u64]) -> Value {
    json!({"timestamp": timestamp, "input_length": input_length, "output_length": output_length, "hash_ids": hash_ids})
}

fn replay<T>(engine: &Engine, lines: &[Value], words: &str, run: impl FnOnce(&mut Command) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("trace.jsonl"), lines.iter().map(|line| format!("{line}\n")).collect::<String>())
        .unwrap();
    run(bench(&engine.url(), &format!("serve --dataset-path trace.jsonl --max-concurrency 1 {words}"))
        .current_dir(&folder))
}

#[test]
fn each_repeated_prefix_gets_an_equal_share_of_prompts_with_suffixes_of_their_own() {
    let flags = "serve --dataset-name prefix_repetition --prefix-repetition-prefix-len 40 --max-concurrency 1 \
        --prefix-repetition-suffix-len 20 --prefix-repetition-num-prefixes 3 --prefix-repetition-output-len 7";
    let engine = silent_engine();
    assert_has(&bench(&engine.url(), &format!("{flags} --num-prompts 14")).result(), json!({"completed": 12}));
    let sent = prompts(&engine);
    let mut suffixes = BTreeMap::<Vec<&str>, Vec<Vec<&str>>>::new();
    for prompt in &sent {
        let words: Vec<_> = prompt.split(' ').collect();
        assert_eq!(words.len(), 60);
        let others = suffixes.entry(words[..40].to_vec()).or_default();
        assert!(!others.contains(&words[40..].to_vec()));
        others.push(words[40..].to_vec());
    }
    assert_eq!(suffixes.values().map(Vec::len).collect::<Vec<_>>(), [4, 4, 4]);
    let changes_of_prefix =
        |sent: &[String]| sent.windows(2).filter(|pair| shared_words(&pair[0], &pair[1]) < 40).count();
    assert!(changes_of_prefix(&sent) > 2);
    assert!(bodies(&engine).iter().all(|body| body["max_tokens"] == 7 && body.get("ignore_eos").is_none()));

    let engine = silent_engine();
    bench(&engine.url(), &format!("{flags} --num-prompts 12 --disable-shuffle")).result();
    assert_eq!(changes_of_prefix(&prompts(&engine)), 2);
    assert_says(
        &bench(&engine.url(), &format!("{flags} --num-prompts 2")).error(),
        "2 prompts are too few for 3 prefixes",
    );
}

#[test]
fn a_traces_prompts_have_its_lengths_and_share_its_blocks() {
    let trace = [
        line(0, 1300, 5, &[7, 8, 9]),
        line(1, 1100, 6, &[7, 8, u64::MAX]),
        line(2, 600, 0, &[7, 11]),
        line(3, 1300, 8, &[7, 8, 9]),
        line(4, 512, 9, &[12]),
    ];
    let engine = silent_engine();
    assert_has(&replay(&engine, &trace, "", Running::result), json!({"completed": 5, "num_prompts": 5}));
    let sent = prompts(&engine);
    assert_eq!(
        sent.iter().map(|prompt| prompt.split_whitespace().count()).collect::<Vec<_>>(),
        [1300, 1100, 600, 1300, 512]
    );
    assert_eq!(
        sent.iter().map(|prompt| shared_words(&sent[0], prompt)).collect::<Vec<_>>(),
        [1300, 1024, 512, 1300, 0]
    );
    assert_eq!(
        bodies(&engine).iter().map(|body| body["max_tokens"].clone()).collect::<Value>(),
        json!([5, 6, 1, 8, 9])
    );
    assert!(bodies(&engine).iter().all(|body| body["ignore_eos"] == true));

    // This engine makes a token of each character, so no word is one token.
    let engine = crate::harness::engine();
    replay(&engine, &trace, "--num-prompts 2", Running::result);
    let counted = prompts(&engine);
    assert_eq!(counted.iter().map(String::len).collect::<Vec<_>>(), [1300, 1100]);
    assert_eq!(counted[0][..1024], counted[1][..1024]);

    let engine = silent_engine();
    replay(&engine, &trace, "--num-prompts 1 --seed 1", Running::result);
    assert!(shared_words(&sent[0], &prompts(&engine)[0]) < 4);
}

#[test]
fn no_request_of_a_trace_goes_before_its_time_at_the_chosen_speed() {
    // At their own speed these would take two hours, and they are not in order.
    let trace = [line(9_000_000, 3, 1, &[1]), line(1_800_000, 1, 1, &[2]), line(3_600_000, 2, 1, &[3])];
    let engine = silent_engine();
    let result = replay(&engine, &trace, "--trace-speed 18000 --save-detailed", Running::result);
    assert_eq!(prompts(&engine).iter().map(|prompt| prompt.split_whitespace().count()).collect::<Vec<_>>(), [1, 2, 3]);
    let starts = [1, 2].map(|request| result["start_times"][request].as_f64().unwrap());
    assert!(starts[0] >= 0.099 && starts[1] >= 0.399, "{starts:?}");
    assert_has(&result, json!({"trace_speed": 18000.0}));
}

#[test]
fn vllms_timed_trace_counts_in_seconds_and_blocks_of_16() {
    let (engine, trace) = (silent_engine(), [line(0, 40, 1, &[1, 2, 3]), line(2, 40, 1, &[1, 4, 5])]);
    let result =
        replay(&engine, &trace, "--dataset-name timed_trace --trace-speed 10 --save-detailed", Running::result);
    assert_eq!(shared_words(&prompts(&engine)[0], &prompts(&engine)[1]), 16);
    assert!(result["start_times"][1].as_f64().unwrap() >= 0.199);

    let trace = [line(0, 1024, 1, &[1, 2]), line(3_600_000, 1024, 1, &[1, 3])];
    let flags = "--dataset-name timed_trace --timed-trace-sec-multiplier 1e-9";
    assert_says(&replay(&engine, &trace, flags, Running::text), "2 of the trace's requests have fewer hash_ids");
    let engine = silent_engine();
    replay(&engine, &trace, &format!("{flags} --timed-trace-chunk-hash-size 512"), Running::result);
    assert_eq!(shared_words(&prompts(&engine)[0], &prompts(&engine)[1]), 512);
}

#[test]
fn a_mistake_in_a_trace_is_named_before_anything_is_sent() {
    let (engine, good) = (silent_engine(), line(0, 10, 1, &[1]));
    let with = |key: &str, value: Value| {
        let mut bad = good.clone();
        bad[key] = value;
        [good.clone(), bad]
    };
    for (trace, flags, wanted) in [
        (with("timestamp", Value::Null), "", "trace.jsonl, line 2: there is no \"timestamp\""),
        (with("timestamp", json!(-1)), "", "line 2: \"timestamp\" is -1"),
        (with("input_length", json!(1.5)), "", "line 2: \"input_length\" is 1.5"),
        (with("hash_ids", json!(["a"])), "", "line 2: \"hash_ids\" must be a list"),
        (with("hash_ids", json!([1, 2])), "", "line 2: 2 hash_ids are too many for 10 tokens in blocks of 512"),
        (with("timestamp", json!(1)), "--request-rate 2", "--trace-speed"),
        (with("timestamp", json!(1)), "--backend vllm-rerank", "rerank"),
    ] {
        assert_says(&replay(&engine, &trace, flags, Running::error), wanted);
    }
    assert_says(&bench(&engine.url(), "serve --trace-speed 2").error(), "--trace-speed is for a trace");
    assert!(engine.requests().is_empty());
}
