//! The sidecar under many streams, on several cores and with large inputs.

use anyhow::Result;
use serde_json::json;

use super::client::{Call, Client};
use super::sidecar::MeasuredSidecar;

pub(super) fn open_streams(sidecar: &MeasuredSidecar, count: usize) -> Result<()> {
    sidecar.cpu_per_request(&Call::burst(), 2, 2)?;
    let (call, before) = (Call::unending(), sidecar.resident_kib()?);
    let open = |_| Client::connect(sidecar.port).and_then(|mut client| client.begin(&call, " jumps").map(|()| client));
    let streams = (0..count).map(open).collect::<Result<Vec<_>>>()?;
    let after = sidecar.resident_kib()?;
    let each = (after - before) / streams.len() as f64;
    println!("\n{count} open streams: {each:.1} KiB each, {:.0} MiB in all", after / 1024.0);
    Ok(())
}

pub(super) fn cores(sidecar: &MeasuredSidecar) -> Result<()> {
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

pub(super) fn growth(start: impl Fn() -> Result<MeasuredSidecar>) -> Result<()> {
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
            let mut turns = (0..5).map(|_| sidecar.cpu_per_request(&call, 1, 1)).collect::<Result<Vec<_>>>()?;
            turns.sort_by(f64::total_cmp);
            anyhow::Ok((turns[turns.len() / 2] / 1e3, sidecar.peak_mib()?))
        });
        let ((small_ms, small_mib), (large_ms, large_mib)) = (small?, large?);
        println!(
            "{name:<26}{small_ms:>10.2}{large_ms:>12.2}{:>8.1}{small_mib:>10.1}{large_mib:>14.1}",
            large_ms / small_ms
        );
    }
    Ok(())
}
