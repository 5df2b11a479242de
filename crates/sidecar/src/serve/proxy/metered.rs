//! Driving the core's `Exchange` for one request.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use tokio::task::JoinHandle;
use toktally_core::{Ending, Exchange, ResponsePlan, Start, TextToCount};

use super::clock::{self, now};
use super::context::Shared;
use super::failure::Failure;
use super::headers;
use super::recorder::{PostProgress, Recorder, UnrecordedPost};
use crate::cache;
use crate::serve::client::Client;
use crate::serve::discovery::EngineSnapshot;
use crate::serve::sinks::JournalWrite;

/// Room for what the accounting adds, so that a buffer is allocated once.
const ADDED_BYTES: usize = 512;

/// The accounting of one request. It leaves exactly one record, even if it is dropped half-way.
///
/// `forward` calls `begin` and `await_discovery`. The `Upload` then calls the `request_*` methods, and the `Download`
/// the `response_*` methods and `finish`. While `awaits_tokenizer`, only `poll_count` may be called.
/// While `is_journaling`, no output may go to the client.
#[derive(Default)]
pub(super) struct MeteredRequest {
    state: State,
    journal_write: Option<JournalWrite>,
    unrecorded: Option<Box<UnrecordedPost>>,
}

#[derive(Default)]
enum State {
    /// The route is not metered, so bytes pass unchanged.
    #[default]
    Unmetered,
    Open(Box<Open>),
    Finished(HeadEdits),
}

/// What the exchange changes in the head of a response that is held back until its body is complete.
#[derive(Default)]
pub(super) struct HeadEdits {
    pub(super) status: Option<u16>,
    pub(super) server_timing: Option<String>,
}

struct Open {
    exchange: Exchange,
    start: Start,
    snapshot: Arc<EngineSnapshot>,
    recorder: Recorder,
    /// The tokenizer's job, which gives the reasoning and the answer tokens of a text.
    counting: Option<JoinHandle<(u64, u64)>>,
    /// The text of a response without usage is counted once at most.
    estimated: bool,
    left_during_upload: bool,
    /// The budgets have been asked, or the engine has begun to answer. A request under way is never cut.
    is_under_way: bool,
}

impl MeteredRequest {
    pub(super) fn begin(shared: &Arc<Shared>, head: &Parts, client: &Arc<Client>) -> Self {
        let (start, snapshot) = (clock::start(), shared.discovery.current());
        let exchange = begin_exchange(shared, &snapshot, start, head);
        let is_unrecorded = head.method == Method::POST && !exchange.as_ref().is_some_and(Exchange::is_known_route);
        let unrecorded = is_unrecorded.then(|| UnrecordedPost::new(shared, head.uri.path()));
        let Some(exchange) = exchange else { return Self { state: State::Unmetered, journal_write: None, unrecorded } };
        let recorder = Recorder { shared: shared.clone(), client: client.clone(), stream: None };
        let open = Open {
            exchange,
            start,
            snapshot,
            recorder,
            counting: None,
            estimated: false,
            left_during_upload: false,
            is_under_way: false,
        };
        Self { state: State::Open(Box::new(open)), journal_write: None, unrecorded }
    }

    /// Waits for a discovery or for a tokenizer to load, if this request needs one, and begins again with the result.
    pub(super) async fn await_discovery(&mut self, head: &Parts) {
        if let State::Open(open) = &mut self.state
            && open.exchange.is_known_route()
            && let Some(better) =
                open.recorder.shared.discovery.await_discovery(&open.snapshot, open.exchange.api()).await
            && let Some(exchange) = begin_exchange(&open.recorder.shared, &better, open.start, head)
        {
            (open.exchange, open.snapshot) = (exchange, better);
        }
    }

    pub(super) fn exchange(&self) -> Option<&Exchange> {
        if let State::Open(open) = &self.state { Some(&open.exchange) } else { None }
    }

    /// Fails if `strict` or `unknown_routes.refuse` does not let the request through.
    pub(super) fn check_refusal(&self) -> Result<(), Failure> {
        self.exchange().and_then(Exchange::refusal).map_or(Ok(()), |refusal| Err(Failure::Refused(refusal)))
    }

    /// Fails if a budget refuses the request. Its names may be anywhere in its body, so ask once all of that has been
    /// read, and before the last piece is passed on.
    pub(super) fn check_budgets(&mut self) -> Result<(), Failure> {
        if let State::Open(open) = &mut self.state
            && !mem::replace(&mut open.is_under_way, true)
            && let Some(ledger) = &open.recorder.shared.sinks.ledger
            && let Some(request) = open.exchange.record_so_far().filter(|_| open.exchange.is_known_route())
            && let Some(message) = ledger.budgets.refusal(request)
        {
            return Err(Failure::OverBudget(open.exchange.api(), message));
        }
        Ok(())
    }

    pub(super) fn request_bytes(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        let State::Open(open) = &mut self.state else { return out.extend_from_slice(bytes) };
        out.reserve(bytes.len() + ADDED_BYTES);
        open.exchange.request_bytes(bytes, out);
    }

    pub(super) fn request_end(&mut self, out: &mut Vec<u8>) {
        let State::Open(open) = &mut self.state else { return };
        open.exchange.request_end(out);
    }

    pub(super) fn request_sent(&mut self) {
        self.advance_post(PostProgress::Sent);
        let State::Open(open) = &mut self.state else { return };
        open.exchange.request_sent(now());
    }

    /// Whether the engine's error may be about a field of ours. If so, the request must be sent again without them.
    pub(super) fn retry_as_written(&mut self, status: StatusCode, error_body: &[u8]) -> bool {
        let State::Open(open) = &mut self.state else { return false };
        open.exchange.retry_as_written(status.as_u16(), error_body)
    }

    /// If the client left within its body, the record says `aborted`, whatever response follows.
    pub(super) fn request_failed(&mut self, failure: &Failure) {
        if let (State::Open(open), Failure::IncompleteRequest) = (&mut self.state, failure) {
            open.left_during_upload = true;
        }
    }

    pub(super) fn response_head(&mut self, status: StatusCode, head: &HeaderMap) -> Option<ResponsePlan> {
        if status.is_success() {
            self.advance_post(PostProgress::Served);
        }
        let State::Open(open) = &mut self.state else { return None };
        if open.left_during_upload {
            return None;
        }
        open.is_under_way = true;
        let plan = open.exchange.response_head(now(), status.as_u16(), |name| headers::text(head, name));
        if headers::is_event_stream(head) && status.is_success() && !plan.assembles {
            open.recorder.stream = Some(open.recorder.shared.sinks.metrics.stream());
        }
        Some(plan)
    }

    pub(super) fn response_bytes(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        let State::Open(_) = self.state else { return out.extend_from_slice(bytes) };
        out.reserve(bytes.len() + ADDED_BYTES);
        self.step(|exchange, now| exchange.response_bytes(now, bytes, out));
    }

    pub(super) fn response_end(&mut self, out: &mut Vec<u8>) {
        self.step(|exchange, now| exchange.response_end(now, out));
    }

    pub(super) fn awaits_tokenizer(&self) -> bool {
        matches!(&self.state, State::Open(open) if open.counting.is_some())
    }

    /// Ready once the tokenizer is done. What the exchange held back for its counts is then in `out`.
    pub(super) fn poll_count(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<()> {
        if let State::Open(open) = &mut self.state
            && let Some(job) = &mut open.counting
        {
            let (reasoning, answer) = ready!(Pin::new(job).poll(cx)).unwrap_or_default();
            open.counting = None;
            self.step(|exchange, now| exchange.counted(now, reasoning, answer, out));
        }
        Poll::Ready(())
    }

    /// Starts counting the text of a response that has no usage. `false` if there is no such text, or no tokenizer.
    pub(super) fn start_estimate(&mut self) -> bool {
        if let State::Open(open) = &mut self.state
            && !mem::replace(&mut open.estimated, true)
        {
            open.start_count(open.exchange.unfinished_text());
        }
        self.awaits_tokenizer()
    }

    pub(super) fn finish(&mut self, ending: Ending) {
        let State::Open(open) = mem::take(&mut self.state) else { return };
        let Open { exchange, mut recorder, left_during_upload, .. } = *open;
        self.state = State::Finished(HeadEdits::of(&exchange));
        if let Some(finished) = exchange.finish(now(), if left_during_upload { Ending::ClientLeft } else { ending }) {
            self.journal_write = recorder.record(finished);
            self.advance_post(PostProgress::Recorded);
        }
    }

    pub(super) fn is_journaling(&self) -> bool {
        self.journal_write.is_some()
    }

    pub(super) fn poll_journal(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(write) = &mut self.journal_write {
            ready!(write.poll(cx));
            self.journal_write = None;
        }
        Poll::Ready(())
    }

    /// Whether the record is still to be made, and no shutdown forbids waiting for it.
    pub(super) fn awaits_record(&self) -> bool {
        matches!(&self.state, State::Open(open)
            if !open.exchange.is_answered() && !open.recorder.client.admission.is_cut_off())
    }

    pub(super) fn take_head_edits(&mut self) -> HeadEdits {
        match &mut self.state {
            State::Unmetered => HeadEdits::default(),
            State::Open(open) => HeadEdits::of(&open.exchange),
            State::Finished(edits) => mem::take(edits),
        }
    }

    /// Advances the response, then does what the exchange may ask for after any step: a count of text, or the record.
    fn step(&mut self, advance: impl FnOnce(&mut Exchange, Duration)) {
        let State::Open(open) = &mut self.state else { return };
        let now = now();
        advance(&mut open.exchange, now);
        if let Some(stream) = &mut open.recorder.stream {
            stream.token_events(now, open.exchange.token_events());
        }
        if open.snapshot.counter.is_some() {
            open.start_count(open.exchange.text_to_count());
        }
        if open.exchange.is_answered()
            && let Some(finished) = open.exchange.finish_early(now)
        {
            self.journal_write = open.recorder.record(finished);
            self.advance_post(PostProgress::Recorded);
        }
    }

    fn advance_post(&mut self, progress: PostProgress) {
        if let Some(post) = &mut self.unrecorded {
            post.progress = post.progress.max(progress);
        }
    }
}

/// hyper drops a request's future or its response's body when the client leaves, and so does a shutdown.
impl Drop for MeteredRequest {
    fn drop(&mut self) {
        let State::Open(open) = &self.state else { return };
        if open.recorder.client.admission.is_cut_off() {
            return self.finish(Ending::Broken);
        }
        if !(self.awaits_tokenizer() || self.start_estimate()) {
            return self.finish(Ending::ClientLeft);
        }
        let mut rest = mem::take(self);
        tokio::spawn(async move {
            while rest.awaits_tokenizer() || rest.start_estimate() {
                poll_fn(|cx| rest.poll_count(cx, &mut Vec::new())).await;
            }
            rest.finish(Ending::ClientLeft);
        });
    }
}

impl HeadEdits {
    fn of(exchange: &Exchange) -> Self {
        Self { status: exchange.status(), server_timing: exchange.server_timing() }
    }
}

impl Open {
    fn start_count(&mut self, text: Option<TextToCount>) {
        if let (Some(text), Some(counter)) = (text, &self.snapshot.counter) {
            self.counting = Some(counter.start(&self.snapshot.meter, self.exchange.model(), text));
        }
    }
}

fn begin_exchange(shared: &Shared, snapshot: &EngineSnapshot, start: Start, head: &Parts) -> Option<Exchange> {
    let path = head.uri.path_and_query()?.as_str();
    let mut exchange =
        snapshot.meter.begin_any(start, head.method.as_str(), path, |name| headers::text(&head.headers, name))?;
    if let Some(model) = &shared.cache {
        cache::listen(model, &mut exchange);
    }
    Some(exchange)
}
