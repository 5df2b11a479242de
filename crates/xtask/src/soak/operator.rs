//! What happens to a sidecar besides its traffic: reloads, queries and a stalled disk. At the end, its budgets and its
//! ledger must agree with the records.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toktally_testkit::{Process, Sidecar, get, wait_until};

use super::traffic::{REFUSED_USER, TEAMS};
use crate::shell::{self, command};
use crate::tools;

/// Each team's budget, of cost. It is never reached.
const TEAM_LIMIT: f64 = 1e6;
const STALL: Duration = Duration::from_secs(5);
/// A report's memory grows with the sessions and traces in its range, so each covers the same length of time.
const QUERIES: [&str; 6] = [
    "/api/report?by=user,tag:team&since=1m",
    "/api/requests?limit=200",
    "/api/cache?since=1m",
    "/api/budgets",
    "/metrics",
    "/?since=1m",
];

pub(super) fn start(binary: &Path, upstream: &str) -> Sidecar {
    Sidecar::builder(binary, upstream).config(&settings(1)).start()
}

/// The cache's index is small enough to be full early in the run.
fn settings(price: u64) -> String {
    let budget =
        |team| format!("{{per = 'tag:team', names = ['team-{team}'], period = 'month', cost = {TEAM_LIMIT}}},");
    format!(
        "prices.'*' = {{input = {price}, output = {price}}}
         tags.team = ['header:x-team']
         cache = {{index_bytes = 262144, trace = true}}
         budgets = [
           {}
           {{per = 'user', period = 'month', tokens = 1_000_000_000}},
           {{per = 'user', names = ['{REFUSED_USER}'], period = 'month', tokens = 0, action = 'refuse'}},
         ]",
        (0..TEAMS).map(budget).collect::<String>()
    )
}

/// Gives the number of queries.
pub(super) fn query_until(sidecar: &Sidecar, end: Instant) -> Result<usize> {
    let mut queries = 0;
    for path in QUERIES.iter().cycle().take_while(|_| Instant::now() < end) {
        let (status, text) = get(&(sidecar.admin_url() + path)).with_context(|| format!("GET {path}"))?;
        ensure!(status == 200, "GET {path} gave {status}: {text}");
        queries += 1;
        thread::sleep(Duration::from_millis(500));
    }
    Ok(queries)
}

/// Writes a broken settings file, and then one with a new price, which the sidecar must take.
pub(super) fn reload(sidecar: &Sidecar, price: u64) -> Result<()> {
    for (text, has_failed) in [("budgets = [{".to_owned(), 1.0), (settings(price), 0.0)] {
        fs::write(sidecar.folder().join("toktally.toml"), text)?;
        wait_until("the reload", || metric(sidecar, "toktally_settings_reload_failed") == Some(has_failed));
    }
    Ok(())
}

/// Holds up the sidecar's writes to its database and its journal, with strace, while `meanwhile` runs.
pub(super) fn with_stalled_disk<T>(sidecar: &Sidecar, meanwhile: impl FnOnce() -> T) -> Result<T> {
    let calls = "write,pwrite64,fsync,fdatasync";
    let mut strace = command(tools::install("strace")?);
    strace.args(["-f", "-o", "/dev/null", "-p", &sidecar.pid().to_string()]);
    strace.args(["-e", &format!("trace={calls}"), "-e", &format!("inject={calls}:delay_enter=1000s")]);
    let journals = fs::read_dir(sidecar.folder().join("ledger.db.pending"))?.flatten().map(|file| file.path());
    for file in journals.chain(["ledger.db", "ledger.db-wal"].map(|name| sidecar.folder().join(name))) {
        strace.arg("-P").arg(file);
    }
    let mut tracer = Process::spawn(&mut strace);
    let is_stalled = || metric(sidecar, "toktally_ledger_lag_seconds") > Some(STALL.as_secs_f64());
    tracer.wait_until("the ledger to fall behind", is_stalled);
    Ok(meanwhile())
}

/// `records` are those of `--records`, and `price` is that of the last reload.
pub(super) fn check(binary: &Path, sidecar: &Sidecar, records: &[Value], price: u64) -> Result<()> {
    let export = shell::output(command(binary).args(["export", "--ledger"]).arg(sidecar.ledger_path()))?;
    let stored: Vec<Value> = export.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let tokens = |record: &Value| ["prompt_tokens", "completion_tokens"].map(|key| record[key].as_u64().unwrap_or(0));
    let summary = |all: &[Value]| all.iter().map(|it| (it["id"].to_string(), tokens(it))).collect::<BTreeSet<_>>();
    let is_same = stored.len() == records.len() && summary(&stored) == summary(records);
    ensure!(is_same, "the ledger's {} records differ from the {} that were written", stored.len(), records.len());
    let reusing = stored.iter().filter(|record| record["reusable_tokens"].as_u64() > Some(0)).count();
    ensure!(reusing > 0, "the cache model found no prompt that it had seen");

    // The metric has the sums in memory, by which requests are refused. The API would read the ledger.
    let month = |record: &Value| record["time"].as_str().map(|time| time[..7].to_owned());
    let this_month = stored.iter().map(month).max().flatten();
    for team in 0..TEAMS {
        let own = stored.iter().filter(|it| it["tags"]["team"] == format!("team-{team}") && month(it) == this_month);
        let micros = own.flat_map(tokens).sum::<u64>() * price;
        let ratio = metric(sidecar, &format!("toktally_budget_used_ratio{{budget=\"{team}\""));
        let counted = (ratio.context("the budget has no metric")? * TEAM_LIMIT * 1e6).round() as u64;
        println!("team-{team} has spent {counted} millionths by its budget, and {micros} by the ledger");
        ensure!(micros > 0 && counted == micros, "a budget differs from the ledger");
    }
    Ok(())
}

/// The value of the first series that starts with this text.
pub(crate) fn metric(sidecar: &Sidecar, start: &str) -> Option<f64> {
    let (_, page) = get(&format!("{}/metrics", sidecar.admin_url())).ok()?;
    page.lines().find(|line| line.starts_with(start))?.rsplit(' ').next()?.parse().ok()
}
