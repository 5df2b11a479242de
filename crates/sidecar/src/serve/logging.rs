//! Logs, on standard error. They never hold a header, a prompt or an answer.

use std::io::{self, IsTerminal, Write, stderr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::line_queue::LineQueue;
use super::settings::LogFormat;

/// About 5,000 lines, which wait while standard error takes no writes.
const MAX_QUEUED_BYTES: usize = 1 << 20;

/// Flush the result before the process ends.
pub(super) fn start(level: Level, format: LogFormat) -> io::Result<Arc<LineQueue>> {
    let json = match format {
        LogFormat::Auto => !stderr().is_terminal(),
        LogFormat::Text => false,
        LogFormat::Json => true,
    };
    // Libraries' debug logs show frames and headers, and with them keys.
    let ours = Targets::new().with_target("toktally", level).with_default(level.min(Level::WARN));
    let queue = LineQueue::start("log", MAX_QUEUED_BYTES, |lines, dropped| {
        _ = stderr().write_all(lines);
        if dropped > 0 {
            tracing::warn!(dropped, "log lines were dropped while standard error took no writes");
        }
    })?;
    let writer = Arc::new(QueueWriter(queue.clone()));
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    let lines = if json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    tracing_subscriber::registry().with(lines).with(ours).init();
    Ok(queue)
}

/// tracing-subscriber gives it each line in one write.
struct QueueWriter(Arc<LineQueue>);

impl Write for &QueueWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets one line a second through, so that a fault which hits every request cannot flood the log.
pub(super) struct Throttle(Mutex<(Option<Instant>, u64)>);

impl Throttle {
    pub(super) const fn new() -> Self {
        Self(Mutex::new((None, 0)))
    }

    /// If a line may be logged now, how many were held back since the last.
    pub(super) fn allow(&self) -> Option<u64> {
        let (last, suppressed) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_some_and(|last| last.elapsed() < Duration::from_secs(1)) {
            *suppressed += 1;
            return None;
        }
        *last = Some(Instant::now());
        Some(std::mem::take(suppressed))
    }
}
