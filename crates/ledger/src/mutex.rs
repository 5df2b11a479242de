//! Locking that outlasts a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, since a panic in the ledger's background work must not fail the requests that share its locks.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
