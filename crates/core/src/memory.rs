//! One memory budget for all the exchanges of a meter.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::settings::MIN_HELD_BYTES;

#[derive(Debug)]
pub(crate) struct MemoryBudget {
    limit: usize,
    held: AtomicUsize,
}

impl MemoryBudget {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, held: AtomicUsize::new(0) }
    }

    /// Whether there is room to assemble another reply, whose text cannot be let go of once it is held.
    pub(crate) fn is_half_free(&self) -> bool {
        self.held.load(Ordering::Relaxed) <= self.limit / 2
    }
}

/// One exchange's part of the budget, given back when it is dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    budget: Arc<MemoryBudget>,
    held: usize,
}

impl Reservation {
    pub(crate) fn new(budget: Arc<MemoryBudget>) -> Self {
        Self { budget, held: 0 }
    }

    /// Notes that the exchange now holds `bytes`, and says whether the budget allows that.
    ///
    /// An ordinary event is always allowed, so that a full budget never exposes the usage chunk that we asked for.
    #[inline]
    pub(crate) fn hold(&mut self, bytes: usize) -> bool {
        let bytes = bytes.saturating_sub(MIN_HELD_BYTES);
        let before = std::mem::replace(&mut self.held, bytes);
        if bytes < before {
            self.budget.held.fetch_sub(before - bytes, Ordering::Relaxed);
        }
        let more = bytes.saturating_sub(before);
        more == 0 || self.budget.held.fetch_add(more, Ordering::Relaxed).saturating_add(more) <= self.budget.limit
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.hold(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_one_exchange_gives_back_another_can_hold() {
        let budget = Arc::new(MemoryBudget::new(10_000));
        let (mut first, mut second) = (Reservation::new(budget.clone()), Reservation::new(budget));
        assert!(first.hold(9_000));
        assert!(!second.hold(9_000));
        assert!(second.hold(MIN_HELD_BYTES));
        drop(first);
        assert!(second.hold(9_000));
    }
}
