//! The background work: storing journals, indexing and retention.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::indexer::Indexer;
use super::intake::Intake;
use crate::journal::{self, Journal};
use crate::store::rows::Inserter;
use crate::store::{self, open, retention, sinks};
use crate::{Error, LedgerSettings, Result};

const MAINTAIN_EVERY: Duration = Duration::from_secs(60);
const LOG_ERROR_EVERY: Duration = Duration::from_secs(60);

/// A long backlog of deletions takes this much of each second, and leaves the lock to others for the rest.
const MAINTAIN_FOR: Duration = Duration::from_millis(100);

/// Moves journals into the database. The writer's thread calls `flush` every second, and `finish` once at the end.
pub(super) struct Flusher {
    path: PathBuf,
    retention: Option<Duration>,
    sinks: Vec<String>,
    intake: Arc<Intake>,
    indexer: Indexer,
    /// The connection, and the inode that it has open.
    db: Option<(Connection, Option<u64>)>,
    /// Why the last pass left a journal where it was.
    journal_error: Option<Error>,
    maintained: Option<Instant>,
    /// When the present trouble was last logged.
    error_logged: Option<Instant>,
}

impl Flusher {
    /// Opens the database and the first journal.
    pub(super) fn start(path: &Path, settings: &LedgerSettings, sinks: &[&str], intake: Arc<Intake>) -> Self {
        let mut flusher = Self {
            path: path.to_owned(),
            retention: settings.retention.limit(),
            sinks: sinks.iter().map(|&name| name.to_owned()).collect(),
            intake,
            indexer: Indexer::default(),
            db: None,
            journal_error: None,
            maintained: None,
            error_logged: None,
        };
        // A migration may take seconds or wait for another process, so it is left to the flusher's own thread.
        let is_older = open::version(path).is_ok_and(|version| version.is_some_and(|it| it < open::MIGRATIONS.len()));
        let connected = if is_older { Ok(()) } else { flusher.with_db(|_, _| Ok(())) };
        let opened = flusher.intake.rotate(&journal::folder(path));
        flusher.log_outcome(connected.and(opened));
        flusher
    }

    pub(super) fn flush(&mut self) {
        let folder = journal::folder(&self.path);
        // Rotate only after the older journals are stored, or a failing database would leave a new file every second.
        let stored = self.with_db(Self::store_journals).and_then(|()| {
            self.intake.rotate(&folder)?;
            self.with_db(Self::store_journals)
        });
        let emptied = self.intake.empty_queue(&folder);
        let outcome = stored.and(emptied).and_then(|()| self.with_db(Self::maintain));
        let outcome = outcome.and_then(|()| self.with_db(|flusher, db| flusher.indexer.catch_up(db)));
        let journal_error = self.journal_error.take();
        self.log_outcome(outcome.and(journal_error.map_or(Ok(()), Err)));
    }

    pub(super) fn finish(mut self) {
        let folder = journal::folder(&self.path);
        let emptied = self.intake.rotate(&folder).and(self.intake.empty_queue(&folder));
        let closed = self.intake.close(&folder);
        if let Err(error) = self.with_db(Self::store_journals).and(closed).and(emptied) {
            tracing::warn!(%error, "cannot write to the ledger; records in its journals are stored at the next start");
        }
        let health = self.intake.health();
        if health.queued + health.dropped > 0 {
            tracing::error!(lost = health.queued + health.dropped, "records never reached the ledger's disk");
        }
    }

    /// Runs a job on the database. A connection that fails is not used again, nor is one whose file has been moved.
    fn with_db(&mut self, job: impl FnOnce(&mut Self, &mut Connection) -> Result<()>) -> Result<()> {
        let inode = |path: &Path| path.metadata().ok().map(|file| file.ino());
        if let Some((moved, _)) = self.db.take_if(|(_, opened)| *opened != inode(&self.path)) {
            tracing::warn!(file = %self.path.display(), "the ledger was moved or deleted while in use");
            // The write-ahead log did not move with the file, and SQLite would discard it with the latest records.
            moved.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        }
        let mut db = match self.db.take() {
            Some(db) => db,
            None => (open::with_small_cache(open::for_writing(&self.path)?)?, inode(&self.path)),
        };
        // A newer sidecar that shares the file may have migrated it.
        open::known_version(&db.0, &self.path, open::MIGRATIONS)?;
        job(self, &mut db.0)?;
        self.db = Some(db);
        Ok(())
    }

    /// Stores and deletes every journal that nobody holds, ours or a dead process's.
    fn store_journals(&mut self, db: &mut Connection) -> Result<()> {
        self.journal_error = None;
        for path in journal::list(&journal::folder(&self.path))? {
            match store_journal(db, path) {
                // One file that cannot be read or deleted, such as another user's, must not hold up those after it.
                Err(error @ Error::File { .. }) => self.journal_error = Some(error),
                outcome => outcome?,
            }
        }
        if self.journal_error.is_none() {
            self.intake.released_are_stored();
        }
        Ok(())
    }

    fn maintain(&mut self, db: &mut Connection) -> Result<()> {
        if self.maintained.is_some_and(|maintained| maintained.elapsed() < MAINTAIN_EVERY) {
            return Ok(());
        }
        let (start, now_us) = (Instant::now(), store::now_us());
        for name in &self.sinks {
            sinks::register(db, name, now_us)?;
        }
        if let Some(limit) = self.retention {
            while retention::delete_some(db, limit, now_us)? {
                if start.elapsed() > MAINTAIN_FOR {
                    return Ok(());
                }
            }
        }
        self.maintained = Some(start);
        Ok(())
    }

    fn log_outcome(&mut self, outcome: Result<()>) {
        let health = self.intake.health();
        match outcome {
            Ok(()) if self.error_logged.take().is_some() => {
                tracing::info!(dropped = health.dropped, "writing to the ledger has resumed");
            }
            Ok(()) => {}
            Err(error) => {
                self.intake.count_error();
                if self.error_logged.is_none_or(|error_logged| error_logged.elapsed() > LOG_ERROR_EVERY) {
                    self.error_logged = Some(Instant::now());
                    let (queued, dropped) = (health.queued, health.dropped);
                    tracing::error!(%error, queued, dropped, "cannot write to the ledger; requests go on, records wait");
                }
            }
        }
    }
}

/// Does nothing if someone holds the journal.
pub(crate) fn store_journal(db: &mut Connection, path: PathBuf) -> Result<()> {
    let Some(journal) = Journal::claim(path)? else { return Ok(()) };
    let change = store::write(db)?;
    let unreadable = journal.copy_to(&mut Inserter::new(&change, "records")?)?;
    change.commit()?;
    if unreadable == 0 {
        return journal.delete();
    }
    let kept = journal.set_aside()?;
    tracing::warn!(lines = unreadable, file = %kept.display(), "kept a journal with unreadable lines");
    Ok(())
}
