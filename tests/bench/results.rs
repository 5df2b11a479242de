//! What `bench serve` adds to its result and where it puts it, and readers that leave early.

use serde_json::{Value, json};
use toktally_replay::{Script, Synthetic};
use toktally_testkit::json_lines;

use crate::harness::*;

const SMALL: &str = "serve --num-prompts 4 --input-len 8 --max-concurrency 1";

#[test]
fn goodput_counts_the_successes_that_meet_every_limit() {
    let engine = silent_engine();
    let good_requests = |limits: &str| {
        engine.enqueue(Script::new(500));
        let result = bench(&engine.url(), &format!("{SMALL} --goodput {limits}")).result();
        (result["request_goodput"].as_f64().unwrap() * result["duration"].as_f64().unwrap()).round()
    };
    engine.always(Synthetic { first_token_ms: 20.0, ..Synthetic::default() });
    assert_eq!([good_requests("ttft:1e9 tpot:1e9 e2el:1e9"), good_requests("ttft:10 e2el:1e9")], [3.0, 0.0]);
    assert_says(
        &bench(&engine.url(), &format!("{SMALL} --goodput ttft:1")).text(),
        "Request goodput (req/s):                 0.00",
    );
    assert_has(&bench(&engine.url(), SMALL).result(), json!({"request_goodput": null, "label": null}));
    assert!(!bench(&engine.url(), SMALL).text().contains("goodput"));
    for (limit, wanted) in [("itl:5", "ttft, tpot or e2el"), ("500", "KEY:MILLISECONDS"), ("ttft:-1", "from 0 up")] {
        assert_says(&bench(&engine.url(), &format!("serve --goodput {limit}")).error(), wanted);
    }
}

#[test]
fn a_label_names_the_file_and_metadata_replaces_no_figure() {
    let (engine, folder) = (silent_engine(), tempfile::tempdir().unwrap());
    let flags = format!("{SMALL} --save-result --label ../tp_2 --metadata tp=2 args=a=b model_id=mine completed=9");
    let output = bench(&engine.url(), &flags).current_dir(&folder).output().unwrap();
    assert_says(&String::from_utf8_lossy(&output.stderr), "--metadata completed is left out");
    let file = folder.path().read_dir().unwrap().next().unwrap().unwrap();
    assert_says(&file.file_name().to_string_lossy(), "..-tp_2-infqps-concurrency1-tiny-thinker-");
    let wanted = json!({"label": "../tp_2", "tp": "2", "args": "a=b", "model_id": "mine", "completed": 4});
    assert_has(&json_lines(&file.path())[0], wanted);
    assert_says(&bench(&engine.url(), "serve --metadata tp").error(), "expected KEY=VALUE");
}

#[test]
fn appended_results_are_lines_after_those_that_were_there() {
    let (engine, folder) = (silent_engine(), tempfile::tempdir().unwrap());
    // As vLLM leaves it, without a line feed.
    std::fs::write(folder.path().join("old.json"), r#"{"label":"old"}"#).unwrap();
    for (file, labels) in [("old.json", json!(["old", "a", "b"])), ("new.json", json!(["a", "b"]))] {
        for label in ["a", "b"] {
            let flags = format!("{SMALL} --append-result --result-filename {file} --label {label}");
            bench(&engine.url(), &flags).current_dir(&folder).result();
        }
        let results = json_lines(&folder.path().join(file));
        assert_eq!(results.iter().map(|result| result["label"].clone()).collect::<Value>(), labels);
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_status_and_loses_no_file() {
    let (engine, folder) = (silent_engine(), tempfile::tempdir().unwrap());
    for (words, status) in [
        (format!("{SMALL} --result-filename result.json --html report.html").as_str(), 0),
        ("ttft --input-len 8 --repeats 1", 0),
        ("tpot --input-len 8 --repeats 1", 0),
        ("batch --batch-size 2 --repeats 1 --json", 0),
        ("rate --request-rate inf --num-prompts 2 --repeats 1", 0),
        ("audit --num-prompts 1", 0),
        ("serve --dataset-path missing.jsonl", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = bench(&engine.url(), words);
        let ended = command.current_dir(&folder).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{words}");
    }
    assert_eq!(json_lines(&folder.path().join("result.json"))[0]["completed"], 4);
    assert!(folder.path().join("report.html").exists());
}
