//! The token counts of a response.

use crate::dialect::AskedBy;
use crate::observed::{Observed, TextToCount};
use crate::{Counts, FinishReason, ReasoningSource, UsageSource};

/// For a whole reply with neither a usage nor ids. It is usual for English.
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TokenCounts {
    pub(crate) prompt: Option<u64>,
    pub(crate) cached: Option<u64>,
    pub(crate) completion: Option<u64>,
    pub(crate) audio_seconds: Option<f64>,
    pub(crate) usage_source: UsageSource,
    pub(crate) reasoning: Option<u64>,
    pub(crate) reasoning_source: ReasoningSource,
    /// The engine's own reasoning count, if `completion` is the engine's too.
    engine_reasoning: Option<u64>,
}

impl TokenCounts {
    pub(crate) fn of(observed: &Observed) -> Self {
        let mut counts = if observed.has_usage_by_choice() {
            Self::from_usage_by_choice(observed)
        } else {
            Self::from_usage(observed).unwrap_or_else(|| Self::without_usage(observed))
        };
        counts.cached = observed.reported().usage.cached.map(|cached| cached.min(counts.prompt.unwrap_or(cached)));
        counts.audio_seconds = observed.reported().audio_seconds;
        if let Some((reasoning, source)) = counts.best_reasoning(observed) {
            (counts.reasoning, counts.reasoning_source) = (Some(reasoning), source);
        }
        counts
    }

    /// The counts for a `usage` or `timings` object, if the prompt and the completion are both known.
    pub(crate) fn complete(&self) -> Option<Counts> {
        Some(Counts::new(self.prompt?, self.completion?).cached(self.cached).reasoning(self.reasoning))
    }

    /// Whether the engine gave a reasoning count that we know to be wrong.
    pub(crate) fn engine_disagrees(&self) -> bool {
        self.engine_reasoning.zip(self.reasoning).is_some_and(|(theirs, ours)| theirs != ours)
    }

    /// Whether the output ended inside a thought, if that can be told.
    pub(crate) fn cut_in_thought(&self, observed: &Observed) -> Option<bool> {
        let (context, tokens) = (observed.context(), observed.tokens());
        if !context.dialect.counts_reasoning || observed.finish_reason() == Some(FinishReason::ToolCalls) {
            return context.dialect.counts_reasoning.then_some(false);
        }
        if self.reasoning_source == ReasoningSource::TokenIds {
            return Some(tokens.ids_end_in_thought());
        }
        // With no text at all, the thought is hidden. It was cut if it is the whole output, its start marker aside.
        let is_all_thought =
            || self.reasoning.zip(self.completion).map(|(thought, all)| thought > 0 && thought + 1 >= all);
        tokens.text_ends_in_thought().or_else(is_all_thought).filter(|_| !observed.transcript().has_inline_thought)
    }

    fn new(prompt: Option<u64>, completion: Option<u64>, usage_source: UsageSource) -> Self {
        Self { prompt, completion, usage_source, ..Self::default() }
    }

    /// The engine's latest usage, which may be out of date.
    fn latest_usage(observed: &Observed) -> Self {
        let (context, reported, tokens) = (observed.context(), observed.reported(), observed.tokens());
        let is_per_choice = context.policy.engine.running_usage_is_per_choice
            || context.plan.running_usage != AskedBy::Nobody
            || reported.is_in_choice;
        let adds_choices_up = is_per_choice && context.plan.choices > 1 && !reported.is_final;
        let (prompt, completion, engine_reasoning) = match reported.usage.completion {
            Some(_) if adds_choices_up => (tokens.prompt(), Some(tokens.running().0), tokens.running().1),
            _ => (reported.usage.prompt, reported.usage.completion, reported.usage.reasoning),
        };
        Self { engine_reasoning, ..Self::new(prompt, completion, UsageSource::Engine) }
    }

    /// The engine's usage, if it covers every token that has come.
    fn from_usage(observed: &Observed) -> Option<Self> {
        let usage = Self::latest_usage(observed);
        let is_current = observed.reported().is_final || observed.tokens().events_since_usage == 0;
        (usage.prompt.or(usage.completion).is_some() && is_current).then_some(usage)
    }

    /// The sum of the choices' own usages. A choice that has none is taken to be like those that do.
    fn from_usage_by_choice(observed: &Observed) -> Self {
        let (finals, plan) = (observed.reported().finals, &observed.context().plan);
        let of_all = |tokens: u64| tokens.saturating_mul(plan.choices) / finals.count;
        let (completion, usage_source) = match observed.is_stream() {
            _ if finals.count == plan.choices => (finals.completion, UsageSource::Engine),
            true => (finals.completion.max(observed.tokens().events), UsageSource::Estimate),
            false => (of_all(finals.completion), UsageSource::Estimate),
        };
        Self::new(Some(of_all(finals.prompt) / plan.choices_per_prompt.max(1)), Some(completion), usage_source)
    }

    /// A response that has no usage, or ended before it, is counted by its ids, or else estimated.
    fn without_usage(observed: &Observed) -> Self {
        let (earlier, tokens) = (Self::latest_usage(observed), observed.tokens());
        let prompt = earlier.prompt.or(tokens.prompt());
        if let Some(ids) = tokens.complete_ids() {
            return Self::new(prompt, Some(ids), UsageSource::TokenIds);
        }
        let by_tokenizer = observed.transcript().counts.map(|(thought, answer)| thought.saturating_add(answer));
        let completion = if observed.is_stream() {
            // Every token event has at least one token.
            let by_events = earlier.completion.unwrap_or(0) + tokens.events_since_usage;
            (prompt.is_some() || tokens.events > 0).then(|| by_events.max(by_tokenizer.unwrap_or(0)))
        } else {
            let has_own_text = tokens.text_bytes > 0 && !observed.context().plan.echoes_prompt;
            has_own_text.then(|| by_tokenizer.unwrap_or(tokens.text_bytes.div_ceil(BYTES_PER_TOKEN)))
        };
        completion.map_or_else(Self::default, |_| Self::new(prompt, completion, UsageSource::Estimate))
    }

    fn best_reasoning(&self, observed: &Observed) -> Option<(u64, ReasoningSource)> {
        let (context, transcript) = (observed.context(), observed.transcript());
        let completion = self.completion.filter(|_| context.dialect.counts_reasoning)?;
        // Ids that add up to an estimate prove nothing.
        let by_ids = observed.tokens().reasoning(completion).filter(|_| self.usage_source != UsageSource::Estimate);
        let by_text = transcript.counts.map(|(reasoning, _)| reasoning).filter(|_| context.policy.tags.is_some());
        // Many engines say 0 when they do not count, so a 0 is believed last, and never beside a thought.
        let may_have_thought = context.plan.hides_reasoning || transcript.has_thought;
        let candidates = [
            (by_ids, ReasoningSource::TokenIds),
            (self.engine_reasoning.filter(|&count| count > 0), ReasoningSource::Engine),
            (by_text.filter(|&count| count > 0), ReasoningSource::Tokenizer),
            (self.engine_reasoning.filter(|_| !may_have_thought), ReasoningSource::Engine),
        ];
        candidates.into_iter().find_map(|(count, source)| Some((count?.min(completion), source)))
    }
}

/// The text whose token count would make the counts better than they are.
pub(crate) fn text_worth_counting(observed: &Observed) -> Option<TextToCount> {
    if observed.transcript().held_bytes() == 0 {
        return None;
    }
    let (counts, context) = (TokenCounts::of(observed), observed.context());
    let estimates = counts.usage_source == UsageSource::Estimate;
    let has_reasoning = counts.reasoning_source == ReasoningSource::TokenIds || counts.reasoning > Some(0);
    let tags = context.policy.tags.as_ref().filter(|_| context.dialect.counts_reasoning);
    if !estimates && (has_reasoning || tags.is_none() || counts.completion.is_none()) {
        return None;
    }
    let mut text = observed.transcript().text(tags)?;
    if !estimates {
        text.answer.clear();
    }
    (text != TextToCount::default()).then_some(text)
}
