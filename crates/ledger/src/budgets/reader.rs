//! Keeping the balances in step with the ledger, so that each record counts once.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use toktally_core::{Record, Settings};

use super::balances::Balances;
use super::rules::Budgets;
use crate::mutex::lock;
use crate::query::{Snapshot, stored_after};
use crate::store::now_us;
use crate::{Error, Result};

/// Only a full read sees what `forget` has changed, and the names that a full account had no room for.
const READ_ALL_EVERY: Duration = Duration::from_secs(600);
/// With more new records than this, as after an import, a full read is quicker.
const MAX_NEW_RECORDS: i64 = 50_000;
/// At about 1 KiB each. Past it, a record counts only once it is in the database.
const MAX_UNSTORED: usize = 20_000;

/// What requests and the [`Reader`] share. Its lock is never held while the disk is read.
#[derive(Default)]
pub(super) struct Spending {
    /// None until the ledger has been read, and while it cannot be.
    pub balances: Option<Balances>,
    /// This sidecar's records, by id, from their end until the reader meets them in the database.
    pub unstored: HashMap<String, Record>,
    pub refusals: u64,
}

impl Spending {
    /// Counts one of this sidecar's records at once. The writer must not have it yet.
    pub(super) fn add_own(&mut self, record: &Record, now_us: i64) {
        if !self.is_behind() {
            self.unstored.insert(record.id.clone(), record.clone());
            self.add(record, start_us(record, now_us), now_us);
        }
    }

    /// Whether so many records wait for the database that new ones are no longer counted.
    pub(super) fn is_behind(&self) -> bool {
        self.unstored.len() >= MAX_UNSTORED
    }

    /// The balances of the periods that `now_us` is in.
    pub(super) fn current(&mut self, now_us: i64) -> Option<&mut Balances> {
        let balances = self.balances.as_mut()?;
        balances.advance(now_us);
        Some(balances)
    }

    fn add(&mut self, record: &Record, time_us: i64, now_us: i64) {
        for budget in self.current(now_us).map(|balances| balances.add(record, time_us)).unwrap_or_default() {
            tracing::warn!("the {budget} is used up");
        }
    }
}

/// Reads the ledger for one set of budgets and prices. The tracker's thread calls `catch_up` every second.
pub(super) struct Reader {
    path: PathBuf,
    budgets: Budgets,
    settings: Settings,
    position: Option<Position>,
}

/// What the balances hold of the ledger.
struct Position {
    /// Every record in the database up to this one.
    seq: i64,
    /// The ids of the records that the full read found in journals, which reach the database later.
    pending: HashSet<String>,
    read_all_at: Instant,
}

impl Reader {
    pub(super) fn new(path: PathBuf, budgets: Budgets, settings: Settings) -> Self {
        Self { path, budgets, settings, position: None }
    }

    /// After an error there are no balances, until a later call succeeds.
    pub(super) fn catch_up(&mut self, spending: &Mutex<Spending>) -> Result<()> {
        let position = self.position.take().filter(|position| position.read_all_at.elapsed() < READ_ALL_EVERY);
        let outcome = match position {
            Some(position) => self.read_new(position, spending),
            None => self.read_all(spending),
        };
        self.position = Some(outcome.inspect_err(|_: &Error| lock(spending).balances = None)?);
        Ok(())
    }

    fn read_new(&self, mut position: Position, spending: &Mutex<Spending>) -> Result<Position> {
        let last_seq = stored_after(&self.path, position.seq, MAX_NEW_RECORDS, |stored| {
            let (mut spending, id) = (lock(spending), &stored.record.id);
            let was_counted = [position.pending.remove(id), spending.unstored.remove(id).is_some()];
            if !was_counted.contains(&true) {
                spending.add(&stored.record, stored.time_us, now_us());
            }
        })?;
        last_seq.map_or_else(|| self.read_all(spending), |seq| Ok(Position { seq, ..position }))
    }

    fn read_all(&self, spending: &Mutex<Spending>) -> Result<Position> {
        let snapshot = Snapshot::open(&self.path)?;
        let mut balances = Balances::new(&self.budgets, &self.settings, now_us()).read(&snapshot)?;
        let position =
            Position { seq: snapshot.last_seq()?, pending: snapshot.pending_ids()?, read_all_at: Instant::now() };
        // A record that ends after this list is made cannot be in the snapshot, which is older.
        let own_ids: Vec<String> = lock(spending).unstored.keys().cloned().collect();
        let stored = snapshot.stored_among(own_ids)?;

        let (mut spending, now_us) = (lock(spending), now_us());
        balances.advance(now_us);
        // A record that a full disk has lost is never stored, so it is dropped once its periods are over.
        let oldest_us = balances.accounts.iter().map(|account| account.range_us.start).min().unwrap_or(now_us);
        let is_recent = |record: &Record| start_us(record, now_us) >= oldest_us;
        spending.unstored.retain(|id, record| !stored.contains(id) && is_recent(record));
        for record in spending.unstored.values().filter(|record| !position.pending.contains(&record.id)) {
            balances.add(record, start_us(record, now_us));
        }
        let old = spending.balances.replace(balances);
        drop((spending, old));
        Ok(position)
    }
}

fn start_us(record: &Record, now_us: i64) -> i64 {
    record.time.parse().map_or(now_us, Timestamp::as_microsecond)
}
