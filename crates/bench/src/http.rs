//! Requests whose bodies are handed over read by read, as they arrive.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{self, Poll, ready};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use tokio::io::AsyncWrite;
use toktally_upstream::{Connection, Length, Pool, Socket, Upstream, UpstreamUrl};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// vLLM closes a connection that has been idle for five seconds; one reused near that moment is reset.
const MAX_IDLE: Duration = Duration::from_secs(3);
/// The `metadata` header of binary embeddings grows by about 110 bytes an input.
const MAX_HEAD_BYTES: usize = 8 << 20;
const MAX_WHOLE_BODY_BYTES: usize = 1 << 30;
const MAX_QUOTED_CHARS: usize = 300;

/// A request that is ready to send. Clones share the body.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) content_type: &'static str,
    pub(crate) body: Bytes,
}

impl Call {
    pub(crate) fn get(path: &str) -> Self {
        Self { method: Method::GET, ..Self::post(path, String::new()) }
    }

    pub(crate) fn post(path: &str, json: String) -> Self {
        Self { method: Method::POST, path: path.to_owned(), content_type: "application/json", body: json.into() }
    }
}

pub(crate) struct Client {
    upstream: Upstream,
    pool: Pool,
    headers: HeaderMap,
    id_prefix: String,
    next_id: AtomicU64,
}

impl Client {
    pub(crate) fn new(url: UpstreamUrl, headers: HeaderMap, id_prefix: String) -> Result<Self> {
        HeaderValue::try_from(&id_prefix).context("--request-id-prefix cannot be sent in a header")?;
        for name in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING] {
            anyhow::ensure!(!headers.contains_key(&name), "--header cannot set {name}: it follows from each body");
        }
        let upstream = Upstream::new(url, None, CONNECT_TIMEOUT, MAX_HEAD_BYTES)?;
        Ok(Self { upstream, pool: Pool::new(MAX_IDLE), headers, id_prefix, next_id: AtomicU64::new(0) })
    }

    pub(crate) fn address(&self) -> &UpstreamUrl {
        &self.upstream.url
    }

    pub(crate) fn new_request_id(&self) -> String {
        format!("{}{}", self.id_prefix, self.next_id.fetch_add(1, Ordering::Relaxed))
    }

    /// Sends a call, once.
    pub(crate) async fn send(&self, call: &Call, request_id: &str) -> Result<Response<'_>> {
        let head = self.head(call, request_id)?;
        let mut connection = match self.pool.take() {
            Some(connection) => connection,
            None => self.upstream.connect().await.with_context(|| format!("cannot connect to {}", self.address()))?,
        };
        let mut request = head.as_slice().chain(call.body.as_ref());
        // A server may refuse a request before it has taken all of it, so this reads while it writes. After a failed
        // write, the answer or its lack tells more than that error.
        let mut is_writing = true;
        let exchange = poll_fn(|cx| {
            is_writing = is_writing && poll_write_all(&mut connection.socket, cx, &mut request).is_pending();
            connection.poll_head(cx, &call.method)
        });
        let head = exchange.await.context("no response")?;
        let pool = (!request.has_remaining()).then_some(&self.pool);
        Ok(Response { status: head.status, headers: head.headers, connection: Some(connection), pool })
    }

    fn head(&self, call: &Call, request_id: &str) -> Result<Vec<u8>> {
        let path: PathAndQuery = call.path.parse().with_context(|| format!("{:?} is not a path", call.path))?;
        let usual = [
            (header::CONTENT_TYPE, call.content_type),
            (header::ACCEPT_ENCODING, "identity"),
            (header::USER_AGENT, concat!("toktally-bench/", env!("CARGO_PKG_VERSION"))),
        ];
        let mut headers = HeaderMap::from_iter(usual.map(|(name, value)| (name, HeaderValue::from_static(value))));
        headers.extend(self.headers.clone());
        headers.insert("x-request-id", request_id.parse()?);
        let length = if call.body.is_empty() { Length::Unstated } else { Length::Exact(call.body.len() as u64) };
        let mut head = Vec::new();
        self.address().write_head(&call.method, path.as_str(), &headers, length, &mut head);
        Ok(head)
    }
}

fn poll_write_all(socket: &mut Socket, cx: &mut task::Context<'_>, bytes: &mut impl Buf) -> Poll<io::Result<()>> {
    while bytes.has_remaining() {
        let mut slices = [IoSlice::new(&[]); 2];
        let filled = bytes.chunks_vectored(&mut slices);
        match ready!(Pin::new(&mut *socket).poll_write_vectored(cx, &slices[..filled]))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => bytes.advance(written),
        }
    }
    Pin::new(socket).poll_flush(cx)
}

/// A response whose body is still to be read. Dropping it early closes the connection, which stops the engine.
pub(crate) struct Response<'a> {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    /// `None` once the body has ended.
    connection: Option<Connection>,
    /// `None` if part of the request is unsent, which spoils the connection.
    pool: Option<&'a Pool>,
}

impl Response<'_> {
    pub(crate) fn has_type(&self, media_type: &str) -> bool {
        let value = self.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        value.is_some_and(|value| value.to_ascii_lowercase().starts_with(media_type))
    }

    /// Gives `take` what one read brings of the body, and says whether more is to come.
    pub(crate) async fn read(&mut self, mut take: impl FnMut(&[u8])) -> Result<bool> {
        let Some(connection) = &mut self.connection else { return Ok(false) };
        let has_ended = poll_fn(|cx| connection.poll_body(cx, &mut take)).await.context("the response broke off")?;
        if let Some((connection, pool)) = self.connection.take_if(|_| has_ended).zip(self.pool) {
            pool.put(connection);
        }
        Ok(!has_ended)
    }

    pub(crate) async fn whole(&mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while self.read(|piece| body.extend_from_slice(piece)).await? {
            anyhow::ensure!(body.len() <= MAX_WHOLE_BODY_BYTES, "the response is over 1 GiB");
        }
        Ok(body)
    }

    /// The status and the server's own words, for a response that is not what was asked for.
    pub(crate) async fn describe_failure(&mut self) -> String {
        let body = self.whole().await.unwrap_or_default();
        describe_failure(self.status, &body)
    }
}

pub(crate) fn describe_failure(status: StatusCode, body: &[u8]) -> String {
    let words = error_message(body);
    if words.is_empty() { format!("HTTP {status}") } else { format!("HTTP {status}: {words}") }
}

/// The message of an error object in any of the usual shapes, or else its start.
pub(crate) fn error_message(error: &[u8]) -> String {
    let document: serde_json::Value = serde_json::from_slice(error).unwrap_or_default();
    let places = ["/error/message", "/response/error/message", "/error", "/message", "/detail"];
    quote(places.iter().find_map(|place| document.pointer(place)?.as_str()).map_or(error, str::as_bytes))
}

/// A server's text as one short line that is safe to print on a terminal.
pub(crate) fn quote(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    text.trim().chars().take(MAX_QUOTED_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
