//! The limits on heads, connections and time, with the sidecar's memory capped.

use std::io::Write;
use std::net::TcpListener;

use serde_json::json;
use toktally_replay::{Gate, Request, Script, Synthetic};
use toktally_testkit::{Sidecar, wait_until};

use crate::rig::*;
use crate::wire::{BareEngine, Wire, head};

#[test]
fn a_head_past_max_header_bytes_gets_a_431() {
    let rig = Rig::capped(&["--max-header-bytes", "16KiB"]);
    assert_eq!(rig.send(chat().header("x-big", &"a".repeat(15_000))).status, 200);
    let mut client = Wire::connect(rig.addr());
    client.send(format!("GET /a HTTP/1.1\r\nhost: llm\r\nx-big: {}\r\n\r\n", "a".repeat(17_000)));
    assert!(client.head().starts_with("HTTP/1.1 431"));
    assert_eq!(rig.engine.requests().len(), 1);
}

#[test]
fn an_endless_head_or_too_many_headers_are_refused_and_harm_no_later_request() {
    let rig = Rig::capped(&[]);
    let (mut endless, block) = (Wire::connect(rig.addr()), vec![b'a'; 1 << 20]);
    endless.send("GET /a HTTP/1.1\r\nx-big: ");
    assert!((0..100).any(|_| endless.socket.write_all(&block).is_err()));

    let headers = |count| "x-many: 1\r\n".repeat(count);
    for (count, status) in [(100, "HTTP/1.1 200"), (101, "HTTP/1.1 431")] {
        let request = format!("GET /health HTTP/1.1\r\nhost: llm\r\n{}\r\n", headers(count - 1));
        assert!(Wire::connect(rig.addr()).send(request).head().starts_with(status), "{count}");
    }
    rig.engine.enqueue(Script::raw(format!("HTTP/1.1 200 OK\r\n{}\r\n", headers(257))));
    assert_error(&rig.send(chat()), 502);
    assert_eq!(reasoning_of(&rig.send(chat())), Some(5));
}

/// vLLM's reply to `encoding_format: "bytes"`, whose usage is in a header that grows with the inputs.
fn embeddings_as_bytes(inputs: usize) -> (String, Script) {
    let item =
        json!({"index": 0, "embed_dtype": "float32", "endianness": "native", "start": 0, "end": 4, "shape": [1]});
    let metadata = json!({"data": vec![item; inputs], "usage": {"prompt_tokens": 77, "total_tokens": 77}}).to_string();
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/octet-stream\r\ncontent-length: 4";
    (metadata.clone(), Script::raw(format!("{head}\r\nmetadata: {metadata}\r\n\r\nabcd")))
}

#[test]
fn a_response_header_of_megabytes_passes_and_is_counted() {
    let mut rig = Rig::capped(&[]);
    let (metadata, script) = embeddings_as_bytes(30_000);
    rig.engine.enqueue(script);
    let body = r#"{"input":["a"],"encoding_format":"bytes"}"#;
    let mut client = Wire::connect(rig.addr());
    assert!(client.send(head("/v1/embeddings", body.len()) + body).until("\r\n\r\nabcd").contains(&metadata));
    assert_has(&rig.only_record(), json!({"prompt_tokens": 77, "outcome": "completed"}));
}

#[test]
fn a_response_head_past_its_limit_gives_a_502_that_names_the_limit() {
    let rig = Rig::capped(&["--max-response-header-bytes", "8192"]);
    for inputs in [100, 30_000] {
        rig.engine.enqueue(embeddings_as_bytes(inputs).1);
        let answer = rig.send(Request::json("/v1/embeddings", "{}"));
        assert_error(&answer, 502);
        assert!(answer.text().contains("max_response_header_bytes"));
    }
}

#[test]
fn a_connection_past_max_connections_gets_a_503_until_one_closes() {
    let rig = Rig::capped(&["--max-connections", "2"]);
    let mut held = vec![Wire::connect(rig.addr()), Wire::connect(rig.addr())];
    let refused = Wire::connect(rig.addr()).post_chat(&chat_body(false)).rest();
    assert!(refused.starts_with("HTTP/1.1 503") && refused.contains("max_connections"), "{refused}");
    held[0].post_chat(&chat_body(false)).until(r#""reasoning_tokens":5"#);
    held.pop();
    wait_until("room", || chat().send(rig.addr()).is_ok_and(|answer| answer.status == 200));
}

#[test]
fn streams_up_to_max_connections_finish_while_a_crowd_is_refused() {
    let mut rig = Rig::capped(&["--max-connections", "150"]);
    let gate = Gate::default();
    rig.engine.always(Script::events().wait(&gate).write(Synthetic::default().chat_events().concat()));
    let mut admitted: Vec<_> = (0..150).map(|_| Wire::connect(rig.addr())).collect();
    for client in &mut admitted {
        assert!(client.post_chat(&chat_body(true)).head().starts_with("HTTP/1.1 200"));
    }
    for _ in 0..500 {
        assert!(Wire::connect(rig.addr()).head().starts_with("HTTP/1.1 503"));
    }
    gate.open();
    for client in &mut admitted {
        client.until("[DONE]");
    }
    assert_eq!(rig.final_records().iter().filter(|record| record["reasoning_tokens"] == 5).count(), 150);
}

#[test]
fn a_client_that_never_finishes_its_head_is_disconnected() {
    let rig = Rig::capped(&["--request-timeout", "300ms"]);
    for start in ["", "PRI * HT", "POST /v1/chat/completions HTTP/1.1\r\nhost:"] {
        assert_eq!(Wire::connect(rig.addr()).send(start).rest(), "");
    }
}

#[test]
fn a_client_that_never_finishes_its_body_gets_a_408_and_a_record() {
    let mut rig = Rig::capped(&["--request-timeout", "2s"]);
    let mut clients = [500, 50 << 20].map(|length| {
        let mut client = Wire::connect(rig.addr());
        client.send(head(CHAT, length) + "{");
        client
    });
    for client in &mut clients {
        assert!(client.until("request_timeout").starts_with("HTTP/1.1 408"));
    }
    drop(clients);
    assert_eq!(rig.engine.requests().len(), 0);
    assert_eq!(rig.final_records().iter().filter(|record| record["status"] == 408).count(), 2);
}

#[test]
fn an_engine_that_never_reads_a_request_gives_a_502() {
    let (engine, sidecar) = BareEngine::with_sidecar(&["--request-timeout", "2s"]);
    let to = sidecar.addr();
    let client = std::thread::spawn(move || Request::json("/upload", vec![b' '; 64 << 20]).send(to).unwrap());
    let _stalled = engine.accept("/upload");
    let answer = client.join().unwrap();
    assert_error(&answer, 502);
    assert!(answer.text().contains("request_timeout"), "{}", answer.text());
}

#[test]
fn an_engine_that_never_shakes_hands_gives_a_502_that_names_connect_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let certificate = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&certificate, rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap().cert.pem()).unwrap();
    let sidecar = Sidecar::builder(BINARY, &format!("https://{}", silent.local_addr().unwrap()));
    let sidecar = sidecar.env("TOKTALLY_UPSTREAM_CA", certificate.path()).args(["--connect-timeout", "200ms"]);
    let sidecar = sidecar.unready().start();
    let answer = chat().send(sidecar.addr()).unwrap();
    assert_error(&answer, 502);
    assert!(answer.text().contains("connect_timeout"), "{}", answer.text());
    assert_has(&sidecar.wait_for_records(1)[0], json!({"status": 502, "outcome": "failed"}));
}
