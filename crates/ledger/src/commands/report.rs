//! `toktally report`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::ensure;

use super::console::note;
use super::options::CommandSettings;
use crate::query::{Report, ReportFormat, ReportOptions, SelectionOptions, Snapshot};
use crate::text::count;

/// With this many records outside the index, a report takes noticeably longer.
const MANY_UNINDEXED: usize = 200_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    report: ReportOptions,
    /// How to write the report. CSV and JSON have every figure, and costs unrounded
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: ReportFormat,
    #[command(flatten)]
    selection: SelectionOptions,
}

pub(super) fn run(args: Args, settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let accounting = settings.for_users(args.selection.names_a_user())?;
    let selection = args.selection.selection(&accounting).map_err(anyhow::Error::msg)?;
    let snapshot = Snapshot::open(&settings.ledger_path()?)?;
    if snapshot.unindexed() > MANY_UNINDEXED {
        let records = count(snapshot.unindexed() as u64);
        note(format_args!(
            "{records} records are not indexed yet, which is slow; a sidecar or `toktally migrate` does that"
        ));
    }
    let report = Report::new(&snapshot, selection, &args.report, settings.accounting.pricing())?;
    let is_undivided = report.split.as_ref().is_some_and(|split| split.shares.is_none());
    ensure!(!is_undivided, "--split: the selected requests have no cost and no tokens to divide the amount by");
    let mut out = BufWriter::new(io::stdout().lock());
    report.write(args.format, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
