//! The end of an exchange: its record, and what the meter learns from it.

use std::time::Duration;

use crate::context::Context;
use crate::dialect::{Additions, Delivery, UsageShape};
use crate::figures::{Figures, Times};
use crate::learning::{Experience, PromptSize};
use crate::prefix::PromptRelay;
use crate::response::Response;
use crate::rules::timings::interval_ms;
use crate::skip::Skip;
use crate::{FinishReason, Outcome, Record, UsageSource, refusals};

/// How the transport ended an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The response's body came to its end.
    Clean,
    /// The client went away.
    ClientLeft,
    /// No whole response came: the engine could not be reached or broke off, or the host is shutting down.
    Broken,
}

/// What an exchange leaves behind.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finished {
    /// The request's record.
    pub record: Record,
    /// Whether the engine gave a reasoning count that differs from the record's.
    pub disagreed: bool,
}

/// What an exchange keeps of its request.
#[derive(Debug, Default)]
pub(crate) struct RequestSummary {
    pub(crate) started: Duration,
    /// When the engine had all of it.
    pub(crate) sent: Option<Duration>,
    pub(crate) model: Option<String>,
    pub(crate) prompt: PromptSize,
    /// Why it cannot be counted.
    pub(crate) fault: Option<Skip>,
    /// The suspects among our fields, if the engine refused the request and it was sent again without any.
    pub(crate) dropped: Additions,
}

/// An exchange at its end. The exchange makes one and calls [`finish`](Self::finish), once.
pub(crate) struct Closing<'a> {
    pub(crate) context: &'a Context,
    pub(crate) request: &'a RequestSummary,
    pub(crate) response: Option<&'a Response>,
    pub(crate) experience: &'a Experience,
    pub(crate) ending: Ending,
}

impl Closing<'_> {
    /// Completes a record that already says whose request it is.
    pub(crate) fn finish(&self, mut record: Record, relay: PromptRelay, now: Duration) -> Finished {
        let (mut disagreed, started) = (false, self.request.started);
        record.api = self.context.dialect.api;
        record.stream = self.context.plan.delivery == Delivery::Stream;
        record.duration_ms = interval_ms(Some(started), Some(now));
        if let Some(response) = self.response {
            let (observed, figures) = (response.observed(), Figures::of(response.observed()));
            figures.write_to(observed, &mut record);
            (record.ttft_ms, record.tpot_ms) = Times::felt(observed, started, figures.counts.completion);
            record.status = Some(response.status);
            disagreed = figures.counts.engine_disagrees();
        }
        record.outcome = self.outcome(&record);
        record.skipped = self.skipped(&record).map(|reason| reason.word().to_owned());
        self.context.name_models(self.request.model.as_deref(), self.engine_worked(), &mut record);
        self.learn(&record);
        self.estimate(&mut record);
        if self.engine_worked() {
            relay.finish(&mut record);
        }
        Finished { record, disagreed }
    }

    /// Whether the engine took the request on, as far as we can tell.
    fn engine_worked(&self) -> bool {
        let Some(response) = self.response else {
            return self.request.sent.is_some() && self.ending == Ending::ClientLeft;
        };
        // An error in place of the first token is a refusal that came too late for the status.
        response.is_success() && (!response.observed().has_error() || response.observed().tokens().events > 0)
    }

    fn outcome(&self, record: &Record) -> Outcome {
        let cut_short = if self.ending == Ending::ClientLeft { Outcome::Aborted } else { Outcome::Failed };
        let Some(response) = self.response else { return cut_short };
        let observed = response.observed();
        let has_ended = self.ending == Ending::Clean || response.is_delivered();
        let is_whole = !observed.is_stream() || observed.has_whole_answer();
        if !response.is_success() || observed.has_error() || record.finish_reason == Some(FinishReason::Abort) {
            Outcome::Failed
        } else if observed.clock().answered.is_some() || (has_ended && is_whole) {
            Outcome::Completed
        } else if has_ended {
            Outcome::Failed
        } else {
            cut_short
        }
    }

    /// Why the record lacks something: a fault of the request, or of the response, or else just that no usage came.
    fn skipped(&self, record: &Record) -> Option<Skip> {
        let is_inexact = matches!(record.usage_source, UsageSource::Estimate | UsageSource::None);
        let of_request = self.request.fault.filter(|fault| match fault {
            // Another engine may have reported the usage that vLLM would not.
            Skip::NoUsage => is_inexact,
            Skip::OutlivesClient => record.outcome != Outcome::Completed,
            _ => true,
        });
        let Some(response) = self.response else { return of_request };
        let is_unparsed = response.observed().clock().answered.is_none()
            && (!response.observed().is_stream() || record.usage_source == UsageSource::None)
            && !response.is_unread();
        let lack = if is_unparsed { Skip::UnreadableResponse } else { Skip::NoUsage };
        let lacks_usage = record.outcome == Outcome::Completed && is_inexact;
        of_request.or(response.observed().skipped()).or(lacks_usage.then_some(lack))
    }

    fn learn(&self, record: &Record) {
        let (context, request) = (self.context, self.request);
        let Some(response) = self.response else { return };
        // A refused request can name any model, and must not get that name an entry.
        if !response.is_success() && refusals::blamed(context, response).is_empty() {
            return;
        }
        self.experience.update(context.model_key(request.model.as_deref()), |model| {
            refusals::judge(context, &request.dropped, response, model);
            if record.outcome != Outcome::Completed || record.usage_source != UsageSource::Engine {
                return;
            }
            if record.cached_tokens.is_some() || !context.policy.engine.omits_cache_misses {
                model.note_completed(record.api, record.cached_tokens.is_some());
            }
            if let Some(tokens) = record.prompt_tokens.filter(|_| context.plan.has_whole_prompt) {
                model.prompts.learn(&request.prompt, tokens);
            }
        });
    }

    /// Fills in and labels what the engine did not get to report.
    fn estimate(&self, record: &mut Record) {
        let has_final_usage = self.response.is_some_and(|response| response.observed().reported().is_final);
        let was_cut = record.outcome != Outcome::Completed && !has_final_usage;
        let lacks_prompt = record.prompt_tokens.is_none() && !self.request.prompt.is_empty();
        if !self.engine_worked() || !(was_cut || lacks_prompt) {
            return;
        }
        self.experience.read(self.context.model_key(self.request.model.as_deref()), |model| {
            if lacks_prompt {
                record.prompt_tokens = Some(model.prompts.estimate(&self.request.prompt)).max(record.cached_tokens);
                record.usage_source = UsageSource::Estimate;
            }
            let may_have_cache = self.context.dialect.usage != UsageShape::PromptOnly && record.prompt_tokens.is_some();
            record.cached_missing =
                was_cut && may_have_cache && record.cached_tokens.is_none() && !model.never_reports_cached(record.api);
        });
        // The engine went on without the client, so the counts are only a lower bound.
        if was_cut && self.request.fault == Some(Skip::OutlivesClient) && record.prompt_tokens.is_some() {
            record.usage_source = UsageSource::Estimate;
        }
    }
}
