//! `cargo xtask bench`: how the sidecar's time and memory grow with its load, and the core's speed. Linux only.
//!
//! What the hosts cost beside other proxies is measured by `tests/conformance/overhead.py`.

mod client;
mod engine;
mod scale;
mod sidecar;

use std::path::PathBuf;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::engine::EngineProcess;
use self::sidecar::MeasuredSidecar;
use crate::shell::{self, Profile};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure; by default, everything
    parts: Vec<Part>,
    /// How many streams `streams` opens
    #[arg(long, default_value_t = 8000, value_parser = clap::value_parser!(u16).range(1..))]
    streams: u16,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "FILE")]
    sidecar: Option<PathBuf>,
    /// How `EngineProcess` starts this program as the engine
    #[arg(long, hide = true)]
    serve_engine_on: Option<u16>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// The sidecar's memory for each open stream
    Streams,
    /// How the sidecar's work is spread over its threads
    Cores,
    /// The sidecar's time and memory when an input grows tenfold
    Growth,
    /// The core alone
    Core,
}

pub(crate) fn run(args: Args) -> Result<()> {
    // Each open stream takes a descriptor here and two in the engine, which inherits the limit.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    if let Some(port) = args.serve_engine_on {
        return engine::serve(port);
    }
    let wanted = |part| args.parts.is_empty() || args.parts.contains(&part);
    if args.parts != [Part::Core] {
        let binary = shell::given_or_built(args.sidecar, Profile::Release)?;
        let engine = EngineProcess::start()?;
        let sidecar = || MeasuredSidecar::start(&binary, engine.port);
        if wanted(Part::Streams) {
            scale::open_streams(&sidecar()?, args.streams.into())?;
        }
        if wanted(Part::Cores) {
            scale::cores(&sidecar()?)?;
        }
        if wanted(Part::Growth) {
            scale::growth(sidecar)?;
        }
    }
    if wanted(Part::Core) {
        println!("\nThe core alone");
        shell::run(&mut shell::cargo("bench --quiet --package toktally-replay --bench throughput --bench growth"))?;
    }
    Ok(())
}
