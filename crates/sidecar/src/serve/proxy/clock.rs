//! The time and the randomness that the core is given, since it has neither.

use std::cell::RefCell;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use toktally_core::Start;

/// Monotonic, so that no duration changes when the wall clock steps.
pub(super) fn now() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed()
}

pub(super) fn start() -> Start {
    // Record ids must differ over a whole fleet, and fastrand's own seed is only the time and the thread.
    fn seeded() -> fastrand::Rng {
        getrandom::u64().map_or_else(|_| fastrand::Rng::new(), fastrand::Rng::with_seed)
    }
    thread_local!(static HALVES: RefCell<[fastrand::Rng; 2]> = RefCell::new([seeded(), seeded()]));
    let random = HALVES.with_borrow_mut(|[high, low]| u128::from(high.u64(..)) << 64 | u128::from(low.u64(..)));
    Start::new(now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), random)
}
