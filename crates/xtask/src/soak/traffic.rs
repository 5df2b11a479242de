//! The soak's mix of requests. Each abort and fault comes at a known token, so that the totals are exact.

use std::fmt;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use toktally_replay::{End, Engine, Gate, MODEL, Request, Script, Synthetic};

use super::engine::RestartableEngine;

/// The sidecar gives this user a budget of nothing.
pub(super) const REFUSED_USER: &str = "spent";
pub(super) const TEAMS: u64 = 3;

const PAUSE: Duration = Duration::from_millis(100);
const COLUMNS: [&str; 6] = ["completed", "aborted", "failed", "prompt_tokens", "completion_tokens", "reasoning_tokens"];

/// Requests by outcome, and tokens, in the order of [`COLUMNS`].
#[derive(Default)]
pub(super) struct Totals {
    pub(super) columns: [u64; 6],
    /// The requests that clients meant for a running engine, and those that engines got.
    pub(super) for_engine: u64,
    pub(super) received: u64,
}

impl Totals {
    fn tokens(prompt: u64, completion: u64, reasoning: u64) -> Self {
        Self { columns: [0, 0, 0, prompt, completion, reasoning], ..Self::default() }
    }

    pub(super) fn of_engine(sent: toktally_replay::Totals) -> Self {
        Self {
            received: sent.requests,
            ..Self::tokens(sent.prompt_tokens, sent.completion_tokens, sent.reasoning_tokens)
        }
    }

    pub(super) fn of_record(record: &Value) -> Self {
        let columns = COLUMNS.map(|column| record[column].as_u64().unwrap_or((record["outcome"] == column).into()));
        Self { columns, ..Self::default() }
    }

    pub(super) fn requests(&self) -> u64 {
        self.columns[..3].iter().sum()
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.columns.iter_mut().zip(other.columns).for_each(|(sum, more)| *sum += more);
        self.for_engine += other.for_engine;
        self.received += other.received;
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "requests {}", self.requests())?;
        COLUMNS.iter().zip(self.columns).try_for_each(|(column, count)| write!(out, ", {column} {count}"))
    }
}

pub(super) struct Client {
    number: u64,
    host: SocketAddr,
    has_budgets: bool,
    /// Its requests, and the tokens of scripted replies. The engine counts those of synthetic ones.
    sent: Totals,
}

impl Client {
    pub(super) fn new(number: u64, host: SocketAddr, has_budgets: bool) -> Self {
        Self { number, host, has_budgets, sent: Totals::default() }
    }

    pub(super) fn run_until(mut self, engine: &RestartableEngine, end: Instant) -> Result<Totals> {
        let mut turn = self.number * 1000;
        while Instant::now() < end {
            let id = format!("soak-{}-{turn}", self.number);
            let outcome = self.send_once(engine.get().as_ref(), &id, turn).with_context(|| format!("request {id}"))?;
            self.sent.add(&Totals::of_record(&json!({"outcome": outcome})));
            turn += 1;
            std::thread::sleep(PAUSE);
        }
        Ok(self.sent)
    }

    /// Gives the outcome that the record must have.
    fn send_once(&mut self, engine: Option<&Engine>, id: &str, turn: u64) -> Result<&'static str> {
        let is_refused = self.has_budgets && turn.is_multiple_of(19);
        if let Some(engine) = engine.filter(|_| !is_refused) {
            self.sent.for_engine += 1;
            return self.send(engine, id, turn);
        }
        let body = json!({"model": MODEL, "messages": [], "user": is_refused.then_some(REFUSED_USER)});
        let request = Request::json("/v1/chat/completions", body.to_string()).header("x-request-id", id);
        let status = request.send(self.host)?.status;
        ensure!(if is_refused { status == 429 } else { status > 500 }, "status {status}");
        Ok("failed")
    }

    /// The moduli are coprime, so every case meets every size.
    fn send(&mut self, engine: &Engine, id: &str, turn: u64) -> Result<&'static str> {
        let plan = Synthetic {
            prompt_tokens: if turn.is_multiple_of(53) { 20_000 } else { 10 + turn % 499 },
            reasoning_tokens: 5 + turn % 61,
            answer_tokens: 1 + turn % 43,
            gap_ms: (turn % 2) as f64,
            events_per_write: 1 + turn % 7,
            ..Synthetic::default()
        };
        let request = |path: &str, mut body: Value| {
            body["model"] = MODEL.into();
            body["messages"] = json!([{"role": "user", "content": "word ".repeat(plan.prompt_tokens as usize)}]);
            body["user"] = format!("user-{}", turn % 29).into();
            // Each salt makes new blocks, so the cache's index keeps having to forget.
            body["cache_salt"] = format!("salt-{}", turn / 5).into();
            Request::json(path, body.to_string())
                .header("x-request-id", id)
                .header("authorization", &format!("Bearer key-{}", turn % 11))
                .header("x-session-id", &format!("session-{}", turn / 5))
                .header("x-team", &format!("team-{}", turn % TEAMS))
        };
        let chat = |body| request("/v1/chat/completions", body);
        let stream = chat(json!({"stream": true}));
        let with_usage = json!({"stream": true, "stream_options": {"include_usage": true}});
        let whole = match turn % 17 {
            0 => return self.interrupt(engine, id, &stream, &plan, End::Hang).map(|()| "aborted"),
            1 => return self.interrupt(engine, id, &chat(with_usage), &plan, End::Hang).map(|()| "aborted"),
            2 => return self.interrupt(engine, id, &stream, &plan, End::Cut).map(|()| "failed"),
            3 => return self.interrupt(engine, id, &stream, &plan, End::Reset).map(|()| "failed"),
            4 => return self.fail(engine, id, &stream, turn).map(|()| "failed"),
            5 => {
                engine.on(id, Synthetic { stop_after: Some(4), error_event: true, ..plan });
                ensure!(stream.send(self.host)?.text().contains("out of memory"), "the error event did not arrive");
                return Ok("failed");
            }
            6 => request("/v1/embeddings", json!({})),
            7 => request("/v1/completions", json!({"stream": true})),
            8..=10 => chat(json!({})),
            11..=13 => chat(with_usage),
            _ => stream,
        };
        engine.on(id, plan);
        let answer = whole.send(self.host)?;
        ensure!(answer.status == 200 && answer.complete, "status {}, complete: {}", answer.status, answer.complete);
        ensure!(!answer.text().contains("token_ids\":["), "token ids reached the client");
        Ok("completed")
    }

    /// The stream stops at the end of the thought. Once the client has all of it, one side breaks off.
    fn interrupt(&mut self, engine: &Engine, id: &str, request: &Request, plan: &Synthetic, end: End) -> Result<()> {
        let (leaves, thought, gate) = (matches!(end, End::Hang), plan.reasoning_tokens, Gate::default());
        // The role event, `<think>`, which the client does not see, and the thought.
        let events = plan.chat_events()[..2 + thought as usize].concat();
        engine.on(id, Script::events().write(events).wait(&gate).end(end));
        let answer = request.send_until(self.host, |body| {
            let has_all = body.windows(2).filter(|pair| pair == b"\n\n").count() as u64 > thought;
            if has_all {
                gate.open();
            }
            has_all && leaves
        })?;
        ensure!(!answer.complete, "a broken stream ended cleanly");
        self.sent.add(&Totals::tokens(plan.prompt_tokens, 1 + thought, thought));
        Ok(())
    }

    fn fail(&self, engine: &Engine, id: &str, request: &Request, turn: u64) -> Result<()> {
        let reply = match turn % 3 {
            0 => Script::json(500, r#"{"error":{"message":"out of memory"}}"#),
            1 => Script::raw("").end(End::Reset),
            _ => Script::raw("this is not HTTP\r\n\r\n"),
        };
        engine.on(id, reply);
        let status = request.send(self.host)?.status;
        ensure!(status >= 500, "a fault gave status {status}");
        Ok(())
    }
}
