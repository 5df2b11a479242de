//! The `toktally` program: the sidecar and the commands around it.

// The print macros panic when the reader of a pipe has gone.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod admin;
mod cache;
mod demo;
mod doctor;
mod engine_client;
mod metrics;
mod packaging;
mod rewrite;
mod serve;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// For the static build: musl's own allocator has one lock for all threads.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Exact reasoning-token counts, timings and usage records for an unmodified LLM server.
#[derive(Parser)]
#[command(name = "toktally", version)]
enum Command {
    /// Run the sidecar in front of an engine
    Serve(Box<serve::Args>),
    /// Show a recorded vLLM response without and with toktally
    Demo(demo::Args),
    /// Ask an engine which figures will be exact, and how to fix the rest
    Doctor(doctor::Args),
    /// Run a saved request and response through the accounting
    Rewrite(rewrite::Args),
    #[command(flatten)]
    Ledger(Box<toktally_ledger::Command>),
    /// Measure an engine from outside, or audit its accounting
    #[command(subcommand)]
    Bench(Box<toktally_bench::Command>),
    /// Write shell completions, the man page or the settings' schema
    #[command(hide = true)]
    Generate(packaging::Args),
}

fn main() -> ExitCode {
    // For ureq. Only a second call could fail.
    let _ = toktally_upstream::tls_provider().install_default();
    let outcome = match Command::parse() {
        Command::Serve(args) => serve::run(*args),
        Command::Demo(args) => demo::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Rewrite(args) => rewrite::run(args),
        Command::Ledger(command) => toktally_ledger::run(*command, serve::command_settings),
        Command::Bench(command) => toktally_bench::run(*command),
        Command::Generate(args) => packaging::run(args, Command::command()),
    };
    outcome.unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}
