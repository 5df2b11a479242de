//! A request's body, on its way from the client to the engine.

use std::future::poll_fn;
use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::HeaderMap;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::io::AsyncWrite;
use tokio::time::{Instant, Sleep};
use toktally_core::Exchange;
use toktally_upstream::{Length, Socket, write_headers};

use super::body_budget::{BYTES_PER_BODY, Reservation};
use super::context::Shared;
use super::failure::Failure;
use super::headers;
use super::metered::MeteredRequest;
use super::original::Original;

/// A body this small waits for its end, so that it leaves in one write with its head.
const SMALL_BODY_BYTES: u64 = 16 * 1024;

/// Room for the head and for what the accounting adds, so that a body's buffer is allocated once.
const SPARE_BYTES: usize = 2048;

/// How long the rest of a refused request is read. Closing on unread bytes resets the connection, and the
/// client may then never see the refusal.
const LINGER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Untouched,
    Started,
    Sent,
    /// The engine stopped reading. It may have answered all the same.
    Interrupted,
    /// The connection was dead before it took any byte.
    NeverSent,
}

/// `forward` calls `prepare`, then `poll_send` until it is ready. If the engine answers first, the `Download` goes on.
pub(super) struct Upload {
    /// `None` once the client has sent it all.
    body: Option<Incoming>,
    trailers: Option<HeaderMap>,
    chunked: bool,
    /// Bytes for the engine, of which `written` are gone.
    wire: Vec<u8>,
    written: usize,
    progress: Progress,
    /// The request is a GET or the like, so `wire` is kept for a second try.
    repeatable: bool,
    reservation: Option<Reservation>,
    original: Option<Original>,
    deadline: Option<Instant>,
    /// Set only once the upload has had to wait, which most never do.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Upload {
    pub(super) fn new(body: Incoming, timeout: Duration) -> Self {
        Self {
            body: Some(body),
            trailers: None,
            chunked: false,
            wire: Vec::new(),
            written: 0,
            progress: Progress::Untouched,
            repeatable: false,
            reservation: None,
            original: None,
            deadline: Some(Instant::now() + timeout),
            timer: None,
        }
    }

    /// Decides how the body is framed, which may mean reading all of it, and writes the head to the wire.
    pub(super) async fn prepare(
        &mut self,
        shared: &Shared,
        head: &Parts,
        stated_length: bool,
        metered: &mut MeteredRequest,
    ) -> Result<(), Failure> {
        metered.check_refusal()?;
        let size =
            self.body.as_ref().and_then(|body| if body.is_end_stream() { Some(0) } else { body.size_hint().exact() });
        let rewrites = metered.exchange().is_some_and(Exchange::rewrites_request);
        let mut data = Vec::new();
        if rewrites && size.is_none_or(|size| size <= BYTES_PER_BODY as u64) {
            self.original = Some(Original::new(shared.body_budget.reserve()));
        }
        let length = match size {
            Some(size) if size <= SMALL_BODY_BYTES || (rewrites && self.can_hold(shared, head, size)) => {
                data.reserve(size as usize + SPARE_BYTES);
                while self.body.is_some() {
                    poll_fn(|cx| self.poll_client(cx, metered, &mut data)).await?;
                }
                match data.len() {
                    _ if self.trailers.is_some() => Length::Chunked,
                    0 if !stated_length => Length::Unstated,
                    length => Length::Exact(length as u64),
                }
            }
            Some(size) if !rewrites => Length::Exact(size),
            _ => Length::Chunked,
        };
        self.repeatable = head.method.is_safe() && size == Some(0);
        self.begin_wire(shared, head, length, data);
        Ok(())
    }

    /// Whether the whole of the client's own body is at hand for [`Self::restart_as_written`].
    pub(super) fn has_original(&self) -> bool {
        self.body.is_none() && self.original.is_some()
    }

    /// Readies the request for another connection, without our fields.
    pub(super) fn restart_as_written(&mut self, shared: &Shared, head: &Parts) {
        let Some(Original { bytes, room, .. }) = self.original.take() else { return };
        (self.wire, self.written, self.progress) = (Vec::new(), 0, Progress::Untouched);
        self.reservation = Some(room);
        self.begin_wire(shared, head, Length::Exact(bytes.len() as u64), bytes);
    }

    fn begin_wire(&mut self, shared: &Shared, head: &Parts, length: Length, mut data: Vec<u8>) {
        self.chunked = length == Length::Chunked;
        self.wire.reserve(512);
        let path = head.uri.path_and_query().map_or("/", |target| target.as_str());
        shared.upstream.url.write_head(&head.method, path, &head.headers, length, &mut self.wire);
        if self.chunked {
            return self.frame(&data);
        }
        // The head goes into the body's buffer, so that a long body needs no second one.
        let body_bytes = data.len();
        data.resize(body_bytes + self.wire.len(), 0);
        data.copy_within(..body_bytes, self.wire.len());
        data[..self.wire.len()].copy_from_slice(&self.wire);
        self.wire = data;
    }

    /// Audio is never held: an upload may be long, and the engine can read it as it comes.
    fn can_hold(&mut self, shared: &Shared, head: &Parts, size: u64) -> bool {
        !headers::has_content_type(&head.headers, "multipart/")
            && usize::try_from(size)
                .is_ok_and(|size| self.reservation.insert(shared.body_budget.reserve()).grow_to(size))
    }

    /// Ready once there is no more to do. A failed write is no error here: the response, or its lack, tells more.
    pub(super) fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut Socket,
        metered: &mut MeteredRequest,
    ) -> Poll<Result<(), Failure>> {
        while matches!(self.progress, Progress::Untouched | Progress::Started) {
            match self.poll_wire(cx, socket) {
                Poll::Pending => {
                    ready!(self.poll_deadline(cx));
                    let error =
                        io::Error::new(io::ErrorKind::TimedOut, "it did not read the request within request_timeout");
                    return Poll::Ready(Err(Failure::Broken(error)));
                }
                Poll::Ready(Err(_)) if self.progress == Progress::Untouched => self.progress = Progress::NeverSent,
                Poll::Ready(Err(_)) => self.progress = Progress::Interrupted,
                Poll::Ready(Ok(())) if self.body.is_none() => {
                    (self.progress, self.reservation, self.timer) = (Progress::Sent, None, None);
                    if !self.repeatable {
                        self.wire = Vec::new();
                    }
                    metered.request_sent();
                }
                Poll::Ready(Ok(())) => {
                    self.wire.clear();
                    self.written = 0;
                    let mut data = Vec::new();
                    ready!(self.poll_client(cx, metered, &mut data))?;
                    self.frame(&data);
                }
            }
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn is_sent(&self) -> bool {
        self.progress == Progress::Sent
    }

    /// Readies the request for another connection, unless the engine may then act on it twice.
    pub(super) fn rewind(&mut self) -> bool {
        let safe = self.repeatable || self.progress == Progress::NeverSent;
        if safe {
            (self.progress, self.written) = (Progress::Untouched, 0);
        }
        safe
    }

    /// `request_timeout` does not apply to a body that goes on while its response flows, such as live audio.
    pub(super) fn without_deadline(self) -> Self {
        Self { deadline: None, timer: None, original: None, ..self }
    }

    pub(super) fn discard_rest(self) {
        if let Some(mut body) = self.body {
            tokio::spawn(tokio::time::timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
    }

    /// Takes one frame from the client, through the accounting, into `data`.
    fn poll_client(
        &mut self,
        cx: &mut Context<'_>,
        metered: &mut MeteredRequest,
        data: &mut Vec<u8>,
    ) -> Poll<Result<(), Failure>> {
        let Some(body) = &mut self.body else { return Poll::Ready(Ok(())) };
        let Poll::Ready(frame) = Pin::new(&mut *body).poll_frame(cx) else {
            return self.poll_deadline(cx).map(|()| Err(Failure::RequestTimeout));
        };
        let more = match frame.transpose().or(Err(Failure::IncompleteRequest))?.map(|frame| frame.into_data()) {
            Some(Ok(bytes)) => {
                metered.request_bytes(&bytes, data);
                // Until the head has been sent, `data` gathers the whole body.
                let held = if self.progress == Progress::Untouched { &data[..] } else { &[] };
                self.original = self.original.take().and_then(|original| original.add(&bytes, held));
                !body.is_end_stream()
            }
            Some(Err(frame)) => {
                self.trailers = frame.into_trailers().ok();
                false
            }
            None => false,
        };
        if !more {
            self.body = None;
            metered.request_end(data);
            let is_needed = |_: &Original| metered.exchange().is_some_and(Exchange::may_be_refused);
            self.original = self.original.take().filter(is_needed).map(|original| original.complete(data));
        }
        metered.check_refusal()?;
        // Over HTTP/2, the last byte can come before the end of the stream.
        let has_last_byte = self.body.as_ref().is_none_or(|body| body.size_hint().exact() == Some(0));
        Poll::Ready(if has_last_byte { metered.check_budgets() } else { Ok(()) })
    }

    fn frame(&mut self, data: &[u8]) {
        if !self.chunked {
            return self.wire.extend_from_slice(data);
        }
        if !data.is_empty() {
            self.wire.reserve(data.len() + 32);
            drop(write!(self.wire, "{:x}\r\n", data.len()));
            self.wire.extend_from_slice(data);
            self.wire.extend_from_slice(b"\r\n");
        }
        if self.body.is_none() {
            self.wire.extend_from_slice(b"0\r\n");
            write_headers(&self.trailers.take().unwrap_or_default(), &mut self.wire);
        }
    }

    fn poll_wire(&mut self, cx: &mut Context<'_>, socket: &mut Socket) -> Poll<io::Result<()>> {
        while self.written < self.wire.len() {
            match ready!(Pin::new(&mut *socket).poll_write(cx, &self.wire[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => (self.written, self.progress) = (self.written + count, Progress::Started),
            }
        }
        Pin::new(socket).poll_flush(cx)
    }

    fn poll_deadline(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(deadline) = self.deadline else { return Poll::Pending };
        self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(deadline))).as_mut().poll(cx)
    }
}
