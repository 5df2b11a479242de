//! The load generator behind `toktally bench`.
//!
//! A command draws samples (`prompts`), turns them into requests for a back end (`request`), sends them on a
//! schedule (`load`) and reports on the replies. Every request is built before the first is sent, so that the
//! one thread that reads the clock has nothing else to do.

// These macros panic when the reader has left. `output` has what is used in their place.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod audit;
mod backend;
mod flags;
mod http;
mod load;
mod output;
mod prompts;
mod report;
mod request;
mod result_file;
mod serve;
mod session;
mod single;
mod stats;

use std::process::ExitCode;

#[doc(hidden)]
pub use prompts::check_trace;

/// The subcommands of `toktally bench`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Measure throughput and latency under load, as `vllm bench serve` does
    Serve(Box<serve::Args>),
    /// Time a one-token completion at several prompt lengths, with the prefix cache defeated
    Ttft(single::ttft::Args),
    /// Measure the time per output token of one request at a time
    Tpot(single::tpot::Args),
    /// Measure the throughput of a batch that is sent at once
    Batch(single::batch::Args),
    /// Measure throughput at one or more Poisson arrival rates
    Rate(Box<single::rate::Args>),
    /// Check an endpoint's usage, reasoning counts and timings against its token ids
    Audit(audit::Args),
}

/// Runs a subcommand to its end, or until Ctrl-C.
pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(&args),
        Command::Ttft(args) => single::ttft::run(&args),
        Command::Tpot(args) => single::tpot::run(&args),
        Command::Batch(args) => single::batch::run(&args),
        Command::Rate(args) => single::rate::run(&args),
        Command::Audit(args) => audit::run(&args),
    }
}
