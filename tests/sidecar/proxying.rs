//! What any reverse proxy must get right.

use std::time::Duration;

use serde_json::json;
use toktally_replay::{End, Engine, Gate, Identity, Request, Script};
use toktally_testkit::Sidecar;

use crate::rig::*;
use crate::wire::{BareEngine, Wire, head};

#[test]
fn other_routes_pass_untouched_and_leave_no_record() {
    let mut rig = Rig::start(&[]);
    let script = Script::json(418, r#"{"usage": {"prompt_tokens":1}}"#).header("content-encoding", "br");
    rig.engine.enqueue(script.header("set-cookie", "a=1").header("set-cookie", "b=2"));
    let answer =
        rig.send(Request::json("/v1/load%5Flora?a=%20&b", r#"{"stream": true}"#).header("accept-encoding", "br"));

    let received = &rig.engine.requests()[0];
    assert_eq!((received.path.as_str(), received.text().as_str()), ("/v1/load%5Flora?a=%20&b", r#"{"stream": true}"#));
    assert_eq!(received.header("accept-encoding"), Some("br"));
    assert_eq!((answer.status, answer.text().as_str()), (418, r#"{"usage": {"prompt_tokens":1}}"#));
    assert_eq!(
        (&answer.headers["content-length"], &answer.headers["content-encoding"]),
        (&30.into(), &"br".parse().unwrap())
    );
    assert_eq!(answer.headers.get_all("set-cookie").iter().count(), 2);
    assert_eq!(rig.final_records().len(), 0);
}

#[test]
fn a_base_path_comes_before_every_route() {
    let engine = Engine::start_as(Identity { base_path: "/llm".into(), ..Identity::vllm() }).unwrap();
    let sidecar = Sidecar::start(BINARY, &format!("{}/llm/v1/", engine.addr()), &[]);
    assert_eq!(reasoning_of(&chat().send(sidecar.addr()).unwrap()), Some(5));
    assert_eq!(engine.requests()[0].path, "/llm/v1/chat/completions");
}

#[test]
fn no_path_leaves_the_base_path() {
    let engine = Engine::start_as(Identity { base_path: "/llm".into(), ..Identity::vllm() }).unwrap();
    let sidecar = Sidecar::start(BINARY, &format!("{}/llm", engine.addr()), &[]);
    for path in ["/../admin", "/%2e%2e/admin", "/a/..%2F..%2Fadmin", "/..;/admin"] {
        let answer = Wire::connect(sidecar.addr()).send(head(path, 0)).until("}}");
        assert!(answer.starts_with("HTTP/1.1 400") && answer.contains("`..`"), "{answer}");
    }
    assert_eq!(engine.requests().len(), 0);
    Request::get("/files?from=/../a").send(sidecar.addr()).unwrap();
    assert_eq!(engine.requests()[0].path, "/llm/files?from=/../a");
}

#[test]
fn hop_by_hop_headers_stop_here_in_both_directions() {
    let rig = Rig::start(&[]);
    let hops = [("connection", "x-hop"), ("x-hop", "1"), ("keep-alive", "timeout=5"), ("proxy-connection", "close")];
    let script = hops.iter().fold(Script::json(200, "{}"), |script, (name, value)| script.header(name, value));
    rig.engine.enqueue(script.header("x-kept", "2"));
    let request = hops.iter().fold(chat(), |request, (name, value)| request.header(name, value));
    let answer = rig.send(request.header("proxy-authorization", "Basic x").header("authorization", "Bearer k"));

    let received = &rig.engine.requests()[0];
    for name in hops.map(|(name, _)| name).into_iter().chain(["proxy-authorization"]) {
        assert!(received.header(name).is_none() && !answer.headers.contains_key(name), "{name}");
    }
    assert_eq!(received.header("authorization"), Some("Bearer k"));
    assert_eq!(received.header("host"), Some(rig.engine.addr().to_string().as_str()));
    assert_eq!(answer.headers["x-kept"], "2");
}

#[test]
fn a_redirect_to_the_engine_leads_back_through_the_sidecar() {
    let rig = Rig::start(&[]);
    rig.engine.enqueue(Script::new(307).header("location", &format!("{}{CHAT}", rig.engine.url())));
    assert_eq!(rig.send(Request::json("/v1/chat/completions/", "{}")).headers["location"], CHAT);
}

#[test]
fn bodiless_responses_keep_their_headers_and_the_connection() {
    let rig = Rig::start(&[]);
    rig.engine.enqueue(Script::json(200, "12345"));
    rig.engine.enqueue(Script::new(204));
    let mut client = Wire::connect(rig.addr());
    assert!(client.send("HEAD /a HTTP/1.1\r\nhost: llm\r\n\r\n").head().contains("content-length: 5\r\n"));
    assert!(client.send("DELETE /a HTTP/1.1\r\nhost: llm\r\n\r\n").head().starts_with("HTTP/1.1 204"));
    assert!(client.post_chat(&chat_body(false)).head().starts_with("HTTP/1.1 200"));
    let requests = rig.engine.requests();
    assert!(requests[1].header("content-length").is_none() && requests[1].header("transfer-encoding").is_none());
}

#[test]
fn each_event_arrives_before_the_next_is_written_however_long_that_takes() {
    let rig = Rig::start(&["--request-timeout", "2s"]);
    let gates = [Gate::default(), Gate::default()];
    let event = |word| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": word}}]}));
    let script = Script::events().wait(&gates[0]).write(event("one")).wait(&gates[1]).pause(Duration::from_secs(5));
    rig.engine.enqueue(script.write(event("two")));
    let mut client = Wire::connect(rig.addr());
    assert!(client.post_chat(&chat_body(true)).head().contains("text/event-stream"));
    for (gate, word) in gates.iter().zip(["one", "two"]) {
        gate.open();
        client.until(&event(word));
    }
    client.until("0\r\n\r\n");
}

#[test]
fn trailers_pass_in_both_directions() {
    let rig = Rig::start(&[]);
    let script = Script::new(200).header("content-type", "application/json").write(r#"{"choices":[]}"#);
    rig.engine.enqueue(script.end(End::Trailers(vec![("x-sum".into(), "7".into())])));
    let body = chat_body(true);
    let mut client = Wire::connect(rig.addr());
    client.send(format!("POST {CHAT} HTTP/1.1\r\nhost: llm\r\nte: trailers\r\ntransfer-encoding: chunked\r\n\r\n"));
    client.send(format!("{:x}\r\n{body}\r\n0\r\nx-digest: 9\r\n\r\n", body.len()));
    assert!(client.until("\r\n0\r\nx-sum: 7\r\n\r\n").contains(r#"{"choices":[]"#));
    let received = &rig.engine.requests()[0];
    assert_eq!(received.trailers.as_ref().unwrap()["x-digest"], "9");
    assert_eq!(received.json()["return_token_ids"], true);
}

#[test]
fn continue_pipelining_and_http_1_0_all_work() {
    let mut rig = Rig::start(&[]);
    let body = chat_body(false);
    let mut client = Wire::connect(rig.addr());
    client.send(head(CHAT, body.len()).replace("host:", "expect: 100-continue\r\nhost:"));
    assert!(client.head().starts_with("HTTP/1.1 100"));
    let old = head(CHAT, chat_body(true).len()).replace("HTTP/1.1", "HTTP/1.0") + &chat_body(true);
    let answers = client.send(format!("{body}{}{body}{old}", head(CHAT, body.len()))).rest();
    assert_eq!(answers.matches(r#""reasoning_tokens":5"#).count(), 3, "{answers}");
    assert!(answers.ends_with("data: [DONE]\n\n"));
    assert_eq!(rig.final_records().len(), 3);
}

#[test]
fn connections_to_the_engine_are_reused_but_never_near_five_idle_seconds() {
    let rig = Rig::start(&["--workers", "1"]);
    for _ in 0..10 {
        rig.send(stream());
    }
    std::thread::sleep(Duration::from_secs(4));
    rig.send(chat());
    let mut connections: Vec<_> = rig.engine.requests().iter().map(|request| request.connection).collect();
    let after_idling = connections.pop().unwrap();
    connections.dedup();
    assert!(connections.len() < 10 && !connections.contains(&after_idling), "{connections:?} {after_idling}");
}

#[test]
fn an_idle_connection_is_closed_without_waiting_for_a_request() {
    let (engine, sidecar) = BareEngine::with_sidecar(&["--pool-idle-timeout", "100ms"]);
    let mut client = Wire::connect(sidecar.addr());
    client.send("GET /a HTTP/1.1\r\nhost: llm\r\n\r\n");
    let (mut upstream, _) = engine.accept("/a");
    assert_eq!(upstream.send("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").rest(), "");
}

#[test]
fn a_websocket_is_tunnelled_with_its_early_bytes() {
    let (engine, sidecar) = BareEngine::with_sidecar(&[]);
    let mut client = Wire::connect(sidecar.addr());
    client.send("GET /v1/realtime HTTP/1.1\r\nhost: llm\r\nconnection: Upgrade\r\nupgrade: websocket\r\nsec-websocket-key: k\r\n\r\n");
    let (mut upstream, head) = engine.accept("/v1/realtime");
    for line in ["connection: upgrade\r\n", "upgrade: websocket\r\n", "sec-websocket-key: k\r\n"] {
        assert!(head.contains(line), "{head}");
    }
    upstream.send("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nhello");
    let head = client.head();
    assert!(head.starts_with("HTTP/1.1 101") && head.contains("upgrade: websocket"), "{head}");
    assert_eq!(client.until("hello"), "hello");
    client.send("ping");
    assert_eq!(upstream.until("ping"), "ping");
    upstream.send("pong");
    drop(upstream);
    assert_eq!(client.rest(), "pong");
}

#[test]
fn an_offer_of_h2c_is_declined_and_the_request_is_metered() {
    let mut rig = Rig::start(&[]);
    let offer = |request: Request| request.header("connection", "Upgrade, HTTP2-Settings").header("upgrade", "h2c");
    assert_eq!(reasoning_of(&rig.send(offer(chat()).header("http2-settings", "AA"))), Some(5));
    rig.send(offer(Request::get("/a")));
    assert!(rig.engine.requests().iter().all(|request| request.header("upgrade").is_none()));
    assert_has(&rig.only_record(), json!({"completion_tokens": 10}));
}

#[test]
fn an_audio_upload_reaches_the_engine_as_it_comes() {
    let (engine, sidecar) = BareEngine::with_sidecar(&[]);
    let mut client = Wire::connect(sidecar.addr());
    client
        .send(head("/v1/audio/transcriptions", 100_000).replace("application/json", "multipart/form-data; boundary=b"));
    client
        .send("--b\r\ncontent-disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\nRIFF")
        .send([b'.'; 999]);
    engine.accept("/v1/audio").0.until("RIFF");
}

#[test]
fn a_refusal_in_the_middle_of_an_upload_reaches_the_client() {
    let (engine, sidecar) = BareEngine::with_sidecar(&[]);
    let to = sidecar.addr();
    let client = std::thread::spawn(move || {
        let body = vec![b' '; 20 << 20];
        Wire::connect(to).send(head("/v1/embeddings", body.len())).send(body).until("too big")
    });
    engine.accept("/v1/embeddings").0.send("HTTP/1.1 413 Too Large\r\ncontent-length: 7\r\n\r\ntoo big");
    assert!(client.join().unwrap().starts_with("HTTP/1.1 413"));
    assert_has(&sidecar.wait_for_records(1)[0], json!({"status": 413, "outcome": "failed"}));
}

#[test]
fn interim_responses_are_passed_over_and_a_body_may_end_with_its_connection() {
    let rig = Rig::start(&[]);
    rig.engine
        .enqueue(Script::raw("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\nall"));
    let answer = rig.send(Request::get("/a"));
    assert_eq!((answer.status, answer.text().as_str(), answer.complete), (200, "all", true));
}

#[test]
fn it_is_not_a_forward_proxy() {
    let rig = Rig::start(&[]);
    let other = Engine::start().unwrap();
    let connect = format!("CONNECT {0} HTTP/1.1\r\nhost: {0}\r\n\r\n", other.addr());
    assert!(Wire::connect(rig.addr()).send(connect).head().starts_with("HTTP/1.1 400"));
    Wire::connect(rig.addr()).send(format!("GET {}/a HTTP/1.1\r\nhost: {}\r\n\r\n", other.url(), other.addr())).head();
    assert_eq!((rig.engine.requests()[0].path.as_str(), other.requests().len()), ("/a", 0));
}
