//! How many connections are open, whether another may be, and when all must end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tokio::sync::{Notify, watch};

/// The listener takes a `slot` for each connection. At shutdown the sidecar calls `drain`, then `cut_off`.
pub(super) struct Admission {
    max_connections: usize,
    open: AtomicUsize,
    emptied: Notify,
    draining: watch::Sender<bool>,
    cut_off: AtomicBool,
}

/// One worker's share of the open connections.
pub(super) type ConnectionCount = Arc<AtomicUsize>;

impl Admission {
    pub(super) fn new(max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            max_connections,
            open: AtomicUsize::new(0),
            emptied: Notify::new(),
            draining: watch::Sender::new(false),
            cut_off: AtomicBool::new(false),
        })
    }

    /// `None` at the limit.
    pub(super) fn slot(self: &Arc<Self>, load: &ConnectionCount) -> Option<Slot> {
        self.open.fetch_update(SeqCst, SeqCst, |open| (open < self.max_connections).then_some(open + 1)).ok()?;
        load.fetch_add(1, SeqCst);
        Some(Slot { admission: self.clone(), load: load.clone() })
    }

    pub(super) fn open(&self) -> usize {
        self.open.load(SeqCst)
    }

    /// Ready once the drain has begun.
    pub(super) async fn draining(&self) {
        _ = self.draining.subscribe().wait_for(|&draining| draining).await;
    }

    /// Closes the listener and each connection after its response, and is ready when none is left.
    pub(super) async fn drain(&self) {
        self.draining.send_replace(true);
        while self.open() > 0 {
            self.emptied.notified().await;
        }
    }

    pub(super) fn cut_off(&self) {
        self.cut_off.store(true, SeqCst);
    }

    /// Whether a request that is dropped now was ended by us, and not by its client.
    pub(super) fn is_cut_off(&self) -> bool {
        self.cut_off.load(SeqCst)
    }
}

pub(super) struct Slot {
    admission: Arc<Admission>,
    load: ConnectionCount,
}

impl Slot {
    /// One more on the same worker, or `None` at the limit.
    pub(super) fn another(&self) -> Option<Self> {
        self.admission.slot(&self.load)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.load.fetch_sub(1, SeqCst);
        if self.admission.open.fetch_sub(1, SeqCst) == 1 && *self.admission.draining.borrow() {
            self.admission.emptied.notify_one();
        }
    }
}
