//! Lines that a thread of their own writes, so that a full pipe or a stalled disk never stops the traffic.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Any thread calls `push`, and the owner calls `flush` before the process ends.
pub(super) struct LineQueue {
    max_bytes: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    /// Lines that found the queue full since the thread last emptied it.
    dropped: u64,
    is_writing: bool,
}

impl LineQueue {
    /// `write` gets whole lines, and the number of lines that were dropped after them.
    pub(super) fn start(
        name: &str,
        max_bytes: usize,
        mut write: impl FnMut(&[u8], u64) + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self { max_bytes, state: Mutex::default(), changed: Condvar::new() });
        let source = queue.clone();
        std::thread::Builder::new().name(name.into()).spawn(move || {
            loop {
                let State { lines, dropped, .. } = source.next_batch();
                write(&lines, dropped);
            }
        })?;
        Ok(queue)
    }

    /// `false` if the queue is full, and the line is dropped.
    pub(super) fn push(&self, line: &[u8]) -> bool {
        let mut state = self.state();
        if state.lines.len() >= self.max_bytes {
            state.dropped += 1;
            return false;
        }
        state.lines.extend_from_slice(line);
        drop(state);
        self.changed.notify_all();
        true
    }

    /// Waits a moment for what is queued to be written. `false` if it was not.
    pub(super) fn flush(&self) -> bool {
        let is_busy = |state: &mut State| state.is_writing || !state.lines.is_empty();
        self.changed.wait_timeout_while(self.state(), FLUSH_TIMEOUT, is_busy).is_ok_and(|(_, wait)| !wait.timed_out())
    }

    fn next_batch(&self) -> State {
        let mut state = self.state();
        state.is_writing = false;
        self.changed.notify_all();
        let waited = self.changed.wait_while(state, |state| state.lines.is_empty());
        let writing = State { is_writing: true, ..State::default() };
        std::mem::replace(&mut waited.unwrap_or_else(PoisonError::into_inner), writing)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn lines_that_nothing_takes_stop_at_the_limit_stay_whole_and_are_counted() {
        let ((sender, batches), (release, blocked)) = (mpsc::channel(), mpsc::channel::<()>());
        let write = move |lines: &[u8], dropped| {
            sender.send((lines.to_vec(), dropped)).unwrap();
            _ = blocked.recv();
        };
        let queue = LineQueue::start("test", 4, write).unwrap();
        assert!(queue.push(b"first\n"));
        assert_eq!(batches.recv().unwrap(), (b"first\n".to_vec(), 0));
        assert_eq!([b"ab\n"; 4].map(|line| queue.push(line)), [true, true, false, false]);
        assert!(!queue.flush());
        drop(release);
        assert_eq!(batches.recv().unwrap(), (b"ab\nab\n".to_vec(), 2));
    }
}
