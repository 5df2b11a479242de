//! Each figure from its best source, labelled with that source.

use std::time::Duration;

use super::{Account, TextToCount};
use crate::rules::timings::{Timings, TimingsStyle, interval_ms, round_ms, timings_over};
use crate::{Counts, ReasoningSource, Record, TimingSource, UsageSource};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Figures {
    pub(crate) prompt: Option<u64>,
    pub(crate) cached: Option<u64>,
    pub(crate) completion: Option<u64>,
    pub(crate) usage_source: UsageSource,
    pub(crate) reasoning: Option<u64>,
    pub(crate) reasoning_source: ReasoningSource,
    /// Whether the engine gave a reasoning count that we know to be wrong.
    pub(crate) disagreed: bool,
}

impl Figures {
    pub(crate) fn counts(&self) -> Option<Counts> {
        Some(Counts::new(self.prompt?, self.completion?).cached(self.cached).reasoning(self.reasoning))
    }
}

impl Account {
    pub(crate) fn figures(&self) -> Figures {
        let (mut figures, engine_reasoning) =
            if self.has_usage_by_choice() { (self.usage_of_all_choices(), None) } else { self.usage() };
        figures.cached = self.reported.cached.map(|cached| cached.min(figures.prompt.unwrap_or(cached)));
        if let Some(completion) = figures.completion.filter(|_| self.dialect.reasoning_keys.is_some()) {
            let (reasoning, source) = self.reasoning(completion, figures.usage_source, engine_reasoning).unzip();
            figures.reasoning = reasoning.map(|reasoning| reasoning.min(completion));
            figures.reasoning_source = source.unwrap_or_default();
            figures.disagreed = engine_reasoning.zip(figures.reasoning).is_some_and(|(theirs, ours)| theirs != ours);
        }
        figures
    }

    /// Whether each usage is one choice's, as from llama.cpp. Its whole reply has only the first choice's.
    pub(crate) fn has_usage_by_choice(&self) -> bool {
        let reports = self.reported.finals.count;
        let has_shown_it = reports > 1 || (self.streaming && !self.all_choices_finished());
        self.plan.choices > 1 && reports > 0 && (self.policy.engine.final_usage_is_per_choice || has_shown_it)
    }

    fn usage_of_all_choices(&self) -> Figures {
        let (finals, choices) = (self.reported.finals, self.plan.choices);
        // A choice with no usage is taken to be like those that have one.
        let of_all = |tokens: u64| tokens.saturating_mul(choices) / finals.count;
        let (completion, usage_source) = match self.streaming {
            _ if finals.count == choices => (finals.completion, UsageSource::Engine),
            true => (finals.completion.max(self.tokens.events), UsageSource::Estimate),
            false => (of_all(finals.completion), UsageSource::Estimate),
        };
        let prompt = of_all(finals.prompt) / self.plan.choices_per_prompt.max(1);
        Figures { prompt: Some(prompt), completion: Some(completion), usage_source, ..Figures::default() }
    }

    /// The prompt and completion counts, and the engine's reasoning count that goes with them.
    fn usage(&self) -> (Figures, Option<u64>) {
        let (reported, tokens) = (&self.reported, &self.tokens);
        let per_choice = self.plan.choices > 1
            && !reported.is_final
            && (self.policy.engine.running_usage_is_per_choice || self.plan.running_usage);
        let (prompt, completion, reasoning) = match reported.completion {
            Some(_) if per_choice => (tokens.prompt(), Some(tokens.running().0), tokens.running().1),
            _ => (reported.prompt(), reported.all_generated(), reported.reasoning),
        };
        let figures =
            |prompt, completion, usage_source| Figures { prompt, completion, usage_source, ..Figures::default() };
        if prompt.or(completion).is_some() && (reported.is_final || tokens.events_since_usage == 0) {
            return (figures(prompt, completion, UsageSource::Engine), reasoning);
        }
        let prompt = prompt.or(tokens.prompt());
        let figures = match tokens.complete_ids(self.plan.hides_reasoning) {
            _ if !self.streaming => Figures::default(),
            Some(ids) => figures(prompt, Some(ids), UsageSource::TokenIds),
            None if prompt.is_none() && tokens.events == 0 => Figures::default(),
            None => {
                // Every token event has at least one token.
                let by_events = completion.unwrap_or(0) + tokens.events_since_usage;
                let by_text = self.transcript.counts.map_or(0, |(reasoning, answer)| reasoning.saturating_add(answer));
                figures(prompt, Some(by_events.max(by_text)), UsageSource::Estimate)
            }
        };
        (figures, None)
    }

    fn reasoning(&self, completion: u64, source: UsageSource, engines: Option<u64>) -> Option<(u64, ReasoningSource)> {
        // Ids that add up to an estimate prove nothing.
        let by_ids = self.tokens.reasoning(completion).filter(|_| source != UsageSource::Estimate);
        let by_text = self.transcript.counts.map(|(reasoning, _)| reasoning).filter(|&count| count > 0);
        let may_have_thought = self.plan.hides_reasoning || self.transcript.has_thought;
        let label = |count: Option<u64>, source| count.map(|count| (count, source));
        label(by_ids, ReasoningSource::TokenIds)
            .or(label(engines.filter(|&count| count > 0), ReasoningSource::Engine))
            .or(label(by_text.filter(|_| self.policy.tags.is_some()), ReasoningSource::Tokenizer))
            .or(label(engines.filter(|_| !may_have_thought), ReasoningSource::Engine))
    }

    /// The text whose count would improve the figures as they stand.
    pub(crate) fn text_to_count(&self) -> Option<TextToCount> {
        if self.transcript.held_bytes() == 0 {
            return None;
        }
        let figures = self.figures();
        let estimates = figures.usage_source == UsageSource::Estimate;
        let has_reasoning = figures.reasoning_source == ReasoningSource::TokenIds || figures.reasoning > Some(0);
        let tags = self.policy.tags.as_ref().filter(|_| self.dialect.reasoning_keys.is_some());
        if !estimates && (has_reasoning || tags.is_none() || figures.completion.is_none()) {
            return None;
        }
        let mut text = self.transcript.text(tags)?;
        if !estimates {
            text.answer.clear();
        }
        (text != TextToCount::default()).then_some(text)
    }

    /// The prompt's and the generation's times, from the engine or else from our clock.
    fn times(&self) -> (Option<f64>, Option<f64>, TimingSource) {
        if self.reported.has_times() {
            (self.reported.prompt_ms, self.reported.predicted_ms, TimingSource::Engine)
        } else if self.clock.first_token.is_some() {
            (self.clock.prompt_ms(), self.clock.predicted_ms(), TimingSource::Proxy)
        } else {
            (None, None, TimingSource::None)
        }
    }

    /// The `timings` to add, unless the engine sends its own.
    pub(crate) fn timings(&self, figures: &Figures) -> Option<Timings> {
        let counts = figures.counts().filter(|_| !self.reported.has_timings)?;
        let (prompt_ms, predicted_ms, _) = self.times();
        let style = self.settings.timings;
        let mut timings = timings_over(prompt_ms.unwrap_or(0.0), predicted_ms.unwrap_or(0.0), counts, style)?;
        (timings.draft_n, timings.draft_n_accepted) =
            self.reported.drafts.filter(|_| style == TimingsStyle::LlamaCpp).unzip();
        Some(timings)
    }

    /// The value of a `Server-Timing` header, if any time is known.
    pub(crate) fn server_timing(&self) -> Option<String> {
        let (prompt_ms, predicted_ms, _) = self.times();
        let phases = [("queue", self.reported.queue_ms), ("prompt", prompt_ms), ("predicted", predicted_ms)];
        let known = phases.into_iter().chain([("total", interval_ms(Some(self.clock.started), self.clock.answered))]);
        let mut list = Vec::with_capacity(96);
        for (name, ms) in known.filter_map(|(name, ms)| Some((name, ms.filter(|ms| ms.is_finite())?))) {
            for part in [if list.is_empty() { "" } else { ", " }, name, ";dur="] {
                list.extend_from_slice(part.as_bytes());
            }
            serde_json::to_writer(&mut list, &ms).ok()?;
        }
        String::from_utf8(list).ok().filter(|list| !list.is_empty())
    }

    /// Fills a record's figures in, and says whether the engine's reasoning count was wrong.
    pub(crate) fn fill(&self, record: &mut Record, now: Duration) -> bool {
        let figures = self.figures();
        record.prompt_tokens = figures.prompt;
        record.cached_tokens = figures.cached;
        record.completion_tokens = figures.completion;
        record.reasoning_tokens = figures.reasoning;
        record.reasoning_source = figures.reasoning_source;
        record.audio_seconds = self.reported.audio_seconds;
        record.usage_source = match figures.usage_source {
            UsageSource::None if record.audio_seconds.is_some() => UsageSource::Engine,
            source => source,
        };
        record.queue_ms = self.reported.queue_ms;
        (record.prompt_ms, record.predicted_ms, record.timing_source) = self.times();
        record.duration_ms = interval_ms(Some(self.clock.started), Some(now));
        if !self.plan.restreams {
            record.ttft_ms = interval_ms(Some(self.clock.started), self.clock.first_token);
            let gaps = figures.completion.filter(|&tokens| tokens > 1).map(|tokens| (tokens - 1) as f64);
            record.tpot_ms =
                self.clock.predicted_ms().filter(|&ms| ms > 0.0).zip(gaps).map(|(ms, gaps)| round_ms(ms / gaps));
        }
        figures.disagreed
    }
}
