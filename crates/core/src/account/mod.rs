//! Everything learned from one response, and the choice of the best source for each figure.

mod clock;
mod figures;
mod reported;
mod tokens;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::clock::Clock;
pub(crate) use self::figures::Figures;
pub(crate) use self::reported::Reported;
use self::tokens::Tokens;
pub use self::transcript::TextToCount;
use self::transcript::Transcript;
use crate::dialect::{Dialect, Facts, Meaning, Node, api_of_id};
use crate::identity::label;
use crate::json::unescape;
use crate::policy::ModelPolicy;
use crate::request::Plan;
use crate::skip::Skip;
use crate::{Api, Settings};

/// What one event adds to one choice.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Output<'a> {
    pub(crate) index: u64,
    pub(crate) ids: Option<&'a [u32]>,
    /// Text is still escaped, and cut at [`Listener::text_limit`].
    pub(crate) thought: &'a [u8],
    pub(crate) answer: &'a [u8],
    pub(crate) calls_tool: bool,
    pub(crate) finishes: bool,
}

/// Takes the parts of a document that are too long to keep, as they are read.
pub(crate) trait Listener {
    /// How much of a text the listener needs.
    fn text_limit(&self) -> usize {
        transcript::GLIMPSE_BYTES
    }
    /// How many of a prompt's last ids the listener needs, or `None` for all of them. The others are only counted.
    fn last_prompt_ids_needed(&self) -> Option<usize> {
        None
    }
    fn prompt_ids(&mut self, _ids: &[u32]) {}
    fn prompt_end(&mut self, _index: u64, _ids: u64) {}
    fn output(&mut self, _output: Output<'_>) {}
    /// The escaped text of a `Model` or an `Id`.
    fn word(&mut self, _node: Node, _text: &[u8]) {}
}

impl Listener for () {}

#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) plan: Plan,
    pub(crate) dialect: &'static Dialect,
    pub(crate) policy: Arc<ModelPolicy>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) reported: Reported,
    pub(crate) clock: Clock,
    /// Whether the engine is sending a stream.
    pub(crate) streaming: bool,
    /// The model and the API, where the response names them.
    pub(crate) model: Option<String>,
    pub(crate) answered_as: Option<Api>,
    pub(crate) failed: bool,
    pub(crate) skipped: Option<Skip>,
    tokens: Tokens,
    transcript: Transcript,
}

impl Account {
    pub(crate) fn new(plan: Plan, policy: Arc<ModelPolicy>, settings: Arc<Settings>, clock: Clock) -> Self {
        let dialect = Dialect::of(plan.api);
        let markers = policy.markers.clone().filter(|_| dialect.reasoning_keys.is_some());
        // An echo would be counted as output.
        let keeps_text = policy.has_tokenizer && dialect.generates && !(plan.echoes && plan.api == Api::Completions);
        Self {
            tokens: Tokens::new(markers, &plan, settings.limits.choices),
            transcript: Transcript::new(keeps_text, &settings.limits),
            plan,
            dialect,
            policy,
            settings,
            reported: Reported::default(),
            clock,
            streaming: false,
            model: None,
            answered_as: None,
            failed: false,
            skipped: None,
        }
    }

    /// Takes in an event or a body that has been read to its end.
    pub(crate) fn absorb(&mut self, facts: &Facts, meaning: Meaning, now: Duration) {
        self.failed |= meaning.failed;
        if meaning.generated {
            self.clock.token(now);
        }
        if self.reported.absorb(facts, self.dialect, meaning.final_usage) {
            self.tokens.usage_seen(facts, meaning.final_usage);
        }
    }

    /// The first reason is the one that is recorded.
    pub(crate) fn skip(&mut self, reason: Skip) {
        self.skipped.get_or_insert(reason);
    }

    /// A body's prompt ids come after its usage, so one that was cut may lack them.
    pub(crate) fn note_cut_body(&mut self) {
        self.tokens.may_have_lost_prompt = true;
    }

    pub(crate) fn token_events(&self) -> u64 {
        self.tokens.events
    }

    pub(crate) fn all_choices_finished(&self) -> bool {
        self.tokens.finished >= self.plan.choices.max(1)
    }

    /// Whether a stream got to its usage or its last finish. An engine may give fewer choices than were asked for.
    pub(crate) fn has_whole_answer(&self) -> bool {
        self.reported.is_final || self.all_choices_finished()
    }

    /// Our reasoning count for the choice of a chunk with running usage, if its ids add up to that usage.
    pub(crate) fn running_reasoning(&self, facts: &Facts) -> Option<u64> {
        self.tokens.reasoning_of(facts.index, facts.count(Node::CompletionTokens)?)
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.transcript.held_bytes()
    }

    /// Lets go of the text that was kept for the tokenizer.
    pub(crate) fn spill(&mut self) {
        self.transcript.discard();
    }

    pub(crate) fn counted(&mut self, reasoning: u64, answer: u64) {
        self.transcript.counted(reasoning, answer);
    }
}

impl Listener for Account {
    fn text_limit(&self) -> usize {
        self.transcript.text_limit()
    }

    fn last_prompt_ids_needed(&self) -> Option<usize> {
        self.tokens.last_prompt_ids_needed()
    }

    fn prompt_ids(&mut self, ids: &[u32]) {
        self.tokens.prompt_ids(ids);
    }

    fn prompt_end(&mut self, index: u64, ids: u64) {
        self.tokens.prompt_end(index, ids);
    }

    #[inline]
    fn output(&mut self, output: Output<'_>) {
        if !self.tokens.output(output) && self.plan.api == Api::Chat {
            self.skip(Skip::TooManyChoices);
        }
        // Once a stream's ids are coming, they count everything that its text could.
        if self.streaming && output.ids.is_some() && (self.tokens.counts_reasoning() || self.policy.tags.is_none()) {
            self.transcript.discard();
        }
        self.transcript.add(output);
    }

    fn word(&mut self, node: Node, text: &[u8]) {
        match node {
            Node::Model if self.model.is_none() && !text.is_empty() => self.model = Some(label(unescape(text))),
            Node::Id if !self.streaming => self.answered_as = api_of_id(text),
            _ => {}
        }
    }
}
