//! Forwarding one request, and answering it whatever happens.
//!
//! [`forward`] is the whole path. An `Upload` takes the request to the engine, a `Download` brings the response back,
//! and a `Reply` gives it to hyper. The bytes pass through the `MeteredRequest`, which holds the core's `Exchange`.

mod backlog;
mod body_budget;
mod bypass;
mod clock;
mod context;
mod decoder;
mod download;
mod failure;
mod headers;
mod metered;
mod original;
mod paths;
mod recorder;
mod reply;
mod tunnel;
mod upload;

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use toktally_core::Exchange;
use toktally_upstream::{Connection, ResponseHead};

pub(super) use self::bypass::SharedSocket;
pub(super) use self::context::{Proxy, Shared};
use self::download::Download;
pub(super) use self::failure::Failure;
use self::metered::MeteredRequest;
use self::reply::Reply;
use self::upload::Upload;
use super::client::RequestGuard;

/// How long an error's body is waited for, to see whether it names a field of ours.
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(1);

/// Answers one request. Only a request over HTTP/1.1 has a socket with which to `bypass` hyper.
/// Metering begins before the future is polled, so that a request which is dropped at once has a record too.
pub(super) fn forward(
    proxy: Arc<Proxy>,
    request: Request<Incoming>,
    guard: RequestGuard,
    bypass: Option<SharedSocket>,
) -> impl Future<Output = Result<Response<Reply>, Infallible>> {
    let (mut head, body) = request.into_parts();
    let hop = headers::strip_request(&mut head.headers);
    let mut metered = MeteredRequest::begin(&proxy.shared, &head, &guard.client);
    let mut upload = Upload::new(body, proxy.shared.request_timeout);
    async move {
        metered.await_discovery(&head).await;
        headers::add_own(&mut head.headers, &hop, metered.exchange().is_some_and(Exchange::is_known_route));
        let sent = match guard.is_admitted() {
            true => send(&proxy, &head, hop.stated_length, &mut upload, &mut metered).await,
            false => Err(Failure::TooManyConnections),
        };
        Ok(match sent {
            Ok((connection, response)) if response.status == StatusCode::SWITCHING_PROTOCOLS => {
                tunnel::open(head, connection, response, guard)
            }
            Ok((connection, response)) => {
                drop(head);
                let download = Download::new(proxy, connection, upload, metered, response.status);
                reply::from_engine(download, response, guard, bypass).await
            }
            Err(failure) => {
                proxy.shared.report(&failure);
                upload.discard_rest();
                reply::from_failure(failure, metered, guard).await
            }
        })
    }
}

/// Sends the request and reads the response's head. If the engine refuses a field of ours, it gets the client's own bytes.
async fn send(
    proxy: &Proxy,
    head: &Parts,
    stated_length: bool,
    upload: &mut Upload,
    metered: &mut MeteredRequest,
) -> Result<(Connection, ResponseHead), Failure> {
    if head.method == Method::CONNECT || !head.uri.path().starts_with('/') {
        return Err(Failure::NotAPath);
    }
    if proxy.shared.upstream.url.has_base_path() && paths::has_parent_segment(head.uri.path()) {
        return Err(Failure::LeavesBasePath);
    }
    upload.prepare(&proxy.shared, head, stated_length, metered).await?;
    loop {
        let (mut connection, response) = send_once(proxy, head, upload, metered).await?;
        if response.status.as_u16() < 400 || !upload.has_original() {
            return Ok((connection, response));
        }
        let body = poll_fn(|cx| connection.poll_peek_body(cx, response.length));
        let body = Box::pin(tokio::time::timeout(ERROR_BODY_TIMEOUT, body)).await.unwrap_or_default();
        if !metered.retry_as_written(response.status, &body) {
            return Ok((connection, response));
        }
        upload.restart_as_written(&proxy.shared, head);
    }
}

/// Takes a pooled connection if there is one.
async fn send_once(
    proxy: &Proxy,
    head: &Parts,
    upload: &mut Upload,
    metered: &mut MeteredRequest,
) -> Result<(Connection, ResponseHead), Failure> {
    if let Some(mut connection) = proxy.pool.take() {
        match send_on(&mut connection, head, upload, metered).await {
            Err(Failure::Broken(_)) if upload.rewind() => {}
            outcome => return outcome.map(|response| (connection, response)),
        }
    }
    // Boxed, because a TLS handshake's state is large and most requests find a connection in the pool.
    let mut connection = Box::pin(proxy.shared.upstream.connect()).await.map_err(Failure::Unreachable)?;
    send_on(&mut connection, head, upload, metered).await.map(|response| (connection, response))
}

/// Reads while it writes, because an engine may refuse a request before it has taken all of it.
async fn send_on(
    connection: &mut Connection,
    head: &Parts,
    upload: &mut Upload,
    metered: &mut MeteredRequest,
) -> Result<ResponseHead, Failure> {
    let response = poll_fn(|cx| {
        if let Poll::Ready(Err(failure)) = upload.poll_send(cx, &mut connection.socket, metered) {
            return Poll::Ready(Err(failure));
        }
        connection.poll_head(cx, &head.method).map_err(Failure::Broken)
    })
    .await?;
    if response.status == StatusCode::SWITCHING_PROTOCOLS && !head.headers.contains_key(http::header::UPGRADE) {
        return Err(Failure::Broken(io::Error::new(io::ErrorKind::InvalidData, "it switched protocols unasked")));
    }
    Ok(response)
}
