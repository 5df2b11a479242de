//! The sidecar under many streams, on several cores and with large inputs, and its added delay.

use anyhow::Result;
use serde_json::json;

use super::client::{Call, Client};
use super::median;
use super::proxies::Proxy;

const FIRST_EVENT: &str = "data:";

pub(super) fn open_streams(sidecar: &Proxy, count: usize) -> Result<()> {
    sidecar.cpu_per_request(&Call::burst(), 2, 2)?;
    let (call, before) = (Call::unending(), sidecar.resident_kib()?);
    let open = |_| sidecar.connect().and_then(|mut client| client.begin(&call, " jumps").map(|_| client));
    let streams = (0..count).map(open).collect::<Result<Vec<_>>>()?;
    let after = sidecar.resident_kib()?;
    let each = (after - before) / streams.len() as f64;
    println!("\n{count} open streams: {each:.1} KiB each, {:.0} MiB in all", after / 1024.0);
    Ok(())
}

pub(super) fn first_token(sidecar: &Proxy, engine: u16) -> Result<()> {
    let call = Call::synthetic(true, 4, json!({"first_token_ms": 2, "gap_ms": 1, "prompt_tokens": 18}));
    let nginx = Proxy::nginx(engine)?;
    let mut clients = [Client::connect(engine, false)?, sidecar.connect()?, nginx.connect()?];
    let mut microseconds = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..1000 {
        for (client, times) in clients.iter_mut().zip(&mut microseconds) {
            times.push(client.begin(&call, FIRST_EVENT)?.as_secs_f64() * 1e6);
            client.finish(&call)?;
        }
    }
    let [direct, ours, theirs] = microseconds.map(median);
    let (ours, theirs) = (ours - direct, theirs - direct);
    println!(
        "\nMedian time to first token: {direct:.0} us direct. The sidecar adds {ours:.0} us, and nginx {theirs:.0} us"
    );
    Ok(())
}

/// The ledger stores its records once a second, so a short turn leaves most of that work outside the measurement.
pub(super) fn sustained(sidecar: &Proxy, engine: u16, rounds: usize) -> Result<()> {
    const REQUESTS: usize = 30_000;
    let (call, nginx) = (Call::synthetic(false, 128, json!({})), Proxy::nginx(engine)?);
    let turn = |_| Ok([sidecar.cpu_per_request(&call, 1, REQUESTS)?, nginx.cpu_per_request(&call, 1, REQUESTS)?]);
    let turns = (0..rounds).map(turn).collect::<Result<Vec<_>>>()?;
    let [ours, theirs] = [0, 1].map(|proxy| median(turns.iter().map(|turn| turn[proxy])));
    let ratio = ours / theirs;
    println!("\n{REQUESTS} whole requests in a row: the sidecar {ours:.0} us each, nginx {theirs:.0} us, {ratio:.2}x");
    Ok(())
}

pub(super) fn cores(sidecar: &Proxy) -> Result<()> {
    sidecar.cpu_per_request(&Call::burst(), 8, 50)?;
    let threads = sidecar.threads()?;
    let total: f64 = threads.iter().map(|(_, time)| time).sum();
    println!(
        "\nShare of the sidecar's CPU time under 8 clients' bursts, on {} cores",
        std::thread::available_parallelism()?
    );
    for (name, time) in threads {
        println!("{name:<12}{:>4.0}%", time / total * 100.0);
    }
    Ok(())
}

pub(super) fn growth(start: impl Fn() -> Result<Proxy>) -> Result<()> {
    type Scaled = fn(u64) -> Call;
    let inputs: [(&str, Scaled); 4] = [
        ("Prompt of 20,480 tokens", |times| Call::synthetic(true, 8, json!({"prompt_tokens": 20_480 * times}))),
        ("Stream of 10,000 events", |times| Call::synthetic(true, 10_000 * times, json!({"events_per_write": 16}))),
        ("Request of 5 MB", |times| Call::large(5 * times as usize, 0)),
        ("Reply of 5 MB", |times| Call::large(0, 5 * times as usize)),
    ];
    println!("\n{:<26}{:>10}{:>12}{:>8}{:>10}{:>14}", "The sidecar", "CPU ms", "at x10", "Ratio", "Peak MiB", "at x10");
    for (name, input) in inputs {
        let [small, large] = [1, 10].map(|times| {
            // A new process for each, since a peak never falls.
            let (sidecar, call) = (start()?, input(times));
            let turns = (0..5).map(|_| sidecar.cpu_per_request(&call, 1, 1)).collect::<Result<Vec<_>>>()?;
            anyhow::Ok((median(turns) / 1e3, sidecar.peak_mib()?))
        });
        let ((small_ms, small_mib), (large_ms, large_mib)) = (small?, large?);
        println!(
            "{name:<26}{small_ms:>10.2}{large_ms:>12.2}{:>8.1}{small_mib:>10.1}{large_mib:>14.1}",
            large_ms / small_ms
        );
    }
    Ok(())
}
