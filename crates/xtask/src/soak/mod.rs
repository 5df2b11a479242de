//! A long, light load with aborts and faults mixed in. Every request must leave one record, the records must add up
//! to what the engine sent, and memory must stay flat.

mod traffic;

use std::collections::HashSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use toktally_replay::{Engine, MODEL};
use toktally_testkit::{Envoy, Sidecar};

use self::traffic::{Client, Totals};
use crate::shell::{self, Profile};
use crate::tools;

const CLIENTS: u64 = 8;
const MEMORY_SAMPLES: u32 = 100;
/// Allocators and SQLite's page cache settle slowly, so "flat" allows this much.
const ALLOWED_GROWTH_KIB: u64 = 3 * 1024;
const RECORD_PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long)]
    host: Kind,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=1440))]
    minutes: u64,
    /// The toktally binary or the filter's module [default: a new release build]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Sidecar,
    Envoy,
}

struct Host {
    addr: SocketAddr,
    pid: u32,
    /// Owns the process.
    records: Box<dyn Fn() -> Vec<Value>>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let engine = Engine::start()?;
    engine.forget_requests();
    let host = start(&args, &engine)?;
    let length = Duration::from_secs(args.minutes * 60);
    let (addr, engine, end) = (host.addr, &engine, Instant::now() + length);
    println!("{CLIENTS} clients for {} min", args.minutes);

    let (mut sent, memory) = thread::scope(|scope| -> Result<_> {
        let spawn = |number| scope.spawn(move || Client::new(number, addr, engine).run_until(end));
        let clients: Vec<_> = (0..CLIENTS).map(spawn).collect();
        let sample = |_| {
            thread::sleep(length / MEMORY_SAMPLES);
            resident_kib(host.pid)
        };
        let memory: Result<Vec<u64>> = (0..MEMORY_SAMPLES).map(sample).collect();
        let mut sent = Totals::default();
        for client in clients {
            sent.add(&client.join().map_err(|_| anyhow!("a client panicked"))??);
        }
        Ok((sent, memory?))
    })?;

    let totals = engine.totals();
    ensure!(
        totals.requests == sent.requests(),
        "{} requests reached the engine as {}",
        sent.requests(),
        totals.requests
    );
    sent.add(&Totals::tokens(totals.prompt_tokens, totals.completion_tokens, totals.reasoning_tokens));
    check_records(&host, &sent)?;
    check_memory(&memory)
}

fn start(args: &Args, engine: &Engine) -> Result<Host> {
    let program = match (&args.program, args.host) {
        (Some(program), _) => program.canonicalize().with_context(|| format!("cannot find {}", program.display()))?,
        (None, Kind::Sidecar) => shell::build_sidecar(Profile::Release)?,
        (None, Kind::Envoy) => shell::build_filter()?,
    };
    Ok(match args.host {
        Kind::Sidecar => {
            let sidecar = Sidecar::start(program, &engine.url(), &[]);
            Host { addr: sidecar.addr(), pid: sidecar.pid(), records: Box::new(move || sidecar.records()) }
        }
        Kind::Envoy => {
            let edits = [("Qwen/Qwen3-8B", MODEL)];
            let envoy = Envoy::shipped(&tools::install("envoy")?, "envoy.yaml", &program, engine.port(), &edits);
            envoy.wait_for_discovery(MODEL);
            Host { addr: envoy.addr(), pid: envoy.process.pid(), records: Box::new(move || envoy.records()) }
        }
    })
}

fn check_records(host: &Host, sent: &Totals) -> Result<()> {
    let deadline = Instant::now() + RECORD_PATIENCE;
    let mut records = Vec::new();
    while (records.len() as u64) < sent.requests() && Instant::now() < deadline {
        thread::sleep(Duration::from_secs(1));
        records = (host.records)();
    }
    let mut recorded = Totals::default();
    records.iter().for_each(|record| recorded.add(&Totals::of_record(record)));
    println!("sent     {sent}\nrecorded {recorded}");
    ensure!(recorded == *sent, "the records differ from what was sent");
    for key in ["id", "request_id"] {
        let distinct: HashSet<_> = records.iter().filter_map(|record| record[key].as_str()).collect();
        ensure!(distinct.len() == records.len(), "{} records have {} values of {key}", records.len(), distinct.len());
    }
    Ok(())
}

/// Compares the second fifth of the run, when buffers have reached their size, with the last.
fn check_memory(samples: &[u64]) -> Result<()> {
    let fifths: Vec<u64> =
        samples.chunks(samples.len() / 5).map(|fifth| fifth.iter().sum::<u64>() / fifth.len() as u64).collect();
    println!("resident KiB, the mean of each fifth of the run: {fifths:?}");
    let growth = fifths[4].saturating_sub(fifths[1]);
    ensure!(growth <= ALLOWED_GROWTH_KIB, "memory grew by {growth} KiB");
    Ok(())
}

fn resident_kib(pid: u32) -> Result<u64> {
    let kib = shell::output(shell::command("ps").args(["-o", "rss=", "-p", &pid.to_string()]));
    kib.ok().and_then(|kib| kib.trim().parse().ok()).filter(|&kib| kib > 0).context("the host has ended")
}
