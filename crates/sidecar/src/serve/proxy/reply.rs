//! The response that hyper writes to the client.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use hyper::body::{Body, Frame, SizeHint};
use toktally_core::{Ending, Exchange};
use toktally_upstream::{Length, ResponseHead};

use super::backlog::{Backlog, Chunk};
use super::bypass::{Loan, SharedSocket};
use super::download::Download;
use super::failure::Failure;
use super::headers;
use super::metered::MeteredRequest;
use crate::serve::client::RequestGuard;

/// With more than this unwritten by hyper, we stop reading from the engine.
const BACKLOG_BYTES: usize = 16 * 1024;

const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");
const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// The body that hyper polls. It drops the body when the last frame is taken, or when the client leaves.
pub(crate) struct Reply {
    source: Source,
    backlog: Backlog,
    head_is_out: bool,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost each response an allocation")]
enum Source {
    Whole(Vec<u8>),
    /// With a socket, the download is lent to it for direct writes as soon as it has to wait for the engine.
    Download(Download, Option<SharedSocket>),
    Lent(Loan),
}

/// Passes the engine's response on. A JSON body that we edit is gathered first, for its length and `Server-Timing`.
pub(super) async fn from_engine(
    mut download: Download,
    head: ResponseHead,
    guard: RequestGuard,
    bypass: Option<SharedSocket>,
) -> Response<Reply> {
    let ResponseHead { mut status, mut headers, length, .. } = head;
    let is_stream = headers::is_event_stream(&headers);
    let plan = download.begin(status, &headers);
    headers::strip_response(&mut headers, &download.proxy.shared.upstream.url);
    // hyper never polls a body that it knows to be empty, and the record must not wait for that.
    while length == Length::Exact(0) && download.ending().is_none() {
        poll_fn(|cx| download.poll_step(cx)).await;
    }
    let mut reservation = None;
    if let Some(plan) = plan.filter(|plan| plan.rewrites || plan.decodes || plan.assembles) {
        headers.remove(CONTENT_LENGTH);
        if plan.decodes {
            headers.remove(CONTENT_ENCODING);
        }
        if plan.assembles || !(is_stream || download.metered.exchange().is_some_and(Exchange::is_stream)) {
            let room = reservation.insert(download.proxy.shared.body_budget.reserve());
            while download.ending().is_none() && (download.is_finishing() || room.grow_to(download.out.len())) {
                poll_fn(|cx| download.poll_step(cx)).await;
            }
            let edits = download.metered.take_head_edits();
            if let Some(timing) = edits.server_timing.and_then(|text| HeaderValue::try_from(text).ok()) {
                headers.append(SERVER_TIMING, timing);
            }
            if plan.assembles {
                headers.insert(CONTENT_TYPE, JSON);
                status = edits.status.and_then(|code| StatusCode::from_u16(code).ok()).unwrap_or(status);
            }
            // An assembled reply that has turned into an error is whole, even if the engine's stream was not.
            let is_whole = |ending| ending == Ending::Clean || (plan.assembles && !status.is_success());
            if download.ending().is_some_and(is_whole) && download.trailers.is_none() {
                let body = Source::Whole(std::mem::take(&mut download.out));
                return response(status, headers, body, Backlog::new(guard, reservation));
            }
        }
    }
    let bypass = bypass.filter(|_| is_stream && status == StatusCode::OK && !headers.contains_key(CONTENT_LENGTH));
    response(status, headers, Source::Download(download, bypass), Backlog::new(guard, reservation))
}

/// Our own answer, when there is none from the engine.
pub(super) async fn from_failure(
    failure: Failure,
    mut metered: MeteredRequest,
    guard: RequestGuard,
) -> Response<Reply> {
    metered.request_failed(&failure);
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
    if matches!(failure, Failure::RequestTimeout) && guard.is_http1() {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    // Without this header, the official clients retry a 429 twice.
    if matches!(failure, Failure::OverBudget(..)) {
        headers.insert("x-should-retry", HeaderValue::from_static("false"));
    }
    let (status, body) = failure.into_answer();
    if status == StatusCode::SERVICE_UNAVAILABLE {
        headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    metered.response_head(status, &HeaderMap::new());
    metered.finish(Ending::Clean);
    poll_fn(|cx| metered.poll_journal(cx)).await;
    whole(status, headers, body.into_bytes(), guard)
}

pub(super) fn whole(status: StatusCode, headers: HeaderMap, body: Vec<u8>, guard: RequestGuard) -> Response<Reply> {
    response(status, headers, Source::Whole(body), Backlog::new(guard, None))
}

fn response(status: StatusCode, headers: HeaderMap, source: Source, backlog: Backlog) -> Response<Reply> {
    let mut response = Response::new(Reply { source, backlog, head_is_out: false });
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

impl Source {
    fn lend(&mut self, cx: &Context<'_>) {
        if let Self::Download(_, Some(_)) = self
            && let Self::Download(download, Some(bypass)) = std::mem::replace(self, Self::Whole(Vec::new()))
        {
            *self = Self::Lent(bypass.lend(download, cx));
        }
    }
}

impl Body for Reply {
    type Data = Chunk;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Chunk>>>> {
        let this = self.get_mut();
        let Self { source, backlog, head_is_out } = this;
        let data = |bytes: &mut Vec<u8>| Poll::Ready(Some(Ok(Frame::data(backlog.chunk(std::mem::take(bytes))))));
        let download = match source {
            Source::Whole(bytes) if bytes.is_empty() => return Poll::Ready(None),
            Source::Whole(bytes) => return data(bytes),
            Source::Download(download, _) => download,
            Source::Lent(loan) => {
                *source = Source::Download(ready!(loan.poll_return(cx)), None);
                return Pin::new(this).poll_frame(cx);
            }
        };
        loop {
            if !download.out.is_empty() && !download.is_finishing() {
                return data(&mut download.out);
            }
            match download.ending() {
                Some(Ending::Clean) => {
                    return Poll::Ready(download.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers))));
                }
                // hyper writes what it has, the head included, only when the body makes it wait.
                Some(_) if !std::mem::replace(head_is_out, true) => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Some(_) => {
                    ready!(backlog.poll_at_most(cx, 0));
                    return Poll::Ready(Some(Err(io::Error::other("the engine's response broke off"))));
                }
                None if download.is_finishing() => {}
                None => ready!(backlog.poll_at_most(cx, BACKLOG_BYTES)),
            }
            if download.poll_step(cx).is_pending() {
                source.lend(cx);
                return Poll::Pending;
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Whole(bytes) => bytes.is_empty(),
            Source::Download(download, _) => {
                download.ending() == Some(Ending::Clean) && download.out.is_empty() && download.trailers.is_none()
            }
            Source::Lent(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Source::Download(..) | Source::Lent(_) => SizeHint::default(),
        }
    }
}
