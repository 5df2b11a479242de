//! JavaScript's clocks, which count milliseconds.

use std::time::Duration;

pub(crate) fn duration(milliseconds: f64) -> Duration {
    Duration::from_nanos((milliseconds * 1e6).round() as u64)
}
