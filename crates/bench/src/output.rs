//! What every command shows: progress on stderr, and its result on stdout.

use std::io::{ErrorKind, Write};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

/// What a shell reports for a program that Ctrl-C ended.
pub(crate) const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputArgs {
    /// Print the result as JSON, and nothing else, on stdout
    #[arg(long)]
    json: bool,
    /// Show no progress bar
    #[arg(long, visible_alias = "disable-tqdm")]
    no_progress: bool,
}

impl OutputArgs {
    /// A bar on stderr, if that is a terminal.
    pub(crate) fn progress(&self, what: &'static str, total: usize) -> ProgressBar {
        if self.no_progress {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} [{elapsed}, {eta} left]");
        let bar = ProgressBar::new(total as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.set_message(what);
        bar
    }

    /// Prints the result in the form that was asked for. A reader that has left, as `head` does, is no error.
    pub(crate) fn print(&self, json: &Value, text: impl FnOnce() -> String) -> std::io::Result<()> {
        let result = if self.json { format!("{json:#}\n") } else { text() };
        match std::io::stdout().write_all(result.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            _ => Ok(()),
        }
    }
}

/// A line on stderr. If that cannot be written, there is nowhere left to say so.
pub(crate) fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// A number that may be infinite, which JSON cannot hold; vLLM writes `"inf"` too.
pub(crate) fn number_or_inf(number: f64) -> Value {
    if number.is_finite() { number.into() } else { "inf".into() }
}

pub(crate) fn usage_caveat(responses_without: usize) -> Option<String> {
    (responses_without > 0)
        .then(|| format!("{responses_without} responses had no usage, so their token counts are estimates."))
}

/// Each distinct text with how often it came, commonest first.
pub(crate) fn count_each<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<(&'a str, usize)> {
    let mut counts = std::collections::BTreeMap::new();
    for text in texts {
        *counts.entry(text).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}
