//! `cargo xtask bench`: what the sidecar and the filter cost beside their peers. Linux only.
//!
//! Every proxy gets the same traffic, in turns, so only ratios within one run mean anything.

mod chart;
mod client;
mod cost;
mod engine;
mod hot_code;
mod proxies;
mod scale;

use std::path::PathBuf;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use toktally_testkit::workspace_root;

use self::engine::EngineProcess;
use self::proxies::Proxy;
use crate::shell::{self, Profile};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure; by default, everything
    parts: Vec<Part>,
    /// Another proxy. In its command, {port} and {engine} stand for its port and the engine's
    #[arg(long, num_args = 2, value_names = ["NAME", "COMMAND"])]
    peer: Vec<String>,
    /// Turns that each proxy gets; the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Divides the traffic of `cost`, for a slow peer
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=20))]
    lighten: u16,
    /// How many streams `streams` opens
    #[arg(long, default_value_t = 8000, value_parser = clap::value_parser!(u16).range(1..))]
    streams: u16,
    /// Also write the chart of `cost` to docs/performance.svg
    #[arg(long)]
    chart: bool,
    /// Measure nothing, and write crates/sidecar/hot-code.ld from a profile of the sidecar
    #[arg(long, exclusive = true)]
    hot_code: bool,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "FILE")]
    sidecar: Option<PathBuf>,
    /// Measure this module instead of building one
    #[arg(long, value_name = "FILE")]
    filter: Option<PathBuf>,
    #[arg(long, hide = true)]
    be_the_engine_on: Option<u16>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// CPU time and peak memory of each proxy
    Cost,
    /// The sidecar's memory for each open stream
    Streams,
    /// What the sidecar adds to the time to first token
    Latency,
    /// The sidecar's CPU time over many seconds, which takes in all of the ledger's background work
    Sustained,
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
    if let Some(port) = args.be_the_engine_on {
        return engine::serve(port);
    }
    if args.hot_code {
        let engine = EngineProcess::start()?;
        return hot_code::write(engine.port);
    }
    let wanted = |part| args.parts.is_empty() || args.parts.contains(&part);
    if args.parts != [Part::Core] {
        let built = args.sidecar.clone().map_or_else(|| shell::build_sidecar(Profile::Release), Ok)?.canonicalize()?;
        let engine = EngineProcess::start()?;
        let sidecar = || Proxy::sidecar(&built, engine.port);
        if wanted(Part::Cost) {
            compare(&args, sidecar()?, engine.port)?;
        }
        if wanted(Part::Streams) {
            scale::open_streams(&sidecar()?, args.streams.into())?;
        }
        if wanted(Part::Latency) {
            scale::first_token(&sidecar()?, engine.port)?;
        }
        if wanted(Part::Sustained) {
            scale::sustained(&sidecar()?, engine.port, args.rounds.into())?;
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

fn compare(args: &Args, sidecar: Proxy, engine: u16) -> Result<()> {
    let module = args.filter.clone().map_or_else(shell::build_filter, Ok)?.canonicalize()?;
    let mut proxies = vec![Proxy::nginx(engine)?, sidecar];
    proxies.extend(Proxy::envoys(&module, engine)?);
    for [name, command] in args.peer.as_chunks().0 {
        proxies.push(Proxy::peer(name, command, engine)?);
    }
    let costs = cost::measure(&proxies, args.rounds.into(), args.lighten.into())?;
    cost::print(&costs);
    if args.chart {
        chart::write(&workspace_root().join("docs/performance.svg"), &costs)?;
    }
    Ok(())
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
