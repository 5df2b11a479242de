//! Which worker serves a new connection.
//!
//! Tokens come slowly, and a worker that wakes for one event at a time spends much of its time on waking. So
//! connections are gathered on few workers, and spread only as those fill up or get busy.

use std::time::{Duration, Instant};

/// Each worker first gets this many connections, since a few may carry everything, as a gateway's do with HTTP/2.
const SPREAD_CONNECTIONS: usize = 2;
/// At 100 tokens a second each, this many streams take about a third of a core.
const GATHERED_CONNECTIONS: usize = 128;
/// A worker that works for more than this share of its time is busy: no more connections are gathered on it.
const BUSY_SHARE: f64 = 0.5;
/// Long enough that a crowd of clients which connect together does not look like lasting work.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub(super) struct WorkerLoad {
    pub(super) connections: usize,
    pub(super) is_busy: bool,
}

/// The chosen worker's place in `workers`.
pub(super) fn choose(workers: &[WorkerLoad]) -> Option<usize> {
    let (emptiest, load) = workers.iter().enumerate().min_by_key(|(_, worker)| worker.connections)?;
    if load.connections < SPREAD_CONNECTIONS {
        return Some(emptiest);
    }
    let has_room = |worker: &WorkerLoad| !worker.is_busy && worker.connections < GATHERED_CONNECTIONS;
    workers.iter().position(has_room).or(Some(emptiest))
}

/// Tells from a worker's total working time whether it has been busy lately.
pub(super) struct BusyDetector {
    sampled: Instant,
    worked: Duration,
    is_busy: bool,
}

impl BusyDetector {
    pub(super) fn new(now: Instant) -> Self {
        Self { sampled: now, worked: Duration::ZERO, is_busy: false }
    }

    pub(super) fn is_busy(&mut self, now: Instant, worked: Duration) -> bool {
        let elapsed = now.saturating_duration_since(self.sampled);
        if elapsed >= SHORTEST_SAMPLE {
            let is_busy = worked.saturating_sub(self.worked) > elapsed.mul_f64(BUSY_SHARE);
            *self = Self { sampled: now, worked, is_busy };
        }
        self.is_busy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(connections: usize, busy: [bool; 3]) -> [usize; 3] {
        let mut workers = busy.map(|is_busy| WorkerLoad { connections: 0, is_busy });
        for _ in 0..connections {
            workers[choose(&workers).unwrap()].connections += 1;
        }
        workers.map(|worker| worker.connections)
    }

    #[test]
    fn connections_are_spread_then_gathered_then_spread_again() {
        assert_eq!(after(3, [false; 3]), [1, 1, 1]);
        assert_eq!(after(200, [false; 3]), [128, 70, 2]);
        assert_eq!(after(3000, [false; 3]), [1000, 1000, 1000]);
    }

    #[test]
    fn a_busy_worker_gets_no_more_than_the_others() {
        assert_eq!(after(100, [true, false, false]), [2, 96, 2]);
        assert_eq!(after(99, [true; 3]), [33, 33, 33]);
    }

    #[test]
    fn a_moment_of_work_is_not_busy_and_lasting_work_is() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let mut detector = BusyDetector::new(start);
        let readings = [(100, 100), (1000, 100), (2000, 900), (3000, 1000)];
        assert_eq!(
            readings.map(|(at, worked)| detector.is_busy(start + ms(at), ms(worked))),
            [false, false, true, false]
        );
    }
}
