//! `cargo xtask kill-drill`: no answered request is missing from the ledger or doubled after `kill -9`.

mod rounds;

use std::path::PathBuf;
use std::time::Duration;

use crate::shell::{Profile, given_or_built};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many times to kill the sidecar
    #[arg(long, default_value_t = 20)]
    rounds: u32,
    /// A built `toktally` [default: a release build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

/// Longer than the ledger's one-second cycle, so that a kill can fall anywhere in it.
const LONGEST_ROUND: Duration = Duration::from_millis(2500);

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let binary = given_or_built(args.binary, Profile::Release)?;
    rounds::run(&binary, args.rounds, LONGEST_ROUND)
}
