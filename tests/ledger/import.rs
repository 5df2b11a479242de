use std::fs::File;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::scenario::{Folder, SAMPLE, exported_sample, record};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn importing_twice_changes_nothing() {
    let folder = Folder::new();
    folder.write("in", SAMPLE);
    assert_eq!(folder.ok("import in"), "added: 6; already there: 0; without a record: 0; bad: 0\n");
    let report = folder.report("");
    assert_eq!(folder.ok("import in in"), "added: 0; already there: 12; without a record: 0; bad: 0\n");
    assert_eq!((folder.report(""), folder.ok("export")), (report, exported_sample()));
}

#[test]
fn another_record_under_a_known_id_is_named_and_not_taken_for_a_repeat() {
    let folder = Folder::with([record(1, json!({}))]);
    let changes = [json!({"ttft_ms": 100.001}), json!({"prompt_tokens": 999}), json!({"tenant": "other"})];
    folder.write("in", changes.map(|changes| record(1, changes).to_string()).join("\n"));
    let ran = folder.run("import in");
    assert_eq!((ran.code, ran.out.as_str()), (1, "added: 0; already there: 1; without a record: 0; bad: 2\n"));
    assert!(ran.err.starts_with("in: line 2: id: \"1\" belongs to another record"), "{}", ran.err);
    assert_eq!(folder.export(""), [record(1, json!({}))]);
}

#[test]
fn an_access_log_of_a_quiet_hour_is_no_error() {
    let folder = Folder::new();
    folder.write("in", r#"{"path": "/health", "toktally": null}"#);
    assert_eq!(folder.ok("import in"), "added: 0; already there: 0; without a record: 1; bad: 0\n");
}

#[test]
fn every_form_of_the_same_records_gives_the_same_ledger() {
    let each = |wrap: &dyn Fn(&str) -> String| SAMPLE.lines().map(|line| wrap(line) + "\n").collect::<String>().into();
    let (first, rest) = SAMPLE.split_at(SAMPLE.find('\n').unwrap() + 1);
    let forms: [(&str, Vec<u8>); 14] = [
        ("UTF-16", format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("Windows", format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n \r\n")).into()),
        ("no last line end", SAMPLE.trim_end().into()),
        ("capitals", SAMPLE.replace("\"outcome\":\"completed\"", "\"Outcome\":\"COMPLETED\"").into()),
        ("whole numbers as floats", SAMPLE.replace(":200,", ":200.0,").into()),
        ("another offset", SAMPLE.replace("09:15:00.000Z", "07:15:00-02:00").into()),
        ("a space in the time", SAMPLE.replace("-01T", "-01 ").into()),
        ("a comma in the time", SAMPLE.replace("59.999Z", "59,999Z").into()),
        ("gzip in two members", [gzip(first), gzip(rest)].concat()),
        ("Envoy's JSON log", each(&|line| json!({"path": "/v1/x", "toktally": line}).to_string())),
        ("a nested object", each(&|line| format!(r#"{{"id":1,"attributes":[{{"usage":{line}}}]}}"#))),
        ("another field", each(&|line| json!({"usage": line, "agent": "{odd"}).to_string())),
        ("Docker's log", each(&|line| json!({"log": json!({"toktally": line}).to_string() + "\n"}).to_string())),
        ("containerd's log", each(&|line| format!("2026-03-01T09:15:00Z stdout F {line}"))),
    ];
    for (form, bytes) in forms {
        let folder = Folder::new();
        folder.write("in", bytes);
        let output = folder.command("import -").stdin(File::open(folder.path().join("in")).unwrap()).output().unwrap();
        assert!(output.status.success(), "{form}: {output:?}");
        assert_eq!(folder.ok("export"), exported_sample(), "{form}");
    }
}

#[test]
fn a_bad_line_is_named_and_the_rest_goes_in() {
    let with = |changes: Value| record("bad", changes).to_string().into_bytes();
    let cut = &SAMPLE[..100];
    let bad: [(Vec<u8>, &str); 11] = [
        (b"id,time".into(), "not a JSON object"),
        (cut.into(), "not JSON"),
        (json!({"toktally": cut}).to_string().into(), "the record is not JSON"),
        (b"{\"a\": \"\xff\"}".into(), "not UTF-8"),
        (vec![b'x'; 3 << 20], "longer than"),
        (with(json!({"time": "yesterday"})), "time: \"yesterday\""),
        (with(json!({"api": "chatt"})), "api: unknown variant `chatt`"),
        (with(json!({"prompt_tokens": -1})), "prompt_tokens: -1"),
        (with(json!({"prompt_tokens": u64::MAX})), "prompt_tokens: 18446744073709551615"),
        (with(json!({"id": ""})), "id: is empty"),
        (with(json!({"v": 2})), "v: version 2"),
    ];
    let folder = Folder::new();
    let lines: Vec<&[u8]> = bad.iter().map(|(line, _)| line.as_slice()).collect();
    folder.write("in", [b"\n", lines.join(&b'\n').as_slice(), b"\n", SAMPLE.as_bytes()].concat());
    let ran = folder.run("import in");
    assert_eq!((ran.code, ran.out.as_str()), (1, "added: 6; already there: 0; without a record: 0; bad: 11\n"));
    for (index, (_, cause)) in bad.iter().enumerate() {
        assert!(ran.err.contains(&format!("in: line {}: {cause}", index + 2)), "{cause}: {}", ran.err);
    }
    assert_eq!(folder.ok("export"), exported_sample());
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_the_others_go_in() {
    let folder = Folder::new();
    let packed = gzip(SAMPLE);
    folder.write("cut.gz", &packed[..packed.len() - 4]);
    folder.write("other", r#"{"path": "/health"}"#);
    folder.write("array", format!("{:#}", json!([record(1, json!({}))])));
    folder.write("mac", SAMPLE.replace('\n', "\r"));
    let ran = folder.run("import absent array mac other cut.gz");
    for cause in [
        "absent: No such file",
        "array: the file is one JSON array",
        "mac: its lines end in CR",
        "other: no line holds",
        "cut.gz: cannot read line 7",
    ] {
        assert!(ran.err.contains(cause), "{cause}: {}", ran.err);
    }
    assert_eq!((ran.code, folder.ok("export")), (1, exported_sample()));
}

#[test]
fn a_logged_header_that_looks_like_a_record_is_not_one() {
    let [real, lookalike] = ["real", "lookalike"].map(|id| record(id, json!({})).to_string());
    for (field, options) in [("toktally", ""), ("usage", "--field usage")] {
        let lines =
            [json!(real), json!(null), json!("-")].map(|ours| json!({field: ours, "agent": lookalike}).to_string());
        let folder = Folder::new();
        folder.write("in", lines.join("\n"));
        assert!(folder.ok(&format!("import in {options}")).contains("without a record: 2"));
        assert_eq!(folder.export(""), [record("real", json!({}))]);
    }
}

#[test]
fn a_long_run_shows_progress() {
    let folder = Folder::new();
    folder.write("in", "-\n".repeat(100_000) + SAMPLE);
    assert_eq!(folder.run("import in").err, "in: 100,000 lines read\n");
}

#[test]
fn a_reader_that_has_left_costs_no_record_and_hides_no_bad_line() {
    let folder = Folder::new();
    folder.write("in", format!("junk\n{SAMPLE}"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = folder.command("import in").stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!((status.code(), folder.export("").len()), (Some(1), 6));
}
