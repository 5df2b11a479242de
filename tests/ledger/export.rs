use std::collections::BTreeSet;
use std::process::Stdio;

use serde_json::json;

use crate::scenario::{Folder, exported_sample, record};

#[test]
fn a_version_1_ledger_exports_the_lines_that_went_in() {
    assert_eq!(Folder::with_sample().ok("export --format jsonl"), exported_sample());
}

#[test]
fn csv_has_every_field_of_a_record() {
    let folder = Folder::with_sample();
    let csv = folder.ok("export --format csv");
    let (header, rows) = csv.split_once('\n').unwrap();
    let record = folder.export("").remove(0);
    let fields: BTreeSet<_> =
        record.as_object().unwrap().keys().map(String::as_str).chain(["cost", "cost_is_estimate"]).collect();
    assert_eq!(header.split(',').collect::<BTreeSet<_>>(), fields);
    assert_eq!(
        rows.lines().nth(4).unwrap(),
        "1,019ca8b0-0000-7000-8000-000000000005,2026-03-02T08:30:00.000Z,,embeddings,embedder,Müller & Söhne,false,\
         200,completed,64,,0,,,engine,none,none,,,,,,12.5,,,,,,,,,,,,,,,none,false,,,,,"
    );
}

#[test]
fn text_in_csv_cannot_become_a_formula() {
    let names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "=\"a\",1"];
    let folder =
        Folder::with(names.map(|name| record(name, json!({"model": name, "tenant": name, "request_id": name}))));
    for (words, columns) in [("export --format csv", 4), ("report --format csv --by model,tenant", 2)] {
        let csv = folder.ok(words);
        for name in names {
            let name = name.replace("\t=", "\t'=").replace("\r=", "\r'=");
            let field = if name.contains(['"', '\r']) {
                format!("\"'{}\"", name.replace('"', "\"\""))
            } else {
                format!("'{name}")
            };
            assert_eq!(csv.matches(&field).count(), columns, "{name:?} in {csv}");
        }
    }
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let folder = Folder::with((0..1000).map(|id| record(id, json!({}))));
    for words in ["export", "export --format csv"] {
        let mut export = folder.command(words).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(export.stdout.take());
        let output = export.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn a_version_1_ledger_takes_and_gives_back_every_field() {
    let folder = Folder::with_sample();
    let wide = json!({
        "api": "other", "served_model": "base", "user": "anna@example.com", "session": "s", "client": "codex",
        "tags": {"department": "R&D"}, "instance": "gpu-1:8000", "response_id": "chatcmpl-1", "trace_id": "0af7",
        "parent_span_id": "b7ad", "finish_reason": "length", "cut_in_thought": true, "cached_source": "model",
        "cached_missing": true, "reusable_tokens": 16, "prompt_change": "message 3", "lost_tokens": 32,
        "cache_curve": "0,0,16,16,16,16", "prefix": "0af7:b7ad",
    });
    folder.write("in", record("wide", wide.clone()).to_string());
    folder.ok("import in");
    assert_eq!(folder.export("--api other"), [record("wide", wide)]);
    assert_eq!(folder.export("").len(), 7);
}
