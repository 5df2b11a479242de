//! Each figure from its best source, labelled with that source. Everything here is a pure function of [`Observed`].

mod counts;
mod times;

use crate::observed::Observed;
use crate::rules::timings::{Timings, TimingsStyle, timings_over};
use crate::{Record, UsageSource};

pub(crate) use self::counts::{TokenCounts, text_to_count};
pub(crate) use self::times::Times;

/// What we say about a response, both in the response itself and in its record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Figures {
    pub(crate) counts: TokenCounts,
    pub(crate) times: Times,
}

impl Figures {
    pub(crate) fn of(observed: &Observed) -> Self {
        Self { counts: TokenCounts::of(observed), times: Times::of(observed) }
    }

    /// The `timings` to add, unless the engine sends its own.
    pub(crate) fn timings(&self, observed: &Observed) -> Option<Timings> {
        let (reported, style) = (observed.reported(), observed.context().settings.timings);
        let counts = self.counts.complete().filter(|_| !reported.has_timings)?;
        let Times { prompt_ms, predicted_ms, .. } = self.times;
        let mut timings = timings_over(prompt_ms.unwrap_or(0.0), predicted_ms.unwrap_or(0.0), counts, style)?;
        (timings.draft_n, timings.draft_n_accepted) =
            reported.drafts.filter(|_| style == TimingsStyle::LlamaCpp).unzip();
        Some(timings)
    }

    pub(crate) fn write_to(&self, record: &mut Record) {
        let Self { counts, times } = self;
        record.prompt_tokens = counts.prompt;
        record.cached_tokens = counts.cached;
        record.completion_tokens = counts.completion;
        record.reasoning_tokens = counts.reasoning;
        record.reasoning_source = counts.reasoning_source;
        record.audio_seconds = counts.audio_seconds;
        record.usage_source = match counts.usage_source {
            UsageSource::None if counts.audio_seconds.is_some() => UsageSource::Engine,
            source => source,
        };
        record.queue_ms = times.queue_ms;
        record.prompt_ms = times.prompt_ms;
        record.predicted_ms = times.predicted_ms;
        record.timing_source = times.source;
    }
}
