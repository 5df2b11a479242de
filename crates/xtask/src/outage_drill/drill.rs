//! The drill itself. `tests/admin` runs a short one.

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use toktally_replay::{Engine, MODEL};
use toktally_testkit::clickhouse::{ClickHouse, PASSWORD};
use toktally_testkit::{Sidecar, agent, get, wait_until};

const TABLE: &str = "toktally_usage";
const COUNTS: [&str; 3] = ["prompt_tokens", "completion_tokens", "reasoning_tokens"];
/// Between one client's requests. It keeps the load the same on any machine.
const PAUSE: Duration = Duration::from_millis(2);

/// Gives a summary if ClickHouse ends up with exactly the two ledgers' records.
///
/// The sidecars begin as `first`, and every restart is of `binary`. So if the two differ, one sidecar is upgraded with
/// a backlog and unstored journals, and the other goes on shipping to the upgraded table until the end.
pub(crate) fn run(first: &Path, binary: &Path, rounds: u32, outage: Duration) -> Result<String> {
    let engine = Engine::start()?;
    engine.forget_requests();
    let mut server = ClickHouse::start();
    let config = format!("[clickhouse]\nurl = '{}'\npassword = '{PASSWORD}'\ninterval = '200ms'\n", server.url());
    let folder = tempfile::tempdir()?;
    let installed = folder.path().join("toktally");
    symlink(first, &installed)?;
    let mut sidecars = [(); 2].map(|()| Sidecar::builder(&installed, &engine.url()).config(&config).start());
    std::fs::remove_file(&installed)?;
    symlink(binary, &installed)?;
    let clients = sidecars.each_ref().map(|sidecar| Client::start(sidecar.url()));

    let mut largest_backlog = 0;
    for round in 0..rounds {
        let before = server.count(TABLE);
        wait_until("rows to arrive", || server.count(TABLE) > before);
        let errors = sidecars.each_ref().map(|sidecar| metric(sidecar, "errors_total"));
        if round % 2 == 0 {
            server.process.kill();
        } else {
            server.process.terminate();
        }
        thread::sleep(outage);
        for (sidecar, errors) in sidecars.iter().zip(errors) {
            wait_until("the outage to show in the metrics", || metric(sidecar, "errors_total") > errors);
            largest_backlog = largest_backlog.max(metric(sidecar, "backlog_records"));
        }
        // The backlog must outlive the sidecar too.
        sidecars[0].restart();
        server.restart();
    }

    let [(answered_first, _), (answered_second, failed)] = clients.map(Client::stop);
    ensure!(failed == 0, "{failed} requests failed on the sidecar that was never killed");
    let mut records = Vec::new();
    for sidecar in &mut sidecars {
        // A stop stores the last records, and a start ends any wait between attempts.
        ensure!(sidecar.terminate().success(), "a sidecar did not stop cleanly:\n{}", sidecar.log());
        sidecar.restart();
        records.extend(export(binary, sidecar.ledger_path())?);
    }
    let recorded: HashSet<_> = records.iter().filter_map(|record| record["request_id"].as_str()).collect();
    ensure!(recorded.len() == records.len(), "{} requests have {} records", recorded.len(), records.len());
    let missing = answered_first.iter().chain(&answered_second).filter(|id| !recorded.contains(id.as_str())).count();
    ensure!(missing == 0, "{missing} answered requests have no record");
    wait_until("the backlog to reach ClickHouse", || server.count(TABLE) >= records.len() as u64);

    let totals = compare(&server, &records)?;
    Ok(format!(
        "After {rounds} outages of {outage:?}, ClickHouse has the two ledgers' {} records, each once.\n\
         Prompt, completion and reasoning tokens on both sides: {totals:?}. Largest backlog: {largest_backlog}.",
        records.len()
    ))
}

fn compare(server: &ClickHouse, records: &[Value]) -> Result<[u64; 3]> {
    let mut ids: Vec<_> = records.iter().filter_map(|record| record["id"].as_str()).collect();
    ids.sort_unstable();
    let shipped = server.query(&format!("SELECT id FROM {TABLE} FINAL ORDER BY id"))?;
    ensure!(shipped.lines().eq(ids), "the ids differ: {} rows, {} records", shipped.lines().count(), records.len());

    let totals = COUNTS.map(|field| records.iter().filter_map(|record| record[field].as_u64()).sum::<u64>());
    for (field, total) in COUNTS.into_iter().zip(totals) {
        let sum = server.query(&format!("SELECT sum({field}) FROM {TABLE} FINAL"))?;
        ensure!(total > 0 && sum.trim() == total.to_string(), "{field}: ClickHouse has {sum}, the ledgers {total}");
    }
    Ok(totals)
}

fn export(binary: &Path, ledger: &Path) -> Result<Vec<Value>> {
    let output = Command::new(binary).args(["export", "--format", "jsonl", "--ledger"]).arg(ledger).output()?;
    ensure!(output.status.success(), "export failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?)
}

fn metric(sidecar: &Sidecar, name: &str) -> u64 {
    let (_, text) = get(&format!("{}/metrics", sidecar.admin_url())).expect("the admin port does not answer");
    let series = format!("toktally_shipping_{name}{{sink=\"clickhouse\"}} ");
    let value = text.lines().find_map(|line| line.strip_prefix(&series)?.parse::<f64>().ok());
    value.unwrap_or_else(|| panic!("there is no {series}")) as u64
}

/// Sends requests until it is stopped or dropped.
struct Client {
    running: Arc<AtomicBool>,
    thread: Option<JoinHandle<(Vec<String>, u64)>>,
}

impl Client {
    fn start(url: String) -> Self {
        let running = Arc::new(AtomicBool::new(true));
        let flag = Arc::clone(&running);
        let thread = thread::spawn(move || {
            let (agent, mut answered, mut failed) = (agent(), Vec::new(), 0);
            while flag.load(Ordering::Relaxed) {
                let body =
                    format!(r#"{{"model":"{MODEL}","messages":[],"stream":{}}}"#, answered.len().is_multiple_of(2));
                let request = agent.post(format!("{url}/v1/chat/completions")).content_type("application/json");
                let id = format!("{url}/{}", answered.len() as u64 + failed);
                let request = request.header("x-request-id", &id);
                let response = request.header("authorization", format!("Bearer key-{}", answered.len() % 7)).send(body);
                let whole =
                    response.is_ok_and(|mut reply| reply.status() == 200 && reply.body_mut().read_to_vec().is_ok());
                if whole {
                    answered.push(id);
                } else {
                    failed += 1;
                }
                thread::sleep(PAUSE);
            }
            (answered, failed)
        });
        Self { running, thread: Some(thread) }
    }

    /// The ids of the requests that were answered whole, and the number of the others.
    fn stop(mut self) -> (Vec<String>, u64) {
        let thread = self.thread.take().expect("a client stops once");
        drop(self);
        thread.join().expect("a client panicked")
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.running.store(false, Ordering::Relaxed);
    }
}
