//! A small reverse proxy with the core inside. It prints each request's record as a line of JSON.
//!
//! ```sh
//! cargo run -p toktally-core --example proxy -- LISTEN_ADDRESS ENGINE_ADDRESS [SETTINGS_JSON]
//! ```
//!
//! To stay short it reads each request whole and opens a connection for it. Responses stream.

use std::borrow::Cow;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant, UNIX_EPOCH};

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, TRANSFER_ENCODING};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use toktally_core::{Ending, Exchange, Meter, Settings, Start};

const MAX_REQUEST_BYTES: usize = 64 << 20;

type Error = Box<dyn std::error::Error + Send + Sync>;
type Reply = Response<BoxBody<Bytes, hyper::Error>>;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut arguments = std::env::args().skip(1);
    let (Some(listen), Some(engine)) = (arguments.next(), arguments.next()) else {
        return Err("usage: proxy LISTEN_ADDRESS ENGINE_ADDRESS [SETTINGS_JSON]".into());
    };
    let settings = Settings::from_json(arguments.next().as_deref().unwrap_or("{}"));
    let meter = Meter::new(settings.map_err(|error| error.to_string())?);
    let listener = TcpListener::bind(listen).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true).ok();
        let (meter, engine) = (meter.clone(), engine.clone());
        let service = service_fn(move |request| forward(request, meter.clone(), engine.clone()));
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn forward(request: Request<Incoming>, meter: Meter, engine: String) -> Result<Reply, Error> {
    let (mut head, body) = request.into_parts();
    let start = Start::new(now(), UNIX_EPOCH.elapsed()?, fastrand::u128(..));
    let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await?.to_bytes();
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let exchange = meter.begin(start, head.method.as_str(), path, |name| header(&head.headers, name));
    let mut guard = ExchangeGuard { exchange, ending: Ending::ClientLeft };
    let Some(exchange) = &mut guard.exchange else {
        return Ok(send(Request::from_parts(head, Full::new(body)), &engine).await?.map(BodyExt::boxed));
    };

    let mut out = Vec::new();
    exchange.request_bytes(&body, &mut out);
    exchange.request_end(&mut out);
    if let Some(refusal) = exchange.refusal() {
        return guard.answer_locally(refusal.status, refusal.body);
    }
    head.headers.insert(ACCEPT_ENCODING, "identity".try_into()?);
    head.headers.insert(CONTENT_LENGTH, out.len().into());
    head.headers.remove(TRANSFER_ENCODING);
    exchange.request_sent(now());
    let Ok(response) = send(Request::from_parts(head, Full::from(out)), &engine).await else {
        return guard.answer_locally(502, r#"{"error":{"message":"the engine did not answer"}}"#.into());
    };

    let (mut head, upstream) = response.into_parts();
    let plan = exchange.response_head(now(), head.status.as_u16(), |name| header(&head.headers, name));
    // Even where the length stays: hyper drops a body of known length before it has seen the end.
    head.headers.remove(CONTENT_LENGTH);
    if plan.decodes {
        head.headers.remove(CONTENT_ENCODING);
    }
    if upstream.is_end_stream() {
        guard.ending = Ending::Clean;
    }
    Ok(Response::from_parts(head, MeteredBody { upstream, guard, end: None }.boxed()))
}

async fn send(request: Request<Full<Bytes>>, engine: &str) -> Result<Response<Incoming>, Error> {
    let socket = TokioIo::new(TcpStream::connect(engine).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}

/// Finishes the exchange when it is dropped, which is how hyper says that the client has left.
struct ExchangeGuard {
    exchange: Option<Exchange>,
    ending: Ending,
}

impl ExchangeGuard {
    fn answer_locally(mut self, status: u16, json: String) -> Result<Reply, Error> {
        if let Some(exchange) = &mut self.exchange {
            exchange.response_head(now(), status, |_| None);
        }
        self.ending = Ending::Clean;
        let body = Full::from(json).map_err(|never| match never {}).boxed();
        Ok(Response::builder().status(status).header(CONTENT_TYPE, "application/json").body(body)?)
    }
}

impl Drop for ExchangeGuard {
    fn drop(&mut self) {
        if let Some(finished) = self.exchange.take().and_then(|exchange| exchange.finish(now(), self.ending)) {
            println!("{}", serde_json::json!(finished.record));
        }
    }
}

/// The engine's body on its way through the exchange.
struct MeteredBody {
    upstream: Incoming,
    guard: ExchangeGuard,
    /// How the engine's body ended. The client's ends the same way, after the bytes that were still held.
    end: Option<Option<hyper::Error>>,
}

impl Body for MeteredBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { upstream, guard, end } = self.get_mut();
        let mut out = Vec::new();
        while let (Some(exchange), None, true) = (&mut guard.exchange, &end, out.is_empty()) {
            match ready!(Pin::new(&mut *upstream).poll_frame(context)) {
                Some(Ok(frame)) => exchange.response_bytes(now(), &frame.into_data().unwrap_or_default(), &mut out),
                last => {
                    exchange.response_end(now(), &mut out);
                    guard.ending = if last.is_none() { Ending::Clean } else { Ending::Broken };
                    *end = Some(last.and_then(Result::err));
                }
            }
        }
        Poll::Ready(if out.is_empty() {
            end.as_mut().and_then(Option::take).map(Err)
        } else {
            Some(Ok(Frame::data(out.into())))
        })
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<Cow<'a, str>> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
}

#[allow(clippy::disallowed_methods, reason = "this is a host, and the host reads the clock for the core")]
fn now() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed()
}
