//! One request and its response, from the first byte to the record.

use std::borrow::Cow;
use std::time::Duration;

use crate::closing::{Closing, Ending, Finished, RequestSummary};
use crate::context::Context;
use crate::dialect::{self, Addition, Additions, Delivery, Dialect, Plan, Request, RequestFields};
use crate::engine::Capabilities;
use crate::figures::{Times, text_worth_counting};
use crate::identity::{Claims, label};
use crate::learning::Verdict;
use crate::memory::Reservation;
use crate::observed::{Observed, TextToCount};
use crate::prefix::{PromptFacts, PromptRelay, Trace};
use crate::response::{Response, ResponsePlan};
use crate::route::Route;
use crate::rules::timings::interval_ms;
use crate::skip::{Refusal, Skip};
use crate::{Api, Meter, Record, Start, refusals, request};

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
    claims: Claims,
    route: Route,
    /// `None` once the request has ended.
    request_body: Option<request::Body>,
    request: RequestSummary,
    /// Here from the request's end until a successful response begins.
    relay: PromptRelay,
    rewrites_request: bool,
    may_restream: bool,
    /// The header that would make a stream outlive its client on some engine, if the request has one.
    resume_header: Option<&'static str>,
    /// Until the request has been read, this has the route's dialect and a plan that adds nothing.
    context: Context,
    response: Option<Response>,
    memory: Reservation,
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
        let route @ Route::Metered(dialect) = Route::of(method, path_and_query, self.settings()) else { return None };
        Some(Exchange::new(self.clone(), start, route, dialect, &header))
    }

    /// Like [`begin`](Self::begin), but also for a POST to a route that is not [known](Exchange::is_known_route).
    ///
    /// Nothing is added to such a request, not even `accept-encoding`, and its response is not changed. It gives a record
    /// only if its response has a usage, or if it is [refused](Exchange::refusal).
    pub fn begin_any<'h>(
        &self,
        start: Start,
        method: &str,
        path_and_query: &str,
        header: impl Fn(&str) -> Option<Cow<'h, str>>,
    ) -> Option<Exchange> {
        let route = Route::of(method, path_and_query, self.settings());
        let dialect = match route {
            Route::Metered(dialect) => dialect,
            Route::Unknown { .. } => &dialect::UNKNOWN,
            Route::Unmetered => return None,
        };
        Some(Exchange::new(self.clone(), start, route, dialect, &header))
    }
}

impl Exchange {
    fn new<'h>(
        meter: Meter,
        start: Start,
        route: Route,
        dialect: &'static Dialect,
        header: &impl Fn(&str) -> Option<Cow<'h, str>>,
    ) -> Self {
        let (settings, may_restream) = (meter.settings().clone(), meter.may_restream());
        let mut body = request::Body::new(dialect, header, may_restream, settings.clone());
        if let Some(trace) = settings.trace_key.as_deref().and_then(Trace::new) {
            body.listen(Box::new(trace));
        }
        let is_accepted = |addition: &&Addition| {
            addition.extension.is_none_or(|extension| meter.engines().any(|engine| engine.accepts(extension)))
        };
        let mut record = Record { instance: settings.instance.clone(), ..start.record(header) };
        let resume_header = |engine: &Capabilities| engine.resume_header.filter(|name| header(name).is_some());
        let resume_header = meter.engines().find_map(resume_header);
        Self {
            claims: settings.attribution.read_headers(header, &mut record),
            record: Some(record),
            route,
            rewrites_request: settings.adds_fields
                && dialect.additions.iter().any(is_accepted)
                && body.fault().is_none(),
            request: RequestSummary { started: start.now, fault: body.fault(), ..RequestSummary::default() },
            request_body: Some(body),
            relay: PromptRelay::default(),
            may_restream,
            resume_header,
            context: Context {
                dialect,
                plan: Plan::default(),
                policy: meter.policy(None).clone(),
                settings,
                to_price: None,
            },
            response: None,
            memory: Reservation::new(meter.budget()),
            meter,
        }
    }

    /// Whether the route is one that always gives a record. Only [`Meter::begin_any`] starts any other.
    pub fn is_known_route(&self) -> bool {
        matches!(self.route, Route::Metered(_))
    }

    /// Has the prompt handed to `listener` as it passes. Call before the request's first byte.
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    pub fn listen(&mut self, listener: Box<dyn crate::prefix::PromptListener>) {
        if let Some(body) = &mut self.request_body {
            body.listen(listener);
        }
    }

    /// Whether the request's body may change its length. If not, the output equals the input.
    pub fn rewrites_request(&self) -> bool {
        self.rewrites_request
    }

    /// Passes a piece of the request's body. Its last bytes come out as soon as its JSON or its form is complete.
    pub fn request_bytes(&mut self, input: &[u8], out: &mut Vec<u8>) {
        let Some(mut body) = self.request_body.take() else { return out.extend_from_slice(input) };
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
        self.request.fault = self.request.fault.or(body.fault());
        self.request_body = Some(body);
        if !self.rewrites_request {
            out.extend_from_slice(input);
        }
    }

    /// Settles the context from a request that has been read, and gives what to add to the request.
    fn plan_request(&mut self, fields: &mut RequestFields) -> Additions {
        let context = &mut self.context;
        context.dialect = context.dialect.by_request.map_or(context.dialect, |choose| choose(fields));
        context.policy = self.meter.policy(fields.model()).clone();
        self.request.model = fields.model().map(|name| label(name.to_owned()));
        let Context { dialect, policy, settings, .. } = &*context;
        let mut plan = self.meter.experience().read(context.model_key(self.request.model.as_deref()), |model| {
            let was_refused = &|addition: &Addition| model.verdict(dialect.api, addition.key) == Verdict::Refused;
            let may_restream = self.may_restream && dialect.assembly.is_some();
            (dialect.plan)(&Request { fields, policy, settings, may_restream, was_refused })
        });
        // A response that has already begun could not hide what we would add.
        if self.response.is_some() {
            plan = plan.without_additions();
        }
        let is_resumable = self.resume_header.is_some() && self.resume_header == policy.engine.resume_header;
        let outlives_client = is_resumable && plan.delivery == Delivery::Stream;
        self.request.fault = plan.uncountable.or(outlives_client.then_some(Skip::OutlivesClient));
        self.request.prompt = std::mem::take(&mut fields.prompt);
        if let Some(record) = &mut self.record {
            settings.attribution.read_body(&self.claims, &fields.names, record);
            let to_price =
                || Record { time: record.time.clone(), model: self.request.model.clone(), ..Record::default() };
            context.to_price = settings.adds_cost.then(|| Box::new(to_price()));
            let Plan { has_whole_prompt, choices, choices_per_prompt, delivery, .. } = plan;
            let (model, is_stream) = (self.request.model.as_deref(), delivery != Delivery::Whole);
            let facts = PromptFacts { record, model, is_stream, has_whole_prompt, choices };
            self.relay = std::mem::take(&mut fields.relay);
            self.relay.request_read(&facts, choices == choices_per_prompt);
        }
        context.plan = plan;
        context.plan.additions.clone()
    }

    /// The request's body is over. What was held of a malformed one comes out.
    pub fn request_end(&mut self, out: &mut Vec<u8>) {
        if let Some(mut body) = self.request_body.take() {
            let mut unused = Vec::new();
            body.end(if self.rewrites_request { out } else { &mut unused });
            self.request.fault = self.request.fault.or(body.fault());
            self.memory.hold(0);
        }
    }

    /// Under the setting `strict` or `unknown_routes.refuse`, the answer to send if the request cannot be counted.
    ///
    /// Ask after [`Meter::begin`] and after each piece of the request, before forwarding it. Having sent a refusal,
    /// give its status to [`response_head`](Self::response_head) and [`finish`](Self::finish).
    pub fn refusal(&self) -> Option<Refusal> {
        match self.route {
            Route::Unknown { is_refused } => is_refused.then(|| Skip::UnknownRoute.refusal()),
            _ => self.request.fault.filter(|_| self.context.settings.strict).map(Skip::refusal),
        }
    }

    /// Whether a field was added that this engine has not yet accepted. Ask after [`request_end`](Self::request_end).
    ///
    /// A host that can send a request twice then keeps the client's bytes, for
    /// [`retry_as_written`](Self::retry_as_written).
    pub fn may_be_refused(&self) -> bool {
        let (api, additions) = (self.context.dialect.api, &self.context.plan.additions);
        !additions.is_empty()
            && self.meter.experience().read(self.context.model_key(self.model()), |model| {
                additions.iter().any(|addition| model.verdict(api, addition.key) != Verdict::Accepted)
            })
    }

    /// Takes the engine's error in place of [`response_head`](Self::response_head), and says whether a field of ours may be
    /// its cause. If so, send the request again as the client wrote it, and go on with this exchange.
    ///
    /// If the second try succeeds, later requests for this model go without that field.
    pub fn retry_as_written(&mut self, status: u16, error_body: &[u8]) -> bool {
        let plan = &mut self.context.plan;
        let retries = refusals::may_refuse_a_field(status) && !plan.additions.is_empty() && self.response.is_none();
        if retries {
            self.request.dropped = refusals::suspects(&plan.additions, error_body);
            self.request.sent = None;
            *plan = std::mem::take(plan).without_additions();
        }
        retries
    }

    /// The record as far as the request has given it: its id, its time, and whose it is.
    pub fn record_so_far(&self) -> Option<&Record> {
        self.record.as_ref()
    }

    /// The engine has the whole request. By our clock, this is when it is scheduled.
    pub fn request_sent(&mut self, now: Duration) {
        self.request.sent.get_or_insert(now);
        if let Some(response) = &mut self.response {
            response.request_sent(now);
        }
    }

    /// The model that the request names, once all of the request has been read.
    pub fn model(&self) -> Option<&str> {
        self.request.model.as_deref()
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
        if let Some(sent) = self.request.sent {
            response.request_sent(sent);
        }
        if response.is_success() {
            self.relay.response_begins();
            *response.relay() = std::mem::take(&mut self.relay);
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

    /// Whether the engine has finished generating, and its usage is still to come. If the client leaves now, reading on for
    /// a moment makes the record exact, and costs the engine nothing.
    pub fn awaits_usage(&self) -> bool {
        self.response.as_ref().is_some_and(Response::awaits_usage)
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
        Times::of(observed).server_timing(interval_ms(Some(self.request.started), observed.clock().answered))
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
        text_worth_counting(self.observed()?)
    }

    /// Takes the token counts of a [`TextToCount`]'s two parts, and goes on.
    pub fn counted(&mut self, now: Duration, reasoning_tokens: u64, answer_tokens: u64, out: &mut Vec<u8>) {
        if let Some(response) = &mut self.response {
            response.text_counted(reasoning_tokens, answer_tokens, now, out);
        }
    }

    /// The record of an [answered](Self::is_answered) exchange, so that it can be stored before the last bytes are sent.
    ///
    /// The record is given only once, so [`finish`](Self::finish) then gives `None`. Bytes keep passing.
    pub fn finish_early(&mut self, now: Duration) -> Option<Finished> {
        self.is_answered().then(|| self.take_record(now, Ending::Clean))?
    }

    /// The record, however the exchange ended, unless [`finish_early`](Self::finish_early) gave it, or an
    /// [unknown route](Meter::begin_any) showed no usage.
    pub fn finish(mut self, now: Duration, ending: Ending) -> Option<Finished> {
        self.take_record(now, ending)
    }

    fn observed(&self) -> Option<&Observed> {
        self.response.as_ref().map(Response::observed)
    }

    fn take_record(&mut self, now: Duration, ending: Ending) -> Option<Finished> {
        self.record.as_ref()?;
        if let Some(response) = &mut self.response {
            response.salvage(now);
        }
        if let Route::Unknown { is_refused } = self.route {
            self.request.fault = is_refused.then_some(Skip::UnknownRoute);
            if !is_refused && !self.observed()?.reported().has_counts() {
                return None;
            }
        }
        if self.observed().is_some_and(|observed| observed.reported().has_times()) {
            self.meter.note_engine_times();
        }
        let (record, experience) = (self.record.take()?, self.meter.experience());
        let relay = std::mem::take(self.response.as_mut().map_or(&mut self.relay, Response::relay));
        let Self { context, request, response, .. } = &*self;
        Some(Closing { context, request, response: response.as_ref(), experience, ending }.finish(record, relay, now))
    }
}
