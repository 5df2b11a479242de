//! The loop that moves one sink's cursor.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use toktally_core::Pricing;

use crate::{Entry, Lag, Outbox};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub(super) trait Sink: Send + 'static {
    /// Names its cursor in the ledger, so it never changes.
    const NAME: &'static str;
    const MAX_BATCH: usize;

    /// Gives the number of records that the sink rejected for good. After an error, the records come again.
    fn send(&self, entries: &[Entry]) -> Result<u64>;
}

/// How shipping to one sink is going.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SinkHealth {
    /// `clickhouse` or `otlp`.
    pub name: &'static str,
    /// As of the last attempt.
    pub lag: Lag,
    /// Records that the sink has accepted since the start.
    pub shipped: u64,
    /// Records that the sink answered it will never take. They stay in the ledger.
    pub rejected: u64,
    /// Attempts that failed, and were or will be made again.
    pub errors: u64,
}

pub(super) struct Shipper<S> {
    sink: S,
    ledger: PathBuf,
    pricing: Pricing,
    outbox: Option<Outbox>,
    /// Halves on a failure and doubles on a success, which gets under any limit on a body's size or time.
    batch_size: usize,
    health: Arc<Mutex<SinkHealth>>,
}

impl<S: Sink> Shipper<S> {
    pub(super) fn new(sink: S, ledger: &Path, pricing: &Pricing, health: Arc<Mutex<SinkHealth>>) -> Self {
        Self { sink, ledger: ledger.into(), pricing: pricing.clone(), outbox: None, batch_size: S::MAX_BATCH, health }
    }

    /// Ships until the other end of `stopped` is dropped, and then what is left.
    pub(super) fn run(mut self, interval: Duration, stopped: &Receiver<()>) {
        let mut failures = 0_u32;
        loop {
            let wait = match self.ship_batch() {
                Ok(more) => {
                    if std::mem::take(&mut failures) > 0 {
                        tracing::info!("shipping to {} has resumed", S::NAME);
                    }
                    if more { Duration::ZERO } else { interval }
                }
                Err(error) => {
                    failures = failures.saturating_add(1);
                    if failures.is_power_of_two() {
                        tracing::warn!("cannot ship to {}; records wait in the ledger: {error:#}", S::NAME);
                    }
                    retry_after(failures)
                }
            };
            if stopped.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
        while matches!(self.ship_batch(), Ok(true)) {}
    }

    /// True if the batch was full, so that more may be waiting.
    fn ship_batch(&mut self) -> Result<bool> {
        let outcome = self.try_batch();
        if outcome.is_err() {
            lock(&self.health).errors += 1;
        }
        outcome
    }

    fn try_batch(&mut self) -> Result<bool> {
        // An outbox that fails is not put back, which lets another sidecar on the ledger take over.
        let mut outbox = match self.outbox.take() {
            Some(outbox) => outbox,
            None => Outbox::open(&self.ledger, S::NAME)?.with_pricing(self.pricing.clone()),
        };
        let batch = outbox.next_batch(self.batch_size).context("cannot read the ledger")?;
        let count = batch.entries.len();
        let mut sent = Ok(count == self.batch_size);
        if count > 0 {
            match self.sink.send(&batch.entries) {
                Ok(rejected) => {
                    outbox.acknowledge(&batch).context("cannot note the progress in the ledger")?;
                    self.batch_size = (self.batch_size * 2).min(S::MAX_BATCH);
                    let mut health = lock(&self.health);
                    health.rejected += rejected;
                    health.shipped += (count as u64).saturating_sub(rejected);
                }
                Err(error) => {
                    self.batch_size = self.batch_size.div_ceil(2);
                    sent = Err(error);
                }
            }
        }
        let lag = outbox.lag()?;
        lock(&self.health).lag = lag;
        self.outbox = Some(outbox);
        sent
    }
}

/// Random within its upper half, so that a fleet does not return to a recovering sink all at once.
fn retry_after(failures: u32) -> Duration {
    let longest = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures - 1)).min(LONGEST_RETRY);
    longest.mul_f64(0.5 + fastrand::f64() / 2.0)
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_start_quickly_and_stay_bounded_through_any_outage() {
        assert!(retry_after(1) <= FIRST_RETRY);
        for failures in [8, 33, u32::MAX] {
            assert!((LONGEST_RETRY / 2..=LONGEST_RETRY).contains(&retry_after(failures)));
        }
    }
}
