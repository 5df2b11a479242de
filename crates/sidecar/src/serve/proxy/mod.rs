//! Forwarding one request, and answering it whatever happens.

mod budget;
mod bypass;
mod delivery;
mod failure;
mod headers;
mod relay;
mod reply;
mod tally;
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
use toktally_upstream::{Connection, Pool, ResponseHead, Upstream};

pub(super) use self::budget::Budget;
pub(super) use self::bypass::Bypass;
pub(super) use self::failure::{Failure, is_out_of_descriptors};
use self::relay::Relay;
use self::reply::Reply;
use self::tally::Tally;
use self::upload::Upload;
use super::client::Busy;
use super::learner::Learner;
use super::logging::Throttle;
use super::sinks::Sinks;

/// What all workers have in common.
pub(super) struct Shared {
    pub(super) upstream: Arc<Upstream>,
    pub(super) learner: Arc<Learner>,
    pub(super) sinks: Sinks,
    pub(super) budget: Arc<Budget>,
    pub(super) request_timeout: Duration,
    pub(super) max_header_bytes: usize,
}

/// One worker's proxy.
pub(super) struct Proxy {
    pub(super) shared: Arc<Shared>,
    pub(super) pool: Pool,
}

impl Proxy {
    /// The tally begins before the future is polled, so that a request which is dropped at once has a record too.
    /// Only a request over HTTP/1.1 has a `bypass`.
    pub(super) fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        busy: Busy,
        bypass: Option<Bypass>,
    ) -> impl Future<Output = Result<Response<Reply>, Infallible>> {
        let (mut head, body) = request.into_parts();
        let hop = headers::strip_request(&mut head.headers);
        let mut tally = Tally::begin(&self.shared, &head, busy.client());
        let mut upload = Upload::new(body, self.shared.request_timeout);
        async move {
            tally.improve(&head).await;
            headers::restate(&mut head.headers, &hop, tally.is_metered());
            let sent = match busy.is_admitted() {
                true => self.send(&head, hop.stated_length, &mut upload, &mut tally).await,
                false => Err(Failure::Full),
            };
            Ok(match sent {
                Ok((connection, response)) if response.status == StatusCode::SWITCHING_PROTOCOLS => {
                    tunnel::open(head, connection, response, busy)
                }
                Ok((connection, response)) => {
                    drop(head);
                    let relay = Relay::new(self, connection, upload, tally, response.status);
                    reply::relayed(relay, response, busy, bypass).await
                }
                Err(failure) => {
                    self.note(&failure);
                    upload.discard_rest();
                    reply::local(failure, tally, busy)
                }
            })
        }
    }

    /// Sends the request and reads the response's head.
    async fn send(
        &self,
        head: &Parts,
        stated_length: bool,
        upload: &mut Upload,
        tally: &mut Tally,
    ) -> Result<(Connection, ResponseHead), Failure> {
        if head.method == Method::CONNECT || !head.uri.path().starts_with('/') {
            return Err(Failure::NotAPath);
        }
        upload.prepare(&self.shared, head, stated_length, tally).await?;
        if let Some(mut connection) = self.pool.take() {
            match exchange(&mut connection, head, upload, tally).await {
                Err(Failure::Broken(_)) if upload.rewind() => {}
                outcome => return outcome.map(|response| (connection, response)),
            }
        }
        // Boxed, because a TLS handshake's state is large and most requests find a connection in the pool.
        let mut connection = Box::pin(self.shared.upstream.connect()).await.map_err(Failure::Unreachable)?;
        exchange(&mut connection, head, upload, tally).await.map(|response| (connection, response))
    }

    /// Logs a fault that is not the client's, and tells the learner if it hints at a restart.
    fn note(&self, failure: &Failure) {
        static LOG: Throttle = Throttle::new();
        let error = match failure {
            Failure::Unreachable(error) if is_out_of_descriptors(error) => error,
            Failure::Unreachable(error) => {
                self.shared.learner.forget();
                error
            }
            Failure::Broken(error) => {
                self.shared.learner.doubt();
                error
            }
            _ => return,
        };
        if let Some(suppressed) = LOG.pass() {
            tracing::warn!(upstream = %self.shared.upstream.url, %error, suppressed, "a request to the engine failed");
        }
    }
}

/// Reads while it writes, because an engine may refuse a request before it has taken all of it.
async fn exchange(
    connection: &mut Connection,
    head: &Parts,
    upload: &mut Upload,
    tally: &mut Tally,
) -> Result<ResponseHead, Failure> {
    let response = poll_fn(|cx| {
        if let Poll::Ready(Err(failure)) = upload.poll_send(cx, &mut connection.socket, tally) {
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
