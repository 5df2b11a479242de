//! Large bodies through small buffers, the caps on held bytes, and buffers that other filters fill.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use toktally_replay::{Gate, Script, Synthetic};
use toktally_testkit::{PATIENCE, memory_kib, wait_until};

use crate::client::Client;
use crate::protocols::{assert_rewritten, whole_reply};
use crate::rig::{BUFFER_BYTES, Rig, VIA_HTTP2, assert_has, chat, counted, filter, lua, vllm};

const MB: usize = 1_000_000;

fn resident_bytes(rig: &Rig) -> usize {
    memory_kib(rig.envoy.process.pid(), "VmRSS").unwrap() as usize * 1024
}

#[test]
fn fault_36_37_a_20_mb_request_and_a_10_mb_response_pass_32_kib_buffers() {
    let rig = Rig::start([vllm(json!({}))]);
    let (image, content) = ("A".repeat(20 * MB), "b".repeat(10 * MB));
    for http2 in [false, true] {
        let id = format!("large-{http2}");
        rig.engine.on(&id, Script::json(200, whole_reply(&content, 18)));
        let request = chat(&id, json!({"image": image}));
        let request = if http2 { request.header(VIA_HTTP2, "1") } else { request };
        let (answer, _) = Client { http2, ..Client::default() }.send(&request, rig.envoy.addr());
        assert_rewritten(&answer, &content);
        let received = rig.engine.request(&id).unwrap().json();
        assert!(received["image"] == image && received["return_token_ids"] == true);
        assert_has(&rig.envoy.record(&id), &counted());
    }
}

/// A stream whose first event has a prompt of `prompt_tokens` ids, and stops at `gate` just before that event's end.
fn long_prompt(prompt_tokens: u64, gate: &Gate) -> Script {
    let mut start = Synthetic { prompt_tokens, ..Synthetic::default() }.chat_events().concat();
    let rest = start.split_off(start.find("\"prompt_text\"").unwrap());
    Script::events().write(start).wait(gate).write(rest)
}

#[test]
fn past_a_cap_on_held_bytes_traffic_flows_ids_stay_hidden_and_the_record_says_why() {
    let limits = [json!({"held_bytes_per_request": 65536}), json!({"held_bytes_total": 65536})];
    let rig = Rig::start(limits.map(|limits| vllm(json!({"limits": limits}))));
    let content = "c".repeat(MB);
    for (listener, reason) in rig.listeners.iter().zip(["too_large", "memory_full"]) {
        let mut events = Synthetic::default().chat_events();
        events[2] = events[2].replace(" quick", &content);
        rig.engine.enqueue(Script::events().write(events.concat()));
        let answer = chat(reason, json!({"stream": true})).send(*listener).unwrap();
        let text = answer.text();
        assert!(answer.complete && text.contains(&content) && text.ends_with("data: [DONE]\n\n"));
        assert!(!text.contains("token_ids\":[") && !text.contains("\"usage\":{"), "what the filter asked for shows");
        assert_has(&rig.envoy.record(reason), &json!({"outcome": "completed", "skipped": reason}));

        // What was held has been given back.
        let id = format!("after-{reason}");
        chat(&id, json!({"stream": true})).send(*listener).unwrap();
        assert_has(&rig.envoy.record(&id), &counted());
    }
}

#[test]
fn million_token_prompts_and_a_reader_that_stalls_do_not_grow_envoy() {
    let rig = Rig::start([vllm(json!({}))]);
    rig.engine.forget_requests();
    let before = resident_bytes(&rig);

    // 16 prompts of 6 MB are open at once.
    let gate = Gate::default();
    rig.engine.always(long_prompt(1_000_000, &gate));
    std::thread::scope(|scope| {
        for n in 0..16 {
            let (request, to) = (chat(&format!("prompt-{n}"), json!({"stream": true})), rig.envoy.addr());
            scope.spawn(move || assert!(Client::default().send(&request, to).0.body.len() < 10_000));
        }
        wait_until("all streams to be open", || rig.engine.totals().open == 16);
        gate.open();
    });
    assert_has(&rig.envoy.record("prompt-15"), &json!({"prompt_tokens": 1_000_000, "reasoning_tokens": 5}));

    // The whole answer would be 250 MB.
    rig.engine.always(Synthetic { answer_tokens: 1_000_000, events_per_write: 100, ..Synthetic::default() });
    let body = r#"{"stream":true}"#;
    let head = "POST /v1/chat/completions HTTP/1.1\r\nhost: llm\r\nx-request-id: stalled\r\ncontent-length: 15";
    let mut socket = TcpStream::connect(rig.envoy.addr()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(socket, "{head}\r\n\r\n{body}").unwrap();
    socket.read_exact(&mut [0; 1000]).unwrap();
    wait_until("the engine to be held up", || {
        let sent = rig.engine.totals().completion_tokens;
        std::thread::sleep(Duration::from_millis(300));
        sent == rig.engine.totals().completion_tokens
    });
    assert!(rig.engine.totals().completion_tokens < 500_000, "the reader did not slow the engine");
    let growth = resident_bytes(&rig).saturating_sub(before);
    assert!(growth < 48 * MB, "Envoy grew by {growth} bytes");
    drop(socket);
    let record = rig.envoy.record("stalled");
    assert_has(&record, &json!({"outcome": "aborted", "usage_source": "token_ids", "prompt_tokens": 18}));
    assert!(record["completion_tokens"].as_u64() > Some(0));
}

/// With the SDK's own body callbacks, the first of these requests that outgrows the buffer kills Envoy.
#[test]
fn outgrowing_another_filters_buffer_ends_only_that_stream() {
    let ours = || filter(&vllm(json!({})).to_string());
    let response_buffer = || lua("function envoy_on_response(handle) handle:body() end");
    let request_buffer = lua("function envoy_on_request(handle) handle:body() end");
    let mut rig = Rig::with_chains([
        vec![ours(), response_buffer()],
        vec![request_buffer, ours()],
        vec![response_buffer(), ours()],
    ]);
    let gate = Gate::default();
    rig.engine.on("bystander", long_prompt(18, &gate));
    let (bystander, to) = (chat("bystander", json!({"stream": true})), rig.listeners[1]);
    let bystander = std::thread::spawn(move || Client::default().send(&bystander, to).0);
    rig.engine.wait_for_requests(1);

    let reply_of = |size: usize| whole_reply(&"d".repeat(size - whole_reply("", 18).len()), 18);
    for round in 0..8 {
        let id = format!("response-{round}");
        rig.engine.on(&id, Script::json(200, reply_of(BUFFER_BYTES - 10)));
        let answer = chat(&id, json!({})).send(rig.listeners[0]);
        assert!(!answer.is_ok_and(|answer| answer.status == 200 && answer.complete), "the buffer did not overflow");
        assert_has(&rig.envoy.record(&id), &json!({"prompt_tokens": 18, "completion_tokens": 10}));

        let id = format!("request-{round}");
        let padding = "e".repeat(BUFFER_BYTES - 10 - chat(&id, json!({"user": ""})).body.len());
        assert_eq!(chat(&id, json!({"user": padding})).send(rig.listeners[1]).unwrap().status, 413);
        assert_has(&rig.envoy.record(&id), &json!({"outcome": "failed", "status": 413}));
    }

    gate.open();
    assert!(bystander.join().unwrap().text().ends_with("data: [DONE]\n\n"));
    for (place, listener) in rig.listeners.iter().enumerate() {
        let id = format!("after-{place}");
        let reply: Value = serde_json::from_slice(&chat(&id, json!({})).send(*listener).unwrap().body).unwrap();
        assert_eq!(reply["usage"]["completion_tokens_details"]["reasoning_tokens"], 5);
    }
    assert_eq!(rig.envoy.process.exit_status(), None);
}

#[test]
fn ids_stay_hidden_when_a_later_filter_lengthens_the_body_and_leaves_its_length_stale() {
    // The padding keeps the first chunk exactly as long as the length says, and the ids come in the next.
    let (reply, cut) = (whole_reply("Hello", 18), 20);
    let pad = format!(
        "function envoy_on_response(handle)
           local is_first = true
           for chunk in handle:bodyChunks() do
             if is_first then chunk:setBytes(string.rep(' ', {}) .. chunk:getBytes(0, chunk:length())) end
             is_first = false
           end
         end",
        reply.len() - cut
    );
    let rig = Rig::with_chains([vec![filter(&vllm(json!({})).to_string()), lua(&pad)]]);
    let head = Script::new(200).header("content-type", "application/json");
    let head = head.header("content-length", &reply.len().to_string());
    let (start, rest) = (reply[..cut].to_owned(), reply[cut..].to_owned());
    rig.engine.enqueue(head.write(start).pause(Duration::from_millis(200)).write(rest));
    assert_rewritten(&chat("stale", json!({})).send(rig.envoy.addr()).unwrap(), "Hello");
    assert_has(&rig.envoy.record("stale"), &counted());
}
