//! The memory for bodies that are held whole: to state their new length, or to send them again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) const BYTES_PER_BODY: usize = 4 << 20;
const BYTES_IN_TOTAL: usize = 32 << 20;

/// A body that gets no reservation is sent in chunks instead. Its accounting is the same.
#[derive(Default)]
pub(crate) struct BodyBudget {
    used: AtomicUsize,
}

impl BodyBudget {
    pub(super) fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

pub(super) struct Reservation {
    budget: Arc<BodyBudget>,
    bytes: usize,
}

impl Reservation {
    /// Whether the reservation now covers `bytes`.
    pub(super) fn grow_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let with_more = |used: usize| Some(used + more).filter(|&used| used <= BYTES_IN_TOTAL);
        let granted = bytes <= BYTES_PER_BODY && self.budget.used.fetch_update(Relaxed, Relaxed, with_more).is_ok();
        if granted {
            self.bytes += more;
        }
        granted
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_runs_out_and_comes_back() {
        let budget = Arc::new(BodyBudget::default());
        assert!(!budget.reserve().grow_to(BYTES_PER_BODY + 1));
        let mut reservations: Vec<_> = (0..BYTES_IN_TOTAL / BYTES_PER_BODY).map(|_| budget.reserve()).collect();
        assert!(
            reservations.iter_mut().all(|reservation| reservation.grow_to(1) && reservation.grow_to(BYTES_PER_BODY))
        );
        assert!(!budget.reserve().grow_to(1));
        reservations.pop();
        assert!(budget.reserve().grow_to(BYTES_PER_BODY));
    }
}
