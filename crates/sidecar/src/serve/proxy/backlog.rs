//! Knowing how much of a response hyper has yet to write.
//!
//! hyper drops a chunk once it has written it. That bounds what a slow reader can make us hold, and it lets a
//! broken response wait for its last bytes, which hyper would throw away on seeing the error.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::Buf;

use super::body_budget::Reservation;
use crate::serve::client::RequestGuard;

pub(super) struct Backlog(Arc<Inner>);

struct Inner {
    state: Mutex<State>,
    /// These last until the final chunk is written, which is after the response's body is dropped.
    _held: (RequestGuard, Option<Reservation>),
}

#[derive(Default)]
struct State {
    unwritten_bytes: usize,
    waiting: Option<Waker>,
}

impl Backlog {
    pub(super) fn new(guard: RequestGuard, reservation: Option<Reservation>) -> Self {
        Self(Arc::new(Inner { state: Mutex::default(), _held: (guard, reservation) }))
    }

    pub(super) fn chunk(&self, bytes: Vec<u8>) -> Chunk {
        self.0.state().unwritten_bytes += bytes.len();
        Chunk { bytes, written: 0, backlog: self.0.clone() }
    }

    pub(super) fn poll_at_most(&self, cx: &mut Context<'_>, unwritten_bytes: usize) -> Poll<()> {
        let mut state = self.0.state();
        if state.unwritten_bytes <= unwritten_bytes {
            state.waiting = None;
            return Poll::Ready(());
        }
        state.waiting = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Inner {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Bytes on their way to the client.
pub(crate) struct Chunk {
    bytes: Vec<u8>,
    written: usize,
    backlog: Arc<Inner>,
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len() - self.written
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    fn advance(&mut self, count: usize) {
        self.written += count;
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let mut state = self.backlog.state();
        state.unwritten_bytes -= self.bytes.len();
        if let Some(waker) = state.waiting.take() {
            waker.wake();
        }
    }
}
