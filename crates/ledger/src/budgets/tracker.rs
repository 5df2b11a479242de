//! A sidecar's view of the budgets.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use toktally_core::{Record, Settings};

use super::balances::BudgetUse;
use super::reader::{Reader, Spending};
use super::rules::Budgets;
use crate::mutex::lock;
use crate::store::now_us;
use crate::{Error, Result};

/// How often the records of other sidecars are looked for.
const READ_EVERY: Duration = Duration::from_secs(1);
/// Longer, because each try after a failure is a full read.
const RETRY_EVERY: Duration = Duration::from_secs(5);
/// How long a start waits for the first read, before it serves without budgets until that is done.
const FIRST_READ_WAIT: Duration = Duration::from_secs(10);

/// Keeps everyone's spending in memory, with a thread that follows the ledger until the tracker is dropped.
///
/// The sidecar calls `start`, and `set` then and at each reload. A request calls `refusal` once its names are known,
/// and `add` when it ends. Neither reads the disk, and without budgets neither does more than load a flag.
pub struct Tracker {
    shared: Arc<Shared>,
    budgets: Mutex<Budgets>,
    changes: Sender<Change>,
}

#[derive(Default)]
struct Shared {
    has_budgets: AtomicBool,
    spending: Mutex<Spending>,
}

struct Change {
    budgets: Budgets,
    settings: Settings,
    /// Dropped once the change is in force.
    _applied: Sender<()>,
}

/// What `/metrics` shows of the budgets.
pub struct TrackerHealth {
    /// In the order of the settings. Empty while spending cannot be read.
    pub budgets: Vec<BudgetUse>,
    pub refusals: u64,
    /// The ledger cannot be read, or is so far behind that new spending is not counted.
    pub is_spending_unknown: bool,
    /// There are more names than can be followed.
    pub is_full: bool,
}

impl Tracker {
    pub fn start(ledger: &Path) -> Result<Self> {
        let (shared, (changes, received)) = (Arc::new(Shared::default()), mpsc::channel());
        let (path, for_thread) = (ledger.to_owned(), Arc::clone(&shared));
        let run = move || follow(path, &for_thread, &received);
        thread::Builder::new().name("budgets".into()).spawn(run).map_err(Error::at(ledger))?;
        Ok(Self { shared, budgets: Mutex::default(), changes })
    }

    /// Blocks until the ledger has been read for these budgets, or for ten seconds. Till then the old ones apply.
    pub fn set(&self, budgets: Budgets, settings: &Settings) {
        lock(&self.budgets).clone_from(&budgets);
        let (applied, done) = mpsc::channel();
        _ = self.changes.send(Change { budgets, settings: settings.clone(), _applied: applied });
        if done.recv_timeout(FIRST_READ_WAIT) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!("the ledger is slow to read; the budgets apply once that is done");
        }
    }

    pub fn budgets(&self) -> Budgets {
        lock(&self.budgets).clone()
    }

    /// The message for a request that a budget refuses.
    pub fn refusal(&self, request: &Record) -> Option<String> {
        let mut spending = self.has_budgets().then(|| lock(&self.shared.spending))?;
        let message = spending.current(now_us())?.refusal(request)?;
        spending.refusals += 1;
        Some(message)
    }

    /// Counts a request that has ended. Call it before the ledger's writer gets the record, or it may count twice.
    pub fn add(&self, record: &Record) {
        if self.has_budgets() {
            lock(&self.shared.spending).add_own(record, now_us());
        }
    }

    /// None without budgets.
    pub fn health(&self) -> Option<TrackerHealth> {
        let mut spending = self.has_budgets().then(|| lock(&self.shared.spending))?;
        let (refusals, is_behind) = (spending.refusals, spending.is_behind());
        let balances = spending.current(now_us()).map(|balances| &*balances);
        Some(TrackerHealth {
            budgets: balances.map(|balances| balances.uses()).unwrap_or_default(),
            refusals,
            is_spending_unknown: is_behind || balances.is_none(),
            is_full: balances.is_some_and(|balances| balances.is_full()),
        })
    }

    fn has_budgets(&self) -> bool {
        self.shared.has_budgets.load(Ordering::Acquire)
    }
}

fn follow(path: PathBuf, shared: &Shared, changes: &Receiver<Change>) {
    let (mut reader, mut is_failing) = (None::<Reader>, false);
    loop {
        let wait = if is_failing { RETRY_EVERY } else { READ_EVERY };
        let change = match changes.recv_timeout(if reader.is_some() { wait } else { Duration::MAX }) {
            Err(RecvTimeoutError::Disconnected) => return,
            change => change.ok(),
        };
        if let Some(Change { budgets, settings, .. }) = &change {
            reader = (!budgets.is_empty()).then(|| Reader::new(path.clone(), budgets.clone(), settings.clone()));
            shared.has_budgets.store(reader.is_some(), Ordering::Release);
        }
        let Some(reader) = &mut reader else {
            let mut spending = lock(&shared.spending);
            *spending = Spending { refusals: spending.refusals, ..Spending::default() };
            continue;
        };
        let outcome = reader.catch_up(&shared.spending);
        match &outcome {
            Err(error) if !is_failing => tracing::error!(%error, "cannot read spending; no budget refuses a request"),
            Ok(()) if is_failing => tracing::info!("spending can be read again"),
            _ => {}
        }
        is_failing = outcome.is_err();
    }
}
