//! The few small requests that are sent to a model, each through the core as the sidecar would send it.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use toktally_core::{Ending, Exchange, Meter, Outcome, Record, Start};

use super::engine::{BlockingClient, documents, refusal};
use crate::engine_client::Response;

const CHAT: &str = "/v1/chat/completions";
const COMPLETIONS: &str = "/v1/completions";
const EMBEDDINGS: &str = "/v1/embeddings";
/// A thought need not end to be counted.
const MAX_TOKENS: u32 = 64;
/// Some 400 tokens: only whole blocks are cached, and vLLM's have up to 128 tokens on most models.
const PADDING_WORDS: usize = 400;

/// What the accounting made of a model's answers.
pub(super) struct Evidence {
    pub(super) whole: Sample,
    /// None for a model that generates nothing.
    pub(super) streamed: Option<Streamed>,
    pub(super) reports_cache: bool,
}

pub(super) struct Streamed {
    pub(super) finished: Sample,
    /// The record that the same stream would have left had its client gone half-way.
    pub(super) abandoned: Record,
}

pub(super) struct Sample {
    pub(super) record: Record,
    /// The reasoning count in the engine's own usage.
    pub(super) claimed_reasoning: Option<u64>,
    /// Whether the answer's text shows a thought, in a field of its own or in tags.
    pub(super) shows_thought: bool,
}

pub(super) fn examine(
    client: &BlockingClient,
    meter: &Meter,
    model: &str,
    prompt: &str,
    has_switch: bool,
) -> Result<Evidence> {
    let mut refusals = Vec::new();
    // An engine that knows the thinking switch may still refuse it for a model that has no Jinja template.
    let attempts = [(CHAT, true), (CHAT, false), (COMPLETIONS, false), (EMBEDDINGS, false)];
    for (path, turns_thinking_on) in attempts.into_iter().filter(|(_, switch)| has_switch || !switch) {
        let prober = Prober { client, meter, model, turns_thinking_on };
        let request = prober.request(path, prompt, MAX_TOKENS);
        let (record, reply) = prober.send(path, &request)?;
        match reply.status {
            // A base model has no chat template, and an embedding model generates nothing.
            400 | 404 | 405 | 422 | 501 => refusals.push(format!("{path} answered {}", refusal(&reply))),
            _ => return prober.complete(path, prompt, sample(path, record, &reply)?),
        }
    }
    refusals.dedup();
    bail!("{}", refusals.join("; "))
}

/// Examines one model: `send` until a route takes the request, then `complete` the evidence on that route.
struct Prober<'a> {
    client: &'a BlockingClient,
    meter: &'a Meter,
    model: &'a str,
    turns_thinking_on: bool,
}

impl Prober<'_> {
    fn complete(&self, path: &str, prompt: &str, whole: Sample) -> Result<Evidence> {
        if path == EMBEDDINGS {
            return Ok(Evidence { whole, streamed: None, reports_cache: false });
        }
        let mut request = self.request(path, prompt, MAX_TOKENS);
        request["stream"] = true.into();
        let (record, reply) = self.send(path, &request)?;
        let finished = sample(path, record, &reply)?;
        let reports_cache = whole.record.cached_tokens.or(finished.record.cached_tokens).is_some()
            || self.reports_a_cache_hit(path, prompt)?;
        let abandoned = self.abandon(path, &request, &reply)?;
        Ok(Evidence { whole, streamed: Some(Streamed { finished, abandoned }), reports_cache })
    }

    /// Some engines, vLLM 0.16 among them, name the cache only when it was hit.
    fn reports_a_cache_hit(&self, path: &str, prompt: &str) -> Result<bool> {
        let request = self.request(path, &("the ".repeat(PADDING_WORDS) + prompt), 1);
        self.send(path, &request)?;
        Ok(self.send(path, &request)?.0.cached_tokens.is_some())
    }

    fn request(&self, path: &str, prompt: &str, max_tokens: u32) -> Value {
        let mut request = match path {
            CHAT => json!({"messages": [{"role": "user", "content": prompt}], "max_tokens": max_tokens}),
            COMPLETIONS => json!({"prompt": prompt, "max_tokens": max_tokens}),
            _ => json!({"input": prompt}),
        };
        request["model"] = self.model.into();
        if self.turns_thinking_on {
            // Some models think only when asked, under one of these two names. Templates ignore the other.
            request["chat_template_kwargs"] = json!({"enable_thinking": true, "thinking": true});
        }
        request
    }

    fn send(&self, path: &str, request: &Value) -> Result<(Record, Response)> {
        let (mut exchange, body) = self.begin(path, request)?;
        let mut reply = self.client.post(path, str::from_utf8(&body)?)?;
        if exchange.may_be_refused() && exchange.retry_as_written(reply.status, &reply.body) {
            exchange.request_sent(Duration::ZERO);
            reply = self.client.post(path, &request.to_string())?;
        }
        Ok((play(exchange, &reply, reply.body.len(), Ending::Clean)?, reply))
    }

    /// Plays the first half of a reply again, which costs the engine nothing.
    fn abandon(&self, path: &str, request: &Value, reply: &Response) -> Result<Record> {
        play(self.begin(path, request)?.0, reply, reply.body.len() / 2, Ending::ClientLeft)
    }

    /// The exchange, and the body that the engine is to get.
    fn begin(&self, path: &str, request: &Value) -> Result<(Exchange, Vec<u8>)> {
        let header = |name: &str| (name == "content-type").then_some(Cow::Borrowed("application/json"));
        let start = Start::new(Duration::ZERO, Duration::ZERO, 0);
        let mut exchange = self.meter.begin(start, "POST", path, header).context("the route is not metered")?;
        let mut body = Vec::new();
        exchange.request_bytes(request.to_string().as_bytes(), &mut body);
        exchange.request_end(&mut body);
        exchange.request_sent(Duration::ZERO);
        Ok((exchange, body))
    }
}

/// Gives the exchange the reply's first `length` bytes, at the times at which they came.
fn play(mut exchange: Exchange, reply: &Response, length: usize, ending: Ending) -> Result<Record> {
    let (mut now, mut played, mut for_client) = (Duration::ZERO, 0, Vec::new());
    exchange.response_head(now, reply.status, |name| Some(reply.headers.get(name)?.to_str().ok()?.into()));
    for &(time, end) in &reply.reads {
        exchange.response_bytes(time, &reply.body[played..end.min(length)], &mut for_client);
        (now, played) = (time, end.min(length));
    }
    if ending == Ending::Clean {
        exchange.response_end(now, &mut for_client);
    }
    Ok(exchange.finish(now, ending).context("the exchange left no record")?.record)
}

fn sample(path: &str, record: Record, reply: &Response) -> Result<Sample> {
    ensure!(record.outcome == Outcome::Completed, "{path} answered {}", refusal(reply));
    let documents = documents(reply);
    let claimed = |document: &Value| {
        let usage = &document["usage"];
        usage["completion_tokens_details"]["reasoning_tokens"].as_u64().or(usage["reasoning_tokens"].as_u64())
    };
    let text = |field: &str| -> String {
        let parts =
            documents.iter().flat_map(|document| ["message", "delta"].map(|part| &document["choices"][0][part]));
        parts.filter_map(|part| part[field].as_str()).collect()
    };
    let shows_thought =
        !(text("reasoning") + &text("reasoning_content")).trim().is_empty() || text("content").contains("think>");
    Ok(Sample { record, claimed_reasoning: documents.iter().rev().find_map(claimed), shows_thought })
}
