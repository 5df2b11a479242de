//! From version 1 of the ledger to the present one.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rusqlite::Connection;
use serde_json::Value;
use toktally_replay::Engine;
use toktally_testkit::{Sidecar, wait_until};

use crate::scenario::{BINARY, Folder, PRICES, address, chat};

const SEGMENTS: i64 = 5;

/// A file of version 1 with the sample's six records 7,000 times over, and its report.
fn large_version_1() -> (Folder, Value) {
    let folder = Folder::with_sample();
    folder.write("s", PRICES);
    let copy = "CREATE TEMP TABLE copies AS SELECT records.*, n FROM records, \
                (WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 6999) SELECT n FROM c); \
                UPDATE copies SET seq = NULL, id = id || n; ALTER TABLE copies DROP COLUMN n; \
                INSERT INTO records SELECT * FROM copies";
    Connection::open(folder.ledger()).unwrap().execute_batch(copy).unwrap();
    let report = report(&folder);
    assert_eq!((&report["total"]["requests"], &report["total"]["cost"]), (&42_000.into(), &"140.98".into()));
    assert_eq!(number(&folder, "PRAGMA user_version"), 1, "a report changes nothing");
    (folder, report)
}

fn report(folder: &Folder) -> Value {
    folder.report("--config s --by tenant,day --until 2026-04")
}

fn number(folder: &Folder, query: &str) -> i64 {
    Connection::open(folder.ledger()).unwrap().query_row(query, [], |row| row.get(0)).unwrap_or(0)
}

fn built(folder: &Folder) -> i64 {
    number(folder, "SELECT segments FROM indexed")
}

#[test]
fn a_migration_shows_progress_and_goes_on_after_a_full_disk_and_a_kill() {
    let (folder, before) = large_version_1();
    // With the signal ignored, a write past the size limit fails as on a full disk. The log fills after a segment or two.
    let mut full = Command::new("sh");
    full.args(["-c", "trap '' XFSZ; exec prlimit --fsize=700000 \"$0\" migrate --ledger \"$1\"", BINARY]);
    let full = full.arg(folder.ledger()).output().unwrap();
    assert!(String::from_utf8_lossy(&full.stderr).contains("no record is lost"), "{full:?}");
    assert!(!full.status.success() && built(&folder) < SEGMENTS - 2);
    assert_eq!(report(&folder), before);

    let mut killed = folder.command("migrate").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let progress = BufReader::new(killed.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert!(progress.starts_with("indexing records: 8,192 of "), "{progress}");
    assert_eq!(report(&folder), before);

    folder.ok("migrate");
    assert_eq!((number(&folder, "PRAGMA user_version"), built(&folder), report(&folder)), (2, SEGMENTS, before));
}

#[test]
fn a_sidecar_serves_while_it_migrates() {
    let ((folder, before), engine) = (large_version_1(), Engine::start().unwrap());
    // While this lock is held the migration cannot even begin.
    let other = Connection::open(folder.ledger()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let sidecar = Sidecar::start(BINARY, &engine.url(), &["--ledger", folder.ledger().to_str().unwrap()]);
    assert_eq!(chat("Hi", true).send(address(&sidecar)).unwrap().status, 200);
    assert!(!sidecar.log().contains("locked"), "the start waited for the database: {}", sidecar.log());
    assert_eq!(folder.export("--since 2026-04").len(), 1);
    drop(other);
    wait_until("the index", || built(&folder) == SEGMENTS && sidecar.log().contains("the ledger's index is complete"));
    assert!(sidecar.log().contains("indexing the ledger"));
    assert_eq!((report(&folder), folder.export("--since 2026-04").len()), (before, 1));
}
