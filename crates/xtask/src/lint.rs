//! The gate's formatters, linters and type checkers.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Result;
use toktally_testkit::workspace_root;

use crate::shell::{self, cargo, command};
use crate::tools::{install, python_script};

pub(crate) fn format() -> Result<()> {
    shell::run(&mut cargo("fmt --all --check"))
}

pub(crate) fn clippy() -> Result<()> {
    shell::run(&mut cargo("clippy --workspace --all-targets --keep-going -- -D warnings"))
}

/// Each Wasm host for its own target, and with it the core.
pub(crate) fn wasm() -> Result<()> {
    for (host, target) in [("toktally-filter", "wasm32-wasip1"), ("toktally-js", "wasm32-unknown-unknown")] {
        shell::run(&mut cargo(&format!("clippy -p toktally-core -p {host} --target {target} -- -D warnings")))?;
    }
    Ok(())
}

pub(crate) fn docs() -> Result<()> {
    shell::run(&mut cargo("test --workspace --doc"))?;
    shell::run(cargo("doc --package toktally-core --all-features --no-deps").env("RUSTDOCFLAGS", "-D warnings"))
}

pub(crate) fn import_circles() -> Result<()> {
    shell::run(&mut python_script("tests/imports/circles.py")?)
}

pub(crate) fn python() -> Result<()> {
    let ruff = install("ruff")?;
    shell::run(command(&ruff).arg("check"))?;
    shell::run(command(&ruff).args(["format", "--check"]))?;
    // Scripts of different folders may share a module name, so each folder is a run of its own.
    let mut folders = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for file in shell::project_files()?.into_iter().filter(|file| has_extension(file, "py")) {
        folders.entry(file.with_file_name("")).or_default().push(file);
    }
    let mypy = install("mypy")?;
    folders.values().try_for_each(|files| shell::run(command(&mypy).args(files)))
}

pub(crate) fn shell_scripts() -> Result<()> {
    let scripts = shell::project_files()?.into_iter().filter(|file| has_extension(file, "sh") || starts_a_shell(file));
    shell::run(command(install("shellcheck")?).args(scripts))
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found == extension)
}

fn starts_a_shell(file: &Path) -> bool {
    let first_line = File::open(workspace_root().join(file)).ok().and_then(|file| BufReader::new(file).lines().next());
    matches!(first_line, Some(Ok(line)) if line.starts_with("#!") && line.ends_with("sh"))
}
