//! Keeping the index up with the records. After a migration, that is all of them.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::Result;
use crate::store::index;

/// A long backlog takes about this much of one core in each of the flusher's rounds, and leaves the rest to requests.
const WORK_FOR: Duration = Duration::from_millis(300);
const LOG_EVERY: Duration = Duration::from_secs(10);

/// The flusher calls `catch_up` in each round.
#[derive(Default)]
pub(super) struct Indexer {
    /// When the present backlog was last logged.
    logged: Option<Instant>,
}

impl Indexer {
    pub(super) fn catch_up(&mut self, db: &mut Connection) -> Result<()> {
        let start = Instant::now();
        let records_left = index::backlog(db)?;
        let is_long = records_left > index::LONG_BACKLOG;
        if is_long && self.logged.is_none_or(|logged| logged.elapsed() > LOG_EVERY) {
            self.logged = Some(start);
            tracing::info!(records_left, "indexing the ledger; reports are right meanwhile, but slower");
        }
        while index::build_next(db)? {
            if start.elapsed() > WORK_FOR {
                return Ok(());
            }
        }
        if self.logged.take().is_some() {
            tracing::info!("the ledger's index is complete");
        }
        Ok(())
    }
}
