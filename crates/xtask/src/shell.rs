//! Running other programs, Cargo above all.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use toktally_testkit::catalogue::on_path;
pub(crate) use toktally_testkit::workspace_command as command;
use toktally_testkit::workspace_root;

/// A program of another architecture if there is an emulator, and otherwise the program itself.
pub(crate) fn emulated(program: &Path, emulator: Option<&Path>) -> Command {
    let mut command = command(emulator.unwrap_or(program));
    command.args(emulator.map(|_| program));
    command
}

/// Cargo, with arguments split at spaces.
pub(crate) fn cargo(args: &str) -> Command {
    let mut cargo = command(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(args.split_whitespace());
    cargo
}

/// Runs a command to its end. Any exit status but 0 is an error.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start `{}`", command_line(command)))?;
    ensure!(status.success(), "`{}` failed ({status})", command_line(command));
    Ok(())
}

/// Runs a command to its end, and gives its stdout.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start `{}`", command_line(command)))?;
    ensure!(output.status.success(), "`{}` failed ({})", command_line(command), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Where Cargo puts what it builds.
pub(crate) fn target_folder() -> PathBuf {
    workspace_root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Every file that is in Git or would be added to it, relative to the workspace's root.
pub(crate) fn project_files() -> Result<Vec<PathBuf>> {
    let listing = output(command("git").args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]))?;
    Ok(listing.split('\0').map(PathBuf::from).filter(|file| workspace_root().join(file).is_file()).collect())
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Profile {
    Debug,
    Release,
}

/// Builds the `toktally` binary, and gives its path.
pub(crate) fn build_sidecar(profile: Profile) -> Result<PathBuf> {
    let (name, folder) = if profile == Profile::Release { ("release", "release") } else { ("dev", "debug") };
    run(cargo("build --package toktally --profile").arg(name))?;
    Ok(target_folder().join(folder).join("toktally"))
}

/// The absolute path of the binary that the user has named, or else of a new build.
pub(crate) fn given_or_built(given: Option<PathBuf>, profile: Profile) -> Result<PathBuf> {
    let Some(given) = given else { return build_sidecar(profile) };
    given.canonicalize().with_context(|| format!("cannot find {}", given.display()))
}

/// Builds the Envoy filter for release, and gives the module's path.
pub(crate) fn build_filter() -> Result<PathBuf> {
    complete_toolchain()?;
    run(&mut cargo("build --release --package toktally-filter --target wasm32-wasip1"))?;
    Ok(target_folder().join("wasm32-wasip1/release/toktally_filter.wasm"))
}

/// Adds the Wasm targets, clippy and rustfmt to the toolchain.
pub(crate) fn complete_toolchain() -> Result<()> {
    add_to_toolchain(&["clippy", "rustfmt", "rust-std-wasm32-wasip1", "rust-std-wasm32-unknown-unknown"])
}

pub(crate) fn add_to_toolchain(parts: &[&str]) -> Result<()> {
    // A toolchain from elsewhere brings its own parts, and Cargo names any that is missing.
    let Some(rustup) = on_path("rustup") else { return Ok(()) };
    let installed = output(command(&rustup).args(["component", "list", "--installed"]))?;
    for part in parts {
        if !installed.lines().any(|line| line.starts_with(part)) {
            run(command(&rustup).args(["component", "add", part]))?;
        }
    }
    Ok(())
}

fn command_line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}
