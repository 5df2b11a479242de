//! `cargo xtask test`: every check that needs no engine.

use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use crate::shell::{self, cargo};
use crate::{conformance, install, js, lint, tools};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The steps to run, or `quick` for those that take three minutes together [default: all, in this order]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(STEPS.iter().map(|step| step.name).chain(["quick"])))]
    steps: Vec<String>,
}

struct Step {
    name: &'static str,
    tools: &'static [&'static str],
    check: fn() -> Result<()>,
}

/// The test programs that start Envoy, a database or a browser.
const SYSTEM_TESTS: [&str; 5] = ["admin", "commands", "compatibility", "envoy", "ledger"];
const SYSTEM_TEST_TOOLS: &[&str] = &[
    "chromium",
    "clickhouse-server",
    "curl",
    "envoy",
    "envoy-oldest",
    "faketime",
    "jq",
    "node",
    "playwright-python",
    "prlimit",
    "prometheus",
    "promtool",
    "python",
    "strace",
];

/// The whole gate. Short steps come first, and those from `demo` on share one release build.
const STEPS: &[Step] = &[
    Step { name: "format", tools: &[], check: lint::format },
    Step { name: "python", tools: &["ruff", "mypy"], check: lint::python },
    Step { name: "shell", tools: &["shellcheck"], check: lint::shell_scripts },
    Step { name: "circles", tools: &["python"], check: lint::import_circles },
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
    Step { name: "tests", tools: &["faketime", "node", "prlimit", "strace"], check: tests },
    Step { name: "system-tests", tools: SYSTEM_TEST_TOOLS, check: system_tests },
    Step { name: "js", tools: &["chromium", "node", "npm"], check: js::check },
    Step { name: "core-package", tools: &[], check: install::check_core_package },
    Step { name: "filter-conformance", tools: &["envoy", "python"], check: conformance::filter },
    Step { name: "demo", tools: &[], check: demo },
    Step { name: "sidecar-conformance", tools: &["python"], check: conformance::sidecar },
    Step { name: "hot-path", tools: &["valgrind"], check: hot_path },
    Step { name: "install", tools: &["envoy-oldest", "node", "npm", "python", "wasm-opt"], check: install::check },
];

/// The steps of `cargo xtask test quick`: none needs a release build, a Wasm build or an outside server.
const QUICK_STEPS: &[&str] = &["format", "python", "shell", "circles", "golden", "clippy", "tests"];

pub(crate) fn run(args: Args) -> Result<()> {
    shell::complete_toolchain()?;
    let is_named = |name: &str| args.steps.iter().any(|chosen| chosen == name);
    let is_chosen =
        |name| args.steps.is_empty() || is_named(name) || (is_named("quick") && QUICK_STEPS.contains(&name));
    let chosen = STEPS.iter().filter(|step| is_chosen(step.name));
    // A failure does not stop the run, so that one run shows every fault.
    let results: Vec<_> = chosen.map(|step| (step.name, step.run())).collect();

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
    /// Installs the step's tools and runs it. Gives whether it passed, and how long it took.
    fn run(&self) -> (bool, Duration) {
        println!("\n=== {}", self.name);
        let start = Instant::now();
        let check =
            || self.tools.iter().try_for_each(|name| tools::install(name).map(drop)).and_then(|()| (self.check)());
        // The test kit's helpers report a failure by panicking.
        let result = catch_unwind(check).unwrap_or_else(|_| Err(anyhow!("it panicked")));
        if let Err(error) = &result {
            eprintln!("{} failed: {error:#}", self.name);
        }
        (result.is_ok(), start.elapsed())
    }
}

fn golden_files() -> Result<()> {
    shell::run(tools::python_script("tests/golden/derive")?.arg("--check"))
}

/// The unit tests, and every test program that is not one of [`SYSTEM_TESTS`].
fn tests() -> Result<()> {
    let metadata: Value = serde_json::from_str(&shell::output(&mut cargo("metadata --no-deps --format-version 1"))?)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let targets = packages.filter_map(|package| package["targets"].as_array()).flatten();
    let programs = targets.filter(|target| target["kind"][0] == "test").filter_map(|target| target["name"].as_str());
    let flags = programs.filter(|name| !SYSTEM_TESTS.contains(name)).map(|name| format!("--test={name}"));
    shell::run(cargo("test --workspace --no-fail-fast --lib --bins").args(flags))
}

fn system_tests() -> Result<()> {
    shell::build_filter()?;
    shell::run(cargo("test --workspace --no-fail-fast").args(SYSTEM_TESTS.map(|name| format!("--test={name}"))))
}

/// The README's first command.
fn demo() -> Result<()> {
    shell::run(&mut cargo("run --release -- demo"))
}

fn hot_path() -> Result<()> {
    // With the sidecar selected too, the dependencies get the features of the release build, and are not built again.
    shell::run(&mut cargo("bench --package toktally --package toktally-replay --bench instructions"))
}
