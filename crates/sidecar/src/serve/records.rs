//! `--records`: one line of JSON for each record.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use toktally_core::Record;

use super::line_queue::LineQueue;
use super::logging::Throttle;
use super::settings::RecordsTarget;

/// About 25,000 records.
const MAX_QUEUED_BYTES: usize = 16 << 20;
const RETRY: Duration = Duration::from_millis(200);
const ROTATION_CHECK: Duration = Duration::from_secs(1);

pub(super) struct RecordsFile(Arc<LineQueue>);

impl RecordsFile {
    pub(super) fn open(target: &RecordsTarget) -> anyhow::Result<Self> {
        let mut output = Output::open(target)?;
        let write = move |lines: &[u8], _dropped| {
            output.follow_rotation();
            output.write_with_retries(lines);
        };
        Ok(Self(LineQueue::start("records", MAX_QUEUED_BYTES, write)?))
    }

    pub(super) fn append(&self, record: &Record) {
        static LOG: Throttle = Throttle::new();
        let Ok(mut line) = serde_json::to_vec(record) else { return };
        line.push(b'\n');
        if !self.0.push(&line)
            && let Some(suppressed) = LOG.allow()
        {
            tracing::error!(lost = suppressed + 1, "--records takes no writes, and its queue is full");
        }
    }

    pub(super) fn close(&self) {
        if !self.0.flush() {
            tracing::error!("--records takes no writes, so its last lines are lost");
        }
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
