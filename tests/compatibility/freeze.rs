//! Has a release's own programs write its folder of `releases/`. A complete folder is never edited.
//!
//! 1. Make a folder named for the release's commit. Copy `settings.toml`, `envoy.yaml`, `program.rs` and `program.mts`
//!    from the last release, and add each new key and public item to them.
//! 2. Name its `program.rs` in `main.rs`. Give a new route, command or metric a line in `names.rs` or `traffic.rs`.
//! 3. Run this. It writes the names that the release offers, and a ledger, records and logs with their expected totals.
//!
//! ```sh
//! cargo run --example freeze -- tests/compatibility/releases/COMMIT \
//!   target/release/toktally target/wasm32-wasip1/release/toktally_filter.wasm
//! ```

mod hosts;
mod names;
mod traffic;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser;
use hosts::{STORES, Subject, broken_sink, otlp_logs, otlp_receiver};
use serde_json::Value;
use toktally_replay::Engine;
use toktally_testkit::clickhouse::ClickHouse;
use toktally_testkit::wait_until;

#[derive(Parser)]
struct Args {
    /// The release's folder, which has its settings.toml and envoy.yaml
    release: PathBuf,
    /// The released toktally binary
    binary: PathBuf,
    /// The released filter's module
    module: PathBuf,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let subject = Subject { binary: args.binary.canonicalize()?, release: args.release.canonicalize()? };
    let module = args.module.canonicalize()?;
    anyhow::ensure!(!subject.release.join("ledger.db").exists(), "that release is frozen already");
    let write = |name: &str, text: String| fs::write(subject.release.join(name), text);

    let keys = names::settings(&subject);
    let settings: Value = toml::from_str(&subject.read("settings.toml"))?;
    let unused: Vec<_> = keys.iter().filter(|key| !has_key(&settings, key)).collect();
    anyhow::ensure!(unused.is_empty(), "settings.toml must use every key; add {unused:?}");

    write_ledger(&subject)?;
    write_access_log(&subject, &module)?;
    for store in STORES {
        write(&format!("{store}.expected.json"), format!("{}\n", subject.contents(subject.open(store).path())))?;
    }
    for (file, names) in [
        ("command-line.names", names::command_line(&subject)),
        ("settings.names", keys),
        ("sidecar.names", names::sidecar(&subject)),
        ("filter.names", names::filter(&subject, &module)),
        ("outputs.names", names::outputs(&subject)),
    ] {
        write(file, names.into_iter().map(|name| name + "\n").collect())?;
    }
    Ok(())
}

/// Whether `table` has a dotted path, in which `*` is any key.
fn has_key(table: &Value, path: &str) -> bool {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    let mut members = table.as_object().into_iter().flatten();
    members.any(|(key, member)| (first == "*" || key == first) && (rest.is_empty() || has_key(member, rest)))
}

/// Three runs of the sidecar leave records that are shipped, records that are only stored, and records in a journal.
fn write_ledger(subject: &Subject) -> anyhow::Result<()> {
    let (engine, ledger) = (Engine::start()?, subject.release.join("ledger.db"));
    let (clickhouse, receiver, broken) = (ClickHouse::start(), otlp_receiver(), broken_sink());

    let mut sidecar = subject.sidecar(&engine, &ledger, &clickhouse.url(), &receiver.url()).start();
    let count = traffic::send(&engine, sidecar.addr());
    wait_until("shipping", || clickhouse.count("usage") == count as u64 && otlp_logs(&receiver).len() == count);
    anyhow::ensure!(sidecar.terminate().success());
    fs::copy(sidecar.records_path(), subject.release.join("records.jsonl"))?;
    fs::write(subject.release.join("shipped-ids.txt"), clickhouse.query("SELECT id FROM usage ORDER BY id")?)?;
    let table = clickhouse.query("SHOW CREATE TABLE usage FORMAT TabSeparatedRaw")?;
    fs::write(subject.release.join("clickhouse-table.sql"), table)?;

    let mut sidecar = subject.sidecar(&engine, &ledger, &broken.url(), &broken.url()).start();
    traffic::send(&engine, sidecar.addr());
    sidecar.wait_for_records(count);
    anyhow::ensure!(sidecar.terminate().success());

    // The sidecar empties its journal every second, so a kill can come just too late.
    while !has_journal(&subject.release.join("ledger.db.pending"))? {
        sidecar.restart();
        traffic::send(&engine, sidecar.addr());
        sidecar.kill();
    }
    // SQLite makes this index of the write-ahead log anew after a crash.
    Ok(fs::remove_file(subject.release.join("ledger.db-shm"))?)
}

fn has_journal(folder: &Path) -> std::io::Result<bool> {
    Ok(folder.read_dir()?.flatten().any(|file| file.metadata().is_ok_and(|metadata| metadata.len() > 0)))
}

fn write_access_log(subject: &Subject, module: &Path) -> anyhow::Result<()> {
    let engine = Engine::start()?;
    let envoy = subject.envoy(module, &engine);
    // A route that is not metered leaves a line without a record.
    toktally_replay::Request::get("/v1/models").send(envoy.addr())?;
    let count = traffic::send(&engine, envoy.addr());
    wait_until("the access log", || envoy.records().len() == count);
    fs::copy(envoy.access_log_path(), subject.release.join("access.jsonl"))?;
    Ok(())
}
