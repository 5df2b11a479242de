//! The engine's counters at one end of an interval.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::engine::{Engine, Reading};
use crate::store::{micros, now_us};

/// More than vLLM takes to count a token that it has sent, and a sidecar to record a request that has ended.
const PAUSE: Duration = Duration::from_millis(250);

/// The counters hold all of a request that ended before `from_us`, and nothing of one that started after `to_us`.
/// Its JSON form is a stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Mark {
    pub from_us: i64,
    pub to_us: i64,
    /// Nothing was running, and the counters stood still.
    pub quiet: bool,
    pub reading: Reading,
}

impl Mark {
    /// Waits up to `settle` for a quiet moment, since only such a moment divides the requests cleanly.
    pub(super) fn take(engine: &Engine, settle: Duration) -> anyhow::Result<Self> {
        let start = Instant::now();
        let mut earlier = engine.read()?;
        loop {
            let from_us = now_us();
            thread::sleep(PAUSE);
            let reading = engine.read()?;
            let quiet = reading == earlier && reading.busy == 0;
            if quiet || start.elapsed() >= settle {
                return Ok(Self { from_us, to_us: if quiet { from_us } else { now_us() }, quiet, reading });
            }
            earlier = reading;
        }
    }

    /// The mark at which this engine's counters were 0.
    pub(super) fn engine_start(&self) -> anyhow::Result<Self> {
        let started_us = self.reading.started_us;
        let to_us = started_us.context("the engine does not say when it started; use --for or --save-mark")?;
        let from_us = to_us.saturating_sub(micros(PAUSE));
        Ok(Self { from_us, to_us, quiet: true, reading: Reading { started_us, ..Reading::default() } })
    }

    pub(super) fn check_precedes(&self, end: &Self) -> anyhow::Result<()> {
        ensure!(
            self.reading.started_us == end.reading.started_us
                && !(end.reading.counts - self.reading.counts).lacks_tokens(),
            "the engine has restarted since the interval began, or is another one, so its counters cannot be \
             compared; save a new mark"
        );
        ensure!(
            self.to_us <= end.from_us,
            "the interval begins in the future; check this machine's and the engine's clocks"
        );
        Ok(())
    }

    pub(super) fn load(path: &Path) -> anyhow::Result<Self> {
        let file = fs::File::open(path).with_context(|| path.display().to_string())?;
        serde_json::from_reader(encoding_rs_io::DecodeReaderBytes::new(file))
            .with_context(|| format!("{} is not a mark from --save-mark", path.display()))
    }

    pub(super) fn save(&self, path: &Path) -> anyhow::Result<()> {
        // One slip of the flags would otherwise write over the ledger.
        if path.metadata().is_ok_and(|file| file.len() > 0) {
            Self::load(path).context("refusing to overwrite another file")?;
        }
        fs::write(path, serde_json::to_string(self)? + "\n").with_context(|| path.display().to_string())
    }
}
