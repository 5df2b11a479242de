//! What a response has said so far. These are facts: which of them to believe is decided in `figures`.

mod clock;
mod finish;
mod listener;
mod reported;
mod tokens;
mod transcript;

use std::time::Duration;

pub(crate) use self::clock::Clock;
use self::finish::{finish_reason, least_complete};
pub(crate) use self::listener::{Listener, Output};
pub(crate) use self::reported::Reported;
use self::tokens::Tokens;
pub use self::transcript::TextToCount;
use self::transcript::Transcript;
use crate::context::Context;
use crate::dialect::{Content, Facts, Meaning, Node, UsageShape};
use crate::identity::label;
use crate::json::unescape;
use crate::prefix::PromptRelay;
use crate::skip::Skip;
use crate::{Api, FinishReason};

/// The facts of one response, gathered from all its events.
///
/// The response's reader is its only writer: it hands over texts and ids as a [`Listener`] while it reads an event,
/// and calls [`note_document`](Self::note_document) at the event's end. Figures and edits get a shared reference.
#[derive(Debug)]
pub(crate) struct Observed {
    context: Context,
    is_stream: bool,
    reported: Reported,
    tokens: Tokens,
    transcript: Transcript,
    pub(crate) relay: PromptRelay,
    clock: Clock,
    model: Option<String>,
    id: Option<String>,
    answering_api: Option<Api>,
    finish_reason: Option<FinishReason>,
    has_call_id: bool,
    is_call_by_program: bool,
    has_error: bool,
    skipped: Option<Skip>,
}

impl Observed {
    pub(crate) fn new(context: Context, is_stream: bool) -> Self {
        let Context { dialect, plan, policy, settings, .. } = &context;
        let markers = policy.markers.clone().filter(|_| dialect.counts_reasoning);
        let keeps_text = policy.has_tokenizer && dialect.usage != UsageShape::PromptOnly && !plan.echoes_prompt;
        Self {
            tokens: Tokens::new(markers, plan, settings.limits.choices),
            transcript: Transcript::new(keeps_text, &settings.limits),
            relay: PromptRelay::default(),
            context,
            is_stream,
            reported: Reported::default(),
            clock: Clock::default(),
            model: None,
            id: None,
            answering_api: None,
            finish_reason: None,
            has_call_id: false,
            is_call_by_program: false,
            has_error: false,
            skipped: None,
        }
    }

    /// Takes in an event or a body that has been read to its end.
    pub(crate) fn note_document(&mut self, facts: &Facts, meaning: Meaning, now: Duration) {
        self.has_error |= meaning.failed;
        if meaning.content == Content::Generated {
            self.clock.token(now);
        }
        let is_final = meaning.content == Content::FinalUsage;
        if self.reported.read(facts, self.context.dialect.usage, self.context.plan.choices_per_prompt, is_final) {
            self.tokens.usage_seen(facts, &self.reported.usage, is_final);
        } else if is_final && self.model_did_nothing() {
            self.reported.accept_zeros(facts);
        }
    }

    /// Whether a usage of zeros can be true.
    fn model_did_nothing(&self) -> bool {
        let has_output =
            self.tokens.events > 0 || self.has_call_id || self.context.dialect.usage == UsageShape::PromptOnly;
        !has_output || self.is_call_by_program
    }

    /// Stands for [`note_document`](Self::note_document) with a token event that has no figures.
    #[inline]
    pub(crate) fn token_arrived(&mut self, now: Duration) {
        self.clock.token(now);
    }

    /// The engine had the whole request at this time.
    pub(crate) fn request_sent(&mut self, at: Duration) {
        self.clock.scheduled.get_or_insert(at);
    }

    /// The whole answer has been handed to the host.
    pub(crate) fn note_answered(&mut self, now: Duration) {
        self.clock.answered.get_or_insert(now);
    }

    /// A whole body was not read to its end, so some of its ids may be missing.
    pub(crate) fn body_was_cut(&mut self) {
        self.tokens.may_have_lost_ids = true;
    }

    /// Some of the response could not be read or edited. The first reason is the one that is recorded.
    pub(crate) fn skip(&mut self, reason: Skip) {
        self.skipped.get_or_insert(reason);
    }

    /// Lets go of the text that was kept for the tokenizer.
    pub(crate) fn discard_text(&mut self) {
        self.transcript.discard();
    }

    /// Takes the tokenizer's counts of that text.
    pub(crate) fn text_counted(&mut self, reasoning: u64, answer: u64) {
        self.transcript.counted(reasoning, answer);
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// Whether the engine is sending a stream, whatever it was asked for.
    pub(crate) fn is_stream(&self) -> bool {
        self.is_stream
    }

    pub(crate) fn reported(&self) -> &Reported {
        &self.reported
    }

    pub(crate) fn tokens(&self) -> &Tokens {
        &self.tokens
    }

    pub(crate) fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The model that the response names.
    pub(crate) fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    pub(crate) fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    pub(crate) fn finish_reason(&self) -> Option<FinishReason> {
        let reason = self.finish_reason?;
        Some(if reason == FinishReason::Stop && self.has_call_id { FinishReason::ToolCalls } else { reason })
    }

    /// The API that answered, where the request did not settle that.
    pub(crate) fn answering_api(&self) -> Option<Api> {
        self.answering_api
    }

    pub(crate) fn has_error(&self) -> bool {
        self.has_error
    }

    pub(crate) fn skipped(&self) -> Option<Skip> {
        self.skipped
    }

    pub(crate) fn all_choices_finished(&self) -> bool {
        self.tokens.finished >= self.context.plan.choices.max(1)
    }

    /// Whether a stream got to its usage or its last finish. An engine may give fewer choices than were asked for.
    pub(crate) fn has_whole_answer(&self) -> bool {
        self.reported.is_final || self.all_choices_finished()
    }

    /// Whether each final usage covers one choice. Such an engine's whole reply has only the first choice's.
    pub(crate) fn has_usage_by_choice(&self) -> bool {
        let reports = self.reported.finals.count;
        let has_shown_it = reports > 1 || (self.is_stream && !self.all_choices_finished());
        let is_known_for_it = self.context.policy.engine.final_usage_is_per_choice;
        self.context.plan.choices > 1 && reports > 0 && (is_known_for_it || has_shown_it)
    }
}

impl Listener for Observed {
    fn text_limit(&self) -> usize {
        self.transcript.text_limit()
    }

    fn last_prompt_ids_needed(&self) -> Option<usize> {
        self.tokens.last_prompt_ids_needed()
    }

    fn unread_prompt_ids(&mut self, text: &[u8]) {
        self.relay.prompt_text(text);
    }

    fn prompt_ids(&mut self, ids: &[u32]) {
        self.relay.prompt_ids(ids);
        self.tokens.prompt_ids(ids);
    }

    fn prompt_end(&mut self, index: u64, ids: u64) {
        self.relay.prompt_ends(ids);
        self.tokens.prompt_end(index, ids);
    }

    #[inline]
    fn output(&mut self, output: Output<'_>) {
        if !self.tokens.output(output) {
            self.skip(Skip::TooManyChoices);
        }
        self.relay.output_ids(output.ids.unwrap_or_default());
        // Once a stream's ids are coming, they count everything that its text could.
        let ids_suffice = || self.tokens.counts_reasoning() || self.context.policy.tags.is_none();
        if self.is_stream && output.ids.is_some() && ids_suffice() {
            self.transcript.discard();
        }
        self.transcript.add(output);
    }

    fn word(&mut self, node: Node, text: &[u8]) {
        match node {
            Node::Model if self.model.is_none() && !text.is_empty() => self.model = Some(label(unescape(text))),
            Node::Id if self.id.is_none() && !text.is_empty() => {
                self.answering_api = (self.context.dialect.api_of_reply)(text);
                self.id = Some(label(unescape(text)));
            }
            Node::FinishReason | Node::Status => {
                self.finish_reason = self.finish_reason.into_iter().chain(finish_reason(text)).reduce(least_complete);
            }
            Node::CallingProgram => self.is_call_by_program = true,
            Node::CallId => self.has_call_id = true,
            _ => {}
        }
    }
}
