//! What requests and the flusher share: the open journal, and the queue that stands in when it fails.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::Result;
use crate::journal::Journal;
use crate::mutex::lock;

/// About 8,000 records. Past it, new ones are dropped and counted.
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

/// The appender calls `append`. The flusher calls `rotate` to take the journal that it filled, and `close` at the end.
#[derive(Default)]
pub(super) struct Intake {
    /// Held during writes, so it can be held for as long as the disk stalls. Lock it before `status`.
    output: Mutex<Output>,
    /// Never held during a write, so that `/metrics` always answers.
    status: Mutex<Status>,
}

#[derive(Default)]
struct Output {
    journal: Option<Journal>,
    /// Set once the flusher has stopped: the folder in which a late record opens a journal for itself.
    closed: Option<PathBuf>,
    /// Lines that no journal took.
    queue: Vec<u8>,
}

#[derive(Default)]
struct Status {
    /// When the oldest record arrived that is in the open journal or the queue.
    open_since: Option<Instant>,
    /// When the oldest record arrived that is in a released journal.
    released_since: Option<Instant>,
    health: Health,
}

impl Intake {
    pub(super) fn append(&self, lines: &[u8]) {
        let mut output = self.output();
        self.status().open_since.get_or_insert_with(Instant::now);
        if let (None, Some(folder)) = (&output.journal, &output.closed) {
            output.journal = Journal::create(folder).ok();
        }
        if output.journal.as_mut().is_some_and(|journal| journal.append(lines).is_ok()) {
            return;
        }
        // All at once: growing by copies would need half as much again, and untouched pages cost nothing.
        let room = MAX_QUEUE_BYTES - output.queue.len();
        output.queue.reserve_exact(room);
        let health = &mut self.status().health;
        health.write_errors += 1;
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            if output.queue.len() + line.len() > MAX_QUEUE_BYTES {
                health.dropped += 1;
            } else {
                output.queue.extend_from_slice(line);
                health.queued += 1;
            }
        }
    }

    /// Moves on to a new journal, unless the open one is unused, and releases the old one.
    pub(super) fn rotate(&self, folder: &Path) -> Result<()> {
        let is_open = self.output().journal.is_some();
        if is_open && self.status().open_since.is_none() {
            return Ok(());
        }
        self.replace(Some(Journal::create(folder)?), folder)
    }

    /// Releases the journal for good.
    pub(super) fn close(&self, folder: &Path) -> Result<()> {
        self.output().closed = Some(folder.to_owned());
        self.replace(None, folder)
    }

    /// Writes the queue to a journal. After a failure some lines may get there twice, which ids absorb.
    pub(super) fn empty_queue(&self, folder: &Path) -> Result<()> {
        if self.output().journal.is_none() {
            self.rotate(folder)?;
        }
        let output = &mut *self.output();
        if let Some(journal) = output.journal.as_mut().filter(|_| !output.queue.is_empty()) {
            // A blank line first: while the disk is still full, requests wait for one byte to fail, not for megabytes.
            journal.append(b"\n")?;
            journal.append(&output.queue)?;
            output.queue = Vec::new();
            self.status().health.queued = 0;
        }
        Ok(())
    }

    pub(super) fn released_are_stored(&self) {
        self.status().released_since = None;
    }

    pub(super) fn count_error(&self) {
        self.status().health.write_errors += 1;
    }

    pub(super) fn health(&self) -> Health {
        let status = self.status();
        let since = status.released_since.or(status.open_since);
        Health { lag: since.map(|since| since.elapsed()).unwrap_or_default(), ..status.health }
    }

    fn replace(&self, journal: Option<Journal>, folder: &Path) -> Result<()> {
        let (mut output, mut status) = (self.output(), self.status());
        status.released_since = status.released_since.or(status.open_since);
        if output.queue.is_empty() {
            status.open_since = None;
        }
        let old = std::mem::replace(&mut output.journal, journal);
        drop((output, status));
        old.map_or(Ok(()), |old| old.release(folder))
    }

    fn output(&self) -> MutexGuard<'_, Output> {
        lock(&self.output)
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }
}
