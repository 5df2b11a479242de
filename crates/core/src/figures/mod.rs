//! Each figure from its best source, labelled with that source. Everything here is a pure function of [`Observed`].

mod counts;
mod times;

use crate::observed::Observed;
use crate::rules::timings::{Timings, TimingsStyle, timings_over};
use crate::{CachedSource, Money, Record, UsageSource};

pub(crate) use self::counts::{TokenCounts, text_worth_counting};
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

    /// The `cost` to add, if that is wanted, the model has a price and the counts are exact.
    pub(crate) fn cost(&self, observed: &Observed) -> Option<Money> {
        let context = observed.context();
        let mut record = Record::clone(context.to_price.as_ref()?);
        self.write_to(observed, &mut record);
        context.name_models(record.model.take().as_deref(), true, &mut record);
        context.settings.pricing().cost(&record).filter(|_| !record.cost_is_estimate())
    }

    pub(crate) fn write_to(&self, observed: &Observed, record: &mut Record) {
        let Self { counts, times } = self;
        record.api = observed.answering_api().unwrap_or(record.api);
        record.served_model = observed.model().map(str::to_owned);
        record.response_id = observed.id().map(str::to_owned);
        record.finish_reason = observed.finish_reason();
        record.cut_in_thought = counts.cut_in_thought(observed);
        record.cached_source = counts.cached.map_or(CachedSource::None, |_| CachedSource::Engine);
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
