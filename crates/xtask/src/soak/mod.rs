//! A long, light load with aborts, faults and restarts mixed in. Every request must leave one record, the records
//! must add up to what the engine sent, and memory must stay flat.

pub(crate) mod engine;
pub(crate) mod operator;
mod traffic;

use std::collections::HashSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use toktally_replay::MODEL;
use toktally_testkit::{Envoy, Sidecar, memory_kib};

use self::engine::RestartableEngine;
use self::traffic::{Client, Totals};
use crate::shell::{self, Profile};
use crate::tools;

const CLIENTS: u64 = 8;
const MEMORY_SAMPLES: u32 = 100;
/// Allocators and SQLite's page cache settle slowly, so "flat" allows this much.
const ALLOWED_GROWTH_KIB: u64 = 3 * 1024;
/// Between one round of reloads, a stall and a restart, and the next.
const CALM: Duration = Duration::from_secs(10);
const RECORD_PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long)]
    host: Kind,
    #[arg(long, default_value_t = 25, value_parser = clap::value_parser!(u64).range(1..=1440))]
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

enum Host {
    Sidecar(Box<Sidecar>),
    Envoy(Envoy),
}

impl Host {
    fn start(kind: Kind, program: &Path, engine_port: u16) -> Result<Self> {
        Ok(match kind {
            Kind::Sidecar => Self::Sidecar(operator::start(program, &format!("http://127.0.0.1:{engine_port}")).into()),
            Kind::Envoy => {
                let edits = [("Qwen/Qwen3-8B", MODEL)];
                let envoy = Envoy::shipped(&tools::install("envoy")?, "envoy.yaml", program, engine_port, &edits);
                envoy.wait_for_discovery(MODEL);
                Self::Envoy(envoy)
            }
        })
    }

    fn address_and_pid(&self) -> (SocketAddr, u32) {
        match self {
            Self::Sidecar(sidecar) => (sidecar.addr(), sidecar.pid()),
            Self::Envoy(envoy) => (envoy.addr(), envoy.process.pid()),
        }
    }

    fn records(&self) -> Vec<Value> {
        match self {
            Self::Sidecar(sidecar) => sidecar.records(),
            Self::Envoy(envoy) => envoy.records(),
        }
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let program = match (&args.program, args.host) {
        (Some(program), _) => program.canonicalize().with_context(|| format!("cannot find {}", program.display()))?,
        (None, Kind::Sidecar) => shell::build_sidecar(Profile::Release)?,
        (None, Kind::Envoy) => shell::build_filter()?,
    };
    let engine = &RestartableEngine::start()?;
    let host = Host::start(args.host, &program, engine.port)?;
    let sidecar = if let Host::Sidecar(sidecar) = &host { Some(&**sidecar) } else { None };
    let length = Duration::from_secs(args.minutes * 60);
    let ((addr, pid), end) = (host.address_and_pid(), Instant::now() + length);
    println!("{CLIENTS} clients for {} min", args.minutes);

    let (mut sent, rounds, memory) = thread::scope(|scope| -> Result<_> {
        let spawn = |number| scope.spawn(move || Client::new(number, addr, sidecar.is_some()).run_until(engine, end));
        let clients: Vec<_> = (0..CLIENTS).map(spawn).collect();
        let queries = sidecar.map(|sidecar| scope.spawn(move || operator::query_until(sidecar, end)));
        let disturbances = scope.spawn(move || disturb_until(engine, sidecar, end));
        let sample = |_| {
            thread::sleep(length / MEMORY_SAMPLES);
            memory_kib(pid, "RssAnon")
        };
        let memory: Result<Vec<u64>> = (0..MEMORY_SAMPLES).map(sample).collect();
        let (mut sent, rounds) = join(disturbances)?;
        for client in clients {
            sent.add(&join(client)?);
        }
        println!("{rounds} restarts of the engine");
        if let Some(queries) = queries {
            println!("as many stalls of the disk and reloads, and {} queries", join(queries)?);
        }
        Ok((sent, rounds, memory?))
    })?;

    sent.add(&Totals::of_engine(engine.stop()));
    ensure!(sent.received == sent.for_engine, "{} requests reached the engine as {}", sent.for_engine, sent.received);
    let records = check_records(&host, &sent)?;
    if let Some(sidecar) = sidecar {
        operator::check(&program, sidecar, &records, 1 + rounds)?;
    }
    check_memory(&memory)
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread of the soak panicked"))?
}

/// Restarts the engine again and again. A sidecar's disk is stalled each time, and its price goes up by 1.
/// Gives what the stopped engines had sent, and the number of rounds.
fn disturb_until(engine: &RestartableEngine, sidecar: Option<&Sidecar>, end: Instant) -> Result<(Totals, u64)> {
    let (mut sent, mut rounds) = (Totals::default(), 0);
    // The stall must begin while there are still records to write.
    while Instant::now() + 2 * CALM < end {
        thread::sleep(CALM);
        rounds += 1;
        sent.add(&Totals::of_engine(match sidecar {
            Some(sidecar) => operator::with_stalled_disk(sidecar, || {
                operator::reload(sidecar, 1 + rounds)?;
                engine.restart()
            })??,
            None => engine.restart()?,
        }));
    }
    Ok((sent, rounds))
}

fn check_records(host: &Host, sent: &Totals) -> Result<Vec<Value>> {
    let deadline = Instant::now() + RECORD_PATIENCE;
    let mut records = Vec::new();
    while (records.len() as u64) < sent.requests() && Instant::now() < deadline {
        thread::sleep(Duration::from_secs(1));
        records = host.records();
    }
    let mut recorded = Totals::default();
    records.iter().for_each(|record| recorded.add(&Totals::of_record(record)));
    println!("sent     {sent}\nrecorded {recorded}");
    ensure!(recorded.columns == sent.columns, "the records differ from what was sent");
    for key in ["id", "request_id"] {
        let distinct: HashSet<_> = records.iter().filter_map(|record| record[key].as_str()).collect();
        ensure!(distinct.len() == records.len(), "{} records have {} values of {key}", records.len(), distinct.len());
    }
    Ok(records)
}

/// Compares the second fifth of the run with the last. In the first, queries need more and more until the ledger has a
/// whole segment. Pages of the program's file are left out, since the kernel takes them back as it pleases.
fn check_memory(samples: &[u64]) -> Result<()> {
    let fifths: Vec<u64> =
        samples.chunks(samples.len() / 5).map(|fifth| fifth.iter().sum::<u64>() / fifth.len() as u64).collect();
    println!("resident KiB of heap and stacks, the mean of each fifth of the run: {fifths:?}");
    let growth = fifths[4].saturating_sub(fifths[1]);
    ensure!(growth <= ALLOWED_GROWTH_KIB, "memory grew by {growth} KiB");
    Ok(())
}
