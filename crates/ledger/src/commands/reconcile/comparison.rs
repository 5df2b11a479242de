//! The ledger against the engine's counters, and why they may differ.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::Serialize;
use toktally_core::{Outcome, Record};

use super::engine::Counts;
use super::mark::Mark;
use crate::query::{Order, Selection, Snapshot, Stored};
use crate::store::HOUR_US;
use crate::text::printable;

/// How far before the interval to look for requests that ran into it.
const LONGEST_REQUEST_US: i64 = 6 * HOUR_US;

const MAX_NAMED_MODELS: usize = 10;

#[derive(Serialize)]
pub(super) struct Comparison {
    pub since: String,
    pub until: String,
    pub verdict: Verdict,
    pub engine: Counts,
    /// The requests that lie wholly inside the interval.
    pub ledger: Counts,
    /// Engine minus ledger.
    pub difference: Counts,
    /// The requests that straddle an end, of which the engine has counted an unknown part.
    pub in_flight: Counts,
    pub explanations: Vec<Explanation>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Equal,
    Consistent,
    Different,
}

#[derive(Serialize)]
pub(super) struct Explanation {
    cause: &'static str,
    requests: Option<i128>,
    pub detail: String,
}

/// What the interval's records say.
#[derive(Default)]
struct Findings {
    inside: Counts,
    straddling: Counts,
    abandoned: i128,
    broken: i128,
    inexact: i128,
    other_models: BTreeSet<String>,
}

impl Comparison {
    pub(super) fn new(ledger: &Snapshot, start: &Mark, end: &Mark, models: &[String]) -> anyhow::Result<Self> {
        let (since, until) = (Timestamp::from_microsecond(start.to_us)?, Timestamp::from_microsecond(end.to_us)?);
        let earliest = Timestamp::from_microsecond(start.from_us.saturating_sub(LONGEST_REQUEST_US))?;
        let selection = Selection { since: Some(earliest), until: Some(until), ..Selection::default() };
        let mut found = Findings::default();
        ledger.records(&selection, Order::OldestFirst, |Stored { time_us, record, .. }| -> crate::Result<_> {
            let ended_us = time_us.saturating_add((record.duration_ms.unwrap_or(0.0) * 1000.0) as i64);
            let chosen = models.is_empty() || model_names(&record).any(|model| models.contains(model));
            if chosen && ended_us >= start.from_us {
                found.add(record, time_us >= start.to_us && ended_us <= end.from_us, &end.reading.models);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let engine = end.reading.counts - start.reading.counts;
        let difference = engine - found.inside;
        let verdict = if difference.prompt_tokens == 0 && difference.completion_tokens == 0 {
            Verdict::Equal
        } else if difference.lacks_tokens() || (found.straddling - difference).lacks_tokens() {
            Verdict::Different
        } else {
            Verdict::Consistent
        };
        let explanations = if verdict == Verdict::Different { found.explain(difference, end) } else { Vec::new() };
        let (since, until) = (format!("{since:.3}"), format!("{until:.3}"));
        let (ledger, in_flight) = (found.inside, found.straddling);
        Ok(Self { since, until, verdict, engine, ledger, difference, in_flight, explanations })
    }
}

/// The engine's metrics have a model's first name, where a request may give an alias or an adapter.
fn model_names(record: &Record) -> impl Iterator<Item = &String> {
    record.model.iter().chain(&record.served_model)
}

impl Findings {
    fn add(&mut self, record: Record, inside: bool, served: &BTreeSet<String>) {
        let counts = Counts {
            requests: (record.outcome == Outcome::Completed).into(),
            prompt_tokens: record.prompt_tokens.unwrap_or(0).into(),
            completion_tokens: record.completion_tokens.unwrap_or(0).into(),
        };
        let sum = if inside { &mut self.inside } else { &mut self.straddling };
        *sum = *sum + counts;
        match record.outcome {
            Outcome::Completed => {
                self.inexact += i128::from(record.usage_is_estimate() || record.prompt_tokens.is_none())
            }
            Outcome::Aborted => self.abandoned += 1,
            // The engine did no work for a request that it refused.
            _ => self.broken += i128::from(!matches!(record.status, Some(400..500))),
        }
        let is_served = model_names(&record).any(|model| served.contains(model));
        if !is_served && record.total_tokens().is_some() && self.other_models.len() < MAX_NAMED_MODELS {
            self.other_models.extend(record.model);
        }
    }

    fn explain(&self, difference: Counts, end: &Mark) -> Vec<Explanation> {
        let mut causes = Vec::new();
        let mut counted = |cause, requests: i128, what: &str, why: &str| {
            if requests > 0 {
                let detail = format!("{what}: {requests}. {why}");
                causes.push(Explanation { cause, requests: Some(requests), detail });
            }
        };
        let engine_is_ahead = (self.straddling - difference).lacks_tokens();
        if engine_is_ahead {
            let why = "The engine counts what it generated, and the ledger what was sent.";
            counted("abandoned", self.abandoned, "Requests that the client left", why);
            counted("broken", self.broken, "Requests that broke off", why);
            // The engine may have finished a request that the client left or that broke on the way.
            let unknown = difference.requests - self.straddling.requests - self.abandoned - self.broken;
            let why = "They went around toktally, or to another ledger. vLLM also counts each choice (n > 1) as a \
                       request with a prompt of its own.";
            counted("bypassed", unknown, "Finished requests that have no record, at least", why);
            let why = "Those that have not ended yet have no record. Give a longer --settle.";
            counted("in_flight", end.reading.busy.into(), "Requests running at the end of the interval", why);
        }
        let why = "`toktally export` gives their `usage_source` and `skipped`.";
        counted("uncounted", self.inexact, "Completed requests without exact token counts", why);
        if difference.lacks_tokens() {
            let mut detail = "The ledger has tokens that this engine did not count, so it may hold another engine's \
                              records; choose this one's with --model."
                .to_owned();
            if !self.other_models.is_empty() {
                let models = Vec::from_iter(self.other_models.iter().map(|model| printable(model))).join(", ");
                detail += &format!(" The engine's metrics do not name: {models}.");
            }
            causes.push(Explanation { cause: "other_engine", requests: None, detail });
        }
        if causes.is_empty() {
            let detail = "No record accounts for it. Requests that went around toktally and were left unfinished \
                          would, and so would a difference between this machine's clock and the sidecar's.";
            causes.push(Explanation { cause: "unknown", requests: None, detail: detail.into() });
        }
        causes
    }
}
