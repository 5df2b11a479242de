//! A stream for each kind of event that repeats, in the bytes of the engine that sends it.

use serde_json::json;
use toktally_core::Meter;
use toktally_replay::THINK_START;

use super::{CHAT, EVENTS, Host};

const WORDS: [&str; 8] = [" the", " answer", ",", " because", r"\n", " 17", " café", r#" \"so\""#];
const HEAD: &str =
    r#""id":"chatcmpl-8547f6e74a","object":"chat.completion.chunk","created":1798171806,"model":"tiny-thinker""#;

pub(crate) struct Kind {
    pub(crate) name: &'static str,
    /// The most instructions that an event may take: a tenth to a quarter above what it does, which leaves room for
    /// another compiler or processor.
    pub(crate) ceiling: u64,
    engine: &'static str,
    path: &'static str,
    /// Further members of the request.
    options: &'static str,
    content_type: &'static str,
    /// The event at a place in the stream.
    event: fn(usize) -> String,
    /// Whether each event comes in two reads.
    is_cut: bool,
    has_fast_path: bool,
}

const TEXT: Kind = Kind {
    name: "text",
    ceiling: 1250,
    engine: "vllm",
    path: CHAT,
    options: "",
    content_type: EVENTS,
    event: |at| chunk(&choice(0, &text("content", at), "null", &id(at)), ""),
    is_cut: false,
    has_fast_path: true,
};
const LOGPROBS: Kind = Kind { name: "logprobs", ceiling: 4000, event: logprobs, ..TEXT };

pub(crate) const KINDS: [Kind; 15] = [
    TEXT,
    Kind { name: "a tool call", ceiling: 1350, event: |at| chunk(&choice(0, &call(at), "null", &id(at)), ""), ..TEXT },
    Kind { name: "a tool call among empty deltas", ceiling: 1400, event: buffered_call, ..TEXT },
    Kind {
        name: "running usage",
        ceiling: 3300,
        options: r#","stream_options":{"include_usage":true,"continuous_usage_stats":true}"#,
        event: running_usage,
        ..TEXT
    },
    Kind { name: "llama.cpp's running timings", ceiling: 3500, engine: "llama.cpp", event: running_timings, ..TEXT },
    Kind { name: "four choices in turns", ceiling: 1750, options: r#","n":4"#, event: choices_in_turns, ..TEXT },
    Kind { name: "two choices in one", ceiling: 1950, options: r#","n":2"#, event: choices_together, ..TEXT },
    Kind { name: "eight ids", ceiling: 2050, event: speculated, ..TEXT },
    LOGPROBS,
    Kind { name: "a Responses delta", ceiling: 1150, path: "/v1/responses", event: responses_delta, ..TEXT },
    Kind { name: "a Messages delta", ceiling: 950, path: "/v1/messages", event: messages_delta, ..TEXT },
    Kind {
        name: "a line of NDJSON",
        ceiling: 1200,
        engine: "ollama",
        path: "/api/chat",
        content_type: "application/x-ndjson",
        event: ollama_line,
        ..TEXT
    },
    Kind { name: "text in two reads", ceiling: 1850, is_cut: true, ..TEXT },
    Kind { name: "text on the general path", ceiling: 9400, has_fast_path: false, ..TEXT },
    Kind { name: "logprobs on the general path", ceiling: 12_300, has_fast_path: false, ..LOGPROBS },
];

impl Kind {
    pub(crate) fn events(&self, count: usize) -> Vec<String> {
        (0..count).map(self.event).collect()
    }

    pub(crate) fn meter(&self) -> Meter {
        let meter = super::meter_for(self.engine);
        if self.has_fast_path { meter } else { meter.without_fast_path() }
    }

    pub(crate) fn open(&self, meter: &Meter) -> Host {
        let request = format!(r#"{{"model":"tiny-thinker","stream":true{}}}"#, self.options);
        Host::open(meter, self.path, request.as_bytes(), usize::MAX, self.content_type)
    }

    pub(crate) fn read(&self, events: &[String], host: &mut Host) {
        for (at, event) in events.iter().enumerate() {
            let (first, second) =
                event.as_bytes().split_at(if self.is_cut { 1 + at * 37 % (event.len() - 1) } else { 0 });
            [first, second].into_iter().filter(|piece| !piece.is_empty()).for_each(|piece| host.read(piece));
        }
    }

    /// Meters a stream of these events, and checks that each was counted.
    pub(crate) fn account(&self, meter: &Meter, events: &[String]) {
        let mut host = self.open(meter);
        self.read(events, &mut host);
        assert!(host.token_events() >= events.len() as u64, "{}: events went uncounted", self.name);
    }
}

fn word(at: usize) -> &'static str {
    WORDS[at % WORDS.len()]
}

fn id(at: usize) -> String {
    (200 + at * 977 % 40_000).to_string()
}

fn text(key: &str, at: usize) -> String {
    format!(r#""{key}":"{}""#, word(at))
}

fn call(at: usize) -> String {
    format!(r#""tool_calls":[{{"index":0,"function":{{{}}}}}]"#, text("arguments", at))
}

fn choice(index: usize, delta: &str, logprobs: &str, ids: &str) -> String {
    format!(r#"{{"index":{index},"delta":{{{delta}}},"logprobs":{logprobs},"finish_reason":null,"token_ids":[{ids}]}}"#)
}

fn chunk(choices: &str, more: &str) -> String {
    format!("data: {{{HEAD},\"choices\":[{choices}]{more}}}\n\n")
}

/// A tool parser that holds some tokens back.
fn buffered_call(at: usize) -> String {
    chunk(&choice(0, &if at.is_multiple_of(2) { call(at) } else { String::new() }, "null", &id(at)), "")
}

/// The usage has no reasoning count, so each event is edited.
fn running_usage(at: usize) -> String {
    let usage = format!(r#","usage":{{"prompt_tokens":14,"total_tokens":{},"completion_tokens":{}}}"#, at + 15, at + 1);
    let ids = if at == 0 { THINK_START.to_string() } else { id(at) };
    chunk(&choice(0, &text("reasoning", at), "null", &ids), &usage)
}

fn running_timings(at: usize) -> String {
    let (tokens, ms) = (at + 1, (at * 4887 + 13) as f64 / 1000.0);
    let prompt = r#""cache_n":13,"prompt_n":1,"prompt_ms":5.207,"prompt_per_token_ms":5.207,"prompt_per_second":192.04916458613405"#;
    let (each, rate) = (ms / tokens as f64, 1000.0 * tokens as f64 / ms);
    let timings = format!(
        r#","timings":{{{prompt},"predicted_n":{tokens},"predicted_ms":{ms},"predicted_per_token_ms":{each},"predicted_per_second":{rate}}}"#
    );
    chunk(&format!(r#"{{"finish_reason":null,"index":0,"delta":{{{}}}}}"#, text("content", at)), &timings)
}

/// Two of them still think.
fn choices_in_turns(at: usize) -> String {
    chunk(&choice(at % 4, &text(["reasoning", "content"][at % 2], at), "null", &id(at)), "")
}

fn choices_together(at: usize) -> String {
    chunk(&[0, 1].map(|index| choice(index, &text("content", at + index), "null", &id(at + index))).join(","), "")
}

fn speculated(at: usize) -> String {
    let ids = Vec::from_iter((at..at + 8).map(id)).join(",");
    chunk(&choice(0, &format!(r#""content":"{}""#, String::from_iter((at..at + 8).map(word))), "null", &ids), "")
}

fn logprobs(at: usize) -> String {
    let entry =
        format!(r#"{},"logprob":{},"bytes":{}"#, text("token", at), -1.0 / (at + 3) as f64, json!(word(at).as_bytes()));
    let logprobs = format!(r#"{{"content":[{{{entry},"top_logprobs":[{{{entry}}}]}}]}}"#);
    chunk(&choice(0, &text("content", at), &logprobs, &id(at)), "")
}

fn responses_delta(at: usize) -> String {
    let (kind, item) =
        ("response.output_text.delta", r#""item_id":"msg_b7ce8895c13dd50b","logprobs":[],"output_index":1"#);
    let delta = text("delta", at);
    format!(
        "event: {kind}\ndata: {{\"content_index\":0,{delta},{item},\"sequence_number\":{at},\"type\":\"{kind}\"}}\n\n"
    )
}

fn messages_delta(at: usize) -> String {
    let (kind, delta) =
        ("content_block_delta", format!(r#"{{"type":"input_json_delta",{}}}"#, text("partial_json", at)));
    format!("event: {kind}\ndata: {{\"type\":\"{kind}\",\"delta\":{delta},\"index\":1}}\n\n")
}

fn ollama_line(at: usize) -> String {
    let message = format!(r#"{{"role":"assistant",{}}}"#, text("content", at));
    let time = format!("2026-05-01T12:00:00.{}Z", 1 + at * 4_887_311 % 999_999_999);
    format!("{{\"model\":\"tiny-thinker\",\"created_at\":\"{time}\",\"message\":{message},\"done\":false}}\n")
}
