//! `toktally demo`: the real sidecar, unconfigured, in front of a recording of real vLLM.

mod agents;
mod comparison;
mod history;
mod recording;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use toktally_ledger::query::{CacheFormat, CacheReport, Selection, Snapshot, parse_query};
use toktally_ledger::{LedgerSettings, Writer};
use toktally_replay::Engine;

use self::recording::{QUESTION, Recording};
use crate::serve::{self, Sidecar};

const ANY_PORT: &str = "127.0.0.1:0";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Stay up for curl, with a dashboard of synthetic history, until Ctrl-C
    #[arg(long)]
    serve: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let engine = Recording::embedded()?.play().context("cannot start the recording's server on 127.0.0.1")?;
    let folder =
        tempfile::Builder::new().prefix("toktally-demo-").tempdir().context("cannot create a temporary folder")?;
    let outcome = if args.serve { stay_up(&engine, folder.path()) } else { compare(&engine, folder.path()) };
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn compare(engine: &Engine, folder: &Path) -> anyhow::Result<()> {
    let records = folder.join("records.jsonl");
    let flags =
        ["--listen", ANY_PORT, "--admin-listen", "none", "--ledger", "none", "--records", &records.to_string_lossy()];
    let sidecar = start(engine, &flags)?;
    let (alone, through) = (Recording::request().send(engine.addr())?, Recording::request().send(sidecar.address)?);
    sidecar.stop();
    ensure!(through.status == 200 && through.complete, "the sidecar answered {}: {}", through.status, through.text());
    let record: toktally_core::Record =
        serde_json::from_slice(&std::fs::read(&records)?).context("the sidecar left no record")?;

    let mut out = io::stdout().lock();
    writeln!(out, "{}\nThe same streamed request goes to it twice: {QUESTION:?}\n", recording::ABOUT)?;
    writeln!(out, "{}\n", comparison::table(&alone.text(), &through.text()))?;
    writeln!(out, "The request's usage record:\n{}\n", serde_json::to_string_pretty(&record)?)?;
    writeln!(out, "`toktally cache`, on made-up agent conversations with a simulated engine:\n")?;
    let ledger = folder.join("ledger.db");
    add_agents(&ledger)?;
    let options = parse_query("by=client&top=3").map_err(anyhow::Error::msg)?;
    CacheReport::new(&Snapshot::open(&ledger)?, Selection::default(), &options)?.write(CacheFormat::Table, &mut out)?;
    writeln!(
        out,
        "\nNext: `toktally demo --serve` for curl and the dashboard, or `toktally serve --upstream URL` for your own engine."
    )?;
    Ok(())
}

fn stay_up(engine: &Engine, folder: &Path) -> anyhow::Result<()> {
    let (ledger, config) = (folder.join("ledger.db"), folder.join("toktally.toml"));
    history::write(&ledger)?;
    add_agents(&ledger)?;
    std::fs::write(&config, history::settings())?;
    let (ledger, config) = (ledger.to_string_lossy(), config.to_string_lossy());
    let flags =
        ["--ledger", &ledger, "--config", &config, "--records", "-", "--listen", ANY_PORT, "--admin-listen", ANY_PORT];
    // The usual ports if they are free, and otherwise any.
    let sidecar = start(engine, &flags[..6]).or_else(|_| start(engine, &flags))?;
    let (proxy, admin) = (sidecar.address, sidecar.admin_address.context("the admin port did not open")?);
    let body = String::from_utf8_lossy(&Recording::request().body).into_owned();
    writeln!(
        io::stdout(),
        "{}\nIt gives the same answer to every chat request.\n\n\
         Through toktally: http://{proxy}\n\
         The recording:    {}\n\
         Dashboard:        http://{admin}/ (two months of synthetic history, and your own requests)\n\n\
         curl -N http://{proxy}/v1/chat/completions -H 'content-type: application/json' -d '{body}'\n\n\
         toktally report --ledger {ledger} --config {config}\n\
         toktally cache --ledger {ledger} --model synthetic-agent --by client\n\n\
         Each request's record follows here. Ctrl-C stops the demo and deletes its ledger.",
        recording::ABOUT,
        engine.url(),
    )?;
    sidecar.run_until_signal()
}

fn add_agents(ledger: &Path) -> anyhow::Result<()> {
    let writer = Writer::open(ledger, &LedgerSettings::default(), &[])?;
    for record in agents::records()? {
        writer.append(&record);
    }
    writer.close();
    Ok(())
}

fn start(engine: &Engine, flags: &[&str]) -> anyhow::Result<Sidecar> {
    Sidecar::start(serve::Args::parse(["--upstream", &engine.url()].iter().chain(flags).copied())?)
}
