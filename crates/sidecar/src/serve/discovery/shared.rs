//! The monitor, as all threads share it.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use toktally_core::{Api, Hint, Monitor, Record, Settings};

use super::snapshot::EngineSnapshot;
use crate::engine_client::is_overload;

/// A request takes the `current` snapshot, calls `await_discovery` before it is sent, and has its record `observe`d.
/// While all is well, none of these locks the monitor. `DiscoveryTask` drives the monitor, and publishes snapshots.
pub(crate) struct SharedMonitor {
    monitor: Mutex<Monitor>,
    /// The zero of the monitor's clock.
    pub(super) origin: Instant,
    /// Sent at the end of every check, changed or not, since requests may be waiting for that.
    pub(super) snapshot: watch::Sender<Arc<EngineSnapshot>>,
    /// What the settings alone say, to which the task adds each new set of findings.
    pub(super) from_settings: watch::Sender<Arc<EngineSnapshot>>,
    /// Tells the task that a check may be due.
    pub(super) wake: Notify,
    /// A copy of `Monitor::is_current`.
    is_current: AtomicBool,
    is_draining: AtomicBool,
    /// What `/ready` says.
    pub(crate) ready: Arc<AtomicBool>,
}

impl SharedMonitor {
    pub(crate) fn new(from_settings: EngineSnapshot) -> Arc<Self> {
        let from_settings = Arc::new(from_settings);
        Arc::new(Self {
            monitor: from_settings.meter.monitor(None, Monitor::INTERVAL).into(),
            origin: Instant::now(),
            snapshot: watch::Sender::new(from_settings.clone()),
            from_settings: watch::Sender::new(from_settings),
            wake: Notify::new(),
            is_current: false.into(),
            is_draining: false.into(),
            ready: Arc::default(),
        })
    }

    pub(crate) fn current(&self) -> Arc<EngineSnapshot> {
        self.snapshot.borrow().clone()
    }

    /// Waits briefly for a check, or for the model's tokenizer, if a request to `api` needs one. Gives the snapshot to
    /// use in place of `held`, if that is another.
    pub(crate) async fn await_discovery(&self, held: &Arc<EngineSnapshot>, api: Api) -> Option<Arc<EngineSnapshot>> {
        if !self.is_current.load(Relaxed) {
            // Boxed, to keep the timer out of every request's future.
            Box::pin(self.await_check()).await;
        }
        let latest = self.current();
        Some(latest.with_counter(api).await.unwrap_or(latest)).filter(|best| !Arc::ptr_eq(best, held))
    }

    /// For settings that leave the engine and its parser as they were.
    pub(crate) fn set_settings(&self, settings: &Settings) {
        // Under the monitor's lock, so that a check which ends now cannot bring the old settings back.
        self.update(|_, _| {
            for snapshot in [&self.from_settings, &self.snapshot] {
                // `false` wakes nobody: requests that wait on the snapshot are waiting for a check to end.
                snapshot.send_if_modified(|snapshot| {
                    *snapshot = snapshot.with_settings(settings);
                    false
                });
            }
        });
    }

    pub(crate) fn observe(&self, record: &Record) {
        let hint = Hint::of(record, self.snapshot.borrow().findings.as_ref());
        // A failure without a status is that of a request which our own shutdown cut off.
        if let Some(hint) = hint.filter(|_| record.status.is_some()) {
            self.hint(hint);
        }
    }

    pub(crate) fn connect_failed(&self, error: &io::Error) {
        self.hint(if is_overload(error) { Hint::MayHaveChanged } else { Hint::Unreachable });
    }

    pub(super) fn hint(&self, hint: Hint) {
        self.update(|monitor, now| monitor.hint(now, hint));
        self.wake.notify_one();
    }

    /// Makes `/ready` fail from now on.
    pub(crate) fn retire(&self) {
        self.update(|_, _| self.is_draining.store(true, Relaxed));
    }

    /// Gives `change` the monitor and the time, and then copies the monitor's state to the flags.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Monitor, Duration) -> T) -> T {
        let mut monitor = self.monitor.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut monitor, self.origin.elapsed());
        self.is_current.store(monitor.is_current(), Relaxed);
        self.ready.store(monitor.is_ready() && !self.is_draining.load(Relaxed), Relaxed);
        result
    }

    /// A check that is under way may have failed to connect just before the engine came up, so the next one counts too.
    async fn await_check(&self) {
        let (mut checks, mut first_deadline) = (self.snapshot.subscribe(), None);
        for _ in 0..2 {
            let Some(deadline) = self.update(Monitor::wait_until) else { return };
            self.wake.notify_one();
            _ = tokio::time::timeout_at(self.origin + *first_deadline.get_or_insert(deadline), checks.changed()).await;
        }
    }
}
