//! The response that hyper writes to the client.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use hyper::body::{Body, Frame, SizeHint};
use toktally_core::Ending;
use toktally_upstream::{Length, ResponseHead};

use super::bypass::{Bypass, Loan};
use super::delivery::{Delivery, Piece};
use super::relay::Relay;
use super::tally::Tally;
use super::{Failure, headers};
use crate::serve::client::Busy;

/// With more than this unwritten by hyper, we stop reading from the engine.
const BACKLOG_BYTES: usize = 16 * 1024;

const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");
const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub(crate) struct Reply {
    source: Source,
    delivery: Delivery,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost each response an allocation")]
enum Source {
    Whole(Vec<u8>),
    /// With a `bypass`, the relay is lent to it as soon as it has to wait for the engine.
    Relay {
        relay: Relay,
        head_is_out: bool,
        bypass: Option<Bypass>,
    },
    Lent(Loan),
}

/// Passes the engine's response on. A whole document that we edit is gathered first, to state its length and times.
pub(super) async fn relayed(
    mut relay: Relay,
    head: ResponseHead,
    busy: Busy,
    bypass: Option<Bypass>,
) -> Response<Reply> {
    let ResponseHead { mut status, mut headers, length, .. } = head;
    let is_stream = headers::has_content_type(&headers, "text/event-stream");
    let plan = relay.tally.response_head(status, &headers, is_stream);
    headers::strip_response(&mut headers, &relay.proxy.shared.upstream.url);
    // hyper never polls a body that it knows to be empty, and the record must not wait for that.
    while length == Length::Exact(0) && relay.ended().is_none() {
        poll_fn(|cx| relay.poll_step(cx)).await;
    }
    let mut lease = None;
    if let Some(plan) = plan.filter(|plan| plan.rewrites || plan.decodes || plan.assembles) {
        headers.remove(CONTENT_LENGTH);
        if plan.decodes {
            headers.remove(CONTENT_ENCODING);
        }
        if plan.assembles || !(is_stream || relay.tally.asks_for_stream()) {
            let room = lease.insert(relay.proxy.shared.budget.lease());
            while relay.ended().is_none() && (relay.is_ending() || room.grow_to(relay.out.len())) {
                poll_fn(|cx| relay.poll_step(cx)).await;
            }
            let summary = relay.tally.take_summary();
            if let Some(timing) = summary.server_timing.and_then(|text| HeaderValue::try_from(text).ok()) {
                headers.append(SERVER_TIMING, timing);
            }
            if plan.assembles {
                headers.insert(CONTENT_TYPE, JSON);
                status = summary.status.and_then(|code| StatusCode::from_u16(code).ok()).unwrap_or(status);
            }
            // An assembled reply that has turned into an error is whole, even if the engine's stream was not.
            let whole = relay.ended().is_some_and(|clean| clean || (plan.assembles && !status.is_success()));
            if whole && relay.trailers.is_none() {
                let body = Reply { source: Source::Whole(relay.out), delivery: Delivery::new(busy, lease) };
                return response(status, headers, body);
            }
        }
    }
    let bypass = bypass.filter(|_| is_stream && status == StatusCode::OK && !headers.contains_key(CONTENT_LENGTH));
    let source = Source::Relay { relay, head_is_out: false, bypass };
    response(status, headers, Reply { source, delivery: Delivery::new(busy, lease) })
}

/// Our own answer, when there is none from the engine.
pub(super) fn local(failure: Failure, mut tally: Tally, busy: Busy) -> Response<Reply> {
    tally.client_failed(&failure);
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
    if matches!(failure, Failure::TooSlow) && !busy.is_multiplexed() {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    let (status, body) = failure.into_answer();
    if status == StatusCode::SERVICE_UNAVAILABLE {
        headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    tally.response_head(status, &HeaderMap::new(), false);
    tally.finish(Ending::Clean);
    response(status, headers, Reply::whole(body.into_bytes(), busy))
}

pub(super) fn response(status: StatusCode, headers: HeaderMap, body: Reply) -> Response<Reply> {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

impl Reply {
    pub(super) fn whole(bytes: Vec<u8>, busy: Busy) -> Self {
        Self { source: Source::Whole(bytes), delivery: Delivery::new(busy, None) }
    }
}

impl Source {
    fn lend(&mut self, cx: &Context<'_>) {
        if let Self::Relay { bypass: Some(_), .. } = self
            && let Self::Relay { relay, bypass: Some(bypass), .. } = std::mem::replace(self, Self::Whole(Vec::new()))
        {
            *self = Self::Lent(bypass.lend(relay, cx));
        }
    }
}

impl Body for Reply {
    type Data = Piece;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Piece>>>> {
        let this = self.get_mut();
        let Self { source, delivery } = this;
        let data = |bytes: &mut Vec<u8>| Poll::Ready(Some(Ok(Frame::data(delivery.piece(std::mem::take(bytes))))));
        let (relay, head_is_out) = match source {
            Source::Whole(bytes) if bytes.is_empty() => return Poll::Ready(None),
            Source::Whole(bytes) => return data(bytes),
            Source::Relay { relay, head_is_out, .. } => (relay, head_is_out),
            Source::Lent(loan) => {
                *source = Source::Relay { relay: ready!(loan.poll_return(cx)), head_is_out: true, bypass: None };
                return Pin::new(this).poll_frame(cx);
            }
        };
        loop {
            if !relay.out.is_empty() && !relay.is_ending() {
                return data(&mut relay.out);
            }
            match relay.ended() {
                Some(true) => return Poll::Ready(relay.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers)))),
                // hyper writes what it has, the head included, only when the body makes it wait.
                Some(false) if !std::mem::replace(head_is_out, true) => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Some(false) => {
                    ready!(delivery.poll_at_most(cx, 0));
                    return Poll::Ready(Some(Err(io::Error::other("the engine's response broke off"))));
                }
                None if relay.is_ending() => {}
                None => ready!(delivery.poll_at_most(cx, BACKLOG_BYTES)),
            }
            if relay.poll_step(cx).is_pending() {
                source.lend(cx);
                return Poll::Pending;
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Whole(bytes) => bytes.is_empty(),
            Source::Relay { relay, .. } => {
                relay.ended() == Some(true) && relay.out.is_empty() && relay.trailers.is_none()
            }
            Source::Lent(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Source::Relay { .. } | Source::Lent(_) => SizeHint::default(),
        }
    }
}
