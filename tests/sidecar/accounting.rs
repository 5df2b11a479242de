//! The accounting's headers, switches and records, as the sidecar shows them.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::json;
use toktally_replay::{Request, Script, Synthetic};

use crate::rig::*;
use crate::wire::Wire;

#[test]
fn fault_34_lengths_are_right_for_the_edited_request_and_reply() {
    let mut rig = Rig::start(&[]);
    let answer = rig.send(chat().header("x-request-id", "r1"));
    let received = &rig.engine.requests()[0];
    assert_eq!(received.json()["return_token_ids"], true);
    assert_eq!(received.header("content-length"), Some(received.body.len().to_string().as_str()));
    assert_eq!(answer.headers["content-length"], answer.body.len().to_string());
    assert_eq!((reasoning_of(&answer), &json_of(&answer)["timings"]["predicted_n"]), (Some(5), &json!(10)));
    let counts = json!({"request_id": "r1", "prompt_tokens": 18, "completion_tokens": 10, "reasoning_tokens": 5});
    assert_has(&rig.only_record(), counts);
}

#[test]
fn fault_30_identity_is_asked_for_and_gzip_is_counted_anyway() {
    let mut rig = Rig::start(&[]);
    let mut script = Script::events().header("content-encoding", "gzip");
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for event in Synthetic::default().chat_events() {
        encoder.write_all(event.as_bytes()).and_then(|()| encoder.flush()).unwrap();
        script = script.write(std::mem::take(encoder.get_mut()));
    }
    rig.engine.enqueue(script.write(encoder.finish().unwrap()));
    let answer = rig.send(stream().header("accept-encoding", "gzip, br"));
    assert_eq!(rig.engine.requests()[0].header("accept-encoding"), Some("identity"));
    assert!(!answer.headers.contains_key("content-encoding") && answer.text().ends_with("data: [DONE]\n\n"));
    assert_has(&rig.only_record(), json!({"reasoning_tokens": 5}));
}

#[test]
fn a_whole_reply_has_server_timing_and_a_stream_does_not() {
    let rig = Rig::start(&[]);
    rig.engine.always(Synthetic { first_token_ms: 20.0, gap_ms: 1.0, metrics: true, ..Synthetic::default() });
    assert!(rig.send(chat()).headers["server-timing"].to_str().unwrap().contains(";dur=20"));
    assert!(!rig.send(stream()).headers.contains_key("server-timing"));
}

#[test]
fn restream_gives_a_whole_reply_the_times_of_a_stream() {
    let mut rig = Rig::start(&["--restream"]);
    rig.engine.always(Synthetic { first_token_ms: 50.0, gap_ms: 5.0, ..Synthetic::default() });
    let answer = rig.send(chat());
    assert_eq!(rig.engine.requests()[0].json()["stream"], true);
    assert_eq!(answer.headers["content-type"], "application/json");
    assert_eq!(answer.headers["content-length"], answer.body.len().to_string());
    assert!(answer.headers.contains_key("server-timing"));
    let (reply, direct) = (json_of(&answer), json_of(&chat().send(rig.engine.addr()).unwrap()));
    assert_eq!(reply["choices"][0]["message"]["content"], direct["choices"][0]["message"]["content"]);
    assert!(reply["timings"]["prompt_ms"].as_f64().unwrap() > 0.0);
    assert_has(&rig.only_record(), json!({"stream": false, "reasoning_tokens": 5, "timing_source": "proxy"}));
}

#[test]
fn restream_turns_a_stream_that_fails_into_an_error_status() {
    let mut rig = Rig::start(&["--restream"]);
    rig.engine.enqueue(Synthetic { stop_after: Some(3), error_event: true, ..Synthetic::default() });
    rig.engine.enqueue(Synthetic { stop_after: Some(3), end: toktally_replay::End::Cut, ..Synthetic::default() });
    assert_error(&rig.send(chat()), 500);
    assert_error(&rig.send(chat()), 502);
    let records = rig.final_records();
    assert_has(&records[0], json!({"outcome": "failed", "status": 500}));
    assert_has(&records[1], json!({"outcome": "failed", "status": 502}));
}

#[test]
fn odd_spellings_of_a_request_are_counted_like_the_plain_one() {
    let mut rig = Rig::start(&[]);
    let events = Synthetic::default().chat_events();
    rig.engine.always(events.into_iter().fold(Script::events(), Script::write));
    let with = |members: &str| format!(r#"{{"model":"tiny-thinker","messages":[],{members}}}"#);
    let plain = with(r#""stream":true"#);
    let odd_members = [
        r#""stream":"yes""#,
        r#""stream":1"#,
        r#""stream":false,"stream":true"#,
        r#""\u0073tream":true,"seed":NaN"#,
        r#""stream":true,"stream_options":null"#,
        r#""stream":true,"stream_options":{"include_usage":false},"return_token_ids":false"#,
    ];
    let mut requests: Vec<_> = odd_members.map(|members| Request::json(CHAT, with(members))).into();
    requests.push(Request::json(CHAT, format!("\u{feff}{plain}")));
    requests.push(Request::json(CHAT, plain.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()));
    let odd_paths =
        ["/v1/chat%2Fcompletions", "/v1/%63hat/completions?x=1", "/invocations", "http://llm/v1/chat/completions"];
    requests.extend(odd_paths.map(|path| Request::json(path, plain.clone())));
    for request in &requests {
        let text = rig.send(request.clone()).text();
        assert!(!text.contains("\"usage\"") && !text.contains("token_ids\":["), "{request:?}: {text}");
    }
    let records = rig.final_records();
    assert_eq!(records.len(), requests.len());
    for (record, received) in records.iter().zip(rig.engine.requests()) {
        let asked = received.text().replace('\0', "");
        assert!(asked.contains(r#""include_usage":true"#) && asked.contains(r#""return_token_ids":true"#), "{asked}");
        assert_has(record, json!({"stream": true, "completion_tokens": 10, "reasoning_tokens": 5, "skipped": null}));
    }
}

#[test]
fn a_body_that_cannot_be_read_passes_whole_and_its_record_says_so() {
    let mut rig = Rig::start(&[]);
    let body = r#"{"stream": true, "messages": [oops"#;
    assert_eq!(rig.send(Request::json(CHAT, body)).status, 400);
    assert_eq!(rig.engine.requests()[0].text(), body);
    assert!(admin(&rig.sidecar, "/metrics").1.contains("unreadable_request"));
    assert_has(&rig.only_record(), json!({"skipped": "unreadable_request", "status": 400}));
}

#[test]
fn strict_refuses_what_it_cannot_count_before_the_engine_has_it() {
    let mut rig = Rig::start(&["--strict"]);
    let long = format!(r#"{{"prompt":"{}" oops}}"#, "a".repeat(8 << 20));
    for request in [Request::json(CHAT, "{oops"), chat().header("content-encoding", "br"), Request::json(CHAT, long)] {
        let answer = rig.send(request);
        assert!((400..500).contains(&answer.status), "{}", answer.status);
        assert_error(&answer, answer.status);
    }
    assert_eq!(reasoning_of(&rig.send(chat())), Some(5));
    assert_eq!(rig.engine.requests().len(), 1);
    assert_eq!(rig.final_records().iter().filter(|record| record["skipped"].is_string()).count(), 3);
}

#[test]
fn an_answer_that_the_client_has_is_in_the_ledger_even_after_a_kill() {
    let mut rig = Rig::start(&[]);
    // The engine never ends the body, so only a record made before `[DONE]` left can be there.
    rig.engine.enqueue(Synthetic { end: toktally_replay::End::Hang, prompt_tokens: 4321, ..Synthetic::default() });
    let mut client = Wire::connect(rig.addr());
    client.post_chat(&chat_body(true)).until("[DONE]");
    rig.sidecar.kill();
    let mut export = std::process::Command::new(BINARY);
    let export =
        export.args(["export", "--format", "jsonl", "--ledger"]).arg(rig.sidecar.ledger_path()).output().unwrap();
    let record = serde_json::from_slice(&export.stdout).unwrap_or_else(|error| panic!("{error}: {export:?}"));
    assert_has(&record, json!({"prompt_tokens": 4321, "outcome": "completed"}));
}

#[test]
fn a_client_that_leaves_after_its_answer_has_one_completed_record() {
    let mut rig = Rig::start(&[]);
    rig.engine.enqueue(Synthetic { end: toktally_replay::End::Hang, ..Synthetic::default() });
    Wire::connect(rig.addr()).post_chat(&chat_body(true)).until("[DONE]");
    assert_has(&rig.only_record(), json!({"outcome": "completed", "usage_source": "engine"}));
}

#[test]
fn the_instance_is_the_host_name_and_the_engines_port_unless_it_is_set() {
    let host = std::process::Command::new("uname").arg("-n").output().unwrap().stdout;
    for (args, name) in [(&[][..], None), (&["--set", "instance=gpu-1"][..], Some("gpu-1"))] {
        let mut rig = Rig::start(args);
        rig.send(chat());
        let default = format!("{}:{}", String::from_utf8_lossy(&host).trim(), rig.engine.port());
        assert_eq!(rig.only_record()["instance"], name.unwrap_or(&default));
    }
}
