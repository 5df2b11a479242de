//! One request and its response, from the first byte to the record.

use std::borrow::Cow;
use std::time::Duration;

use crate::context::Context;
use crate::dialect::{Additions, Delivery, Dialect, Plan, Request, RequestFields};
use crate::figures::{Figures, Times, text_to_count};
use crate::identity::label;
use crate::memory::Reservation;
use crate::observed::{Observed, TextToCount};
use crate::response::{Response, ResponsePlan};
use crate::rules::timings::interval_ms;
use crate::skip::{Refusal, Skip};
use crate::{Api, Meter, Outcome, Record, Start, UsageSource, request, route};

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
    /// `None` once it has been handed out.
    record: Option<Record>,
    started: Duration,
    /// `None` once the request has ended.
    request: Option<request::Body>,
    rewrites_request: bool,
    may_restream: bool,
    /// Why the request cannot be counted.
    request_fault: Option<Skip>,
    /// When the engine had the whole request.
    sent: Option<Duration>,
    model: Option<String>,
    /// Until the request has been read, this has the route's dialect and a plan that adds nothing.
    context: Context,
    response: Option<Response>,
    memory: Reservation,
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

impl Meter {
    /// Starts the accounting of a request, or gives `None` if it is to be passed on untouched.
    ///
    /// `header` gives the value of the request header of a lower-case name. For a metered request, also set
    /// `accept-encoding: identity`.
    pub fn begin<'h>(
        &self,
        start: Start,
        method: &str,
        path_and_query: &str,
        header: impl Fn(&str) -> Option<Cow<'h, str>>,
    ) -> Option<Exchange> {
        let dialect = route::find(method, path_and_query, &self.settings().path_prefixes)?;
        Some(Exchange::new(self.clone(), start, dialect, &header))
    }
}

impl Exchange {
    fn new<'h>(
        meter: Meter,
        start: Start,
        dialect: &'static Dialect,
        header: &impl Fn(&str) -> Option<Cow<'h, str>>,
    ) -> Self {
        let (settings, may_restream) = (meter.settings().clone(), meter.may_restream());
        let body = request::Body::new(dialect, header, may_restream, settings.limits.held_bytes_per_request);
        let may_add = dialect.additions.iter().any(|addition| addition.extension.is_none_or(|it| meter.may_add(it)));
        Self {
            record: Some(start.record(&settings, header)),
            started: start.now,
            rewrites_request: may_add && body.fault().is_none(),
            may_restream,
            request_fault: body.fault(),
            request: Some(body),
            sent: None,
            model: None,
            context: Context { dialect, plan: Plan::default(), policy: meter.policy(None).clone(), settings },
            response: None,
            memory: Reservation::new(meter.budget()),
            meter,
        }
    }

    /// Whether the request's body may change its length. If not, the output equals the input.
    pub fn rewrites_request(&self) -> bool {
        self.rewrites_request
    }

    /// Passes a piece of the request's body. Its last bytes come out as soon as its JSON or its form is complete.
    pub fn request_bytes(&mut self, input: &[u8], out: &mut Vec<u8>) {
        let Some(mut body) = self.request.take() else { return out.extend_from_slice(input) };
        let mut unused = Vec::new();
        for step in input.chunks(STEP_BYTES) {
            let target = if self.rewrites_request { &mut *out } else { &mut unused };
            body.feed(step, target, &mut |fields| self.plan_request(fields));
            if !self.memory.hold(body.held_bytes()) {
                body.spill(target);
                self.memory.hold(0);
            }
            unused.clear();
        }
        self.request_fault = self.request_fault.or(body.fault());
        self.request = Some(body);
        if !self.rewrites_request {
            out.extend_from_slice(input);
        }
    }

    /// Settles the context from a request that has been read, and gives what to add to the request.
    fn plan_request(&mut self, fields: &RequestFields) -> Additions {
        let Context { dialect, plan, policy, settings } = &mut self.context;
        *dialect = dialect.by_request.map_or(*dialect, |choose| choose(fields));
        *policy = self.meter.policy(fields.model()).clone();
        let may_restream = self.may_restream && dialect.assembly.is_some();
        *plan = (dialect.plan)(&Request { fields, policy, settings, may_restream });
        // A response that has already begun could not hide what we would add.
        if self.response.is_some() {
            *plan = std::mem::take(plan).without_additions();
        }
        self.model = fields.model().map(|name| label(name.to_owned()));
        self.request_fault = plan.uncountable;
        plan.additions.clone()
    }

    /// The request's body is over. What was held of a malformed one comes out.
    pub fn request_end(&mut self, out: &mut Vec<u8>) {
        if let Some(mut body) = self.request.take() {
            let mut unused = Vec::new();
            body.end(if self.rewrites_request { out } else { &mut unused });
            self.request_fault = self.request_fault.or(body.fault());
            self.memory.hold(0);
        }
    }

    /// Under the setting `strict`, the answer to send if the request cannot be counted.
    ///
    /// Ask after [`Meter::begin`] and after each piece of the request, before forwarding it. Having sent a refusal,
    /// give its status to [`response_head`](Self::response_head) and [`finish`](Self::finish).
    pub fn refusal(&self) -> Option<Refusal> {
        self.request_fault.filter(|_| self.context.settings.strict).map(Skip::refusal)
    }

    /// The engine has the whole request. By our clock, this is when it is scheduled.
    pub fn request_sent(&mut self, now: Duration) {
        self.sent.get_or_insert(now);
        if let Some(response) = &mut self.response {
            response.request_sent(now);
        }
    }

    /// The model that the request names, once all of the request has been read.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The API that is called.
    pub fn api(&self) -> Api {
        self.observed().and_then(Observed::answering_api).unwrap_or(self.context.dialect.api)
    }

    /// Whether the client asks for a stream, once all of the request has been read.
    pub fn is_stream(&self) -> bool {
        self.context.plan.delivery == Delivery::Stream
    }

    /// Takes the response's head, the engine's or the host's own. `header` is as for [`Meter::begin`].
    pub fn response_head<'h>(
        &mut self,
        now: Duration,
        status: u16,
        header: impl Fn(&str) -> Option<Cow<'h, str>>,
    ) -> ResponsePlan {
        let mut response = Response::new(self.context.clone(), status, header, self.meter.has_fast_path(), now);
        if let Some(sent) = self.sent {
            response.request_sent(sent);
        }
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
            response.feed(step, now, out);
            response.fit_into(&mut self.memory, out);
        }
    }

    /// The response's body is over, cleanly or not. What was held comes out.
    pub fn response_end(&mut self, now: Duration, out: &mut Vec<u8>) {
        if let Some(response) = self.response.as_mut() {
            response.end(now, out);
        }
    }

    /// How many events with tokens there have been.
    pub fn token_events(&self) -> u64 {
        self.observed().filter(|observed| observed.is_stream()).map_or(0, |observed| observed.tokens().events)
    }

    /// Whether the whole answer has come out: a stream's terminal event, or all of a body.
    pub fn is_answered(&self) -> bool {
        self.response
            .as_ref()
            .is_some_and(|response| response.observed().clock().answered.is_some() || response.is_delivered())
    }

    /// The value for a `Server-Timing` header, once a whole body has come out.
    pub fn server_timing(&self) -> Option<String> {
        let observed = self.observed()?;
        Times::of(observed).server_timing(interval_ms(Some(self.started), observed.clock().answered))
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
        text_to_count(self.observed()?)
    }

    /// Takes the token counts of a [`TextToCount`]'s two parts, and goes on.
    pub fn counted(&mut self, now: Duration, reasoning_tokens: u64, answer_tokens: u64, out: &mut Vec<u8>) {
        if let Some(response) = &mut self.response {
            response.text_counted(reasoning_tokens, answer_tokens, now, out);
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

    fn observed(&self) -> Option<&Observed> {
        self.response.as_ref().map(Response::observed)
    }

    fn take_record(&mut self, now: Duration, ending: Ending) -> Option<Finished> {
        let mut record = self.record.take()?;
        let mut disagreed = false;
        record.model = self.model.clone();
        record.duration_ms = interval_ms(Some(self.started), Some(now));
        if let Some(response) = &mut self.response {
            response.abandon(now);
            let (observed, figures) = (response.observed(), Figures::of(response.observed()));
            figures.write_to(&mut record);
            (record.ttft_ms, record.tpot_ms) = Times::felt(observed, self.started, figures.counts.completion);
            record.model = record.model.or_else(|| observed.model().map(str::to_owned));
            disagreed = figures.counts.engine_disagrees();
            if observed.reported().has_times() {
                self.meter.note_engine_times();
            }
        }
        (record.api, record.stream, record.status) = (self.api(), self.is_stream(), self.status());
        record.outcome = self.outcome(ending);
        record.skipped = self.skipped(&record).map(|reason| reason.word().to_owned());
        Some(Finished { record, disagreed })
    }

    fn outcome(&self, ending: Ending) -> Outcome {
        let cut_short = if ending == Ending::ClientLeft { Outcome::Aborted } else { Outcome::Failed };
        let Some(response) = &self.response else { return cut_short };
        let observed = response.observed();
        let has_ended = ending == Ending::Clean || response.is_delivered();
        let is_whole = !observed.is_stream() || observed.has_whole_answer();
        if response.has_failed() {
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
        // Another engine may have reported the usage that vLLM would not.
        let of_request = self.request_fault.filter(|&fault| fault != Skip::NoUsage || is_inexact);
        let Some(response) = &self.response else { return of_request };
        let is_unparsed = response.observed().clock().answered.is_none()
            && record.usage_source == UsageSource::None
            && !response.is_unread();
        let lack = if is_unparsed { Skip::UnreadableResponse } else { Skip::NoUsage };
        let lacks_usage = record.outcome == Outcome::Completed && is_inexact;
        of_request.or(response.observed().skipped()).or(lacks_usage.then_some(lack))
    }
}
