//! `cargo xtask js`: builds, lints and tests the npm package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toktally_replay::Engine;
use toktally_testkit::workspace_root;
use wasm_bindgen_cli_support::Bindgen;

use crate::shell::{self, cargo};
use crate::tools;
use crate::version::VERSION;

pub(crate) fn check() -> Result<()> {
    build()?;
    shell::run(&mut npm("run --silent lint")?)?;
    // The dashboard's script is outside the package, where ESLint would not look.
    let page_script = fs::File::open(workspace_root().join("crates/ledger/src/dashboard/assets/page.js"))?;
    shell::run(npm("exec -- eslint --stdin --stdin-filename page.js")?.stdin(page_script))?;
    // With a test among the targets, the dependencies get the features of `cargo test`, and are not built again.
    shell::run(&mut cargo("build --workspace --bin toktally-replay --test golden"))?;
    let replay = shell::target_folder().join("debug/toktally-replay");
    shell::run(npm("test --silent")?.env("TOKTALLY_REPLAY", replay).env("CHROMIUM", tools::install("chromium")?))?;
    for release in workspace_root().join("tests/compatibility/releases").read_dir()? {
        let (project, engine) = (tempfile::tempdir()?, Engine::start()?);
        fs::create_dir(project.path().join("node_modules"))?;
        std::os::unix::fs::symlink(folder(), project.path().join("node_modules/toktally"))?;
        shell::run(typescript_program(&release?.path().join("program.mts"), project.path())?.arg(engine.url()))?;
    }
    Ok(())
}

/// Compiles a user's program in a folder that has the package installed, and gives the command that runs it.
pub(crate) fn typescript_program(source: &Path, project: &Path) -> Result<Command> {
    fs::copy(source, project.join("main.mts"))?;
    let mut tsc = shell::command(folder().join("node_modules/.bin/tsc"));
    shell::run(tsc.args(["--strict", "--module", "nodenext", "main.mts"]).current_dir(project))?;
    let mut node = shell::command(tools::install("node")?);
    node.arg("main.mjs").current_dir(project);
    Ok(node)
}

/// Builds the package, and writes its tarball into `out`.
pub(crate) fn pack(out: &Path) -> Result<()> {
    build()?;
    fs::copy(workspace_root().join("LICENSE"), folder().join("LICENSE"))?;
    shell::output(npm("pack --silent --pack-destination")?.arg(out)).map(drop)
}

pub(crate) fn folder() -> PathBuf {
    workspace_root().join("crates/js/npm")
}

/// npm in the package's folder, with arguments split at spaces.
pub(crate) fn npm(args: &str) -> Result<Command> {
    tools::install("node")?;
    let mut npm = shell::command(tools::install("npm")?);
    npm.args(["--no-audit", "--no-fund", "--no-update-notifier"]).args(args.split_whitespace()).current_dir(folder());
    Ok(npm)
}

fn build() -> Result<()> {
    let manifest: Value = serde_json::from_slice(&fs::read(folder().join("package.json"))?)?;
    ensure!(manifest["version"] == VERSION, "set the version in crates/js/npm/package.json to {VERSION}");
    install_dependencies()?;
    // What an earlier build left of a removed source file would be packed too.
    for stale in ["wasm", "dist"].map(|name| folder().join(name)).iter().filter(|path| path.exists()) {
        fs::remove_dir_all(stale)?;
    }

    shell::complete_toolchain()?;
    shell::run(&mut cargo("build --release --package toktally-js --target wasm32-unknown-unknown"))?;
    // The library behind the wasm-bindgen program. Cargo.lock keeps it at the version of the bindings.
    Bindgen::new()
        .input_path(shell::target_folder().join("wasm32-unknown-unknown/release/toktally_js.wasm"))
        .out_name("core")
        .web(true)?
        .typescript(true)
        .omit_default_module_path(true)
        .remove_name_section(true)
        .generate(folder().join("wasm"))
        .context("cannot generate the JavaScript bindings")?;
    shell::run(&mut npm("run --silent build")?)
}

/// `npm ci`, unless it has already run for this lock file.
fn install_dependencies() -> Result<()> {
    let lock = fs::read(folder().join("package-lock.json"))?;
    let stamp = folder().join("node_modules/.installed");
    if fs::read(&stamp).ok().as_ref() != Some(&lock) {
        shell::run(&mut npm("ci --include=dev --ignore-scripts")?)?;
        fs::write(stamp, lock)?;
    }
    Ok(())
}
