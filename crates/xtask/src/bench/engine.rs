//! The replay engine, in a process of its own. It sends ids and usage only when asked, so a proxy pays for what
//! it adds to a request.

use anyhow::Result;
use serde_json::json;
use toktally_replay::{Engine, Identity, Reply, Request, Script, Synthetic};
use toktally_testkit::{Process, free_port};

use super::client::{BURST_TOKENS, CHAT, Call};

pub(super) struct EngineProcess {
    pub(super) port: u16,
    _process: Process,
}

impl EngineProcess {
    pub(super) fn start() -> Result<Self> {
        let port = free_port();
        let mut command = std::process::Command::new(std::env::current_exe()?);
        let mut process = Process::spawn(command.args(["bench", "--serve-engine-on", &port.to_string()]));
        process.wait_until("the engine", || {
            Request::get("/bench/ready").send(([127, 0, 0, 1], port).into()).is_ok_and(|it| it.status == 204)
        });
        Ok(Self { port, _process: process })
    }
}

/// Requests with an `x-replay` header get the answer that it describes. The others are answered here.
pub(super) fn serve(port: u16) -> Result<()> {
    let (plain, with_ids) = (burst(false)?, burst(true)?);
    let engine = Engine::start_on(port, Identity::vllm())?;
    engine.forget_requests();
    engine.respond_with(move |request| -> Reply {
        match (request.path.as_str(), request.header("x-megabytes").and_then(|count| count.parse().ok())) {
            ("/bench/ready", _) => Script::new(204).into(),
            (_, Some(megabytes)) => large_reply(megabytes).into(),
            _ if request.json()["return_token_ids"] == true => with_ids.clone().into(),
            _ => plain.clone().into(),
        }
    });
    loop {
        std::thread::park();
    }
}

/// A whole stream in one write, with one HTTP chunk for each event as vLLM sends them.
fn burst(ids: bool) -> Result<Script> {
    // An engine of its own: on the announced port, a poll for readiness could take the queued answer.
    let engine = Engine::start()?;
    engine.enqueue(Synthetic {
        prompt_tokens: Call::PROMPT_TOKENS,
        reasoning_tokens: BURST_TOKENS / 2,
        answer_tokens: BURST_TOKENS / 2 - 2,
        ..Synthetic::default()
    });
    let request = json!({"stream": true, "stream_options": {"include_usage": true}, "return_token_ids": ids});
    let text = Request::json(CHAT, request.to_string()).send(engine.addr())?.text();
    let chunks: String =
        text.split_inclusive("\n\n").map(|event| format!("{:x}\r\n{event}\r\n", event.len())).collect();
    let headers = "content-type: text/event-stream\r\ntransfer-encoding: chunked\r\nconnection: close";
    Ok(Script::raw(format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{chunks}0\r\n\r\n")))
}

/// A chat reply in pieces of 4 kB.
fn large_reply(megabytes: usize) -> Script {
    let piece = "the cat\\n ".repeat(400);
    let head = Script::new(200).header("content-type", "application/json");
    let head = head.write(r#"{"choices":[{"index":0,"message":{"content":""#);
    let tail =
        r#""},"token_ids":[49152,7,49153]}],"usage":{"prompt_tokens":1,"total_tokens":4,"completion_tokens":3}}"#;
    (0..megabytes * 250).fold(head, |script, _| script.write(piece.clone())).write(tail)
}
