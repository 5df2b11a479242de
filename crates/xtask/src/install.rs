//! Checks of what users install. Each is made outside the checkout, and ends with the main job.

mod cargo_install;
mod core_package;
mod files;
mod main_job;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
pub(crate) use cargo_install::CargoInstall;
pub(crate) use core_package::check_core_package;
pub(crate) use files::{check_dependencies, check_deploy_files};
use serde_json::Value;
use toktally_replay::Engine;
use toktally_testkit::Sidecar;

use crate::dist::{self, VERSION};
use crate::shell::{self, command};
use crate::{gate, js, tools};

pub(crate) fn check() -> Result<()> {
    let dist = dist::write()?;
    shell::run(command("sha256sum").args(["--check", "--strict", dist::CHECKSUMS]).current_dir(&dist))?;
    let schema: Value = serde_json::from_slice(&fs::read(dist.join(dist::SCHEMA))?)?;
    for key in ["upstream", "reasoning"] {
        ensure!(schema["properties"].get(key).is_some(), "the settings' schema does not describe `{key}`");
    }
    archive(&dist, tempfile::tempdir()?.path()).context("the archive does not work")?;
    module(&dist).context("the optimised filter does not work")?;
    npm_tarball(&dist, tempfile::tempdir()?.path()).context("the npm tarball does not work")
}

fn archive(dist: &Path, folder: &Path) -> Result<()> {
    let file = dist.join(dist::archive_stem() + ".tar.gz");
    shell::run(command("tar").args(["--strip-components=1", "-xzf"]).arg(file).current_dir(folder))?;
    let completions = dist::COMPLETIONS.map(|(_, path)| path);
    for path in completions.into_iter().chain(["share/man/man1/toktally-serve.1"]) {
        let text = fs::read_to_string(folder.join(path)).with_context(|| format!("cannot read {path}"))?;
        ensure!(text.contains("upstream"), "{path} does not know the flags of `toktally serve`");
    }
    shell::run(command("bash").arg(folder.join(completions[0])))?;
    installed_binary(folder)
}

/// In the oldest Envoy, which is the first to refuse what an optimiser has brought in.
fn module(dist: &Path) -> Result<()> {
    let mut check = gate::conformance(&dist.join(dist::module_name()))?;
    shell::run(check.arg("--envoy").arg(tools::install("envoy-oldest")?).args(["--only", "core/vllm-0.32-qwen3*"]))
}

fn npm_tarball(dist: &Path, folder: &Path) -> Result<()> {
    let tarball = dist.join(format!("toktally-{VERSION}.tgz"));
    fs::write(folder.join("package.json"), "{}")?;
    shell::run(js::npm("install --offline")?.arg(tarball).current_dir(folder))?;
    fs::copy(js::folder().join("test/consumer/main.mts"), folder.join("main.mts"))?;
    let tsc = js::folder().join("node_modules/.bin/tsc");
    shell::run(command(tsc).args(["--strict", "--module", "nodenext", "main.mts"]).current_dir(folder))?;

    let engine = Engine::start()?;
    let mut node = command(tools::install("node")?);
    node.args(["main.mjs", &(engine.url() + main_job::PATH), main_job::QUESTION]).current_dir(folder);
    let result: Value = serde_json::from_str(&shell::output(&mut node)?)?;
    main_job::judge(result["text"].as_str().unwrap_or_default(), &result["record"])
}

/// The demo, and then the sidecar with no settings.
fn installed_binary(prefix: &Path) -> Result<()> {
    let binary = prefix.join("bin/toktally");
    let demo = shell::output(command(&binary).arg("demo").current_dir(prefix))?;
    ensure!(demo.contains("reasoning_tokens"), "the demo shows no count:\n{demo}");
    let engine = Engine::start()?;
    let sidecar = Sidecar::start(&binary, &engine.url(), &[]);
    main_job::judge(&main_job::ask(&sidecar.url())?, &sidecar.wait_for_records(1)[0])
}
