//! A response's body, on its way from the engine through the accounting.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::{HeaderMap, StatusCode};
use toktally_core::Ending;
use toktally_upstream::Connection;

use super::context::Proxy;
use super::failure::Failure;
use super::metered::MeteredRequest;
use super::upload::Upload;

/// Its owner, a `Reply` or the `Bypass`, calls `poll_step` and takes `out`, in turns, until there is an `ending`.
/// Dropping it closes the connection, which is what makes the engine stop generating.
pub(super) struct Download {
    pub(super) proxy: Arc<Proxy>,
    pub(super) metered: MeteredRequest,
    /// Bytes for the client.
    pub(super) out: Vec<u8>,
    pub(super) trailers: Option<Box<HeaderMap>>,
    stage: Stage,
    request: RequestBody,
}

enum Stage {
    Reading(Connection),
    /// The engine is done, and the accounting has yet to be told.
    Read(Ending),
    /// The record may be waiting for the tokenizer.
    Recording(Ending),
    Ended(Ending),
}

/// An engine may answer before it has the whole request.
enum RequestBody {
    Sent,
    Sending(Box<Upload>),
    /// The engine never got the rest, so the connection cannot be used again.
    Abandoned,
}

impl Download {
    pub(super) fn new(
        proxy: Arc<Proxy>,
        connection: Connection,
        upload: Upload,
        metered: MeteredRequest,
        status: StatusCode,
    ) -> Self {
        let request = if upload.is_sent() {
            RequestBody::Sent
        } else if status.is_success() {
            RequestBody::Sending(Box::new(upload.without_deadline()))
        } else {
            upload.discard_rest();
            RequestBody::Abandoned
        };
        Self { proxy, metered, out: Vec::new(), trailers: None, stage: Stage::Reading(connection), request }
    }

    /// How the body ended, once `out` holds the last of it and the record is made.
    pub(super) fn ending(&self) -> Option<Ending> {
        if let Stage::Ended(ending) = self.stage { Some(ending) } else { None }
    }

    /// While this holds, `out` may hold the body's last bytes, which must not leave before the record is made.
    pub(super) fn is_finishing(&self) -> bool {
        matches!(self.stage, Stage::Read(_) | Stage::Recording(_))
    }

    /// Takes one step: a read, a count of text, or a part of finishing.
    pub(super) fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.metered.is_counting() {
            return self.metered.poll_count(cx, &mut self.out);
        }
        match &mut self.stage {
            Stage::Reading(connection) => {
                if let RequestBody::Sending(upload) = &mut self.request
                    && let Poll::Ready(outcome) = upload.poll_send(cx, &mut connection.socket, &mut self.metered)
                {
                    self.request = if upload.is_sent() { RequestBody::Sent } else { RequestBody::Abandoned };
                    if let Err(failure) = outcome {
                        self.metered.request_failed(&failure);
                        self.stage = Stage::Read(Ending::Broken);
                        return Poll::Ready(());
                    }
                }
                match ready!(connection.poll_body(cx, |data| self.metered.response_bytes(data, &mut self.out))) {
                    Ok(false) => {}
                    Ok(true) => self.release_connection(),
                    Err(error) => {
                        self.proxy.shared.report(&Failure::Broken(error));
                        self.stage = Stage::Read(Ending::Broken);
                    }
                }
            }
            &mut Stage::Read(ending) => {
                self.metered.response_end(&mut self.out);
                self.stage = Stage::Recording(ending);
            }
            &mut Stage::Recording(ending) => {
                if !self.metered.start_estimate() {
                    self.metered.finish(ending);
                    self.stage = Stage::Ended(ending);
                }
            }
            Stage::Ended(_) => {}
        }
        Poll::Ready(())
    }

    fn release_connection(&mut self) {
        let Stage::Reading(mut connection) = mem::replace(&mut self.stage, Stage::Read(Ending::Clean)) else { return };
        self.trailers = connection.take_trailers();
        match mem::replace(&mut self.request, RequestBody::Abandoned) {
            RequestBody::Sent => self.proxy.pool.put(connection),
            RequestBody::Sending(upload) => upload.discard_rest(),
            RequestBody::Abandoned => {}
        }
    }
}
