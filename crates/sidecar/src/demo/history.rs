//! A made-up week of traffic, so that the demo's dashboard has something to show. Every name says so.

use std::f64::consts::TAU;
use std::path::Path;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use toktally_core::{Api, Outcome, ReasoningSource, Record, TimingSource, UsageSource};
use toktally_ledger::{LedgerSettings, Writer};

const WEEK_SECONDS: f64 = 7.0 * DAY_SECONDS;
const DAY_SECONDS: f64 = 86_400.0;
const TENANTS: [&str; 4] = ["synthetic-agents", "synthetic-search", "synthetic-support", "synthetic-trials"];

struct Model {
    name: &'static str,
    api: Api,
    /// The usual share of the completion that is thought.
    thought: f64,
    token_ms: f64,
    /// For a million tokens.
    input_price: f64,
}

const MODELS: [Model; 3] = [
    Model { name: "synthetic-reasoner", api: Api::Chat, thought: 0.65, token_ms: 24.0, input_price: 0.6 },
    Model { name: "synthetic-chat", api: Api::Chat, thought: 0.0, token_ms: 11.0, input_price: 0.2 },
    Model { name: "synthetic-embedder", api: Api::Embeddings, thought: 0.0, token_ms: 0.0, input_price: 0.02 },
];

/// The settings file that prices the made-up models.
pub(super) fn prices() -> String {
    let table = |model: &Model| {
        format!("[prices.{}]\ninput = {}\noutput = {}\n", model.name, model.input_price, model.input_price * 4.0)
    };
    MODELS.iter().map(table).collect::<String>() + "[prices.synthetic-agent]\ninput = 0.6\noutput = 2.4\n"
}

pub(super) fn write(ledger: &Path) -> anyhow::Result<()> {
    let writer = Writer::open(ledger, &LedgerSettings::default(), &[])?;
    let (now, mut random, mut age) = (SystemTime::now(), Rng::with_seed(1), WEEK_SECONDS);
    while age > 0.0 {
        let mut record = request(&mut random);
        record.time = humantime::format_rfc3339_millis(now - Duration::from_secs_f64(age)).to_string();
        writer.append(&record);
        // Busier by day than by night.
        age -= 200.0 * random.f64() / (1.0 + 0.7 * (TAU * (age / DAY_SECONDS - 0.2)).cos());
    }
    writer.close();
    Ok(())
}

fn request(random: &mut Rng) -> Record {
    let model = &MODELS[skewed(random, MODELS.len())];
    let mut record = Record::default();
    record.v = Record::VERSION;
    record.id = format!("00000000-0000-7000-8000-{:012x}", random.u64(..1 << 48));
    record.api = model.api;
    record.model = Some(model.name.into());
    record.tenant = Some(TENANTS[skewed(random, TENANTS.len())].into());
    record.stream = model.api == Api::Chat;
    if random.u8(..100) == 0 {
        (record.status, record.outcome, record.duration_ms) = (Some(400), Outcome::Failed, Some(3.0));
        return record;
    }
    let prompt = 200.0 * 15f64.powf(random.f64());
    (record.status, record.usage_source) = (Some(200), UsageSource::Engine);
    (record.prompt_tokens, record.duration_ms) = (Some(prompt as u64), Some((8.0 + prompt / 40.0).round()));
    if record.stream {
        generate(&mut record, model, prompt, random);
    }
    record
}

fn generate(record: &mut Record, model: &Model, prompt: f64, random: &mut Rng) {
    let completion = (80.0 * 10f64.powf(random.f64()) / (1.0 - model.thought)).round();
    let cached = if random.bool() { prompt * 0.9 * random.f64() } else { 0.0 };
    let first_ms = (40.0 + (prompt - cached) / 8.0 + 600.0 * random.f64().powi(12)).round();
    let rest_ms = ((completion - 1.0) * model.token_ms * (0.8 + 0.5 * random.f64())).round();
    record.cached_tokens = Some(cached as u64);
    record.completion_tokens = Some(completion as u64);
    record.reasoning_tokens = Some((completion * model.thought * (0.7 + 0.6 * random.f64())) as u64);
    (record.reasoning_source, record.timing_source) = (ReasoningSource::TokenIds, TimingSource::Proxy);
    (record.prompt_ms, record.predicted_ms) = (Some(first_ms), Some(rest_ms));
    (record.ttft_ms, record.tpot_ms) = (Some(first_ms), Some(rest_ms / (completion - 1.0)));
    record.duration_ms = Some(first_ms + rest_ms);
    if random.u8(..30) == 0 {
        (record.outcome, record.usage_source) = (Outcome::Aborted, UsageSource::TokenIds);
    }
}

/// An index below `count`, the lower the likelier.
fn skewed(random: &mut Rng, count: usize) -> usize {
    random.usize(..count).min(random.usize(..count))
}
