//! `cargo xtask outage-drill`: two sidecars ship to a ClickHouse server that is stopped and restarted under load.

mod drill;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::shell::{self, Profile, cargo, command};
use crate::tools::cached;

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
    /// Start the sidecars as this Git revision, such as b3977e1, and upgrade them on the way
    #[arg(long, value_name = "REVISION")]
    upgrade_from: Option<String>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let binary = shell::given_or_built(args.binary, Profile::Debug)?;
    let first = args.upgrade_from.map_or_else(|| Ok(binary.clone()), |revision| build_revision(&revision))?;
    println!("{}", drill::run(&first, &binary, args.rounds, Duration::from_secs(args.outage_seconds))?);
    Ok(())
}

/// A debug build, which is kept in the cache.
fn build_revision(revision: &str) -> Result<PathBuf> {
    let commit = shell::output(command("git").args(["rev-parse", "--verify", &format!("{revision}^{{commit}}")]));
    let commit = commit.with_context(|| format!("{revision} is no commit of this repository"))?;
    let commit = commit.trim();
    let folder = cached(&format!("toktally-{}", &commit[..7]), commit, |folder| {
        std::fs::create_dir_all(folder)?;
        shell::run(command("git").args(["archive", commit, "--output"]).arg(folder.join("source.tar")))?;
        shell::run(command("tar").args(["-xmf", "source.tar"]).current_dir(folder))?;
        shell::run(cargo("build --locked --workspace --bin toktally --target-dir target").current_dir(folder))
    })?;
    Ok(folder.join("target/debug/toktally"))
}
