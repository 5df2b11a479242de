//! What requests and the flusher share: the open journal, and the queue that stands in when it fails.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Result;
use crate::journal::Journal;

/// About 13,000 records. Past it, new ones are dropped and counted.
pub(super) const MAX_QUEUE_BYTES: usize = 8 << 20;

/// How the writer is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Health {
    /// How long the oldest record that is not yet in the database has waited.
    pub lag: Duration,
    /// Records that wait in memory because the disk takes no writes.
    pub queued: u64,
    /// Failed writes to the journal or the database so far.
    pub write_errors: u64,
    /// Records lost so far because the queue was full.
    pub dropped: u64,
}

/// Requests call `append`. The flusher calls `rotate` to take the journal that they filled, and `close` at the end.
#[derive(Default)]
pub(super) struct Intake(Mutex<State>);

#[derive(Default)]
struct State {
    journal: Option<Journal>,
    /// Set once the flusher has stopped: the folder in which a late record opens a journal for itself.
    closed: Option<PathBuf>,
    /// Lines that no journal took.
    queue: Vec<u8>,
    /// When the oldest record arrived that is in the open journal or the queue.
    open_since: Option<Instant>,
    /// When the oldest record arrived that is in a released journal.
    released_since: Option<Instant>,
    health: Health,
}

impl Intake {
    pub(super) fn append(&self, line: &[u8]) {
        let mut state = self.state();
        state.open_since.get_or_insert_with(Instant::now);
        if let (None, Some(folder)) = (&state.journal, &state.closed) {
            state.journal = Journal::create(folder).ok();
        }
        if state.journal.as_mut().is_some_and(|journal| journal.append(line).is_ok()) {
            return;
        }
        state.health.write_errors += 1;
        if state.queue.len() + line.len() > MAX_QUEUE_BYTES {
            state.health.dropped += 1;
        } else {
            // All at once: growing by copies would need half as much again, and untouched pages cost nothing.
            let room = MAX_QUEUE_BYTES - state.queue.len();
            state.queue.reserve_exact(room);
            state.queue.extend_from_slice(line);
            state.health.queued += 1;
        }
    }

    /// Moves on to a new journal, unless the open one is unused, and releases the old one.
    pub(super) fn rotate(&self, folder: &Path) -> Result<()> {
        let state = self.state();
        if state.journal.is_some() && state.open_since.is_none() {
            return Ok(());
        }
        drop(state);
        self.replace(Some(Journal::create(folder)?), folder)
    }

    /// Releases the journal for good.
    pub(super) fn close(&self, folder: &Path) -> Result<()> {
        self.state().closed = Some(folder.to_owned());
        self.replace(None, folder)
    }

    /// Writes the queue to a journal. After a failure some lines may get there twice, which ids absorb.
    pub(super) fn empty_queue(&self, folder: &Path) -> Result<()> {
        if self.state().journal.is_none() {
            self.rotate(folder)?;
        }
        let state = &mut *self.state();
        if let Some(journal) = state.journal.as_mut().filter(|_| !state.queue.is_empty()) {
            // A blank line first: while the disk is still full, requests wait for one byte to fail, not for megabytes.
            journal.append(b"\n")?;
            journal.append(&state.queue)?;
            state.queue = Vec::new();
            state.health.queued = 0;
        }
        Ok(())
    }

    pub(super) fn released_are_stored(&self) {
        self.state().released_since = None;
    }

    pub(super) fn count_error(&self) {
        self.state().health.write_errors += 1;
    }

    pub(super) fn health(&self) -> Health {
        let state = self.state();
        let since = state.released_since.or(state.open_since);
        Health { lag: since.map(|since| since.elapsed()).unwrap_or_default(), ..state.health }
    }

    fn replace(&self, journal: Option<Journal>, folder: &Path) -> Result<()> {
        let mut state = self.state();
        state.released_since = state.released_since.or(state.open_since);
        if state.queue.is_empty() {
            state.open_since = None;
        }
        let old = std::mem::replace(&mut state.journal, journal);
        drop(state);
        old.map_or(Ok(()), |old| old.release(folder))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
