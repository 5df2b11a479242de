//! A stream reaches an HTTP/1.1 client past hyper, and any other client through it. Both must get the same.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use http::{HeaderMap, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use toktally_replay::{End, Gate, Script, Synthetic};

use crate::rig::*;
use crate::wire::{Wire, head};

const CASES: u64 = 48;
/// More than the sockets between the sidecar and a client hold.
const FLOOD_BYTES: usize = 12 << 20;

/// A stream that is cut and paused anywhere, with chunk sizes of one to five digits, and with any ending.
fn script(seed: u64) -> Script {
    let mut random = Rng::with_seed(seed);
    // The engine states its times, so that the timings do not depend on our clock.
    let plan = Synthetic { reasoning_tokens: random.u64(1..40), metrics: true, ..Synthetic::default() };
    let mut events = plan.chat_events();
    for _ in 0..3 {
        let size = 1 << random.u32(..17);
        events.insert(random.usize(..events.len()), format!(":{}\n\n", "x".repeat(size)));
    }
    let floods = seed.is_multiple_of(16);
    if floods {
        events.insert(events.len() / 2, format!(":{}\n\n", "y".repeat(999)).repeat(FLOOD_BYTES / 1000));
    }
    let mut rest = Bytes::from(events.concat());
    let end = match seed % 3 {
        0 => End::Clean,
        1 => End::Trailers(vec![("x-sum".into(), seed.to_string())]),
        _ => {
            rest.truncate(random.usize(1..rest.len()));
            End::Cut
        }
    };
    // An engine that cuts a body throws away what it has yet to write, unless it writes raw bytes.
    if floods && matches!(end, End::Cut) {
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
        return Script::raw([format!("{head}\r\n\r\n{:x}\r\n", rest.len()).as_bytes(), &rest].concat());
    }
    let (mut script, longest) = (Script::events().pause(Duration::from_millis(2)), rest.len() / 8 + 1);
    while !rest.is_empty() {
        let piece = rest.split_to((random.usize(..longest) >> random.u32(..8)).clamp(1, rest.len()));
        script = script.write(piece).pause(Duration::from_millis(random.u64(..2)));
    }
    script.end(end)
}

fn request() -> http::Request<Full<Bytes>> {
    let request = http::Request::post(format!("http://llm{CHAT}")).header("host", "llm").header("te", "trailers");
    request.body(chat_body(true).into()).unwrap()
}

/// The body, and the trailers unless it broke off. Reading stops for a while within a flood.
async fn read(response: Response<Incoming>) -> (Vec<u8>, Option<HeaderMap>) {
    let (mut body, mut bytes, mut trailers) = (response.into_body(), Vec::new(), HeaderMap::new());
    while let Some(frame) = body.frame().await {
        match frame.map(|frame| frame.into_data()) {
            Ok(Ok(data)) => {
                if (bytes.len()..bytes.len() + data.len()).contains(&(1 << 20)) {
                    tokio::time::sleep(Duration::from_millis(700)).await;
                }
                bytes.extend(data);
            }
            Ok(Err(frame)) => trailers = frame.into_trailers().unwrap(),
            Err(_) => return (bytes, None),
        }
    }
    (bytes, Some(trailers))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_gives_the_same_bytes_ending_and_counts_on_both_paths() {
    let mut rig = tokio::task::block_in_place(|| Rig::start(&[]));
    let socket = async || TokioIo::new(TcpStream::connect(rig.addr()).await.unwrap());
    let (mut general, connection) = http2::handshake(TokioExecutor::new(), socket().await).await.unwrap();
    tokio::spawn(connection);
    let mut kept = None;
    for seed in 0..CASES {
        let mut fast = match kept.take() {
            Some(fast) => fast,
            None => {
                let (fast, connection) = http1::handshake(socket().await).await.unwrap();
                tokio::spawn(connection);
                fast
            }
        };
        rig.engine.enqueue(script(seed));
        let expected = read(general.send_request(request()).await.unwrap()).await;
        rig.engine.enqueue(script(seed));
        fast.ready().await.unwrap();
        let (bytes, trailers) = read(fast.send_request(request()).await.unwrap()).await;
        assert!(bytes == expected.0, "seed {seed}: {} bytes in place of {}", bytes.len(), expected.0.len());
        assert_eq!(trailers, expected.1, "seed {seed}");
        assert_eq!(trailers.as_ref().map(HeaderMap::len), [Some(0), Some(1), None][seed as usize % 3], "seed {seed}");
        kept = trailers.map(|_| fast);
    }
    let records = tokio::task::block_in_place(|| rig.final_records());
    assert_eq!(records.len() as u64, 2 * CASES);
    for [general, fast] in records.as_chunks().0 {
        for key in ["outcome", "prompt_tokens", "completion_tokens", "reasoning_tokens", "usage_source", "skipped"] {
            assert_eq!(fast[key], general[key], "{key} of {fast}");
        }
    }
}

/// The two paths differ in one thing on the wire: hyper writes a chunk's size in capitals.
#[test]
fn an_event_that_had_to_be_waited_for_is_written_directly() {
    let rig = Rig::start(&[]);
    let event = format!(":{}\n\n", "x".repeat(0xAB - 3));
    let gates = [Gate::default(), Gate::default()];
    let paced = gates.iter().fold(Script::events(), |script, gate| script.wait(gate).write(event.clone()));
    rig.engine.enqueue(paced.end(End::Hang));
    let mut client = Wire::connect(rig.addr());
    client.post_chat(&chat_body(true)).head();
    for gate in &gates {
        gate.open();
        assert_eq!(client.until("\n\n\r\n"), format!("ab\r\n{event}\r\n"));
    }
    // A body that is no event stream goes through hyper, which shows that the letters tell the paths apart.
    rig.engine.enqueue(Script::new(200).write(event.clone()).end(End::Hang));
    assert!(Wire::connect(rig.addr()).send(head("/file", 0)).until(":xxx").ends_with("\r\nAB\r\n:xxx"));
}

#[test]
fn a_stream_that_is_not_sent_in_chunks_gets_no_directly_written_chunk() {
    let rig = Rig::start(&[]);
    let old = head("/events", 0).replace("HTTP/1.1", "HTTP/1.0");
    for (request, script) in
        [(old, Script::events()), (head("/events", 0), Script::events().header("content-length", "12"))]
    {
        let gates = [Gate::default(), Gate::default()];
        rig.engine.enqueue(script.wait(&gates[0]).write(":one\n\n").wait(&gates[1]).write(":two\n\n"));
        let mut client = Wire::connect(rig.addr());
        client.send(request).head();
        for (gate, event) in gates.iter().zip([":one\n\n", ":two\n\n"]) {
            gate.open();
            assert_eq!(client.until(event), event);
        }
    }
}

#[test]
fn a_request_that_is_sent_behind_a_stream_is_answered_after_it() {
    let mut rig = Rig::start(&[]);
    rig.engine.enqueue(Synthetic { gap_ms: 5.0, ..Synthetic::default() });
    let mut client = Wire::connect(rig.addr());
    client.post_chat(&chat_body(true)).until(" quick");
    assert!(client.post_chat(&chat_body(false)).until("HTTP/1.1 200").ends_with("[DONE]\n\n\r\n0\r\n\r\nHTTP/1.1 200"));
    client.until(r#""reasoning_tokens":5"#);
    assert_eq!(rig.final_records().len(), 2);
}
