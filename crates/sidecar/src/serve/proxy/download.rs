//! A response's body, on its way from the engine through the accounting.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, mem};

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, StatusCode};
use tokio::task::coop;
use toktally_core::{Ending, Exchange, ResponsePlan};
use toktally_upstream::Connection;

use super::context::Proxy;
use super::decoder::Decoder;
use super::failure::Failure;
use super::metered::MeteredRequest;
use super::upload::Upload;

/// How long the rest of a finished response is read for its usage, after the client has left.
const READ_ON_TIMEOUT: Duration = Duration::from_secs(5);

/// Its owner, a `Reply` or the `SharedSocket`, calls `poll_step` and takes `out`, in turns, until there is an `ending`.
/// Dropping it closes the connection, which is what makes the engine stop generating.
pub(super) struct Download {
    pub(super) proxy: Arc<Proxy>,
    pub(super) metered: MeteredRequest,
    /// Bytes for the client.
    pub(super) out: Vec<u8>,
    pub(super) trailers: Option<Box<HeaderMap>>,
    stage: Stage,
    request: RequestBody,
    decoder: Option<Box<Decoder>>,
    has_client: bool,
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
        Self {
            proxy,
            metered,
            out: Vec::new(),
            trailers: None,
            stage: Stage::Reading(connection),
            request,
            decoder: None,
            has_client: true,
        }
    }

    /// Gives the response's head to the accounting. Call it before the first step.
    pub(super) fn begin(&mut self, status: StatusCode, headers: &HeaderMap) -> Option<ResponsePlan> {
        let is_read = status.is_success() && self.metered.exchange().is_some();
        let Some(mut decoder) = is_read.then(|| Decoder::for_response(headers)).flatten() else {
            return self.metered.response_head(status, headers);
        };
        let mut decoded = headers.clone();
        decoded.remove(CONTENT_ENCODING);
        decoded.remove(CONTENT_LENGTH);
        let mut plan = self.metered.response_head(status, &decoded)?;
        plan.decodes = plan.rewrites || plan.assembles;
        decoder.only_reads = !plan.decodes;
        self.decoder = Some(decoder);
        Some(plan)
    }

    /// How the body ended, once `out` holds the last of it and the record is made.
    pub(super) fn ending(&self) -> Option<Ending> {
        match self.stage {
            Stage::Ended(ending) if !self.metered.is_journaling() => Some(ending),
            _ => None,
        }
    }

    /// While this holds, `out` may hold the body's last bytes, which must not leave before the record is safe.
    pub(super) fn is_finishing(&self) -> bool {
        match &self.decoder {
            _ if self.metered.is_journaling() => true,
            Some(decoder) if decoder.has_more() => decoder.only_reads,
            _ => matches!(self.stage, Stage::Read(_) | Stage::Recording(_)),
        }
    }

    /// Takes one step: a read, some decoding, a count of text, or a part of finishing.
    pub(super) fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.metered.is_journaling() {
            return self.metered.poll_journal(cx);
        }
        let mut unused = Vec::new();
        let only_reads = self.decoder.as_ref().is_some_and(|decoder| decoder.only_reads);
        let edited = if only_reads { &mut unused } else { &mut self.out };
        if self.metered.awaits_tokenizer() {
            return self.metered.poll_count(cx, edited);
        }
        if let Some(decoder) = self.decoder.as_mut().filter(|decoder| decoder.has_more()) {
            // Decoding never has to wait, so it must give way to the worker's other streams by itself.
            ready!(coop::poll_proceed(cx)).made_progress();
            match decoder.step() {
                Ok(data) => self.metered.response_bytes(&data, edited),
                Err(_) if only_reads => {}
                Err(error) => self.break_off(error),
            }
            return Poll::Ready(());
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
                let take = |data: &[u8]| match &mut self.decoder {
                    None => self.metered.response_bytes(data, &mut self.out),
                    Some(decoder) => {
                        decoder.push(data);
                        self.out.extend_from_slice(if only_reads { data } else { &[] });
                    }
                };
                match ready!(connection.poll_body(cx, take)) {
                    Ok(false) => {}
                    Ok(true) => self.release_connection(),
                    Err(error) => self.break_off(error),
                }
            }
            Stage::Read(Ending::Clean) if !only_reads && self.decoder.as_ref().is_some_and(|it| it.is_unfinished()) => {
                self.break_off(io::Error::other("its compressed body stops short"));
            }
            &mut Stage::Read(ending) => {
                self.metered.response_end(edited);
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

    fn break_off(&mut self, error: io::Error) {
        self.proxy.shared.report(&Failure::Broken(error));
        self.stage = Stage::Read(Ending::Broken);
    }

    /// Takes what the engine has already sent. Waits for more only if generation is over and the usage is to come.
    fn poll_without_client(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.metered.awaits_record() {
            self.out.clear();
            if self.poll_step(cx).is_pending() {
                let waits_for_engine = !self.metered.awaits_tokenizer() && coop::has_budget_remaining();
                let is_generating = !self.metered.exchange().is_some_and(Exchange::awaits_usage);
                return if waits_for_engine && is_generating { Poll::Ready(()) } else { Poll::Pending };
            }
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

/// A client that leaves pays for what the engine has made, even if it has not read it.
impl Drop for Download {
    fn drop(&mut self) {
        if self.has_client && self.metered.awaits_record() {
            let mut rest = Self {
                proxy: self.proxy.clone(),
                metered: mem::take(&mut self.metered),
                out: Vec::new(),
                trailers: None,
                stage: mem::replace(&mut self.stage, Stage::Ended(Ending::ClientLeft)),
                request: mem::replace(&mut self.request, RequestBody::Abandoned),
                decoder: self.decoder.take(),
                has_client: false,
            };
            tokio::spawn(tokio::time::timeout(READ_ON_TIMEOUT, poll_fn(move |cx| rest.poll_without_client(cx))));
        }
    }
}
