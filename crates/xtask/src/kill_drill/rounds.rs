//! Killing a sidecar under load and checking its ledger. The ledger's tests run a short version of this file.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use toktally_replay::{Engine, MODEL, Request, Synthetic};
use toktally_testkit::{PATIENCE, Sidecar};

const CLIENTS: usize = 8;

pub(crate) fn run(binary: &Path, rounds: u32, longest_round: Duration) -> Result<()> {
    let engine = Engine::start()?;
    let mut sidecar = Sidecar::start(binary, &engine.url(), &[]);
    let mut answered = Vec::new();
    for round in 1..=rounds {
        let ids = load_and_kill(&mut sidecar, round, longest_round.mul_f64(fastrand::f64()));
        ensure!(ids.len() >= CLIENTS, "the sidecar answers nothing:\n{}", sidecar.log());
        answered.extend(ids);
        // Before the restart, so this is the journals as the kill left them.
        let records = check(binary, sidecar.ledger_path(), &answered).with_context(|| format!("after kill {round}"))?;
        println!("kill {round}: {} requests answered so far, {records} records", answered.len());
        engine.forget_requests();
        sidecar.restart();
    }
    sidecar.terminate();
    // So that the last check is of the database alone.
    std::fs::remove_dir_all(sidecar.ledger_path().with_extension("db.pending"))?;
    check(binary, sidecar.ledger_path(), &answered).context("after recovery")?;
    println!("{rounds} kills: none of {} answered requests is missing or doubled", answered.len());
    Ok(())
}

/// The ids of the requests whose answers arrived whole.
fn load_and_kill(sidecar: &mut Sidecar, round: u32, length: Duration) -> Vec<String> {
    let address = sidecar.addr();
    let (answered, killed) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let answers = || answered.lock().expect("no client panics");
    thread::scope(|threads| {
        for client in 0..CLIENTS {
            let killed = &killed;
            threads.spawn(move || {
                for number in (0u64..).take_while(|_| !killed.load(Ordering::Relaxed)) {
                    let id = format!("{round}-{client}-{number}");
                    if is_answered(address, &id, number % 2 == 0) {
                        answers().push(id);
                    }
                }
            });
        }
        let start = Instant::now();
        while start.elapsed() < length || (answers().len() < CLIENTS && start.elapsed() < PATIENCE) {
            thread::sleep(Duration::from_millis(1));
        }
        sidecar.kill();
        killed.store(true, Ordering::Relaxed);
    });
    std::mem::take(&mut answers())
}

/// A client has its answer with `[DONE]` or the closing brace, whether or not HTTP's own end follows.
fn is_answered(address: SocketAddr, id: &str, stream: bool) -> bool {
    let body = json!({"model": MODEL, "messages": [{"role": "user", "content": "Hi"}], "stream": stream});
    let request = Request::json("/v1/chat/completions", body.to_string()).header("x-request-id", id);
    request.send(address).is_ok_and(|answer| {
        let whole = answer.text().contains("data: [DONE]") || serde_json::from_slice::<Value>(&answer.body).is_ok();
        answer.status == 200 && whole
    })
}

/// Gives the number of records, which may include a few whose last bytes the kill held back.
fn check(binary: &Path, ledger: &Path, answered: &[String]) -> Result<usize> {
    let read = |args: &[&str]| {
        let output = Command::new(binary).args(args).arg("--ledger").arg(ledger).output()?;
        ensure!(output.status.success(), "{args:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    let mut records = HashMap::new();
    for line in read(&["export"])?.lines() {
        let record: Value = serde_json::from_str(line)?;
        let id = record["request_id"].as_str().context("a record has no request id")?.to_owned();
        let right = record["outcome"] == "completed" && record["prompt_tokens"] == Synthetic::default().prompt_tokens;
        ensure!(records.insert(id, right).is_none(), "a request is in the ledger twice: {record}");
    }
    let missing: Vec<_> = answered.iter().filter(|&id| records.get(id) != Some(&true)).collect();
    ensure!(missing.is_empty(), "{} answered requests have no right record, such as {:?}", missing.len(), missing[0]);
    let report: Value = serde_json::from_str(&read(&["report", "--format", "json"])?)?;
    ensure!(report["total"]["requests"] == records.len(), "the report differs from the {} records", records.len());
    Ok(records.len())
}
