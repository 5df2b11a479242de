//! `cargo xtask outage-drill`: two sidecars ship to a ClickHouse server that is stopped and restarted under load.

mod drill;

use std::path::PathBuf;
use std::time::Duration;

use crate::shell::{Profile, build_sidecar};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How often ClickHouse is stopped, by SIGKILL and SIGTERM in turn
    #[arg(long, default_value_t = 4)]
    rounds: u32,
    /// How long it stays down each time
    #[arg(long, default_value_t = 15)]
    outage_seconds: u64,
    /// A built `toktally` [default: a debug build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let binary = args.binary.map_or_else(|| build_sidecar(Profile::Debug), Ok)?.canonicalize()?;
    println!("{}", drill::run(&binary, args.rounds, Duration::from_secs(args.outage_seconds))?);
    Ok(())
}
