//! `cargo xtask dist`: all release files, with static programs for x86-64 and Arm.

mod check;
mod cross;
mod image;
mod wheel;

use std::fs;

use anyhow::{Context, Result};

use crate::{dist, shell};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Then install and run each file, Arm's under qemu, and check that the workspace compiles for macOS
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let programs = [cross::build_static("x86_64")?, cross::build_static("aarch64")?];
    let out = shell::target_folder().join("dist");
    if out.exists() {
        fs::remove_dir_all(&out).with_context(|| format!("cannot empty {}", out.display()))?;
    }
    fs::create_dir_all(&out)?;

    dist::write(&programs, &out)?;
    image::write(&programs, &out)?;
    programs.iter().try_for_each(|program| wheel::write(program, &out))?;
    dist::write_checksums(&out)?;
    for file in dist::files(&out)? {
        println!("{:>10}  {}", file.metadata()?.len(), file.strip_prefix(&out)?.display());
    }
    if args.check {
        check::run(&out)?;
        cross::check_macos()?;
        println!("ok: the workspace compiles for macOS");
    }
    Ok(())
}
