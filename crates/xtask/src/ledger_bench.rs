//! `cargo xtask ledger-bench`: migration, size on disk and the speed of queries and pages, on a month of records.

use std::path::PathBuf;

use crate::shell::{self, Profile, command, target_folder};
use crate::tools::install;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The parts to run [default: all]
    #[arg(value_parser = ["migration", "queries", "dashboard"])]
    parts: Vec<String>,
    /// How many records. Each takes up to a kilobyte under `target` while it runs
    #[arg(long, default_value_t = 5_000_000, value_parser = clap::value_parser!(u32).range(1_000_000..))]
    records: u32,
    /// A built `toktally` [default: a release build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let binary = shell::given_or_built(args.binary, Profile::Release)?;
    install("faketime")?;
    let mut python = command("python3");
    python.args(["-u", "tests/ledger/month.py"]).args([binary, target_folder()]);
    shell::run(python.arg(args.records.to_string()).args(args.parts))
}
