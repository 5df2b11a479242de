//! A response body that follows a script's steps.

use std::{
    io,
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    End,
    connection::Connection,
    script::{Step, Steps},
    state::SharedState,
};

/// Lets the last write reach the peer before the connection breaks.
const BEFORE_BREAKING: Duration = Duration::from_millis(50);

/// hyper polls it for each write. Its drop tells the test whether the peer left before the end.
pub(super) struct Playback {
    steps: Steps,
    end: End,
    /// When the last pause should have ended.
    due: Option<Instant>,
    waiting: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    /// hyper flushes only when the body has nothing ready.
    must_flush: bool,
    breaking: bool,
    /// With a known length hyper drops the body after its last byte, without asking for the end.
    pub(super) unsent: Option<u64>,
    /// Whether the script has been played to its end.
    pub(super) over: bool,
    abandoned: Arc<OnceLock<bool>>,
    state: SharedState,
    connection: Arc<Connection>,
}

impl Playback {
    pub(super) fn new(
        steps: Steps,
        end: End,
        abandoned: Arc<OnceLock<bool>>,
        state: SharedState,
        connection: Arc<Connection>,
    ) -> Self {
        state.lock().totals.open += 1;
        let (due, waiting, unsent) = (None, None, None);
        let (must_flush, breaking, over) = (false, false, false);
        Self { steps, end, due, waiting, must_flush, breaking, unsent, over, abandoned, state, connection }
    }

    fn poll_end(&mut self, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if matches!(self.end, End::Cut | End::Reset) && !self.breaking {
            self.breaking = true;
            self.waiting = Some(Box::pin(sleep(BEFORE_BREAKING)));
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.over = !matches!(self.end, End::Hang);
        match &self.end {
            End::Hang => Poll::Pending,
            End::Clean => Poll::Ready(None),
            End::Cut => Poll::Ready(Some(Err(io::Error::other("the script cuts the body")))),
            End::Reset => {
                self.connection.reset();
                Poll::Pending
            }
            End::Trailers(trailers) => {
                let trailers = trailers.iter().filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok()));
                let frame = Frame::trailers(trailers.collect::<Vec<(http::HeaderName, _)>>().into_iter().collect());
                self.end = End::Clean;
                Poll::Ready(Some(Ok(frame)))
            }
        }
    }
}

impl Body for Playback {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        if std::mem::take(&mut this.must_flush) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        loop {
            if let Some(waiting) = &mut this.waiting {
                ready!(waiting.as_mut().poll(context));
                this.waiting = None;
            }
            match this.steps.next() {
                Some(Step::Write(bytes)) => {
                    this.must_flush = true;
                    this.unsent = this.unsent.map(|unsent| unsent.saturating_sub(bytes.len() as u64));
                    return Poll::Ready(Some(Ok(Frame::data(bytes))));
                }
                Some(Step::Pause(Duration::ZERO)) => {}
                Some(Step::Pause(length)) => {
                    let due = *this.due.insert(this.due.unwrap_or_else(Instant::now) + length);
                    this.waiting = Some(Box::pin(sleep_until(due)));
                }
                Some(Step::Wait(gate)) => {
                    this.due = None;
                    this.waiting = Some(Box::pin(gate.opened()));
                }
                Some(Step::Count(more)) => {
                    let totals = &mut this.state.lock().totals;
                    totals.prompt_tokens += more.prompt_tokens;
                    totals.completion_tokens += more.completion_tokens;
                    totals.reasoning_tokens += more.reasoning_tokens;
                }
                None => return this.poll_end(context),
            }
        }
    }
}

impl Drop for Playback {
    fn drop(&mut self) {
        self.state.lock().totals.open -= 1;
        self.abandoned.set(!self.over && self.unsent != Some(0)).ok();
    }
}
