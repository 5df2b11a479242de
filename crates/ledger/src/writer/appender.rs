//! The thread that writes records to the journal, so that a stalled disk blocks no thread that carries traffic.

use std::mem;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::intake::{Health, Intake, MAX_QUEUE_BYTES};
use crate::mutex::lock;

/// A write that takes longer shows that the disk is stalled.
pub(super) const STALLED_AFTER: Duration = Duration::from_secs(1);

/// Requests call `submit`. One thread calls `run`, which returns after `stop`, once all is written.
#[derive(Default)]
pub(super) struct Appender {
    state: Mutex<State>,
    submitted: Condvar,
}

#[derive(Default)]
struct State {
    /// What the next write takes.
    lines: Vec<u8>,
    callbacks: Vec<Box<dyn FnOnce() + Send>>,
    /// When the write that is under way began.
    writing_since: Option<Instant>,
    /// The records in `lines` and in that write.
    unwritten: u64,
    dropped: u64,
    is_stopped: bool,
}

impl Appender {
    /// Calls `done` once the line's write has returned, or at once if the disk is stalled. After `stop`, it blocks.
    pub(super) fn submit(&self, intake: &Intake, line: &[u8], done: impl FnOnce() + Send + 'static) {
        let mut state = self.state();
        if state.is_stopped {
            drop(state);
            intake.append(line);
            return done();
        }
        if state.lines.len() + line.len() > MAX_QUEUE_BYTES {
            state.dropped += 1;
            return done();
        }
        state.lines.extend_from_slice(line);
        state.unwritten += 1;
        if state.stall().is_some() {
            return done();
        }
        state.callbacks.push(Box::new(done));
        drop(state);
        self.submitted.notify_one();
    }

    pub(super) fn run(&self, intake: &Intake) {
        loop {
            let waited = self.submitted.wait_while(self.state(), |state| state.lines.is_empty() && !state.is_stopped);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            if state.lines.is_empty() {
                return;
            }
            let (lines, callbacks) = (mem::take(&mut state.lines), mem::take(&mut state.callbacks));
            let count = state.unwritten;
            state.writing_since = Some(Instant::now());
            drop(state);
            intake.append(&lines);
            let mut state = self.state();
            (state.writing_since, state.unwritten) = (None, state.unwritten - count);
            drop(state);
            callbacks.into_iter().for_each(|done| done());
        }
    }

    pub(super) fn stop(&self) {
        self.state().is_stopped = true;
        self.submitted.notify_one();
    }

    /// Adds what a stall holds up, or has lost, to the intake's figures.
    pub(super) fn add_to(&self, health: &mut Health) {
        let state = self.state();
        health.dropped += state.dropped;
        if let Some(stall) = state.stall() {
            (health.queued, health.lag) = (health.queued + state.unwritten, health.lag.max(stall));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    fn stall(&self) -> Option<Duration> {
        self.writing_since.map(|since| since.elapsed()).filter(|&taken| taken >= STALLED_AFTER)
    }
}
