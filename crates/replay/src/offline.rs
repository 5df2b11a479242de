//! An exchange driven through the core with no sockets, on the times that it was recorded with.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use anyhow::{Context, ensure};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use toktally_core::{Exchange, Meter, Record, Settings, Start, TextToCount};

use crate::{Clock, Ending, Golden, Need, Request, Response, THINK_END, THINK_START, same_bytes};

/// A host without I/O, for the golden tests, the fuzzers and `toktally rewrite`. [`Offline::relay`] runs one exchange,
/// and fails if the core breaks a promise that hosts rely on, such as leaving a body alone.
#[derive(Clone)]
pub struct Offline<'a> {
    pub meter: Meter,
    /// Counts a text's tokens, for a meter that has a tokenizer.
    pub count_tokens: &'a (dyn Fn(&str) -> u64 + Sync),
    /// The record's `time`, since the Unix epoch.
    pub unix_time: Duration,
}

/// How the request and each read are cut before the core sees them.
#[derive(Clone, Copy, Debug)]
pub enum Cuts {
    Whole,
    Every(usize),
    /// Pieces of mixed sizes, from this seed.
    Random(u64),
}

/// What came out of an exchange.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relayed {
    /// None if the request was refused.
    pub engine_gets: Option<Vec<u8>>,
    pub status: u16,
    pub client_gets: Vec<u8>,
    /// None if the route is not metered.
    pub record: Option<Record>,
}

impl Offline<'static> {
    /// A host for a golden file's settings and needs. Its tokenizer makes one token of each word.
    pub fn for_golden(golden: &Golden) -> anyhow::Result<Self> {
        Self::with_needs(&golden.settings, &golden.needs)
    }

    pub(crate) fn with_needs(settings: &Value, needs: &[Need]) -> anyhow::Result<Self> {
        let settings = Settings::from_json(&settings.to_string())?;
        let mut meter = Meter::new(settings).with_restream(needs.contains(&Need::Restream));
        if needs.contains(&Need::Tokenizer) {
            meter = meter.with_tokenizer(None, &|text| text.split_whitespace().map(word_id).collect());
        }
        Ok(Self { meter, count_tokens: &|text| text.split_whitespace().count() as u64, unix_time: Duration::ZERO })
    }
}

impl Offline<'_> {
    /// The same host on the core's general path.
    pub fn without_fast_path(self) -> Self {
        Self { meter: self.meter.without_fast_path(), ..self }
    }

    /// Runs one exchange, which learns nothing from earlier ones. The request is sent at time 0.
    pub fn relay(&self, request: &Request, response: &Response, ending: Ending, cuts: Cuts) -> anyhow::Result<Relayed> {
        let (mut now, body) = (Duration::ZERO, response.body());
        let start = Start::new(now, self.unix_time, 0);
        let meter = self.meter.without_experience();
        let Some(mut exchange) = meter.begin_any(start, &request.method, &request.path, lookup(&request.headers))
        else {
            let engine_gets = Some(request.body.to_vec());
            return Ok(Relayed { engine_gets, status: response.status, client_gets: body, record: None });
        };
        let engine_gets = send(&mut exchange, &request.body, cuts)?;
        if let Some(refusal) = exchange.refusal() {
            exchange.response_head(now, refusal.status, |_| None);
            let record = exchange.finish(now, toktally_core::Ending::Clean).map(|finished| finished.record);
            return Ok(Relayed { engine_gets: None, status: refusal.status, client_gets: refusal.body.into(), record });
        }
        exchange.request_sent(now);
        let plan = exchange.response_head(now, response.status, lookup(&response.headers));
        let mut out = Vec::new();
        for read in &response.reads {
            now = read.at;
            for piece in cuts.apply(&read.bytes) {
                exchange.response_bytes(now, piece, &mut out);
                self.count_waiting_text(&mut exchange, now, &mut out);
            }
        }
        if ending != Ending::ClientLeaves {
            exchange.response_end(now, &mut out);
            self.count_waiting_text(&mut exchange, now, &mut out);
            ensure!(plan.rewrites || out == body, "the core changed a response that it had promised to leave alone");
        }
        if let Some(text) = exchange.unfinished_text().filter(|_| ending != Ending::Clean) {
            self.count(&mut exchange, &text, now, &mut Vec::new());
        }
        let status = if plan.assembles { exchange.status().unwrap_or(response.status) } else { response.status };
        let ending = match ending {
            Ending::Clean => toktally_core::Ending::Clean,
            Ending::ClientLeaves => toktally_core::Ending::ClientLeft,
            Ending::Broken => toktally_core::Ending::Broken,
        };
        let is_known_route = exchange.is_known_route();
        let record = exchange.finish(now, ending).map(|finished| finished.record);
        ensure!(record.is_some() || !is_known_route, "a metered request left no record");
        Ok(Relayed { engine_gets: Some(engine_gets), status, client_gets: out, record })
    }

    fn count_waiting_text(&self, exchange: &mut Exchange, now: Duration, out: &mut Vec<u8>) {
        while let Some(text) = exchange.text_to_count() {
            self.count(exchange, &text, now, out);
        }
    }

    fn count(&self, exchange: &mut Exchange, text: &TextToCount, now: Duration, out: &mut Vec<u8>) {
        exchange.counted(now, (self.count_tokens)(&text.reasoning), (self.count_tokens)(&text.answer), out);
    }
}

impl Relayed {
    /// The members that a golden file would have.
    pub fn to_json(&self) -> Value {
        let body = |bytes: &[u8]| {
            str::from_utf8(bytes).map_or_else(|_| json!({"base64": STANDARD.encode(bytes)}), Value::from)
        };
        json!({
            "engine_gets": self.engine_gets.as_deref().map(body),
            "client_status": self.status,
            "client_gets": body(&self.client_gets),
            "record": self.record,
        })
    }

    /// Checks that two runs of one exchange agree, and says where they do not.
    pub fn same_as(&self, other: &Self) -> anyhow::Result<()> {
        let requests = [self, other].map(|run| run.engine_gets.as_deref().unwrap_or_default());
        same_bytes(requests[0], requests[1], Clock::Virtual).context("the requests differ")?;
        same_bytes(&self.client_gets, &other.client_gets, Clock::Virtual).context("the responses differ")?;
        ensure!(self.record == other.record, "the records differ:\n{:?}\n{:?}", self.record, other.record);
        ensure!(self == other, "the statuses or the clock readings differ");
        Ok(())
    }
}

impl Cuts {
    /// The cuts that a fuzzer tries beside the whole input. They depend on the input alone, so that a finding repeats.
    pub(crate) fn for_fuzzing(input: &[u8]) -> [Self; 2] {
        [Self::Every(1), Self::Random(input.iter().map(|&byte| u64::from(byte)).sum())]
    }

    /// The pieces of `bytes`, none of them empty.
    pub fn apply(self, mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        let mut random =
            fastrand::Rng::with_seed(if let Self::Random(seed) = self { seed ^ bytes.len() as u64 } else { 0 });
        std::iter::from_fn(move || {
            let size = match self {
                Self::Whole => bytes.len(),
                Self::Every(size) => size,
                Self::Random(_) => {
                    let longest = 1 << random.u32(1..11);
                    random.usize(1..=longest)
                }
            };
            let piece;
            (piece, bytes) = bytes.split_at(size.min(bytes.len()));
            (!piece.is_empty()).then_some(piece)
        })
    }
}

fn word_id(word: &str) -> u32 {
    match word {
        "<think>" => THINK_START,
        "</think>" => THINK_END,
        _ => 0,
    }
}

fn send(exchange: &mut Exchange, body: &[u8], cuts: Cuts) -> anyhow::Result<Vec<u8>> {
    let (rewrites, mut out) = (exchange.rewrites_request(), Vec::new());
    cuts.apply(body).for_each(|piece| exchange.request_bytes(piece, &mut out));
    exchange.request_end(&mut out);
    let kept = rewrites || out == body || exchange.refusal().is_some();
    ensure!(kept, "the core changed a request that it had promised to leave alone");
    Ok(out)
}

fn lookup<'a>(headers: &'a BTreeMap<String, String>) -> impl Fn(&str) -> Option<Cow<'a, str>> {
    |name| headers.get(name).map(Cow::from)
}
