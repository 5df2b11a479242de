//! `--records`: one line of JSON for each record.
//!
//! A thread does the writing, because a pipe that nobody reads must not stop the traffic.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;
use toktally_core::Record;

use super::logging::Throttle;
use super::settings::RecordsTarget;

/// About 25,000 records.
const MAX_QUEUED_BYTES: usize = 16 << 20;
const RETRY: Duration = Duration::from_millis(200);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const ROTATION_CHECK: Duration = Duration::from_secs(1);

pub(super) struct RecordsFile(Arc<Queue>);

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    closing: bool,
    closed: bool,
}

impl RecordsFile {
    pub(super) fn open(target: &RecordsTarget) -> anyhow::Result<Self> {
        let output = Output::open(target)?;
        let queue = Arc::new(Queue::default());
        let writer = queue.clone();
        std::thread::Builder::new().name("records".into()).spawn(move || writer.write_to(output))?;
        Ok(Self(queue))
    }

    pub(super) fn append(&self, record: &Record) {
        static LOG: Throttle = Throttle::new();
        let Ok(mut line) = serde_json::to_vec(record) else { return };
        line.push(b'\n');
        let mut state = self.0.state();
        let fits = state.lines.len() < MAX_QUEUED_BYTES;
        if fits {
            state.lines.append(&mut line);
        }
        drop(state);
        if fits {
            self.0.changed.notify_all();
        } else if let Some(suppressed) = LOG.allow() {
            tracing::error!(lost = suppressed + 1, "--records takes no writes, and its queue is full");
        }
    }

    /// Waits a moment for what is queued to be written.
    pub(super) fn close(&self) {
        self.0.state().closing = true;
        self.0.changed.notify_all();
        let waited = self.0.changed.wait_timeout_while(self.0.state(), CLOSE_TIMEOUT, |state| !state.closed);
        if waited.is_ok_and(|(_, wait)| wait.timed_out()) {
            tracing::error!("--records takes no writes, so its last lines are lost");
        }
    }
}

impl Queue {
    fn write_to(&self, mut output: Output) {
        loop {
            let waited = self.changed.wait_while(self.state(), |state| state.lines.is_empty() && !state.closing);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            if state.lines.is_empty() {
                state.closed = true;
                return self.changed.notify_all();
            }
            let lines = std::mem::take(&mut state.lines);
            drop(state);
            output.follow_rotation();
            output.write_with_retries(&lines);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Output {
    file: File,
    /// `None` for standard output.
    path: Option<PathBuf>,
    checked: Instant,
}

impl Output {
    fn open(target: &RecordsTarget) -> anyhow::Result<Self> {
        let (file, path) = match target {
            RecordsTarget::Stdout => (io::stdout().as_fd().try_clone_to_owned()?.into(), None),
            RecordsTarget::File(path) => {
                let file = append_to(path).with_context(|| {
                    format!("records = {path:?}: expected a file that can be appended to, or - for standard output")
                })?;
                (file, Some(path.clone()))
            }
        };
        Ok(Self { file, path, checked: Instant::now() })
    }

    /// Starts a new file if ours was renamed or deleted, or lines would go on to where nobody reads them.
    fn follow_rotation(&mut self) {
        let Some(path) = self.path.as_deref().filter(|_| self.checked.elapsed() >= ROTATION_CHECK) else { return };
        self.checked = Instant::now();
        let [ours, named] = [self.file.metadata(), path.metadata()].map(|it| it.ok().map(|it| (it.dev(), it.ino())));
        if ours != named {
            match append_to(path) {
                Ok(file) => self.file = file,
                Err(error) => tracing::warn!(%error, "cannot start a new file for --records; writing to the old one"),
            }
        }
    }

    /// Goes on from where a write failed, so that a disk which was full for a while leaves no broken line.
    fn write_with_retries(&mut self, mut lines: &[u8]) {
        let mut logged = false;
        while !lines.is_empty() {
            match self.file.write(lines) {
                Ok(count) => lines = &lines[count..],
                Err(error) => {
                    if !std::mem::replace(&mut logged, true) {
                        tracing::error!(%error, "cannot write to --records; trying again");
                    }
                    std::thread::sleep(RETRY);
                }
            }
        }
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_nothing_takes_stop_at_the_limit_and_stay_whole() {
        let (records, record) = (RecordsFile(Arc::default()), Record::default());
        let line_bytes = serde_json::to_vec(&record).unwrap().len() + 1;
        let fitting = MAX_QUEUED_BYTES.div_ceil(line_bytes);
        records.0.state().lines = vec![b'\n'; (fitting - 2) * line_bytes];
        (0..10).for_each(|_| records.append(&record));
        assert_eq!(records.0.state().lines.len(), fitting * line_bytes);
    }
}
