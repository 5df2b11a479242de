//! From the records of the probes to a verdict on each figure, and the fix for one that is not exact.

use std::fmt;

use toktally_core::{Api, Engine, Profile, ReasoningSource, Record, TimingSource, UsageSource};

use super::advice::{Advice, NAME_THE_PARSER};
use super::engine::printable;
use super::probe::{Evidence, Sample};

/// What discovery found out about a model.
pub(super) struct Subject<'a> {
    pub(super) profile: Profile,
    pub(super) advice: Advice,
    /// The model's path or hub id.
    pub(super) root: Option<&'a str>,
}

pub(super) struct Line {
    figure: &'static str,
    verdict: &'static str,
    reason: String,
    fixes: Vec<String>,
}

impl Line {
    fn new(figure: &'static str, verdict: &'static str, reason: impl Into<String>) -> Self {
        Self { figure, verdict, reason: reason.into(), fixes: Vec::new() }
    }

    fn fix(mut self, fix: Option<impl Into<String>>) -> Self {
        self.fixes.extend(fix.map(Into::into));
        self
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "  {:<24}{:<11}{}", self.figure, self.verdict, self.reason)?;
        for (index, fix) in self.fixes.iter().enumerate() {
            writeln!(f, "  {:<24}{:<11}{fix}", "", if index == 0 { "  fix:" } else { "  or:" })?;
        }
        Ok(())
    }
}

pub(super) fn of(subject: &Subject, evidence: &Evidence) -> Vec<Line> {
    let whole = &evidence.whole;
    let Some(streamed) = &evidence.streamed else { return vec![counts("Token counts", &whole.record)] };
    let mut lines = vec![
        counts("Token counts", &whole.record),
        counts("Token counts, streamed", &streamed.finished.record),
        abandoned(subject, &streamed.abandoned),
        cache(subject, evidence.reports_cache),
    ];
    if whole.record.api == Api::Chat {
        lines.extend([
            reasoning("Reasoning", subject, whole),
            reasoning("Reasoning, streamed", subject, &streamed.finished),
            engines_count([whole, &streamed.finished]),
        ]);
    }
    lines
        .extend([times("Times", subject, &whole.record), times("Times, streamed", subject, &streamed.finished.record)]);
    lines
}

fn counts(figure: &'static str, record: &Record) -> Line {
    match (record.usage_source, &record.skipped) {
        (UsageSource::Engine, _) => Line::new(figure, "exact", "from the engine's usage"),
        (UsageSource::TokenIds, _) => Line::new(figure, "exact", "from token ids"),
        (UsageSource::Estimate, _) => Line::new(figure, "estimated", "the engine sends no usage, even when asked"),
        (_, Some(reason)) if reason != "no_usage" => Line::new(figure, "missing", format!("skipped as {reason}")),
        _ => Line::new(figure, "missing", "the engine sends no usage"),
    }
}

fn abandoned(subject: &Subject, record: &Record) -> Line {
    let line = |verdict, reason| Line::new("Abandoned streams", verdict, reason);
    match record.usage_source {
        UsageSource::TokenIds => line("exact", "from the token ids sent so far"),
        UsageSource::Engine => line("exact", "from the engine's running usage"),
        _ if subject.has_local_tokenizer() => line("estimated", "from the text sent so far, by the model's tokenizer"),
        _ => line("estimated", "from the events sent so far; they have no token ids or running usage")
            .fix(Some(format!("for a closer estimate, {}", subject.tokenizer_fix()))),
    }
}

fn cache(subject: &Subject, reported: bool) -> Line {
    if reported {
        return Line::new("Cached tokens", "exact", "from the engine's usage");
    }
    Line::new("Cached tokens", "missing", "the engine reports none, even for a repeated prompt")
        .fix(subject.advice.cache)
}

fn reasoning(figure: &'static str, subject: &Subject, sample: &Sample) -> Line {
    let line = |verdict, reason: &str| Line::new(figure, verdict, reason);
    let parser = &subject.profile.parser;
    let ids_fix = subject.advice.ids.filter(|fix| *fix != NAME_THE_PARSER || parser == "auto");
    match (sample.record.reasoning_source, sample.record.reasoning_tokens.unwrap_or(0)) {
        _ if parser == "none" => line("missing", "counting is off").fix(Some("leave out --reasoning-parser none")),
        (ReasoningSource::TokenIds, 0) if sample.shows_thought => {
            line("wrong", &format!("the model thought, but not between the markers of the parser {parser}"))
                .fix(Some(NAME_THE_PARSER))
        }
        (ReasoningSource::TokenIds, 0) => line("exact", "from token ids, but the model did not think")
            .fix(Some("to see a count, try a harder --prompt")),
        (ReasoningSource::TokenIds, count) => {
            let completion = sample.record.completion_tokens.unwrap_or(count);
            line("exact", &format!("from token ids: {count} of {completion} tokens"))
        }
        (ReasoningSource::Engine, count @ 1..) => {
            line("reported", &format!("the engine says {count}, and there are no marker ids to check it with"))
                .fix(ids_fix)
        }
        _ if sample.shows_thought && subject.has_local_tokenizer() => {
            line("estimated", "from the thought's text, by the tokenizer in the model's folder")
        }
        _ if sample.shows_thought => {
            line("missing", "the model thought, but ids cannot count it and the engine does not")
                .fix(ids_fix)
                .fix(Some(format!("for an estimate, {}", subject.tokenizer_fix())))
        }
        _ => line("none", "the model did not think; if it can, try a harder --prompt"),
    }
}

fn engines_count(samples: [&Sample; 2]) -> Line {
    let line = |verdict, reason: String| Line::new("Engine's own reasoning", verdict, reason);
    let mut agreed = None;
    for Sample { record, claimed_reasoning, shows_thought } in samples {
        let ours =
            record.reasoning_tokens.filter(|count| *count > 0 && record.reasoning_source == ReasoningSource::TokenIds);
        match (*claimed_reasoning, ours) {
            (Some(claimed), Some(ours)) if claimed != ours => {
                return line(
                    "wrong",
                    format!("it says {claimed} where the token ids show {ours}; toktally corrects it"),
                );
            }
            (Some(0), None) if *shows_thought => return line("wrong", "it says 0 although the model thought".into()),
            (Some(claimed), Some(_)) => agreed = Some(claimed),
            _ => {}
        }
    }
    match agreed {
        Some(count) => line("right", format!("it says {count}, as the token ids do")),
        None if samples.iter().all(|sample| sample.claimed_reasoning.is_none()) => {
            line("absent", "the engine reports no count".into())
        }
        None => line("unchecked", "there was no thought in token ids to compare it with".into()),
    }
}

fn times(figure: &'static str, subject: &Subject, record: &Record) -> Line {
    let (line, restream) = match record.timing_source {
        TimingSource::Engine => return Line::new(figure, "exact", "from the engine's clock"),
        TimingSource::Proxy => (Line::new(figure, "estimated", "by toktally's clock, so they include queueing"), false),
        _ => (Line::new(figure, "missing", "the engine sends none, and a whole reply cannot be timed"), !record.stream),
    };
    line.fix(subject.advice.times).fix(restream.then_some("for an estimate, give toktally serve --restream"))
}

impl Subject<'_> {
    /// Whether a sidecar on this machine finds the model's tokenizer by itself, as it does when it gets no ids.
    fn has_local_tokenizer(&self) -> bool {
        self.profile.engine != Engine::Vllm && self.root.and_then(toktally_tokenizer::local_folder).is_some()
    }

    fn tokenizer_fix(&self) -> String {
        format!("give toktally serve --tokenizer {}", printable(self.root.unwrap_or("PATH|HUB_ID")))
    }
}
