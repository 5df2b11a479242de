//! For toktally's other crates and its fuzz targets: the core's readers, its prompt listener and the record's fields.
//! Anything here may change in any release.

use std::ops::Range;

use crate::Api;
pub use crate::compare::is_same;
use crate::dialect::{self, Content, Dialect, Node, NodeSet};
use crate::json::Walker;
use crate::observed::Reported;
pub use crate::prefix::{Blocks, Piece, PromptFacts, PromptListener, TRACE_BLOCK_TOKENS};
pub use crate::record::fields;
use crate::response::{Document, Template};
pub use crate::sse::Events;

/// What one event's data, or one whole body, says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// It has choices, or is a delta with text.
    pub token: bool,
    /// It has some of a thought's text.
    pub reasoning_text: bool,
    /// It has some of the answer's text.
    pub answer_text: bool,
    /// It ends a stream.
    pub terminal: bool,
    /// The error that it reports, as JSON.
    pub error: Option<String>,
    /// It is a JSON object, or `[DONE]`.
    pub valid: bool,
    /// Prompt tokens, cached ones included.
    pub prompt_tokens: Option<u64>,
    /// Cached tokens.
    pub cached_tokens: Option<u64>,
    /// Generated tokens, reasoning included.
    pub completion_tokens: Option<u64>,
    /// Reasoning tokens.
    pub reasoning_tokens: Option<u64>,
    /// From `timings`, or vLLM's `metrics`.
    pub prompt_ms: Option<f64>,
    /// From `timings`, or vLLM's `metrics`.
    pub predicted_ms: Option<f64>,
}

/// Reads the events of one stream, or one whole body.
#[derive(Debug)]
pub struct Summarizer {
    dialect: &'static Dialect,
    document: Document,
    /// The last token event without figures, and what every event that fits it says.
    template: Option<(Template, Summary)>,
    /// The ids that the template reads, which nobody needs.
    ids: Vec<u32>,
}

impl Summarizer {
    /// A reader for one response of this API.
    pub fn new(api: Api) -> Self {
        let dialect = dialect::all().find(|dialect| dialect.api == api).unwrap_or(&dialect::UNKNOWN);
        let document = Document::new(dialect, dialect.in_event, NodeSet::default());
        Self { dialect, document, template: None, ids: Vec::new() }
    }

    /// Reads one event's data, or the body.
    pub fn read(&mut self, json: &[u8]) -> Summary {
        if let Some((template, summary)) = &mut self.template
            && template.fit(json, &mut self.ids, true).is_some_and(|event| event.len() == json.len())
        {
            return summary.clone();
        }
        let summary = self.read_in_full(json);
        let is_plain =
            summary.token && !summary.terminal && summary.error.is_none() && !self.document.facts.has_figures;
        if is_plain && Template::can_learn(&self.document, false) {
            let (template, as_template) = self.template.get_or_insert_default();
            template.learn(&self.document, false);
            as_template.clone_from(&summary);
        }
        summary
    }

    fn read_in_full(&mut self, json: &[u8]) -> Summary {
        if json.trim_ascii() == b"[DONE]" {
            return Summary { terminal: true, valid: true, ..Summary::default() };
        }
        if !self.document.read_all(json, &mut ()) {
            return Summary::default();
        }
        let (facts, mut reported) = (&self.document.facts, Reported::default());
        let meaning = (self.dialect.meaning)(facts);
        reported.read(facts, self.dialect.usage, 1, true);
        let error = || self.document.raw(Node::Error).filter(|_| facts.has(Node::Error)).unwrap_or(json);
        Summary {
            token: meaning.content == Content::Generated
                && (facts.choices > 0 || facts.has_thought || facts.has_answer),
            reasoning_text: facts.has_thought,
            answer_text: facts.has_answer,
            terminal: meaning.terminal,
            error: meaning.failed.then(|| String::from_utf8_lossy(error()).into_owned()),
            valid: true,
            prompt_tokens: reported.usage.prompt,
            cached_tokens: reported.usage.cached,
            completion_tokens: reported.usage.completion,
            reasoning_tokens: reported.usage.reasoning,
            prompt_ms: reported.prompt_ms,
            predicted_ms: reported.predicted_ms,
        }
    }
}

/// The span of every value in the JSON document that `pieces` make up, in the order in which the values end.
pub fn json_spans(pieces: &[&[u8]]) -> Option<Vec<Range<u64>>> {
    Walker::new(()).spans(pieces)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn earlier_events_change_no_summary(
            deltas in prop::collection::vec(r#""(content|reasoning)":("[a\\"]{0,2}"|null)\}(,"finish_reason":"s")?"#, 1..12),
        ) {
            let mut summarizer = Summarizer::new(Api::Chat);
            for delta in deltas {
                let event = format!(r#"{{"choices":[{{"index":0,"delta":{{{delta}}}]}}"#);
                assert_eq!(summarizer.read(event.as_bytes()), Summarizer::new(Api::Chat).read(event.as_bytes()));
            }
        }
    }
}
