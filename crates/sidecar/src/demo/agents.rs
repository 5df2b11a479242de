//! Made-up agent conversations, run through the real accounting and cache model in front of a simulated engine.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context;
use serde_json::{Value, json};
use toktally_core::{Ending, Meter, Record, Settings, Start};

use crate::cache::{self, CacheModel, Pool};

const BLOCK_TOKENS: usize = 16;
const POOL_BLOCKS: usize = 500;
const CLIENTS: [&str; 3] = ["synthetic-coder", "synthetic-clock", "synthetic-editor"];
const SESSIONS: usize = 9;
const REQUESTS: usize = 90;

pub(super) fn records() -> anyhow::Result<Vec<Record>> {
    let settings = Settings::from_json(r#"{"engine": "vllm"}"#)?;
    let model = CacheModel::new(settings.cache_index_bytes()).context("the cache model is off")?;
    model.set_pool(Pool { block_tokens: BLOCK_TOKENS as u64, blocks: POOL_BLOCKS as u64, ..Pool::default() });
    let (meter, now) = (Meter::new(settings), SystemTime::now().duration_since(UNIX_EPOCH)?);
    let (mut random, mut turns, mut engine) = (fastrand::Rng::with_seed(1), [0; SESSIONS], SimulatedCache::default());
    let request = |number: usize| {
        let session = random.usize(..SESSIONS);
        turns[session] += 1;
        let (client, session_id) = (CLIENTS[session % CLIENTS.len()], format!("synthetic-{session}"));
        let (messages, ids) = conversation(client, session, turns[session]);
        let header = |name: &str| match name {
            "user-agent" => Some(client.into()),
            "x-session-id" => Some(session_id.as_str().into()),
            _ => None,
        };
        let started = now - Duration::from_secs(900 * (REQUESTS - number) as u64);
        let start = Start::new(Duration::ZERO, started, random.u128(..));
        let mut exchange = meter.begin(start, "POST", "/v1/chat/completions", header)?;
        cache::listen(&model, &mut exchange);

        let cached = json!({"cached_tokens": engine.serve(&ids)});
        let usage = json!({"prompt_tokens": ids.len(), "completion_tokens": 1, "prompt_tokens_details": cached});
        let reply = json!({"choices": [{"token_ids": [2]}], "prompt_token_ids": ids, "usage": usage}).to_string();
        let (body, out) = (json!({"model": "synthetic-agent", "messages": messages}).to_string(), &mut Vec::new());
        exchange.request_bytes(body.as_bytes(), out);
        exchange.request_end(out);
        exchange.response_head(Duration::ZERO, 200, |name| (name == "content-type").then(|| "application/json".into()));
        exchange.response_bytes(Duration::ZERO, reply.as_bytes(), out);
        Some(exchange.finish(Duration::from_secs(1), Ending::Clean)?.record)
    };
    (0..REQUESTS).map(request).collect::<Option<_>>().context("a made-up request left no record")
}

/// The messages of a session's turn, and their token ids. One client puts the time in its system prompt, and one
/// rewrites its second answer at every third turn.
fn conversation(client: &str, session: usize, turn: usize) -> (Vec<Value>, Vec<u32>) {
    let clock = if client == "synthetic-clock" { turn } else { 0 };
    let mut texts = vec![("system", format!("{client} at minute {clock}"), 400)];
    for place in 1..2 * turn {
        let revision = if client == "synthetic-editor" && place == 4 { turn / 3 } else { 0 };
        texts.push((["assistant", "user"][place % 2], format!("session {session}, message {place}.{revision}"), 60));
    }
    let ids = texts.iter().flat_map(|(_, text, tokens)| {
        let mut random =
            fastrand::Rng::with_seed(text.bytes().fold(0, |seed: u64, byte| seed.rotate_left(5) ^ u64::from(byte)));
        (0..*tokens).map(move |_| random.u32(100..40_000))
    });
    (texts.iter().map(|(role, text, _)| json!({"role": role, "content": text})).collect(), ids.collect())
}

/// Each cached block, as a checksum of the prompt up to its end. The most recently used is first.
#[derive(Default)]
struct SimulatedCache(Vec<u64>);

impl SimulatedCache {
    /// Gives the prompt's cached tokens.
    fn serve(&mut self, ids: &[u32]) -> usize {
        let mut sum = 0_u64;
        let blocks = Vec::from_iter(ids.chunks_exact(BLOCK_TOKENS).map(|block| {
            sum = block.iter().fold(sum, |sum, &id| sum.wrapping_mul(1_000_003).wrapping_add(id.into()));
            sum
        }));
        let hits = blocks.iter().take_while(|block| self.0.contains(block)).count();
        self.0.retain(|known| !blocks.contains(known));
        self.0.splice(..0, blocks);
        self.0.truncate(POOL_BLOCKS);
        hits.min((ids.len() - 1) / BLOCK_TOKENS) * BLOCK_TOKENS
    }
}
