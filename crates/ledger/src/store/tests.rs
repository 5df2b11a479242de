use std::path::PathBuf;

use tempfile::TempDir;

use super::open;
use crate::Error;

fn version_1() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("ledger.db");
    std::fs::write(&path, include_bytes!("../../tests/fixtures/version-1.db")).unwrap();
    (folder, path)
}

fn count(db: &rusqlite::Connection, source: &str) -> i64 {
    db.query_row(&format!("SELECT count(*) FROM {source}"), [], |row| row.get(0)).unwrap()
}

#[test]
fn a_version_1_file_takes_only_the_migrations_that_it_lacks() {
    let (_folder, path) = version_1();
    let steps = [open::MIGRATIONS, &["ALTER TABLE records ADD COLUMN region TEXT"]].concat();
    let mut db = open::for_writing(&path).unwrap();
    for _ in 0..2 {
        open::migrate(&mut db, &path, &steps).unwrap();
    }
    assert_eq!(count(&db, "records WHERE region IS NULL AND user IS NULL"), 6);
    assert!(matches!(open::for_writing(&path), Err(Error::Newer { found, .. }) if found == steps.len()));
}

#[test]
fn a_migration_that_fails_changes_nothing() {
    let (_folder, path) = version_1();
    let steps = [open::MIGRATIONS, &["DELETE FROM records", "NONSENSE"]].concat();
    let mut db = rusqlite::Connection::open(&path).unwrap();
    assert!(open::migrate(&mut db, &path, &steps).is_err());
    assert_eq!((count(&db, "records"), count(&db, "rolled_up"), open::version(&path).unwrap()), (6, 1, Some(1)));
}

#[test]
fn a_field_that_the_record_gains_gets_its_column() {
    let (_folder, path) = version_1();
    open::for_writing(&path).unwrap().execute_batch("ALTER TABLE records DROP COLUMN trace_id").unwrap();
    assert_eq!(count(&open::for_writing(&path).unwrap(), "records WHERE trace_id IS NULL"), 6);
}
