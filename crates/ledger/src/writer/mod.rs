//! The sidecar's way into the ledger.

mod appender;
mod flusher;
mod indexer;
mod intake;

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use toktally_core::Record;

use self::appender::Appender;
use self::flusher::Flusher;
pub(crate) use self::flusher::store_journal;
pub use self::intake::Health;
use self::intake::Intake;
use crate::mutex::lock;
use crate::store::open;
use crate::{Error, LedgerSettings, Result};

/// How often journals are stored and synced, and so what a power cut can lose.
const STORE_EVERY: Duration = Duration::from_secs(1);

/// Appends records to a ledger. The sidecar calls `open`, then `submit` from any thread as each request ends, then
/// `close`. Several processes may write to one ledger.
pub struct Writer {
    intake: Arc<Intake>,
    appender: Arc<Appender>,
    threads: Mutex<Option<Threads>>,
}

struct Threads {
    appending: JoinHandle<()>,
    flushing: JoinHandle<()>,
    /// Dropping it stops the flusher.
    stop_flushing: mpsc::Sender<()>,
}

impl Writer {
    /// A write that takes longer shows that the disk is stalled, so it is not worth a request's wait.
    pub const STALLED_AFTER: Duration = appender::STALLED_AFTER;

    /// Opens or creates a ledger, and starts its threads.
    ///
    /// `sinks` are the names of the configured [`Outbox`](crate::Outbox)es: retention spares what they have not
    /// shipped, even before they are opened. A file that is not a ledger, or is from a newer version, is an error.
    /// A disk that takes no writes is not: it is logged, counted and tried again.
    pub fn open(path: &Path, settings: &LedgerSettings, sinks: &[&str]) -> Result<Self> {
        if let Err(refusal @ (Error::NotALedger(_) | Error::Newer { .. })) = open::version(path) {
            return Err(refusal);
        }
        let intake = Arc::new(Intake::default());
        let mut flusher = Flusher::start(path, settings, sinks, Arc::clone(&intake));
        let (stop_flushing, stopped) = mpsc::channel();
        let run = move || {
            flusher.flush();
            while stopped.recv_timeout(STORE_EVERY) == Err(RecvTimeoutError::Timeout) {
                flusher.flush();
            }
            flusher.finish();
        };
        let flushing = thread::Builder::new().name("ledger".into()).spawn(run).map_err(Error::at(path))?;
        let appender = Arc::new(Appender::default());
        let (source, target) = (Arc::clone(&appender), Arc::clone(&intake));
        let appending = thread::Builder::new().name("journal".into()).spawn(move || source.run(&target));
        let threads = Threads { appending: appending.map_err(Error::at(path))?, flushing, stop_flushing };
        Ok(Self { intake, appender, threads: Mutex::new(Some(threads)) })
    }

    /// One unsynced write, on this thread. From its return the record survives the death of the process, if the disk
    /// took it.
    pub fn append(&self, record: &Record) {
        self.intake.append(&line(record));
    }

    /// The same write on another thread, so this returns whatever the disk does. `done` is called when the write has
    /// returned, or at once if an earlier one has already taken [`Self::STALLED_AFTER`]. It must not use the writer.
    pub fn submit(&self, record: &Record, done: impl FnOnce() + Send + 'static) {
        self.appender.submit(&self.intake, &line(record), done);
    }

    pub fn health(&self) -> Health {
        let mut health = self.intake.health();
        self.appender.add_to(&mut health);
        health
    }

    /// Stores what is waiting and stops the threads; blocks until then. Dropping the writer does the same.
    /// A record appended later goes to a journal, where commands and the next writer find it.
    pub fn close(&self) {
        let mut threads = lock(&self.threads);
        let Some(Threads { appending, flushing, stop_flushing }) = threads.take() else { return };
        self.appender.stop();
        let appended = appending.join();
        drop(stop_flushing);
        if flushing.join().and(appended).is_err() {
            tracing::error!("a thread of the ledger panicked; its records wait in journals for the next start");
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.close();
    }
}

fn line(record: &Record) -> Vec<u8> {
    let mut line = Vec::with_capacity(1024);
    // Nothing in a record can fail to serialise.
    _ = serde_json::to_writer(&mut line, record);
    line.push(b'\n');
    line
}
