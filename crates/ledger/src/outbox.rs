//! The ledger as a queue for one sink.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rusqlite::{Connection, OptionalExtension};
use toktally_core::{Money, Pricing, Record};

use crate::store::{self, open, rows, sinks};
use crate::{Error, Result, journal};

/// Hands out stored records in the order they arrived, each at least once. A shipper calls `next_batch`, sends it,
/// and then calls `acknowledge`, which moves the cursor that is kept in the ledger.
///
/// Of all the outboxes with one name on one ledger, only one gets records at a time; the others get empty batches
/// until it is dropped or its process dies. Every call blocks.
///
/// It holds no connection between calls, so it follows a ledger that is moved away and begun again.
pub struct Outbox {
    ledger: PathBuf,
    name: String,
    pricing: Pricing,
    lock: File,
    lock_path: PathBuf,
}

/// The next records to ship.
#[derive(Debug, Default)]
pub struct Batch {
    pub entries: Vec<Entry>,
    last_seq: i64,
}

#[derive(Debug)]
pub struct Entry {
    pub record: Record,
    /// None without a price or without usage.
    pub cost: Option<Money>,
}

/// What a sink has yet to ship.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lag {
    pub records: u64,
    /// Since the start of the next record's request.
    pub age: Duration,
}

impl Outbox {
    /// Opens a sink's outbox. A new name starts at the oldest record.
    pub fn open(path: &Path, sink_name: &str) -> Result<Self> {
        // Check first, so that no lock file is left beside a file that is not a ledger.
        open::version(path)?;
        let folder = journal::folder(path);
        let lock_path = folder.join(format!("{}.lock", utf8_percent_encode(sink_name, NON_ALPHANUMERIC)));
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(&lock_path)).map_err(Error::at(&folder))?;
        Ok(Self { ledger: path.to_owned(), name: sink_name.into(), pricing: Pricing::default(), lock, lock_path })
    }

    pub fn with_pricing(self, pricing: Pricing) -> Self {
        Self { pricing, ..self }
    }

    /// Up to `max` records after the last acknowledged batch.
    pub fn next_batch(&mut self, max: usize) -> Result<Batch> {
        if !journal::try_lock(&self.lock, &self.lock_path)? {
            return Ok(Batch::default());
        }
        let db = self.connect()?;
        let bounds = [sinks::shipped(&db, &self.name)?, max.try_into().unwrap_or(i64::MAX)];
        let mut batch = Batch::default();
        rows::each(&db, "records WHERE seq > ? ORDER BY seq LIMIT ?", bounds, |stored| -> Result<()> {
            batch.last_seq = stored.seq;
            batch.entries.push(Entry { cost: self.pricing.cost(&stored.record), record: stored.record });
            Ok(())
        })?;
        Ok(batch)
    }

    /// A record that waits about `position` places behind the next one. The cursor stays where it is.
    pub(crate) fn look_ahead(&self, position: u64) -> Result<Option<Entry>> {
        let source = "records WHERE seq >= (SELECT min(seq) FROM records WHERE seq > ?) + ? ORDER BY seq LIMIT 1";
        let db = self.connect()?;
        let bounds = [sinks::shipped(&db, &self.name)?, position.try_into().unwrap_or(i64::MAX)];
        let mut found = None;
        rows::each(&db, source, bounds, |stored| -> Result<()> {
            found = Some(Entry { cost: self.pricing.cost(&stored.record), record: stored.record });
            Ok(())
        })?;
        Ok(found)
    }

    /// Moves the cursor past a batch, durably.
    pub fn acknowledge(&mut self, batch: &Batch) -> Result<()> {
        let Some(last) = batch.entries.last() else { return Ok(()) };
        sinks::advance(&self.connect()?, &self.name, batch.last_seq, &last.record.id, store::now_us())
    }

    pub fn lag(&self) -> Result<Lag> {
        // A difference, since counting would read the whole backlog. Skipped duplicates can make it a little high.
        let query = "SELECT (SELECT max(seq) FROM records) - seq + 1, time_us FROM records \
                     WHERE seq > ? ORDER BY seq LIMIT 1";
        let db = self.connect()?;
        let shipped = sinks::shipped(&db, &self.name)?;
        let next: Option<(u64, i64)> = db.query_row(query, [shipped], |row| row.try_into()).optional()?;
        Ok(next.map_or_else(Lag::default, |(records, time_us)| Lag {
            records,
            age: Duration::from_micros((store::now_us() - time_us).try_into().unwrap_or(0)),
        }))
    }

    /// Never creates the ledger: if it was moved, the writer must checkpoint the old file before a new one appears.
    fn connect(&self) -> Result<Connection> {
        if !self.ledger.exists() {
            return Err(Error::Missing(self.ledger.clone()));
        }
        open::with_small_cache(open::for_writing(&self.ledger)?)
    }
}
