//! What each source of a figure means, in the words of `doctor`, and how many requests had which.

use maud::{Markup, html};

use crate::api::ApiError;
use crate::dashboard::context::Fixes;
use crate::dashboard::link::Page;
use crate::dashboard::table::{Column, Role, table};
use crate::dashboard::view::View;
use crate::dashboard::widgets::{Tone, badge, capitalised, request_count};
use crate::query::{Key, NO_NAME};
use crate::text::percent;

pub(super) struct Figure {
    name: &'static str,
    /// The record's field that names its source.
    field: &'static str,
    /// The APIs that cannot have this figure.
    lacking_apis: &'static [&'static str],
    /// The best first. The last is `none`.
    sources: &'static [Source],
    fix: fn(&Fixes) -> Option<&'static str>,
}

pub(super) struct Source {
    word: &'static str,
    pub verdict: &'static str,
    pub reason: &'static str,
}

const fn source(word: &'static str, verdict: &'static str, reason: &'static str) -> Source {
    Source { word, verdict, reason }
}

/// Those that generate no text.
const OTHER_APIS: &[&str] =
    &["embeddings", "pooling", "classify", "score", "rerank", "transcription", "translation", "other"];

pub(super) const USAGE: Figure = Figure {
    name: "Token counts",
    field: "usage_source",
    lacking_apis: &[],
    sources: &[
        source("engine", "exact", "from the engine's usage"),
        source("token_ids", "exact", "from the token ids sent so far"),
        source("estimate", "estimated", "from the text or events seen, with no usage or token ids"),
        source("none", "missing", "the engine sent no usage"),
    ],
    fix: |_| Some("for a closer estimate, give toktally serve --tokenizer PATH|HUB_ID"),
};

pub(super) const CACHED: Figure = Figure {
    name: "Cached tokens",
    field: "cached_source",
    lacking_apis: OTHER_APIS,
    sources: &[
        source("engine", "exact", "from the engine's usage"),
        source("model", "estimated", "by toktally's model of the cache"),
        source("none", "missing", "the engine reported none"),
    ],
    fix: |fixes| fixes.cached,
};

pub(super) const REASONING: Figure = Figure {
    name: "Reasoning",
    field: "reasoning_source",
    lacking_apis: &[
        "completions",
        "embeddings",
        "pooling",
        "classify",
        "score",
        "rerank",
        "transcription",
        "translation",
        "other",
    ],
    sources: &[
        source("token_ids", "exact", "from token ids"),
        source("engine", "reported", "by the engine, with no marker ids to check it"),
        source("tokenizer", "estimated", "from the thought's text"),
        source("none", "missing", "there was no thought, or nothing to count it with"),
    ],
    fix: |fixes| fixes.reasoning,
};

pub(super) const TIMES: Figure = Figure {
    name: "Times",
    field: "timing_source",
    lacking_apis: OTHER_APIS,
    sources: &[
        source("engine", "exact", "from the engine's clock"),
        source("proxy", "estimated", "by toktally's clock, so they include queueing"),
        source("none", "missing", "the engine sent none, and a whole reply cannot be timed"),
    ],
    fix: |fixes| fixes.times,
};

impl Source {
    pub(super) fn tone(&self) -> Tone {
        match self.verdict {
            "exact" => Tone::Good,
            "estimated" => Tone::Warn,
            _ => Tone::Plain,
        }
    }
}

/// A row for each source that a figure had. Failed requests are left out, since they are expected to lack figures.
pub(super) fn render(view: &View<'_>) -> Result<Markup, ApiError> {
    let mut rows = Vec::new();
    for figure in [USAGE, CACHED, REASONING, TIMES] {
        rows.extend(figure.rows(view)?);
    }
    let columns = [
        ("Figure", Role::Name),
        ("Verdict", Role::Text),
        ("Requests", Role::Figure),
        ("Share", Role::Lead),
        ("Why", Role::Wide),
    ];
    Ok(html! {
        section.card #exactness {
            .bar { h2 { "How exact the figures are" } span.note { "Failed requests are left out." } }
            @if rows.is_empty() { p.none { "No request in this range was answered." } }
            @else { (table(&columns.map(|(heading, role)| Column::new(heading, role)), rows)) }
        }
    })
}

impl Figure {
    pub(super) fn source(&self, word: &str) -> &Source {
        self.sources.iter().find(|source| source.word == word).unwrap_or(&self.sources[self.sources.len() - 1])
    }

    fn rows(&self, view: &View<'_>) -> Result<Vec<Vec<Markup>>, ApiError> {
        let (mut selection, mut requests) = (view.selection.clone(), view.link.to(Page::Requests));
        for (field, word) in self.lacking_apis.iter().map(|api| ("api", *api)).chain([("outcome", "failed")]) {
            selection.add_typed(Key::Field(field), word, true)?;
            requests = requests.and("exclude", format!("{field}={word}"));
        }
        let keys = [Key::Field(self.field)];
        let answered = view.snapshot.counts(&selection, &keys)?.concat();
        selection.add_typed(Key::Field("outcome"), "completed", true)?;
        let aborted = view.snapshot.counts(&selection, &keys)?.concat();

        let engine = view.dashboard.sidecar.engine.as_ref().filter(|_| view.dashboard.is_admin());
        let (mut fix, mut rows) = (engine.and_then(|engine| (self.fix)(&engine.fixes)), Vec::new());
        let all: u64 = answered.iter().map(|(_, requests)| requests).sum();
        for source in self.sources {
            // A record from before the field was there has no value, which means `none`.
            let is_this = |(word, _): &&(Option<String>, u64)| word.as_deref().unwrap_or("none") == source.word;
            let [number, left] = [&answered, &aborted].map(|it| it.iter().filter(is_this).map(|it| it.1).sum::<u64>());
            if number == 0 {
                continue;
            }
            let words = answered.iter().filter(is_this).map(|(word, _)| word.as_deref().unwrap_or(NO_NAME));
            let link = words.fold(requests.without(&[self.field]), |link, word| link.and(self.field, word));
            let is_exact = source.verdict == "exact";
            // No flag of the engine's brings a figure to a client that has left, but a tokenizer improves an estimate.
            let has_fix =
                if self.field == USAGE.field { source.word == "estimate" } else { !is_exact && left < number };
            let fix = fix.take_if(|_| has_fix);
            rows.push(vec![
                html! { (self.name) },
                badge(source.tone(), source.verdict),
                request_count(number, Some(link)),
                html! { (percent(Some(number as f64 / all as f64))) },
                html! {
                    (capitalised(source.reason)) "."
                    @if left == number && !is_exact { " In each of these, the client left before the end." }
                    @if let Some(fix) = fix { " " small.fix { b { "Fix: " } (fix) } }
                },
            ]);
        }
        Ok(rows)
    }
}
