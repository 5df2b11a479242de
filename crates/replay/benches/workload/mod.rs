//! The work that the benchmarks and the allocation test give the core.
#![allow(dead_code, reason = "each program uses a part")]

mod kinds;

use std::{borrow::Cow, hint::black_box, time::Duration};

use serde_json::{Value, json};
use toktally_core::{Ending, Exchange, Meter, Record, Settings, Start};
use toktally_replay::{MODEL, Synthetic, THINK_END, THINK_START};

#[allow(unused_imports, reason = "each program uses a part")]
pub(crate) use self::kinds::KINDS;

pub(crate) const CHAT: &str = "/v1/chat/completions";
pub(crate) const STREAM_REQUEST: &[u8] = br#"{"model":"tiny-thinker","stream":true}"#;
pub(crate) const EVENTS: &str = "text/event-stream";

pub(crate) fn meter() -> Meter {
    meter_for("vllm")
}

fn meter_for(engine: &str) -> Meter {
    let reasoning = json!({"parser": "qwen3", "token_ids": {"<think>": THINK_START, "</think>": THINK_END}});
    Meter::new(Settings::from_json(&json!({"engine": engine, "reasoning": reasoning}).to_string()).unwrap())
}

/// A stream in vLLM 0.32's bytes, with ids, half of it thought.
pub(crate) fn events(prompt_tokens: u64, tokens: u64) -> Vec<String> {
    let (reasoning_tokens, answer_tokens) = (tokens / 2, tokens - tokens / 2 - 2);
    Synthetic { prompt_tokens, reasoning_tokens, answer_tokens, ..Synthetic::default() }.chat_events()
}

/// A host that throws each output away and keeps its buffer.
pub(crate) struct Host {
    exchange: Exchange,
    out: Vec<u8>,
    now: Duration,
}

impl Host {
    /// Sends the request in pieces, and receives the response's head.
    pub(crate) fn open(meter: &Meter, path: &str, request: &[u8], piece: usize, content_type: &str) -> Self {
        let (now, mut out) = (Duration::ZERO, Vec::new());
        let mut exchange = meter.begin(Start::new(now, now, 0), "POST", path, |_| None).unwrap();
        for piece in request.chunks(piece) {
            exchange.request_bytes(piece, &mut out);
            black_box(&mut out).clear();
        }
        exchange.request_end(&mut out);
        exchange.request_sent(now);
        exchange.response_head(now, 200, |name| (name == "content-type").then_some(Cow::from(content_type)));
        Self { exchange, out, now }
    }

    pub(crate) fn read(&mut self, bytes: &[u8]) {
        self.now += Duration::from_millis(10);
        self.exchange.response_bytes(self.now, black_box(bytes), &mut self.out);
        black_box(&mut self.out).clear();
    }

    pub(crate) fn token_events(&self) -> u64 {
        self.exchange.token_events()
    }

    pub(crate) fn finish(mut self) -> Record {
        self.exchange.response_end(self.now, &mut self.out);
        let record = self.exchange.finish(self.now, Ending::Clean).unwrap().record;
        assert_eq!(record.skipped, None, "the accounting stepped aside, so there was nothing to measure");
        record
    }
}

/// A chat request with its reply, of which half is thought.
pub(crate) struct Request {
    body: String,
    content_type: &'static str,
    reply: String,
}

impl Request {
    /// Not streamed, with 256 prompt and 128 completion tokens.
    pub(crate) fn whole() -> Self {
        let plan = Synthetic { prompt_tokens: 256, reasoning_tokens: 64, answer_tokens: 62, ..Synthetic::default() };
        let body = json!({"model": MODEL, "messages": [{"role": "user", "content": "word ".repeat(200)}]});
        Self { body: body.to_string(), content_type: "application/json", reply: plan.chat_body() }
    }

    /// 100 KB of messages that are rich in escapes, 25,000 prompt ids, and a stream of 8 tokens.
    pub(crate) fn agent() -> Self {
        let message = json!({"role": "user", "content": " the answer, because\n 17 caf\u{e9} \"so\"".repeat(64)});
        let body = json!({"model": MODEL, "messages": vec![message; 41], "stream": true});
        Self { body: body.to_string(), content_type: EVENTS, reply: events(25_000, 8).concat() }
    }

    /// Meters it, and writes its record as a host does.
    pub(crate) fn account(&self, meter: &Meter) {
        let mut host = Host::open(meter, CHAT, self.body.as_bytes(), usize::MAX, self.content_type);
        host.read(self.reply.as_bytes());
        let record = host.finish();
        assert_eq!(record.reasoning_tokens, Some(record.completion_tokens.unwrap() / 2));
        black_box(serde_json::to_vec(&record).unwrap());
    }
}

/// What a proxy does that builds a tree of each event. It is spared the framing and the accounting.
pub(crate) fn reserialise(events: &[String]) {
    let mut out = Vec::new();
    for data in events.iter().filter_map(|event| event.get(event.find('{')?..)) {
        serde_json::to_writer(&mut out, &serde_json::from_str::<Value>(black_box(data)).unwrap()).unwrap();
        black_box(&mut out).clear();
    }
}

/// The shortest of several runs, which is the one that other programs disturbed least.
pub(crate) fn best_seconds(runs: u32, mut work: impl FnMut()) -> f64 {
    let timed = |_| {
        let start = std::time::Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..runs).map(timed).fold(f64::INFINITY, f64::min)
}
