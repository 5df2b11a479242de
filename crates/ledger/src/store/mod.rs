//! The SQLite file.

pub(crate) mod forget;
pub(crate) mod index;
pub(crate) mod open;
pub(crate) mod retention;
pub(crate) mod rows;
pub(crate) mod sinks;
#[cfg(test)]
mod tests;

use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::Result;

pub(crate) const HOUR_US: i64 = 3_600_000_000;
pub(crate) const DAY_US: i64 = 24 * HOUR_US;

pub(crate) fn now_us() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

pub(crate) fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// Takes the write lock at the start: a transaction that upgrades later fails at once when another has written.
pub(crate) fn write(db: &mut Connection) -> Result<Transaction<'_>> {
    Ok(db.transaction_with_behavior(TransactionBehavior::Immediate)?)
}
