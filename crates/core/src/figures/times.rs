//! How long the engine took, and how long the client waited.

use std::time::Duration;

use crate::TimingSource;
use crate::observed::Observed;
use crate::rules::timings::{interval_ms, round_ms};

/// The engine's time in each phase: by its own account if it gives one, and else by our clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Times {
    pub(crate) queue_ms: Option<f64>,
    pub(crate) prompt_ms: Option<f64>,
    pub(crate) predicted_ms: Option<f64>,
    pub(crate) source: TimingSource,
}

impl Times {
    pub(crate) fn of(observed: &Observed) -> Self {
        let (reported, clock) = (observed.reported(), observed.clock());
        let (prompt_ms, predicted_ms, source) = if reported.has_times() {
            (reported.prompt_ms, reported.predicted_ms, TimingSource::Engine)
        } else if clock.first_token.is_some() {
            (clock.prompt_ms(), clock.predicted_ms(), TimingSource::Proxy)
        } else {
            (None, None, TimingSource::None)
        };
        Self { queue_ms: reported.queue_ms, prompt_ms, predicted_ms, source }
    }

    /// The time to the first token and the time per further token, as the client felt them.
    pub(crate) fn felt(observed: &Observed, started: Duration, tokens: Option<u64>) -> (Option<f64>, Option<f64>) {
        // The client of an assembled reply saw no tokens arrive.
        if observed.context().restreams() {
            return (None, None);
        }
        let (clock, gaps) = (observed.clock(), tokens.filter(|&tokens| tokens > 1).map(|tokens| (tokens - 1) as f64));
        let per_token = clock.predicted_ms().filter(|&ms| ms > 0.0).zip(gaps).map(|(ms, gaps)| round_ms(ms / gaps));
        (interval_ms(Some(started), clock.first_token), per_token)
    }

    /// The value of a `Server-Timing` header, if any time is known.
    pub(crate) fn server_timing(&self, total_ms: Option<f64>) -> Option<String> {
        let Self { queue_ms, prompt_ms, predicted_ms, .. } = *self;
        let phases = [("queue", queue_ms), ("prompt", prompt_ms), ("predicted", predicted_ms), ("total", total_ms)];
        let mut list = Vec::with_capacity(96);
        for (name, ms) in phases.into_iter().filter_map(|(name, ms)| Some((name, ms.filter(|ms| ms.is_finite())?))) {
            for part in [if list.is_empty() { "" } else { ", " }, name, ";dur="] {
                list.extend_from_slice(part.as_bytes());
            }
            serde_json::to_writer(&mut list, &ms).ok()?;
        }
        String::from_utf8(list).ok().filter(|list| !list.is_empty())
    }
}
