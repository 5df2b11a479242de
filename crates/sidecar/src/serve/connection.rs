//! Serving one client's connection with hyper, until it closes, is idle for too long, or is drained.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Poll, ready};

use http::{Request, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;

use super::client::Client;
use super::poll_when_woken::PollWhenWoken;
use super::proxy::{self, Proxy, SharedSocket};

const STREAMS_PER_CONNECTION: u32 = 1024;

pub(super) fn serve(client: Arc<Client>, stream: TcpStream, proxy: Arc<Proxy>) -> impl Future<Output = ()> {
    let socket = SharedSocket::new(stream);
    // Boxed, so that what the task needs for a token lies close together.
    let mut with_hyper = PollWhenWoken::new(Box::pin(serve_with_hyper(client, socket.clone(), proxy)));
    poll_fn(move |cx| {
        while Pin::new(&mut with_hyper).poll(cx).is_pending() {
            if let Err(error) = ready!(socket.poll_events(cx)) {
                tracing::debug!(%error, "a client's connection broke");
                break;
            }
        }
        Poll::Ready(())
    })
}

async fn serve_with_hyper(client: Arc<Client>, socket: SharedSocket, proxy: Arc<Proxy>) {
    let (timeout, header_bytes) = (proxy.shared.request_timeout, proxy.shared.max_header_bytes);
    let mut builder = auto::Builder::new(TokioExecutor::new());
    // With writev, hyper keeps our chunks until they are written, which `Backlog` relies on.
    builder.http1().writev(true).auto_date_header(false).max_buf_size(header_bytes);
    builder
        .http2()
        .auto_date_header(false)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .max_header_list_size(u32::try_from(header_bytes).unwrap_or(u32::MAX));
    let (requester, bypass) = (client.clone(), socket.clone());
    let service = service_fn(move |request: Request<Incoming>| {
        let guard = requester.begin_request(request.version() == Version::HTTP_2);
        let bypass = (request.version() == Version::HTTP_11).then(|| bypass.clone());
        // hyper keeps room for this future for as long as the connection lasts, unless it is boxed.
        Box::pin(proxy::forward(proxy.clone(), request, guard, bypass))
    });
    let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket.clone()), service));
    let (draining, idle) = (pin!(client.draining()), pin!(client.idle_for(timeout)));
    let (mut draining, mut idle) = (PollWhenWoken::new(draining), PollWhenWoken::new(idle));
    let mut left = pin!(socket.left_unnoticed());
    let mut is_draining = false;
    loop {
        tokio::select! {
            biased;
            outcome = &mut connection => {
                return outcome.unwrap_or_else(|error| tracing::debug!(%error, "a client's connection broke"));
            }
            () = &mut left => return,
            () = &mut idle => return,
            () = &mut draining, if !is_draining => {
                is_draining = true;
                connection.as_mut().graceful_shutdown();
            }
        }
    }
}
