//! What the shipper needs of a store that takes records.

use std::time::Duration;

use crate::Entry;

/// A store's protocol. Its shipper calls `send` from one thread, with one batch at a time.
pub(super) trait Sink: Send + 'static {
    /// Names its cursor in the ledger, so it never changes.
    const NAME: &'static str;
    const MAX_BATCH: usize;

    /// Gives the number of records that the store rejected for good while it took the others.
    fn send(&mut self, entries: &[&Entry]) -> Result<u64, Failure>;

    /// The number of a record's fields that the store has no place for, as of the last batch that it took.
    fn missing_columns(&self) -> usize {
        0
    }
}

/// Why a batch was not taken.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) error: anyhow::Error,
    /// The store objected to the batch's contents or size, so other records might pass.
    pub(super) blames_batch: bool,
    /// The pause that the store asked for in `Retry-After`.
    pub(super) retry_after: Option<Duration>,
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { error: error.into(), blames_batch: false, retry_after: None }
    }
}
