//! `toktally budgets`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::ensure;

use super::options::CommandSettings;
use crate::budgets::{Standings, StandingsFormat};
use crate::query::Snapshot;

#[derive(clap::Args)]
pub struct Args {
    /// How to write the result. CSV and JSON have costs unrounded
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: StandingsFormat,
}

pub(super) fn run(args: Args, settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    ensure!(!settings.budgets.is_empty(), "no budgets are set; give --config a settings file that has [[budgets]]");
    let accounting = settings.for_users(settings.budgets.lists_users())?;
    let standings = Standings::read(&Snapshot::open(&settings.ledger_path()?)?, &settings.budgets, &accounting)?;
    let mut out = BufWriter::new(io::stdout().lock());
    standings.write(args.format, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
