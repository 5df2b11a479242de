//! The sidecar's way into the ledger.

mod flusher;
mod indexer;
mod intake;

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use toktally_core::Record;

use self::flusher::Flusher;
pub(crate) use self::flusher::store_journal;
pub use self::intake::Health;
use self::intake::Intake;
use crate::store::open;
use crate::{Error, LedgerSettings, Result};

/// How often journals are stored and synced, and so what a power cut can lose.
const STORE_EVERY: Duration = Duration::from_secs(1);

/// Appends records to a ledger. The sidecar calls `open`, then `append` from any thread as each request ends, then
/// `close`. Several processes may write to one ledger.
pub struct Writer {
    intake: Arc<Intake>,
    /// Dropping the sender stops the thread.
    flusher: Mutex<Option<(mpsc::Sender<()>, JoinHandle<()>)>>,
}

impl Writer {
    /// Opens or creates a ledger, and starts the flusher's thread.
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
        let (stop, stopped) = mpsc::channel();
        let run = move || {
            flusher.flush();
            while stopped.recv_timeout(STORE_EVERY) == Err(RecvTimeoutError::Timeout) {
                flusher.flush();
            }
            flusher.finish();
        };
        let thread = thread::Builder::new().name("ledger".into()).spawn(run).map_err(Error::at(path))?;
        Ok(Self { intake, flusher: Mutex::new(Some((stop, thread))) })
    }

    /// One unsynced write. From its return the record survives the death of the process, if the disk took it.
    pub fn append(&self, record: &Record) {
        let mut line = Vec::with_capacity(768);
        // Nothing in a record can fail to serialise.
        if serde_json::to_writer(&mut line, record).is_ok() {
            line.push(b'\n');
            self.intake.append(&line);
        }
    }

    pub fn health(&self) -> Health {
        self.intake.health()
    }

    /// Stores what is waiting and stops the thread; blocks until then. Dropping the writer does the same.
    /// A record appended later goes to a journal, where commands and the next writer find it.
    pub fn close(&self) {
        let mut flusher = self.flusher.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((stop, thread)) = flusher.take() {
            drop(stop);
            if thread.join().is_err() {
                tracing::error!("the ledger's thread panicked; its records wait in journals for the next start");
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.close();
    }
}
