//! The requests that we send to the engine ourselves: for discovery, counting, the cache model and `doctor`.
//! Each has a connection of its own.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use rustix::io::Errno;
use tokio::io::AsyncWriteExt;
use toktally_core::{CheckResult, Monitor};
use toktally_upstream::{Length, Upstream};

/// Enough for a list of thousands of adapters. It also stops a server that ignores `max_tokens`.
const MAX_BODY_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct EngineClient {
    pub(crate) upstream: Arc<Upstream>,
    pub(crate) authorization: Option<HeaderValue>,
    /// For each request, from connecting to the body's end.
    pub(crate) timeout: Duration,
}

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    /// For each read, its time since the request began and the body's length after it.
    pub(crate) reads: Vec<(Duration, usize)>,
    /// Whether the engine would have left the connection open.
    pub(crate) keeps_alive: bool,
}

impl EngineClient {
    /// A POST of JSON, or without a body a GET.
    pub(crate) async fn send(&self, path: &str, body: Option<&str>) -> io::Result<Response> {
        tokio::time::timeout(self.timeout, self.exchange(path, body)).await?
    }

    async fn exchange(&self, path: &str, body: Option<&str>) -> io::Result<Response> {
        let mut headers = HeaderMap::from_iter(self.authorization.clone().map(|key| (AUTHORIZATION, key)));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(body.map(|_| (CONTENT_TYPE, HeaderValue::from_static("application/json"))));
        let (method, length) =
            body.map_or((Method::GET, Length::Unstated), |body| (Method::POST, Length::Exact(body.len() as u64)));
        let mut request = Vec::new();
        self.upstream.url.write_head(&method, path, &headers, length, &mut request);
        request.extend_from_slice(body.unwrap_or_default().as_bytes());

        let (start, mut connection) = (Instant::now(), self.upstream.connect().await?);
        connection.socket.write_all(&request).await?;
        connection.socket.flush().await?;
        let head = poll_fn(|cx| connection.poll_head(cx, &method)).await?;
        let (mut body, mut reads, mut has_ended) = (Vec::new(), Vec::new(), false);
        while !has_ended && body.len() <= MAX_BODY_BYTES {
            has_ended = poll_fn(|cx| connection.poll_body(cx, |data| body.extend_from_slice(data))).await?;
            reads.push((start.elapsed(), body.len()));
        }
        let (status, keeps_alive) = (head.status.as_u16(), connection.is_reusable());
        Ok(Response { status, headers: head.headers, body, reads, keeps_alive })
    }
}

/// Gives the monitor a probe's outcome.
pub(crate) fn reply(monitor: &mut Monitor, now: Duration, id: u32, to: &io::Result<Response>) -> Option<CheckResult> {
    match to {
        Ok(response) => monitor.reply(now, id, Some(response.status), &response.body),
        Err(error) => monitor.reply(now, id, is_overload(error).then_some(408), b""),
    }
}

/// A full accept queue, or our own lack of descriptors, is no sign that the engine is away.
pub(crate) fn is_overload(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::TimedOut || is_out_of_descriptors(error)
}

pub(crate) fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}
