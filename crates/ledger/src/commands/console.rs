//! What a command says beside its result.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use crate::text::count;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// Writes a line to standard error. If its reader has left, the work goes on without it.
pub(super) fn note(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}

/// Writes the summary of work that is done. If its reader has left, the exit status still tells how the work went.
pub(super) fn summary(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Notes how far a long job has got, at its first `update` and then at most once a second.
pub(super) struct Progress {
    what: &'static str,
    whole: u64,
    noted: Option<Instant>,
}

impl Progress {
    pub(super) fn new(what: &'static str, whole: u64) -> Self {
        Self { what, whole, noted: None }
    }

    pub(super) fn update(&mut self, done: u64) {
        if self.noted.is_none_or(|noted| noted.elapsed() >= PROGRESS_EVERY) {
            self.noted = Some(Instant::now());
            note(format_args!(
                "{}: {} of {} ({}%)",
                self.what,
                count(done),
                count(self.whole),
                done * 100 / self.whole.max(1)
            ));
        }
    }
}
