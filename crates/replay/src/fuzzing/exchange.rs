//! A whole exchange. The input is four bytes of set-up (the host, the path, the shape and the framing),
//! the request's body, a zero byte and the response's body.

use std::{sync::LazyLock, time::Duration};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::{framing::Framing, hiding, syntax::events_of};
use crate::{
    Clock, Cuts, Ending, Golden, Need, Offline, Read, Relayed, Request, Response, THINK_END, THINK_START, same_bytes,
};

#[rustfmt::skip]
const PATHS: [&str; 11] = [
    "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages",
    "/v1/embeddings", "/v1/rerank", "/invocations", "/v1/chat/completions/batch",
    OLLAMA_CHAT, "/completion", "/generate",
];
/// Its streams are JSON lines, not server-sent events.
const OLLAMA_CHAT: &str = "/api/chat";
#[rustfmt::skip]
const OURS_IN_REQUEST: [&str; 7] = [
    "stream_options", "return_token_ids", "enable_response_messages",
    "return_input_ids_in_sglext", "return_output_ids_in_sglext", "nvext", "timings_per_token",
];
#[rustfmt::skip]
const OURS_IN_RESPONSE: [&str; 11] = [
    "usage", "timings", "metrics", "system_fingerprint", "token_ids", "response_token_ids", "prompt_token_ids",
    "input_messages", "output_messages", "sglext", "nvext",
];

/// Each host's settings and needs.
static SET_UPS: LazyLock<[(Value, &[Need]); 9]> = LazyLock::new(|| {
    let reasoning = json!({"parser": "qwen3", "token_ids": {"<think>": THINK_START, "</think>": THINK_END}});
    let limits = json!({"held_bytes_per_request": 1024, "choices": 2});
    [
        (json!({"engine": "vllm", "reasoning": reasoning}), &[]),
        (json!({"engine": "generic"}), &[]),
        (json!({"engine": "generic"}), &[Need::Tokenizer]),
        (json!({"engine": "vllm", "reasoning": reasoning, "timings": {"style": "llama.cpp"}, "strict": true}), &[]),
        (json!({"engine": "vllm", "reasoning": reasoning, "limits": limits}), &[]),
        (json!({"engine": "vllm", "reasoning": reasoning}), &[Need::Restream]),
        (json!({"engine": "sglang", "reasoning": reasoning}), &[]),
        (json!({"engine": "dynamo", "reasoning": reasoning}), &[]),
        (json!({"engine": "llama.cpp"}), &[]),
    ]
});

pub(super) fn seed(golden: &Golden) -> Option<Vec<u8>> {
    let path = PATHS.iter().position(|path| *path == golden.request.path)?;
    let host = match golden.settings_name.as_str() {
        "generic" => 1,
        name if name.ends_with("-tokenizer") => 2,
        "llama-style" => 3,
        "small" => 4,
        name if name.ends_with("-restream") => 5,
        "sglang" => 6,
        "dynamo" => 7,
        "llama.cpp" => 8,
        _ => 0,
    };
    // Any byte will do that differs between files, so that the seeds have every framing.
    let framing = golden.name.bytes().fold(0, u8::wrapping_add);
    let content_type = golden.response.headers.get("content-type")?;
    let whole = !content_type.contains("event-stream") && !content_type.contains("ndjson");
    Some(
        [&[host, path as u8, u8::from(whole), framing], &golden.request.body[..], &[0], &golden.response.body()]
            .concat(),
    )
}

/// An input, as the exchange that it stands for.
pub(super) struct Case<'a> {
    host: usize,
    asked: &'a [u8],
    pub(super) answered: &'a [u8],
    streams: bool,
    status: u16,
    framing: Framing,
    pub(super) request: Request,
    pub(super) ending: Ending,
}

impl<'a> Case<'a> {
    pub(super) fn read(input: &'a [u8]) -> Option<Self> {
        let [host, path, shape, framing, bodies @ ..] = input else { return None };
        let (asked, answered) = bodies.split_at(memchr::memchr(0, bodies).unwrap_or(bodies.len()));
        let framing = Framing(*framing);
        Some(Self {
            host: usize::from(*host) % SET_UPS.len(),
            asked,
            answered: answered.get(1..).unwrap_or_default(),
            streams: shape & 1 == 0,
            status: if shape >> 3 == 31 { 500 } else { 200 },
            request: framing.request(Request::json(PATHS[usize::from(*path) % PATHS.len()], asked.to_vec())),
            framing,
            ending: [Ending::Clean, Ending::Clean, Ending::ClientLeaves, Ending::Broken][usize::from(shape >> 1 & 3)],
        })
    }

    /// A meter learns from what it sees, so each run has a new one.
    pub(super) fn host(&self) -> anyhow::Result<Offline<'static>> {
        Offline::with_needs(&SET_UPS[self.host].0, SET_UPS[self.host].1)
    }

    pub(super) fn content_type(&self) -> &'static str {
        match self.request.path.as_str() {
            _ if !self.streams => "application/json",
            OLLAMA_CHAT => "application/x-ndjson",
            _ => "text/event-stream",
        }
    }

    pub(super) fn response(&self, body: &[u8]) -> anyhow::Result<Response> {
        let read = |(bytes, at): (&[u8], u64)| Read { at: Duration::from_millis(at * 7), bytes: bytes.to_vec().into() };
        let (mut headers, sent) = self.framing.response(body)?;
        headers.insert("content-type".into(), self.content_type().into());
        Ok(Response { status: self.status, headers, reads: sent.chunks(1000).zip(1..).map(read).collect() })
    }
}

pub(super) fn check(input: &[u8]) -> anyhow::Result<()> {
    let Some(case) = Case::read(input) else { return Ok(()) };
    let Case { host, asked, answered, streams, ref framing, ref request, ending, .. } = case;
    let (response, content_type, fresh) = (case.response(answered)?, case.content_type(), || case.host());
    let relay = |host: Offline, cuts| host.relay(request, &response, ending, cuts);
    let whole = relay(fresh()?, Cuts::Whole)?;
    let general = relay(fresh()?.without_fast_path(), Cuts::Whole)?;
    general.same_as(&whole).context("on the general path")?;

    let check_contents = |relayed: &Relayed| {
        record_is_sane(relayed)?;
        let Some(forwarded) = &relayed.engine_gets else { return Ok(()) };
        let restreams = SET_UPS[host].1.contains(&Need::Restream);
        let client_gets = framing.decoded(&relayed.client_gets);
        if let Some(sent) = parsed(asked) {
            let ours = [&OURS_IN_REQUEST[..], if restreams { &["stream"] } else { &[] }].concat();
            let got = parsed(forwarded).context("a valid request became invalid")?;
            if response.status == 200 {
                hiding::check(&sent, &got, &client_gets, streams)?;
            }
            ensure!(without(got, &ours) == without(sent, &ours), "the request changed beyond our fields");
        }
        if ending == Ending::ClientLeaves || restreams {
            return Ok(());
        }
        let has_chunks = request.path.contains("completions") || request.path == "/invocations";
        let answer = |body| answer(body, content_type, has_chunks);
        if let Some(sent) = answer(answered) {
            let got = answer(&client_gets).context("a valid response became invalid")?;
            let [got, sent] = [got, sent].map(|documents| Value::from(documents).to_string());
            same_bytes(got.as_bytes(), sent.as_bytes(), Clock::Virtual).context("the answer changed")?;
        }
        Ok(())
    };
    check_contents(&whole)?;
    for cuts in Cuts::for_fuzzing(input) {
        let cut = relay(fresh()?, cuts)?;
        // A read that ends just where a stale length says looks like the body's end, so the accounting may differ.
        let checked = if framing.response_length_is_stale() { check_contents(&cut) } else { cut.same_as(&whole) };
        checked.with_context(|| format!("cut {cuts:?}"))?;
    }
    Ok(())
}

fn record_is_sane(relayed: &Relayed) -> anyhow::Result<()> {
    let record = relayed.record.as_ref().context("there is no record")?;
    let within = |part: Option<u64>, all: Option<u64>| part.zip(all).is_none_or(|(part, all)| part <= all);
    ensure!(within(record.reasoning_tokens, record.completion_tokens), "reasoning exceeds completion: {record:?}");
    ensure!(within(record.cached_tokens, record.prompt_tokens), "cached exceeds prompt: {record:?}");
    let times =
        [record.queue_ms, record.prompt_ms, record.predicted_ms, record.ttft_ms, record.tpot_ms, record.audio_seconds];
    ensure!(times.into_iter().flatten().all(|time| time.is_finite() && time >= 0.0), "a time is absurd: {record:?}");
    Ok(())
}

fn parsed(bytes: &[u8]) -> Option<Value> {
    serde_json::from_slice(bytes).ok()
}

/// The documents apart from our fields and the chunks that we may drop; none unless all are valid.
fn answer(body: &[u8], content_type: &str, has_chunks: bool) -> Option<Vec<Value>> {
    let text = str::from_utf8(body).ok().filter(|text| !text.bytes().any(|byte| byte == 0xEF))?;
    let streams = content_type == "text/event-stream";
    let texts = match content_type {
        _ if streams => events_of(text),
        "application/x-ndjson" => text.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect(),
        _ => vec![text.to_owned()],
    };
    let document = |text: &String| if text == "[DONE]" { Some(json!("[DONE]")) } else { parsed(text.as_bytes()) };
    let mut documents = texts.iter().map(document).collect::<Option<Vec<_>>>()?;
    documents.retain(|document| !(streams && has_chunks && says_nothing(document)));
    Some(documents.into_iter().map(|document| without(document, &OURS_IN_RESPONSE)).collect())
}

fn says_nothing(chunk: &Value) -> bool {
    let is_accounting = ["usage", "sglext", "nvext"].iter().any(|key| chunk[key].is_object());
    let idle = |choice: &Value| {
        let texts = ["content", "reasoning", "reasoning_content"].map(|key| &choice["delta"][key]);
        let mut words = texts.into_iter().chain([&choice["text"], &choice["finish_reason"]]);
        choice["delta"]["tool_calls"].is_null() && words.all(|word| word.as_str().is_none_or(str::is_empty))
    };
    let has_no_error = !chunk["error"].is_object() || chunk["error"] == json!({});
    has_no_error && chunk["choices"].as_array().map_or(is_accounting, |choices| choices.iter().all(idle))
}

fn without(value: Value, keys: &[&str]) -> Value {
    match value {
        Value::Object(members) => {
            let kept = members.into_iter().filter(|(key, _)| !keys.contains(&key.as_str()));
            kept.map(|(key, member)| (key, without(member, keys))).collect()
        }
        Value::Array(items) => items.into_iter().map(|item| without(item, keys)).collect(),
        scalar => scalar,
    }
}
