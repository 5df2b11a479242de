//! Answers made on the spot, in the bytes that vLLM 0.32 would write.

use std::{iter, time::Duration};

use serde_json::{Value, json};

use super::{
    End, Received, Script, Totals,
    script::{Step, Steps},
};
use crate::{MODEL, THINK_END, THINK_START};

const WORDS: [&str; 8] = [" the", " quick", " brown", " fox", " jumps", " over", " lazy", " dogs"];
const FINGERPRINT: &str = r#""system_fingerprint":"vllm-0.32.0-replay""#;

/// An answer to chat, text completions or embeddings; any other route gets a 404.
///
/// It honours `model`, `stream`, `return_token_ids`, `stream_options.include_usage`, `max_tokens` and `ignore_eos`.
/// A chat answer with reasoning is `<think>`, the thought, `</think>` and the answer, so its `completion_tokens` is
/// `reasoning_tokens + answer_tokens + 2`. Without reasoning, and in text completions, it is `answer_tokens`.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Synthetic {
    /// 18 by default.
    pub prompt_tokens: u64,
    /// Reported if set.
    pub cached_tokens: Option<u64>,
    /// 5 by default.
    pub reasoning_tokens: u64,
    /// 3 by default, so `completion_tokens` is 10.
    pub answer_tokens: u64,
    /// The reasoning count that the engine claims, right or wrong. By default it claims none.
    pub claimed_reasoning_tokens: Option<u64>,
    /// The wait between the headers and the first token.
    pub first_token_ms: f64,
    /// The wait between writes. 0 is a burst.
    pub gap_ms: f64,
    /// Token events in one write; 1 by default.
    pub events_per_write: u64,
    /// Whether to report the two waits as vLLM's `metrics`.
    pub metrics: bool,
    /// Ends a stream after this many tokens, with no finish, usage or `[DONE]`.
    pub stop_after: Option<u64>,
    /// With `stop_after`: whether an error event and `[DONE]` follow.
    pub error_event: bool,
    /// What follows a stream's last write.
    pub end: End,
}

impl Default for Synthetic {
    fn default() -> Self {
        Self {
            prompt_tokens: 18,
            cached_tokens: None,
            reasoning_tokens: 5,
            answer_tokens: 3,
            claimed_reasoning_tokens: None,
            first_token_ms: 0.0,
            gap_ms: 0.0,
            events_per_write: 1,
            metrics: false,
            stop_after: None,
            error_event: false,
            end: End::Clean,
        }
    }
}

impl Synthetic {
    /// The reply to a non-streaming chat request that asks for ids.
    pub fn chat_body(&self) -> String {
        Generation::new(self.clone(), &json!({"return_token_ids": true}), true).body_text()
    }

    /// The events of a chat stream for a request that asks for ids and usage.
    pub fn chat_events(&self) -> Vec<String> {
        let request = json!({"stream": true, "return_token_ids": true, "stream_options": {"include_usage": true}});
        let answer = Generation::new(self.clone(), &request, true);
        let tokens = (0..answer.length).map(|position| answer.token_event(position));
        iter::once(answer.role_event()).chain(tokens).chain(answer.last_events()).collect()
    }

    pub(super) fn answer(self, received: &Received) -> (Script, Steps) {
        let request = received.json();
        let path = received.path.split('?').next().unwrap_or_default();
        let whole = |script| -> (Script, Steps) { (script, Box::new(iter::empty())) };
        if !request.is_object() && received.method == "POST" {
            let error = r#"{"error":{"message":"the body is not a JSON object","type":"BadRequestError","code":400}}"#;
            return whole(Script::json(400, error));
        }
        if path.ends_with("/embeddings") {
            return whole(self.embeddings());
        }
        if !path.ends_with("/completions") {
            return whole(Script::not_found());
        }
        let answer = Generation::new(self, &request, path.ends_with("/chat/completions"));
        if answer.streams {
            (Script::events().end(answer.plan.end.clone()), answer.stream())
        } else {
            whole(answer.body())
        }
    }

    fn embeddings(&self) -> Script {
        let prompt_tokens = self.prompt_tokens;
        let data = json!([{"index": 0, "object": "embedding", "embedding": [0.25, -0.5, 0.125]}]);
        let usage = json!({"prompt_tokens": prompt_tokens, "total_tokens": prompt_tokens, "completion_tokens": 0});
        let body = json!({"object": "list", "model": MODEL, "data": data, "usage": usage});
        counted(Script::json(200, body.to_string()), Totals { prompt_tokens, ..Totals::default() })
    }
}

/// One request's answer.
struct Generation {
    plan: Synthetic,
    chat: bool,
    streams: bool,
    with_ids: bool,
    with_usage: bool,
    length: u64,
    finish_reason: &'static str,
    /// Every document's start, up to its `choices`.
    prefix: String,
}

impl Generation {
    fn new(mut plan: Synthetic, request: &Value, chat: bool) -> Self {
        if !chat {
            plan.reasoning_tokens = 0;
        }
        let natural = plan.answer_tokens + plan.reasoning_tokens + if plan.reasoning_tokens > 0 { 2 } else { 0 };
        let limit = request["max_completion_tokens"].as_u64().or(request["max_tokens"].as_u64());
        let limit = limit.filter(|&limit| limit < natural || request["ignore_eos"] == true);
        let streams = request["stream"] == true;
        let (id, object) = match (chat, streams) {
            (true, true) => ("chatcmpl", "chat.completion.chunk"),
            (true, false) => ("chatcmpl", "chat.completion"),
            (false, _) => ("cmpl", "text_completion"),
        };
        let model = Value::from(request["model"].as_str().unwrap_or(MODEL));
        Self {
            plan,
            chat,
            streams,
            with_ids: request["return_token_ids"] == true,
            with_usage: request["stream_options"]["include_usage"] == true,
            length: limit.unwrap_or(natural).max(1),
            finish_reason: if limit.is_some() { r#""length""# } else { r#""stop""# },
            prefix: format!(
                r#"{{"id":"{id}-9f2c41d07be3a658","object":"{object}","created":1798172270,"model":{model},"#
            ),
        }
    }

    /// A token's id, and its field and text unless it is a marker.
    fn token(&self, position: u64) -> (u32, Option<(&'static str, &'static str)>) {
        let thought = self.plan.reasoning_tokens;
        let (id, word) = (300 + (position * 7919 % 40_000) as u32, WORDS[position as usize % WORDS.len()]);
        match position {
            _ if thought == 0 || position > thought + 1 => (id, Some(("content", word))),
            0 => (THINK_START, None),
            _ if position <= thought => (id, Some(("reasoning", word))),
            _ => (THINK_END, None),
        }
    }

    /// What the tokens from `start` up to `end` add.
    fn totals(&self, start: u64, end: u64) -> Totals {
        let thought_before = |position: u64| position.saturating_sub(1).min(self.plan.reasoning_tokens);
        Totals {
            prompt_tokens: if start == 0 { self.plan.prompt_tokens } else { 0 },
            completion_tokens: end - start,
            reasoning_tokens: thought_before(end) - thought_before(start),
            ..Totals::default()
        }
    }

    fn ids(&self, ids: impl Iterator<Item = u32>) -> String {
        if self.with_ids { Value::from_iter(ids).to_string() } else { "null".into() }
    }

    fn prompt_ids(&self) -> String {
        self.ids((0..self.plan.prompt_tokens).map(|position| 300 + (position * 104_729 % 40_000) as u32))
    }

    fn role_event(&self) -> String {
        let choice = r#"{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}"#;
        let (prefix, ids) = (&self.prefix, self.prompt_ids());
        format!("data: {prefix}\"choices\":[{choice}],\"prompt_token_ids\":{ids},\"prompt_text\":null}}\n\n")
    }

    /// Empty for a marker, unless ids are asked for.
    fn token_event(&self, position: u64) -> String {
        let (id, text) = self.token(position);
        let last = position + 1 == self.length;
        if text.is_none() && !last && !self.with_ids {
            return String::new();
        }
        let (prefix, ids) = (&self.prefix, self.ids(iter::once(id)));
        let finish = if last { self.finish_reason } else { "null" };
        let choice = if self.chat {
            let delta = text.map(|(field, word)| format!(r#""{field}":"{word}""#)).unwrap_or_default();
            let stop = if last { r#""stop_reason":null,"# } else { "" };
            format!(r#""delta":{{{delta}}},"logprobs":null,"finish_reason":{finish},{stop}"#)
        } else {
            self.text_choice(text.unwrap_or_default().1, finish, position == 0)
        };
        let fingerprint = if last && !self.with_usage { format!(",{FINGERPRINT}") } else { String::new() };
        format!("data: {prefix}\"choices\":[{{\"index\":0,{choice}\"token_ids\":{ids}}}]{fingerprint}}}\n\n")
    }

    fn text_choice(&self, text: &str, finish: &str, first: bool) -> String {
        let ids = if first { self.prompt_ids() } else { "null".into() };
        format!(
            r#""text":"{text}","logprobs":null,"finish_reason":{finish},"stop_reason":null,"prompt_token_ids":{ids},"#
        )
    }

    fn generation_ms(&self) -> f64 {
        self.plan.gap_ms * ((self.length - 1) / self.plan.events_per_write.max(1)) as f64
    }

    /// The members that follow `choices` in the usage chunk and in a whole body.
    fn accounting(&self) -> String {
        let (plan, completion) = (&self.plan, self.length);
        let (prompt, total) = (plan.prompt_tokens, plan.prompt_tokens + completion);
        let mut text =
            format!(r#""usage":{{"prompt_tokens":{prompt},"total_tokens":{total},"completion_tokens":{completion}"#);
        if let Some(cached) = plan.cached_tokens {
            text += &format!(r#","prompt_tokens_details":{{"cached_tokens":{cached}}}"#);
        }
        if let Some(claimed) = plan.claimed_reasoning_tokens {
            text += &format!(r#","completion_tokens_details":{{"reasoning_tokens":{claimed}}}"#);
        }
        text += &format!("}},{FINGERPRINT}");
        if plan.metrics {
            let (first, rest) = (plan.first_token_ms, self.generation_ms());
            let metrics = json!({"time_to_first_token_ms": first, "generation_time_ms": rest, "queue_time_ms": 0.0});
            text += &format!(r#","metrics":{metrics}"#);
        }
        text
    }

    fn last_events(&self) -> Vec<String> {
        let done = "data: [DONE]\n\n".to_owned();
        if self.plan.stop_after.is_some() {
            let error = r#"{"error": {"message": "out of memory", "type": "InternalServerError", "code": 500}}"#;
            return if self.plan.error_event { vec![format!("data: {error}\n\n"), done] } else { vec![] };
        }
        let usage = self.with_usage.then(|| format!("data: {}\"choices\":[],{}}}\n\n", self.prefix, self.accounting()));
        usage.into_iter().chain([done]).collect()
    }

    fn stream(self) -> Steps {
        let last = self.last_events().into_iter().map(|event| Step::Write(event.into()));
        let sent = self.plan.stop_after.map_or(self.length, |stop| stop.min(self.length));
        let batch = self.plan.events_per_write.max(1);
        let writes = (0..sent).step_by(batch as usize).flat_map(move |start| {
            let end = sent.min(start + batch);
            let mut text = if start == 0 && self.chat { self.role_event() } else { String::new() };
            text.extend((start..end).map(|position| self.token_event(position)));
            let pause = milliseconds(if start == 0 { self.plan.first_token_ms } else { self.plan.gap_ms });
            let write = (!text.is_empty()).then(|| Step::Write(text.into()));
            [Step::Pause(pause), Step::Count(self.totals(start, end))].into_iter().chain(write)
        });
        Box::new(writes.chain(last))
    }

    fn body(&self) -> Script {
        let delay = milliseconds(self.plan.first_token_ms + self.generation_ms());
        counted(Script::json(200, self.body_text()).delay_head(delay), self.totals(0, self.length))
    }

    fn body_text(&self) -> String {
        let tokens = || (0..self.length).map(|position| self.token(position));
        let text_of = |wanted| -> String {
            tokens().filter_map(|(_, text)| text).filter(|(field, _)| *field == wanted).map(|(_, word)| word).collect()
        };
        let (prefix, finish, content) = (&self.prefix, self.finish_reason, text_of("content"));
        let (choice, prompt_ids) = if self.chat {
            let reasoning = Value::from(Some(text_of("reasoning")).filter(|text| !text.is_empty()));
            let message = format!(r#""message":{{"role":"assistant","content":"{content}","reasoning":{reasoning}}}"#);
            let choice = format!(r#"{message},"logprobs":null,"finish_reason":{finish},"stop_reason":null,"#);
            (choice, format!(r#","prompt_token_ids":{}"#, self.prompt_ids()))
        } else {
            (self.text_choice(&content, finish, true), String::new())
        };
        let (ids, accounting) = (self.ids(tokens().map(|(id, _)| id)), self.accounting());
        format!(r#"{prefix}"choices":[{{"index":0,{choice}"token_ids":{ids}}}],{accounting}{prompt_ids}}}"#)
    }
}

/// Counts first, because nothing runs after the last byte of a body with a length.
fn counted(mut script: Script, totals: Totals) -> Script {
    script.steps.insert(0, Step::Count(totals));
    script
}

fn milliseconds(ms: f64) -> Duration {
    Duration::try_from_secs_f64(ms / 1000.0).unwrap_or_default()
}
