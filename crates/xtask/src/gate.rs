//! `cargo xtask test`: every check that needs no engine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::install::CargoInstall;
use crate::shell::{self, Profile, cargo};
use crate::{install, js, lint, tools};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The steps to run [default: all, in this order]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(step_names()))]
    steps: Vec<String>,
}

struct Step {
    name: &'static str,
    tools: &'static [&'static str],
    check: fn() -> Result<()>,
}

/// What `cargo test` starts.
const TEST_TOOLS: &[&str] = &[
    "chromium",
    "clickhouse-server",
    "envoy",
    "envoy-oldest",
    "faketime",
    "prlimit",
    "prometheus",
    "promtool",
    "python",
];

/// Quick steps come first. Those from `demo` on share one release build.
const STEPS: &[Step] = &[
    Step { name: "format", tools: &[], check: lint::format },
    Step { name: "python", tools: &["ruff", "mypy"], check: lint::python },
    Step { name: "shell", tools: &["shellcheck"], check: lint::shell_scripts },
    Step { name: "golden", tools: &["python"], check: golden_files },
    Step {
        name: "deploy-files",
        tools: &["actionlint", "docker-compose", "npm", "systemd-analyze"],
        check: install::check_deploy_files,
    },
    Step { name: "dependencies", tools: &["cargo-deny"], check: install::check_dependencies },
    Step { name: "clippy", tools: &[], check: lint::clippy },
    Step { name: "wasm", tools: &[], check: lint::wasm },
    Step { name: "docs", tools: &[], check: lint::docs },
    Step { name: "tests", tools: TEST_TOOLS, check: tests },
    Step { name: "js", tools: &["chromium", "node", "npm"], check: js::check },
    Step { name: "core-package", tools: &[], check: install::check_core_package },
    Step { name: "filter-conformance", tools: &["envoy", "python"], check: filter_conformance },
    Step { name: "demo", tools: &[], check: demo },
    Step { name: "sidecar-conformance", tools: &["python"], check: sidecar_conformance },
    Step { name: "hot-path", tools: &["valgrind"], check: hot_path },
    Step { name: "install", tools: &["envoy-oldest", "node", "npm", "python", "wasm-opt"], check: install::check },
];

/// The last step. Its build runs beside all the others.
const CARGO_INSTALL: &str = "cargo-install";

fn step_names() -> impl Iterator<Item = &'static str> {
    STEPS.iter().map(|step| step.name).chain([CARGO_INSTALL])
}

pub(crate) fn run(args: Args) -> Result<()> {
    tools::rust_parts()?;
    let is_chosen = |name: &str| args.steps.is_empty() || args.steps.iter().any(|chosen| chosen == name);
    let installation = is_chosen(CARGO_INSTALL).then(CargoInstall::start);
    let chosen = STEPS.iter().filter(|step| is_chosen(step.name));
    // A failure does not stop the run, so that one run shows every fault.
    let mut results: Vec<_> = chosen.map(|step| (step.name, judge(step.name, || step.run()))).collect();
    results.extend(installation.map(|started| (CARGO_INSTALL, judge(CARGO_INSTALL, || started?.check()))));

    println!();
    for (name, (passed, time)) in &results {
        println!("{name:<22}{:<8}{:>5} s", if *passed { "ok" } else { "FAILED" }, time.as_secs());
    }
    println!("{:<30}{:>5} s", "total", results.iter().map(|(_, (_, time))| *time).sum::<Duration>().as_secs());
    let failed: Vec<_> = results.iter().filter(|(_, (passed, _))| !passed).map(|(name, _)| *name).collect();
    ensure!(failed.is_empty(), "the gate failed; repeat those steps with `cargo xtask test {}`", failed.join(" "));
    Ok(())
}

impl Step {
    fn run(&self) -> Result<()> {
        self.tools.iter().try_for_each(|name| tools::install(name).map(drop))?;
        (self.check)()
    }
}

/// Whether a step passed, and how long it took.
fn judge(name: &str, step: impl FnOnce() -> Result<()>) -> (bool, Duration) {
    println!("\n=== {name}");
    let start = Instant::now();
    let result = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| Err(anyhow!("it panicked")));
    if let Err(error) = &result {
        eprintln!("{name} failed: {error:#}");
    }
    (result.is_ok(), start.elapsed())
}

fn golden_files() -> Result<()> {
    shell::run(shell::command(tools::install("python")?).args(["-B", "tests/golden/derive", "--check"]))
}

fn tests() -> Result<()> {
    shell::build_filter()?;
    shell::run(&mut cargo("test --workspace --no-fail-fast"))
}

/// The README's first command.
fn demo() -> Result<()> {
    shell::run(&mut cargo("run --release -- demo"))
}

fn hot_path() -> Result<()> {
    // With the sidecar selected too, the dependencies get the features of the release build, and are not built again.
    shell::run(&mut cargo("bench --package toktally --package toktally-replay --bench instructions"))
}

fn sidecar_conformance() -> Result<()> {
    shell::run(&mut conformance(&shell::build_sidecar(Profile::Release)?)?)
}

fn filter_conformance() -> Result<()> {
    shell::run(conformance(&shell::build_filter()?)?.arg("--envoy").arg(tools::install("envoy")?))
}

pub(crate) fn conformance(program: &Path) -> Result<Command> {
    let mut check = shell::command(tools::install("python")?);
    check.args(["-B", "tests/conformance/check.py"]).arg(program);
    Ok(check)
}
