//! `cargo xtask flood`: every request has a new user, session, tag, key and prompt, and the sidecar's memory is capped.
//! Each table must stop at its limit with the outcome that the manual states, and no request may fail.

use std::path::PathBuf;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use toktally_replay::MODEL;
use toktally_testkit::{Sidecar, agent, get, memory_kib, wait_until};

use crate::shell::{self, Profile};
use crate::soak::engine::start_with_cache;
use crate::soak::operator::metric;
use crate::tools;

const CLIENTS: u64 = 4;
/// As long as a name can be.
const NAME_BYTES: usize = 256;
/// The most text of names that a report in the sidecar holds.
const REPORT_NAME_BYTES: u64 = 48 << 20;
const SETTINGS: &str = "
    prices.'*' = {input = 1, output = 4}
    tags.job = ['header:x-job']
    cache.index_bytes = 4194304
    budgets = [
      {per = 'tenant', period = 'month', tokens = 1000, action = 'refuse'},
      {per = 'tag:job', period = 'month', tokens = 1000, action = 'refuse'},
      {per = 'user', period = 'month', tokens = 1000, action = 'refuse'},
      {per = 'user', names = ['listed'], period = 'month', tokens = 1, action = 'refuse'},
    ]";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// More than any table holds
    #[arg(long, default_value_t = 240_000, value_parser = clap::value_parser!(u64).range(200_000..=700_000))]
    requests: u64,
    /// The cap on the sidecar's heap and stacks
    #[arg(long, default_value_t = 384)]
    cap_mib: u64,
    /// A built `toktally` [default: a release build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let binary = shell::given_or_built(args.binary, Profile::Release)?;
    let engine = start_with_cache(0)?;
    let cap = [tools::install("prlimit")?.into_os_string(), format!("--data={}", args.cap_mib << 20).into()];
    let sidecar = &Sidecar::builder(binary, &engine.url()).config(SETTINGS).wrapper(cap).start();
    wait_until("the cache's size", || sidecar.log().contains("modelling the prefix cache"));

    for quarter in 0..4 {
        let numbers = args.requests * quarter / 4..args.requests * (quarter + 1) / 4;
        thread::scope(|scope| {
            let share = |client| numbers.clone().filter(move |number| number % CLIENTS == client);
            let clients: Vec<_> =
                (0..CLIENTS).map(share).map(|share| scope.spawn(|| send_all(sidecar, share))).collect();
            clients.into_iter().try_for_each(|client| client.join().map_err(|_| anyhow!("a client panicked"))?)
        })
        .with_context(|| sidecar.log())?;
        println!("{:>8} requests: {} resident", numbers.end, memory(sidecar, "VmRSS")?);
        check_reports(sidecar, numbers.end).with_context(|| sidecar.log())?;
    }
    check_tables(sidecar, args.requests).with_context(|| sidecar.log())?;
    println!("Every table kept its limit. The peak, with the reports, was {}.", memory(sidecar, "VmHWM")?);
    Ok(())
}

fn send_all(sidecar: &Sidecar, numbers: impl Iterator<Item = u64>) -> Result<()> {
    let agent = agent();
    for number in numbers {
        let name = format!("{number:-<NAME_BYTES$}");
        let messages = json!([{"role": "user", "content": name}]);
        let body = json!({"model": MODEL, "messages": messages, "user": name, "cache_salt": name});
        let request = agent.post(sidecar.url() + "/v1/chat/completions").content_type("application/json");
        let request = request.header("x-session-id", &name).header("x-job", &name).header("user-agent", &name);
        let mut response = request.header("authorization", format!("Bearer {name}")).send(body.to_string())?;
        let answer = response.body_mut().read_to_string()?;
        ensure!(response.status() == 200, "request {number} got {}: {answer}", response.status());
    }
    Ok(())
}

fn check_reports(sidecar: &Sidecar, requests: u64) -> Result<()> {
    let report = |query: String| get(&format!("{}/api/report?{query}", sidecar.admin_url())).context(query);
    let is_refused = |(status, text): &(u16, String)| *status == 400 && text.contains("too many rows");
    for key in ["user", "session", "tag:job"] {
        ensure!(is_refused(&report(format!("by={key}"))?), "a report of every {key} was not refused");
        let top = report(format!("by={key}&top=20"))?;
        if requests * NAME_BYTES as u64 >= REPORT_NAME_BYTES {
            ensure!(is_refused(&top), "the top 20 by {key} were not refused");
        } else {
            let total = serde_json::from_str::<Value>(&top.1)?["total"]["requests"].take();
            ensure!(total == requests, "the top 20 by {key} add up to {total}");
        }
    }
    Ok(())
}

fn check_tables(sidecar: &Sidecar, requests: u64) -> Result<()> {
    ensure!(metric(sidecar, "toktally_budget_names_full") == Some(1.0), "the budgets do not say that they are full");
    let overflows = metric(sidecar, "toktally_label_overflows_total{label=\"tenant\"}");
    ensure!(overflows == Some((requests - 100) as f64), "{overflows:?} tenants did not get a label");
    ensure!(metric(sidecar, "toktally_ledger_dropped_records_total") == Some(0.0), "records were dropped");

    for path in ["/", "/api/cache", "/api/budgets", "/api/requests?limit=10000"] {
        let mut response = agent().get(sidecar.admin_url() + path).call().with_context(|| format!("GET {path}"))?;
        std::io::copy(&mut response.body_mut().as_reader(), &mut std::io::sink())?;
        ensure!(response.status() == 200, "GET {path} gave {}", response.status());
    }

    // A name that a budget lists still counts.
    let body = json!({"model": MODEL, "messages": [], "user": "listed"}).to_string();
    let send = || agent().post(sidecar.url() + "/v1/chat/completions").content_type("application/json").send(&body);
    let status = || anyhow::Ok(send().and_then(|mut it| it.body_mut().read_to_vec().map(|_| it.status().as_u16()))?);
    let statuses = [status()?, status()?];
    ensure!(statuses == [200, 429], "a listed user with a budget of one token got {statuses:?}");
    Ok(())
}

fn memory(sidecar: &Sidecar, field: &str) -> Result<String> {
    Ok(format!("{} MiB", memory_kib(sidecar.pid(), field)? >> 10))
}
