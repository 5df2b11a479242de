//! The project's own commands: `cargo xtask <command>`.

mod bench;
mod conformance;
mod demo_envoy;
mod dist;
mod flood;
mod fuzz;
mod gate;
mod install;
mod js;
mod kill_drill;
mod ledger_bench;
mod lint;
mod live;
mod manifests;
mod oci;
mod outage_drill;
mod release;
mod shell;
mod soak;
mod tools;
mod version;
mod vllm_diff;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Command {
    /// Run the whole gate, its quick part or some of its steps, after installing what they need
    Test(gate::Args),
    /// Check the sidecar and the filter in front of real vLLM, llama.cpp and Ollama
    Live(live::Args),
    /// Install the outside programs that tests use
    Tools(tools::Args),
    /// Write the release files to target/dist
    Dist(release::Args),
    /// Build and test the npm package
    Js,
    /// Write the Envoy filter as an OCI image
    Oci(oci::Args),
    /// Have a real Kubernetes API server validate the manifests
    Manifests(manifests::Args),
    /// Show the demo through real Envoy
    DemoEnvoy(demo_envoy::Args),
    /// Measure the sidecar under many streams and large inputs, and the core alone
    Bench(bench::Args),
    /// Measure a ledger of 5 million records, and its migration
    LedgerBench(ledger_bench::Args),
    /// Compare a vLLM wheel's routes and reasoning parsers with ours
    VllmDiff(vllm_diff::Args),
    /// Fuzz the parsers
    Fuzz(fuzz::Args),
    /// Run a long load with aborts and faults mixed in
    Soak(soak::Args),
    /// Send made-up users, sessions and tags to a sidecar under a memory cap
    Flood(flood::Args),
    /// Kill the sidecar under load, and check the ledger
    KillDrill(kill_drill::Args),
    /// Stop ClickHouse under load, and check that every record arrives
    OutageDrill(outage_drill::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Test(args) => gate::run(args),
        Command::Live(args) => live::run(args),
        Command::Js => js::check(),
        Command::Tools(args) => tools::run(args),
        Command::Dist(args) => release::run(args),
        Command::Manifests(args) => manifests::run(args),
        Command::Oci(args) => oci::run(args),
        Command::DemoEnvoy(args) => demo_envoy::run(args),
        Command::Bench(args) => bench::run(args),
        Command::LedgerBench(args) => ledger_bench::run(args),
        Command::VllmDiff(args) => vllm_diff::run(args),
        Command::Fuzz(args) => fuzz::run(args),
        Command::Soak(args) => soak::run(args),
        Command::Flood(args) => flood::run(args),
        Command::KillDrill(args) => kill_drill::run(args),
        Command::OutageDrill(args) => outage_drill::run(args),
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
