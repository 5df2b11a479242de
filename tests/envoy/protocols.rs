//! HTTP/1.1 and HTTP/2 on both sides, lengths and trailers.

use serde_json::{Value, json};
use toktally_replay::{Answer, End, Request, Script, Synthetic};
use toktally_testkit::{json_lines, wait_for};

use crate::client::Client;
use crate::rig::{Rig, VIA_HTTP2, assert_has, chat, counted, vllm};

fn trailers() -> End {
    End::Trailers(vec![("x-sum".into(), "7".into())])
}

/// A whole reply with ids, of which the first five are a thought.
pub(crate) fn whole_reply(content: &str, prompt_tokens: usize) -> String {
    let ids = [49152, 1, 2, 3, 4, 5, 49153, 6, 7, 8];
    let choice = json!({"index": 0, "message": {"content": content}, "finish_reason": "stop", "token_ids": ids});
    let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 10, "total_tokens": prompt_tokens + 10});
    json!({"choices": [choice], "prompt_token_ids": vec![12345; prompt_tokens], "usage": usage}).to_string()
}

/// The whole reply arrived with the count added and the ids hidden.
#[track_caller]
pub(crate) fn assert_rewritten(answer: &Answer, content: &str) {
    assert!(answer.complete && answer.status == 200, "status {}, complete: {}", answer.status, answer.complete);
    let reply: Value = serde_json::from_slice(&answer.body).unwrap();
    assert!(reply["choices"][0]["message"]["content"] == content, "the content changed");
    assert!(reply["choices"][0]["token_ids"].is_null() && reply["prompt_token_ids"].is_null(), "ids show");
    assert_eq!(reply["usage"]["completion_tokens_details"]["reasoning_tokens"], 5);
    assert_eq!(reply["timings"]["predicted_n"], 10);
}

#[test]
fn fault_34_35_38_bodies_grow_and_shrink_in_every_pair_of_http_versions() {
    let rig = Rig::start([vllm(json!({}))]);
    let padding = "word ".repeat(8000);
    for (client_http2, engine_http2) in [(false, false), (false, true), (true, false), (true, true)] {
        let send = |case: &str, fields: Value, reply: Option<Script>| {
            let id = format!("{case}-{client_http2}-{engine_http2}");
            let request = chat(&id, fields).header("accept-encoding", "gzip");
            let request = if engine_http2 { request.header(VIA_HTTP2, "1") } else { request };
            reply.into_iter().for_each(|reply| rig.engine.on(&id, reply));
            let (answer, _) = Client { http2: client_http2, ..Client::default() }.send(&request, rig.envoy.addr());
            let received = rig.engine.request(&id).unwrap();
            assert_eq!(received.version == http::Version::HTTP_2, engine_http2);
            assert_eq!(received.header("accept-encoding"), Some("identity"));
            assert_has(&received.json(), &json!({"user": padding, "return_token_ids": true}));
            (answer, rig.envoy.record(&id))
        };

        // Hiding 18 ids makes a reply longer, and hiding 5,000 makes it shorter.
        for prompt_tokens in [18, 5000] {
            let reply = Script::json(200, whole_reply("Hello", prompt_tokens));
            let (answer, record) = send(&format!("whole-{prompt_tokens}"), json!({"user": padding}), Some(reply));
            assert_rewritten(&answer, "Hello");
            assert_has(&record, &json!({"prompt_tokens": prompt_tokens, "reasoning_tokens": 5}));
        }

        let (answer, record) = send("stream", json!({"user": padding, "stream": true}), None);
        let unproxied = chat("direct", json!({"stream": true})).send(rig.engine.addr()).unwrap();
        assert_eq!((answer.text(), answer.complete), (unproxied.text(), true));
        assert_has(&record, &counted());
    }
}

#[test]
fn fault_39_trailers_lose_no_bytes() {
    let rig = Rig::start([vllm(json!({}))]);
    let send = |request: Request, chunked: bool| {
        let client = Client { http2: true, trailers: true, chunked, ..Client::default() };
        let (answer, trailers) = client.send(&request.clone().header(VIA_HTTP2, "1"), rig.envoy.addr());
        assert_eq!(trailers.expect("no trailers")["x-sum"], "7");
        let id = &request.headers["x-request-id"];
        let received = rig.engine.request(id).unwrap();
        assert!(received.trailers.is_some());
        (answer, received, rig.envoy.record(id))
    };
    let json_head = |status| Script::new(status).header("content-type", "application/json");

    let mut start = whole_reply("Hello", 18);
    let end = start.split_off(100);
    rig.engine.enqueue(json_head(200).write(start).write(end + "\n").end(trailers()));
    let (answer, received, record) = send(chat("whole", json!({})), true);
    assert_eq!(received.json()["return_token_ids"], true);
    assert_rewritten(&answer, "Hello");
    assert!(answer.body.ends_with(b"}\n"));
    assert_has(&record, &counted());

    let unproxied = chat("direct", json!({"stream": true})).send(rig.engine.addr()).unwrap().text();
    rig.engine.enqueue(Synthetic { end: trailers(), ..Synthetic::default() });
    let (answer, _, record) = send(chat("stream", json!({"stream": true})), true);
    assert_eq!(answer.text(), unproxied);
    assert_has(&record, &counted());

    let events = Synthetic::default().chat_events().concat();
    rig.engine.enqueue(Script::events().write(events.trim_end().to_owned()).end(trailers()));
    let (answer, _, record) = send(chat("no-blank-line", json!({"stream": true})), true);
    assert_eq!(answer.text(), unproxied.trim_end());
    assert_has(&record, &counted());

    // Where the JSON never ends, only the length can say that the body has.
    let (request, reply) = (r#"{"model":"m","stream":tr"#, r#"{"choices":[],"usage":{"prompt_to"#);
    rig.engine.enqueue(Script::json(200, reply).end(trailers()));
    let (answer, received, _) =
        send(Request::json("/v1/chat/completions", request).header("x-request-id", "cut"), false);
    assert_eq!((received.text().as_str(), answer.text().as_str()), (request, reply));
}

#[test]
fn filter_state_has_each_count_and_other_routes_pass_untouched() {
    let rig = Rig::start([vllm(json!({}))]);
    let logged = |id: &str| {
        wait_for(id, || json_lines(&rig.envoy.access_log_path()).into_iter().find(|line| line["request_id"] == id))
    };

    rig.engine.enqueue(Synthetic { cached_tokens: Some(16), ..Synthetic::default() });
    chat("metered", json!({})).send(rig.envoy.addr()).unwrap();
    let counts = json!({"prompt": "18", "cached": "16", "completion": "10", "reasoning": "5", "total": "28"});
    assert_has(&logged("metered"), &counts);

    let body = whole_reply("Hello", 18).replace("usage", "sizes");
    rig.engine.enqueue(Script::json(200, body.clone()));
    let request = Request::json("/v1/files", r#"{"stream":true}"#).header("accept-encoding", "br");
    let answer = request.header("x-request-id", "other").send(rig.envoy.addr()).unwrap();
    let received = rig.engine.request("other").unwrap();
    assert_eq!(received.text(), r#"{"stream":true}"#);
    assert_eq!((received.header("content-length"), received.header("accept-encoding")), (Some("15"), Some("br")));
    assert_eq!(answer.headers["content-length"], body.len().to_string());
    assert_eq!(answer.text(), body);
    assert_has(&logged("other"), &json!({"toktally": null, "total": "0"}));

    // Records made in one millisecond, by VMs that started alike, still differ in their random part.
    let ids: std::collections::BTreeSet<String> = (0..20)
        .map(|n| format!("id-{n}"))
        .inspect(|id| drop(chat(id, json!({})).send(rig.envoy.addr()).unwrap()))
        .map(|id| rig.envoy.record(&id)["id"].as_str().unwrap()[19..].to_owned())
        .collect();
    assert_eq!(ids.len(), 20);
}
