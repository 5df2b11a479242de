//! `toktally cache`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use super::options::CommandSettings;
use crate::query::{CacheFormat, CacheOptions, CacheReport, SelectionOptions, Snapshot};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    report: CacheOptions,
    /// How to write the report. CSV has the rows alone
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: CacheFormat,
    #[command(flatten)]
    selection: SelectionOptions,
}

pub(super) fn run(args: Args, settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let selection = args.selection.selection(&settings.accounting).map_err(anyhow::Error::msg)?;
    let report = CacheReport::new(&Snapshot::open(&settings.ledger_path()?)?, selection, &args.report)?;
    let mut out = BufWriter::new(io::stdout().lock());
    report.write(args.format, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
