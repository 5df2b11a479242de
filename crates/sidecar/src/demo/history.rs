//! Two made-up months of traffic, so that every page of the demo's dashboard has something to show. Every name says so.

use std::f64::consts::TAU;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use toktally_core::{Api, CachedSource, FinishReason, Outcome, ReasoningSource, Record, TimingSource, UsageSource};
use toktally_ledger::cache::Curve;
use toktally_ledger::{LedgerSettings, Writer};

const DAYS: f64 = 62.0;
const DAY_SECONDS: f64 = 86_400.0;
const TENANTS: [&str; 4] = ["synthetic-agents", "synthetic-search", "synthetic-support", "synthetic-trials"];
const DEPARTMENTS: [&str; 3] = ["synthetic-research", "synthetic-product", "synthetic-sales"];
const USERS: usize = 40;
/// Each with the part of its prompts that it keeps changing.
const CLIENTS: [(&str, &str); 3] =
    [("synthetic-coder", "none"), ("synthetic-editor", "message 3"), ("synthetic-clock", "system")];

struct Model {
    name: &'static str,
    api: Api,
    /// The usual share of the completion that is thought.
    thought: f64,
    token_ms: f64,
    /// For a million tokens.
    input_price: f64,
}

const MODELS: [Model; 4] = [
    Model { name: "synthetic-reasoner", api: Api::Chat, thought: 0.65, token_ms: 24.0, input_price: 2.0 },
    Model { name: "synthetic-code", api: Api::Responses, thought: 0.3, token_ms: 16.0, input_price: 1.2 },
    Model { name: "synthetic-chat", api: Api::Chat, thought: 0.0, token_ms: 11.0, input_price: 0.5 },
    Model { name: "synthetic-embedder", api: Api::Embeddings, thought: 0.0, token_ms: 0.0, input_price: 0.1 },
];

/// Budgets that only warn, so that no request to the demo is refused.
const SETTINGS: &str = r#"currency = "EUR"
budgets = [
    { per = "tenant", period = "month", cost = 70 },
    { per = "user", period = "week", tokens = 600_000 },
]
tags.department = ["header:x-department"]
prices.synthetic-agent = { input = 0.6, output = 2.4 }
"#;

/// The settings file for the made-up names.
pub(super) fn settings() -> String {
    let prices = |&Model { name, input_price: input, .. }: &Model| {
        format!("prices.{name} = {{ input = {input}, cached_input = {}, output = {} }}\n", input / 4.0, input * 4.0)
    };
    SETTINGS.to_owned() + &MODELS.iter().map(prices).collect::<String>()
}

pub(super) fn write(ledger: &Path) -> anyhow::Result<()> {
    let writer = Writer::open(ledger, &LedgerSettings::default(), &[])?;
    let (now, random) = (SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64(), &mut Rng::with_seed(1));
    let mut start = now - DAYS * DAY_SECONDS;
    while start < now {
        for (record, turn) in session(random).iter_mut().zip(0..) {
            let time = start + 90.0 * f64::from(turn);
            record.time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_secs_f64(time)).to_string();
            if time < now {
                writer.append(record);
            }
        }
        // Busier by day than by night and on weekdays than at weekends, and growing. 1970 began on a Thursday.
        let day = start / DAY_SECONDS;
        let weekday = if matches!(day as u64 % 7, 2 | 3) { 0.5 } else { 1.0 };
        let growth = 1.0 - 0.45 * (now - start) / (DAYS * DAY_SECONDS);
        start += 1400.0 * random.f64() / ((1.0 - 0.6 * (TAU * day).cos()) * weekday * growth);
    }
    writer.close();
    Ok(())
}

/// One person's conversation, whose prompt grows with each turn.
fn session(random: &mut Rng) -> Vec<Record> {
    let (model, user) = (&MODELS[skewed(random, MODELS.len())], skewed(random, USERS));
    let (client, change) = CLIENTS[skewed(random, CLIENTS.len())];
    let mut first = Record::default();
    (first.v, first.api, first.stream) = (Record::VERSION, model.api, model.api != Api::Embeddings);
    (first.model, first.served_model) = (Some(model.name.into()), Some(model.name.into()));
    first.tenant = Some(TENANTS[user * TENANTS.len() / USERS].into());
    first.user = Some(format!("synthetic-user-{:02}", user + 1));
    first.session = Some(format!("synthetic-{:06x}", random.u32(..1 << 24)));
    (first.client, first.instance) = (Some(client.into()), Some(format!("synthetic-gpu-{}", random.u8(1..3))));
    first.tags.insert("department".into(), DEPARTMENTS[user % DEPARTMENTS.len()].into());
    let (turns, mut earlier_prompt) = (random.u8(1..7), 0);
    let turn = |_| {
        let mut record = first.clone();
        record.id = format!("00000000-0000-7000-8000-{:012x}", random.u64(..1 << 48));
        record.request_id = Some(format!("synthetic-{:08x}", random.u32(..)));
        if random.u8(..100) == 0 {
            (record.status, record.outcome, record.duration_ms) = (Some(400), Outcome::Failed, Some(3.0));
            return record;
        }
        let prompt = earlier_prompt + (1000.0 * 8f64.powf(random.f64())) as u64;
        (record.status, record.usage_source) = (Some(200), UsageSource::Engine);
        (record.prompt_tokens, record.duration_ms) = (Some(prompt), Some((8 + prompt / 40) as f64));
        if record.stream {
            use_cache(&mut record, earlier_prompt, change, random);
            generate(&mut record, model, random);
            earlier_prompt = prompt;
        }
        record
    };
    (0..turns).map(turn).collect()
}

fn use_cache(record: &mut Record, earlier_prompt: u64, change: &str, random: &mut Rng) {
    let (change, reusable) = match change {
        "system" => (change, 0),
        "message 3" if random.bool() => (change, earlier_prompt / 3),
        _ => ("none", earlier_prompt),
    };
    // The smallest cache, as a multiple of today's, that would still have held the prompt.
    let needed_size = 0.25 * 24f64.powf(random.f64().powi(3));
    let by_size = toktally_ledger::cache::SIZES.map(|size| if size >= needed_size { reusable } else { 0 });
    let curve = Curve { by_size, reusable };
    (record.cached_tokens, record.cached_source) = (Some(curve.today()), CachedSource::Engine);
    (record.reusable_tokens, record.cache_curve) = (Some(reusable), Some(curve.to_string()));
    if earlier_prompt > 0 {
        (record.prompt_change, record.lost_tokens) = (Some(change.into()), Some(earlier_prompt - reusable));
    }
}

fn generate(record: &mut Record, model: &Model, random: &mut Rng) {
    let uncached = record.prompt_tokens.unwrap_or(0) - record.cached_tokens.unwrap_or(0);
    let completion = (200.0 * 10f64.powf(random.f64()) / (1.0 - model.thought)).round();
    let (queue_ms, prompt_ms) = ((5.0 + 900.0 * random.f64().powi(6)).round(), (40 + uncached / 20) as f64);
    let rest_ms = ((completion - 1.0) * model.token_ms * (0.8 + 0.5 * random.f64())).round();
    record.completion_tokens = Some(completion as u64);
    record.reasoning_tokens = Some((completion * model.thought * (0.7 + 0.6 * random.f64())) as u64);
    (record.reasoning_source, record.timing_source) = (ReasoningSource::TokenIds, TimingSource::Engine);
    (record.queue_ms, record.prompt_ms, record.predicted_ms) = (Some(queue_ms), Some(prompt_ms), Some(rest_ms));
    (record.ttft_ms, record.tpot_ms) = (Some(queue_ms + prompt_ms), Some(rest_ms / (completion - 1.0)));
    (record.duration_ms, record.finish_reason) = (Some(queue_ms + prompt_ms + rest_ms), Some(FinishReason::Stop));
    // A client that leaves gets neither the engine's cached count nor its times.
    if random.u8(..30) == 0 {
        (record.outcome, record.usage_source, record.finish_reason) = (Outcome::Aborted, UsageSource::TokenIds, None);
        (record.cached_source, record.timing_source) = (CachedSource::Model, TimingSource::Proxy);
        (record.queue_ms, record.prompt_ms) = (None, record.ttft_ms);
    }
}

/// An index below `count`, the lower the likelier.
fn skewed(random: &mut Rng, count: usize) -> usize {
    random.usize(..count).min(random.usize(..count))
}
