//! One request and its response, from the first byte to the record.

use std::borrow::Cow;
use std::time::Duration;

use crate::account::{Account, Clock, TextToCount};
use crate::budget::Share;
use crate::engine::Extension;
use crate::identity::label;
use crate::request::{self, Plan};
use crate::response::{Response, ResponsePlan};
use crate::route::Route;
use crate::skip::{Refusal, Skip};
use crate::{Api, Meter, Outcome, Record, Start, UsageSource};

/// Input is taken in steps of this size, so that limits hold however much arrives at once.
const STEP_BYTES: usize = 64 << 10;

/// The accounting of one request. Made by [`Meter::begin`].
///
/// Call, in this order:
///
/// 1. [`request_bytes`](Self::request_bytes) for each piece of the body, then [`request_end`](Self::request_end),
///    and [`request_sent`](Self::request_sent) when the engine has it all;
/// 2. [`response_head`](Self::response_head);
/// 3. [`response_bytes`](Self::response_bytes) for each piece of the body, then [`response_end`](Self::response_end);
/// 4. [`finish`](Self::finish), at whatever point the exchange ends.
///
/// Each `out` is appended to, and is what to forward. Each `now` is a reading of the clock that [`Start`] was given.
/// No input and no order of calls causes a panic.
#[derive(Debug)]
pub struct Exchange {
    meter: Meter,
    route: Route,
    /// `None` once it has been handed out.
    record: Option<Record>,
    model: Option<String>,
    request: Option<request::Body>,
    rewrites_request: bool,
    may_restream: bool,
    /// Why the request cannot be counted.
    request_fault: Option<Skip>,
    response: Option<Response>,
    account: Account,
    share: Share,
}

/// How the transport ended an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The response's body came to its end.
    Clean,
    /// The client went away.
    ClientLeft,
    /// The engine could not be reached, or its response broke off.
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

impl Exchange {
    pub(crate) fn new<'h>(
        meter: Meter,
        start: Start,
        route: Route,
        header: &impl Fn(&str) -> Option<Cow<'h, str>>,
    ) -> Self {
        let (settings, may_restream) = (meter.settings(), meter.may_restream());
        let is_encoded = header("content-encoding").is_some_and(|names| request::is_compressed(&names));
        let content_type = || header("content-type").map(Cow::into_owned);
        let body =
            request::Body::new(route, content_type, is_encoded, may_restream, settings.limits.held_bytes_per_request);
        let rewrites_request = match route.api() {
            Api::Chat | Api::Completions => true,
            Api::Responses => meter.may_add(Extension::ResponseMessages),
            Api::Transcription | Api::Translation => meter.may_add(Extension::AudioUsage),
            _ => false,
        };
        let plan = Plan { api: route.api(), ..Plan::default() };
        Self {
            route,
            record: Some(start.record(settings, header)),
            model: None,
            rewrites_request: rewrites_request && body.fault().is_none(),
            may_restream,
            request_fault: body.fault(),
            request: Some(body),
            response: None,
            account: Account::new(plan, meter.policy(None).clone(), settings.clone(), Clock::new(start.now)),
            share: Share::new(meter.budget()),
            meter,
        }
    }

    /// Whether the request's body may change its length. If not, the output equals the input.
    pub fn rewrites_request(&self) -> bool {
        self.rewrites_request
    }

    /// Passes a piece of the request's body. Its last bytes come out as soon as its JSON or its form is complete.
    pub fn request_bytes(&mut self, input: &[u8], out: &mut Vec<u8>) {
        let Some(body) = self.request.as_mut() else { return out.extend_from_slice(input) };
        let mut aside = Vec::new();
        for step in input.chunks(STEP_BYTES) {
            let target = if self.rewrites_request { &mut *out } else { &mut aside };
            body.feed(step, target, &mut |ask| {
                let (policy, settings) = (self.meter.policy(ask.model()), self.meter.settings());
                let plan = Plan::new(self.route, ask, policy, settings, self.may_restream);
                self.model = ask.model().map(|name| label(name.to_owned()));
                self.request_fault = plan.uncountable;
                if self.response.is_some() {
                    self.account.plan = plan.too_late();
                } else {
                    self.account = Account::new(plan, policy.clone(), settings.clone(), self.account.clock);
                }
                self.account.plan
            });
            if !self.share.hold(body.held_bytes()) {
                body.spill(target);
                self.share.hold(0);
            }
            aside.clear();
        }
        self.request_fault = self.request_fault.or(body.fault());
        if !self.rewrites_request {
            out.extend_from_slice(input);
        }
    }

    /// The request's body is over. What was held of a malformed one comes out.
    pub fn request_end(&mut self, out: &mut Vec<u8>) {
        if let Some(mut body) = self.request.take() {
            let mut aside = Vec::new();
            body.end(if self.rewrites_request { out } else { &mut aside });
            self.request_fault = self.request_fault.or(body.fault());
            self.share.hold(0);
        }
    }

    /// Under the setting `strict`, the answer to send if the request cannot be counted.
    ///
    /// Ask after [`Meter::begin`] and after each piece of the request, before forwarding it. Having sent a refusal,
    /// give its status to [`response_head`](Self::response_head) and [`finish`](Self::finish).
    pub fn refusal(&self) -> Option<Refusal> {
        self.request_fault.filter(|_| self.account.settings.strict).map(Skip::refusal)
    }

    /// The engine has the whole request. By our clock, this is when it is scheduled.
    pub fn request_sent(&mut self, now: Duration) {
        self.account.clock.scheduled.get_or_insert(now);
    }

    /// The model that the request names, once all of the request has been read.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The API that is called.
    pub fn api(&self) -> Api {
        self.account.answered_as.filter(|_| self.route == Route::Invocations).unwrap_or(self.account.plan.api)
    }

    /// Whether the client asks for a stream, once all of the request has been read.
    pub fn is_stream(&self) -> bool {
        self.account.plan.stream
    }

    /// Takes the response's head, the engine's or the host's own. `header` is as for [`Meter::begin`].
    pub fn response_head<'h>(
        &mut self,
        now: Duration,
        status: u16,
        header: impl Fn(&str) -> Option<Cow<'h, str>>,
    ) -> ResponsePlan {
        let response = Response::new(status, header, self.meter.has_fast_path(), now, &mut self.account);
        self.response.insert(response).plan
    }

    /// The status for the client. It differs from the engine's only if an assembled stream failed.
    pub fn status(&self) -> Option<u16> {
        self.response.as_ref().map(|response| response.status)
    }

    /// Passes a piece of the response's body. Events come out whole, and a JSON body's end as soon as it is complete.
    pub fn response_bytes(&mut self, now: Duration, input: &[u8], out: &mut Vec<u8>) {
        let Some(response) = self.response.as_mut() else { return out.extend_from_slice(input) };
        for step in input.chunks(STEP_BYTES) {
            response.feed(step, now, &mut self.account, out);
            if !self.share.hold(response.held_bytes() + self.account.held_bytes()) && !response.is_paused() {
                self.account.spill();
                // Letting go of everything first makes this a new claim, which the budget can refuse.
                self.share.hold(0);
                if !self.share.hold(response.held_bytes()) {
                    response.spill(&mut self.account, out);
                    self.share.hold(response.held_bytes());
                }
            }
        }
    }

    /// The response's body is over, cleanly or not. What was held comes out.
    pub fn response_end(&mut self, now: Duration, out: &mut Vec<u8>) {
        if let Some(response) = self.response.as_mut() {
            response.end(now, &mut self.account, out);
        }
    }

    /// How many events with tokens there have been.
    pub fn token_events(&self) -> u64 {
        if self.account.streaming { self.account.token_events() } else { 0 }
    }

    /// Whether the whole answer has come out: a stream's terminal event, or all of a body.
    pub fn is_answered(&self) -> bool {
        self.account.clock.answered.is_some() || self.response.as_ref().is_some_and(Response::is_delivered)
    }

    /// The value for a `Server-Timing` header, once a whole body has come out.
    pub fn server_timing(&self) -> Option<String> {
        self.account.server_timing()
    }

    /// The text that the exchange waits for the counts of. Only a meter [with a tokenizer](Meter::with_tokenizer) has any.
    ///
    /// Ask after each piece of the response and after its end. Nothing more comes out until [`counted`](Self::counted).
    pub fn text_to_count(&self) -> Option<TextToCount> {
        self.response
            .as_ref()
            .filter(|response| response.is_paused())
            .map(|_| self.unfinished_text().unwrap_or_default())
    }

    /// The text whose counts would improve the record of an exchange that ends early. Ask before [`finish`](Self::finish).
    pub fn unfinished_text(&self) -> Option<TextToCount> {
        self.account.text_to_count()
    }

    /// Takes the token counts of a [`TextToCount`]'s two parts, and goes on.
    pub fn counted(&mut self, now: Duration, reasoning_tokens: u64, answer_tokens: u64, out: &mut Vec<u8>) {
        self.account.counted(reasoning_tokens, answer_tokens);
        if let Some(response) = self.response.as_mut().filter(|response| response.is_paused()) {
            response.resume(now, &mut self.account, out);
        }
    }

    /// The record of an [answered](Self::is_answered) exchange, so that it can be stored before the last bytes are sent.
    ///
    /// It is given once, and [`finish`](Self::finish) then gives `None`. Bytes keep passing.
    pub fn finish_early(&mut self, now: Duration) -> Option<Finished> {
        self.is_answered().then(|| self.take_record(now, Ending::Clean))?
    }

    /// The record, however the exchange ended, unless [`finish_early`](Self::finish_early) gave it.
    pub fn finish(mut self, now: Duration, ending: Ending) -> Option<Finished> {
        self.take_record(now, ending)
    }

    fn take_record(&mut self, now: Duration, ending: Ending) -> Option<Finished> {
        let mut record = self.record.take()?;
        if let Some(response) = &self.response {
            response.abandon(now, &mut self.account);
        }
        let disagreed = self.account.fill(&mut record, now);
        (record.api, record.stream, record.status) = (self.api(), self.is_stream(), self.status());
        record.model = self.model.clone().or(self.account.model.take());
        record.outcome = self.outcome(ending);
        record.skipped = self.skipped(&record).map(|reason| reason.word().to_owned());
        if self.account.reported.has_times() {
            self.meter.note_engine_times();
        }
        Some(Finished { record, disagreed })
    }

    fn outcome(&self, ending: Ending) -> Outcome {
        let account = &self.account;
        let is_whole = !account.streaming || account.has_whole_answer();
        let ending = if self.response.as_ref().is_some_and(Response::is_delivered) { Ending::Clean } else { ending };
        match ending {
            _ if account.failed => Outcome::Failed,
            _ if account.clock.answered.is_some() => Outcome::Completed,
            Ending::Clean if is_whole && self.response.is_some() => Outcome::Completed,
            Ending::ClientLeft => Outcome::Aborted,
            Ending::Clean | Ending::Broken => Outcome::Failed,
        }
    }

    fn skipped(&self, record: &Record) -> Option<Skip> {
        let account = &self.account;
        let is_inexact = matches!(record.usage_source, UsageSource::Estimate | UsageSource::None);
        let is_uncounted = record.outcome == Outcome::Completed && is_inexact;
        let is_unread = account.clock.answered.is_none()
            && record.usage_source == UsageSource::None
            && self.response.as_ref().is_some_and(|response| !response.is_opaque());
        // Another engine may have reported the usage that vLLM would not.
        let foreseen = self.request_fault.filter(|&fault| fault != Skip::NoUsage || is_inexact);
        let unexplained = is_uncounted.then_some(if is_unread { Skip::UnreadableResponse } else { Skip::NoUsage });
        foreseen.or(account.skipped).or(unexplained)
    }
}
