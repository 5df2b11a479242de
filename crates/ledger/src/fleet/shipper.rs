//! The loop that moves one sink's cursor.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use toktally_core::Pricing;

use super::sink::{Failure, Sink};
use crate::mutex::lock;
use crate::{Batch, Lag, Outbox};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// How shipping to one sink is going.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SinkHealth {
    /// `clickhouse`, `otlp` or `otlp_traces`.
    pub name: &'static str,
    /// As of the last attempt.
    pub lag: Lag,
    /// Records that the sink has accepted since the start.
    pub shipped: u64,
    /// Records that the sink answered it will never take. They stay in the ledger.
    pub rejected: u64,
    /// Attempts that failed, and were or will be made again.
    pub errors: u64,
    /// Fields of a record that the sink's table has no column for.
    pub missing_columns: usize,
}

/// Moves records from the ledger to one sink. Its thread calls `run`.
///
/// A batch that fails is halved, until one record that the sink refuses is at the front of the queue. That proves
/// nothing yet, since a sink that is set up wrongly refuses every record. So a later record is sent ahead, and the
/// first is skipped only if the sink takes the later one and then refuses the first again.
pub(super) struct Shipper<S> {
    sink: S,
    ledger: PathBuf,
    pricing: Arc<Mutex<Pricing>>,
    outbox: Option<Outbox>,
    /// Halves on a failure and doubles on a success, which gets under any limit on a body's size or time.
    batch_size: usize,
    /// The id of the record that the sink took ahead of its turn, until the cursor passes it.
    sent_ahead: Option<String>,
    health: Arc<Mutex<SinkHealth>>,
}

impl<S: Sink> Shipper<S> {
    pub(super) fn new(sink: S, ledger: &Path, pricing: Arc<Mutex<Pricing>>, health: Arc<Mutex<SinkHealth>>) -> Self {
        Self { sink, ledger: ledger.into(), pricing, outbox: None, batch_size: S::MAX_BATCH, sent_ahead: None, health }
    }

    /// Ships until the other end of `stopped` is dropped, and then what is left.
    pub(super) fn run(mut self, interval: Duration, stopped: &Receiver<()>) {
        let mut failures = 0_u32;
        loop {
            let (asked_pause, own_pause) = match self.step() {
                Ok(more) => {
                    if std::mem::take(&mut failures) > 0 {
                        tracing::info!("shipping to {} has resumed", S::NAME);
                    }
                    (None, if more { Duration::ZERO } else { interval })
                }
                Err(Failure { error, retry_after, .. }) => {
                    failures = failures.saturating_add(1);
                    if failures.is_power_of_two() {
                        tracing::warn!("cannot ship to {}; records wait in the ledger: {error:#}", S::NAME);
                    }
                    (retry_after, backoff(failures))
                }
            };
            let stops_within = |pause| stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
            if asked_pause.is_some_and(stops_within) {
                return;
            }
            if stops_within(own_pause) {
                break;
            }
        }
        while matches!(self.step(), Ok(true)) {}
    }

    /// Tries one batch. True if more may be waiting, and can be tried at once.
    fn step(&mut self) -> Result<bool, Failure> {
        let outcome = self.try_step();
        if outcome.is_err() {
            lock(&self.health).errors += 1;
        }
        outcome
    }

    fn try_step(&mut self) -> Result<bool, Failure> {
        // An outbox that cannot be read is not put back, which lets another sidecar on the ledger take over.
        let outbox = match self.outbox.take() {
            Some(outbox) => outbox,
            None => Outbox::open(&self.ledger, S::NAME)?,
        };
        let mut outbox = outbox.with_pricing(lock(&self.pricing).clone());
        let batch = outbox.next_batch(self.batch_size).context("cannot read the ledger")?;
        let is_full = batch.entries.len() == self.batch_size;
        let sent = self.send(&batch, &outbox);
        if let Ok(Some(rejected)) = sent {
            self.advance(&batch, rejected, &mut outbox)?;
        }
        let lag = outbox.lag()?;
        self.outbox = Some(outbox);
        let mut health = lock(&self.health);
        (health.lag, health.missing_columns) = (lag, self.sink.missing_columns());
        sent.map(|rejected| is_full || rejected.is_none())
    }

    /// Gives how many of a finished batch were rejected for good, or None if the search for a refused record goes on.
    fn send(&mut self, batch: &Batch, outbox: &Outbox) -> Result<Option<u64>, Failure> {
        let unsent = batch.entries.iter().filter(|entry| Some(&entry.record.id) != self.sent_ahead.as_ref());
        let unsent = Vec::from_iter(unsent);
        let Some(first) = unsent.first() else { return Ok(Some(0)) };
        let failure = match self.sink.send(&unsent) {
            Ok(rejected) => {
                self.batch_size = (self.batch_size * 2).min(S::MAX_BATCH);
                return Ok(Some(rejected));
            }
            Err(failure) => failure,
        };
        self.batch_size = batch.entries.len().div_ceil(2);
        if !failure.blames_batch || failure.retry_after.is_some() {
            return Err(failure);
        }
        if batch.entries.len() > 1 {
            return Ok(None);
        }
        if self.sent_ahead.is_some() {
            tracing::warn!("skipping the record {:?}, which {} refuses: {}", first.record.id, S::NAME, failure.error);
            return Ok(Some(1));
        }
        self.sent_ahead = self.send_ahead(outbox)?;
        if self.sent_ahead.is_some() { Ok(None) } else { Err(failure) }
    }

    /// Sends one record from behind the front of the queue, and gives its id if the sink took it.
    fn send_ahead(&mut self, outbox: &Outbox) -> Result<Option<String>, Failure> {
        let last = outbox.lag()?.records.saturating_sub(1).max(1);
        // The newest lies past any run of refused records, but may be refused itself.
        let position = if fastrand::bool() { last } else { fastrand::u64(1..=last) };
        let Some(entry) = outbox.look_ahead(position)? else { return Ok(None) };
        let rejected = self.sink.send(&[&entry])?;
        Ok((rejected == 0).then_some(entry.record.id))
    }

    fn advance(&mut self, batch: &Batch, rejected: u64, outbox: &mut Outbox) -> anyhow::Result<()> {
        outbox.acknowledge(batch).context("cannot note the progress in the ledger")?;
        self.sent_ahead.take_if(|id| batch.entries.is_empty() || batch.entries.iter().any(|it| it.record.id == *id));
        let mut health = lock(&self.health);
        health.rejected += rejected;
        health.shipped += (batch.entries.len() as u64).saturating_sub(rejected);
        Ok(())
    }
}

/// Random within its upper half, so that a fleet does not return to a recovering sink all at once.
fn backoff(failures: u32) -> Duration {
    let longest = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures - 1)).min(LONGEST_RETRY);
    longest.mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_start_quickly_and_stay_bounded_through_any_outage() {
        assert!(backoff(1) <= FIRST_RETRY);
        for failures in [8, 33, u32::MAX] {
            assert!((LONGEST_RETRY / 2..=LONGEST_RETRY).contains(&backoff(failures)));
        }
    }
}
