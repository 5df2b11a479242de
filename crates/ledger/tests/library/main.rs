//! The writer and the outbox, on real files.

mod fuzzing;
mod generated;
mod outbox;
mod rebuild;
mod writer;
mod zones;

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use toktally_core::Record;
use toktally_ledger::api::Api;
use toktally_ledger::dashboard::{Dashboard, Page};
use toktally_ledger::{LedgerSettings, Outbox, Writer};

fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    // Characters that mean something in SQLite's URIs.
    let path = folder.path().join("a ledger?#%.db");
    (folder, path)
}

fn record(id: impl ToString) -> Record {
    let mut record: Record =
        serde_json::from_str(include_str!("../fixtures/version-1.jsonl").lines().next().unwrap()).unwrap();
    (record.id, record.cached_source) = (id.to_string(), toktally_core::CachedSource::Engine);
    record
}

fn writer(path: &Path) -> Writer {
    Writer::open(path, &LedgerSettings::default(), &[]).unwrap()
}

/// The ids in the database, journals aside, in the order of arrival.
fn stored(path: &Path) -> Vec<String> {
    let db = rusqlite::Connection::open(path).unwrap();
    let mut query = db.prepare("SELECT id FROM records ORDER BY seq").unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Takes and acknowledges one batch.
fn ship(outbox: &mut Outbox, max: usize) -> Vec<String> {
    let batch = outbox.next_batch(max).unwrap();
    outbox.acknowledge(&batch).unwrap();
    batch.entries.into_iter().map(|entry| entry.record.id).collect()
}

fn usage_page(ledger: &Path, query: &str) -> toktally_ledger::Result<String> {
    let api = Api { ledger, settings: &Default::default(), budgets: &Default::default(), tenant: None };
    Ok(Dashboard::new(api, &Default::default()).render(Page::Usage, query)?.html)
}
