//! Responses in brotli and zstd, from an engine or a gateway that ignores our `accept-encoding`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;
use toktally_replay::{Gate, Request, Script, Synthetic};
use toktally_testkit::tool;

use crate::rig::*;
use crate::wire::Wire;

const CODINGS: [&str; 2] = ["br", "zstd"];

/// Node's encoder, since the crate that encodes brotli takes long to build. It reads and writes JSON lists.
const BROTLI: &str = r#"
    const zlib = require("zlib"), parts = JSON.parse(require("fs").readFileSync(0)), pieces = [[]];
    const encoder = zlib.createBrotliCompress({ params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 2 } });
    encoder.on("data", (bytes) => pieces.at(-1).push(...bytes)).on("end", () => console.log(JSON.stringify(pieces)));
    (async () => {
        for (const part of parts.slice(0, -1)) {
            encoder.write(part);
            await new Promise((done) => encoder.flush(() => setImmediate(done)));
            pieces.push([]);
        }
        encoder.end(parts.at(-1));
    })();
"#;

/// One compressed stream, in as many pieces as `parts`, each of which decodes as soon as it arrives.
fn compress(coding: &str, parts: &[&str]) -> Vec<Vec<u8>> {
    if coding == "br" {
        let mut node = Command::new(tool("node"));
        let mut node = node.args(["-e", BROTLI]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        node.stdin.take().unwrap().write_all(&serde_json::to_vec(parts).unwrap()).unwrap();
        return serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap();
    }
    let (mut encoder, mut pieces) = (zstd::Encoder::new(Vec::new(), 3).unwrap(), Vec::new());
    for part in parts {
        encoder.write_all(part.as_bytes()).and_then(|()| encoder.flush()).unwrap();
        pieces.push(std::mem::take(encoder.get_mut()));
    }
    pieces.last_mut().unwrap().extend(encoder.finish().unwrap());
    pieces
}

fn reply(coding: &str, body: Vec<u8>) -> Script {
    Script::json(200, body).header("content-encoding", coding)
}

#[test]
fn a_whole_reply_is_decoded_counted_and_rid_of_our_ids() {
    for coding in CODINGS {
        let mut rig = Rig::start(&[]);
        rig.engine.enqueue(reply(coding, compress(coding, &[&Synthetic::default().chat_body()]).concat()));
        let answer = rig.send(chat());
        assert_eq!((answer.headers.get("content-encoding"), reasoning_of(&answer)), (None, Some(5)), "{coding}");
        assert!(json_of(&answer)["choices"][0]["token_ids"].is_null());
        assert_has(&rig.only_record(), json!({"outcome": "completed", "reasoning_tokens": 5, "skipped": null}));
    }
}

#[test]
fn a_stream_is_decoded_as_it_arrives() {
    for coding in CODINGS {
        let mut rig = Rig::start(&[]);
        let (gate, events) = (Gate::default(), Synthetic::default().chat_events());
        let pieces = compress(coding, &[&(events[..4].concat() + ": seen\n\n"), &events[4..].concat()]);
        let start = Script::events().header("content-encoding", coding).write(pieces[0].clone()).wait(&gate);
        rig.engine.enqueue(pieces[1].chunks(7).fold(start, |script, piece| script.write(piece.to_vec())));
        let mut client = Wire::connect(rig.addr());
        let first = client.post_chat(&chat_body(true)).until(": seen");
        gate.open();
        let all = first + &client.until("[DONE]\n\n\r\n0\r\n\r\n");
        assert!(!all.contains("content-encoding") && !all.contains("token_ids\":["), "{all}");
        assert_has(&rig.only_record(), json!({"outcome": "completed", "reasoning_tokens": 5}));
    }
}

#[test]
fn a_reply_that_needs_no_edit_is_counted_and_stays_compressed() {
    for coding in CODINGS {
        let mut rig = Rig::start(&[]);
        let body = compress(coding, &[r#"{"data":[],"usage":{"prompt_tokens":7,"total_tokens":7}}"#]).concat();
        for body in [body, b"not compressed at all".to_vec()] {
            rig.engine.enqueue(reply(coding, body.clone()));
            let answer = rig.send(Request::json("/v1/embeddings", r#"{"input":"a"}"#));
            assert!(answer.complete && answer.headers["content-encoding"] == coding && answer.body == body);
        }
        let records = rig.final_records();
        assert_has(&records[0], json!({"prompt_tokens": 7, "usage_source": "engine"}));
        assert!(records[1]["skipped"].is_string(), "{}", records[1]);
    }
}

#[test]
fn a_body_that_does_not_decode_to_its_end_breaks_the_response() {
    for coding in CODINGS {
        let rig = Rig::start(&[]);
        let whole = compress(coding, &[&Synthetic::default().chat_body()]).concat();
        for body in [&whole[..whole.len() / 2], b"\xff\xff not compressed at all"] {
            rig.engine.enqueue(reply(coding, body.to_vec()));
            assert!(!rig.send(chat()).complete, "{coding}");
        }
    }
}

#[test]
fn a_small_body_that_decodes_to_more_than_the_memory_passes() {
    let comments = format!(":{}\n\n", "x".repeat(1 << 16)).repeat(16);
    let events = Synthetic::default().chat_events().concat();
    let parts: Vec<_> = [comments.as_str(); 64].into_iter().chain([events.as_str()]).collect();
    for coding in CODINGS {
        let mut rig = Rig::capped(&[]);
        rig.engine
            .enqueue(Script::events().header("content-encoding", coding).write(compress(coding, &parts).concat()));
        assert!(rig.send(stream()).body.len() > 64 << 20);
        assert_has(&rig.only_record(), json!({"outcome": "completed", "completion_tokens": 10}));
    }
}
