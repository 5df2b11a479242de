use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;
use toktally_ledger::{Health, LedgerSettings, Outbox, Writer};
use toktally_testkit::wait_until;

use crate::{record, scratch, stored, writer};

fn journals(ledger: &Path) -> PathBuf {
    ledger.with_extension("db.pending")
}

fn files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect();
    files.sort();
    files
}

#[test]
fn records_reach_the_database_by_themselves_and_leave_no_journal() {
    let (_folder, path) = scratch();
    let writer = writer(&path);
    writer.append(&record("a"));
    wait_until("the lag to end", || writer.health() == Health::default());
    assert_eq!(stored(&path), ["a"]);
    writer.append(&record("b"));
    writer.close();
    assert_eq!(stored(&path), ["a", "b"]);
    assert_eq!(files(&journals(&path)), []);
}

#[test]
fn a_record_appended_after_closing_is_stored_by_the_next_writer() {
    let (_folder, path) = scratch();
    let first = writer(&path);
    first.close();
    first.append(&record("late"));
    drop(first);
    writer(&path).close();
    assert_eq!(stored(&path), ["late"]);
}

#[test]
fn a_journal_cut_at_any_byte_gives_its_whole_records_once() {
    let (_folder, path) = scratch();
    let line = |id: &str| serde_json::to_vec(&record(id)).unwrap();
    let torn = line("törn \"\u{1}");
    let mut journal = Vec::new();
    for cut in 0..torn.len() {
        journal.extend([&line("a")[..], b"\n", &torn[..cut], b"\n"].concat());
    }
    journal.extend([&line("b")[..], b"\n", &torn[..100]].concat());
    fs::create_dir(journals(&path)).unwrap();
    fs::write(journals(&path).join("dead.jsonl"), journal).unwrap();
    writer(&path).close();
    assert_eq!(stored(&path), ["a", "b"]);
    assert_eq!(files(&journals(&path)), []);
}

#[test]
fn a_journal_with_lines_from_a_newer_version_is_kept() {
    let (_folder, path) = scratch();
    let known = serde_json::to_string(&record("a")).unwrap();
    let journal = format!("{}\n{known}\n", known.replace("\"chat\"", "\"telepathy\""));
    fs::create_dir(journals(&path)).unwrap();
    fs::write(journals(&path).join("dead.jsonl"), &journal).unwrap();
    writer(&path).close();
    assert_eq!(stored(&path), ["a"]);
    assert_eq!(files(&journals(&path)), [(journals(&path).join("dead.unread"), journal.into_bytes())]);
}

#[test]
fn a_journal_that_cannot_be_read_is_an_error_that_holds_up_no_other() {
    let (_folder, path) = scratch();
    // Nobody can read a folder as a file, whereas root could read another user's journal.
    fs::create_dir_all(journals(&path).join("0.jsonl")).unwrap();
    let writer = writer(&path);
    writer.append(&record("a"));
    wait_until("the record and the error", || stored(&path) == ["a"] && writer.health().write_errors > 0);
}

#[test]
fn writers_that_start_together_share_a_new_ledger() {
    for _ in 0..5 {
        let (_folder, path) = scratch();
        std::thread::scope(|threads| {
            for name in 0..4 {
                let path = &path;
                threads.spawn(move || {
                    let writer = writer(path);
                    (0..300).for_each(|index| writer.append(&record(format!("{name}-{index}"))));
                    writer.close();
                    assert_eq!(writer.health().write_errors, 0);
                });
            }
        });
        assert_eq!(stored(&path).len(), 1200);
    }
}

#[test]
fn a_locked_database_holds_up_no_append() {
    let (_folder, path) = scratch();
    let writer = writer(&path);
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    writer.append(&record("a"));
    wait_until("the lag to show", || writer.health().lag > Duration::from_millis(1500));
    writer.append(&record("b"));
    other.execute_batch("ROLLBACK").unwrap();
    wait_until("the records", || stored(&path) == ["a", "b"]);
}

#[test]
fn without_a_disk_records_wait_in_a_bounded_queue_and_writing_resumes() {
    let (folder, _) = scratch();
    // A file where the folder should be stops root too, which permissions would not.
    let obstacle = folder.path().join("data");
    fs::write(&obstacle, "").unwrap();
    let path = obstacle.join("ledger.db");
    let writer = writer(&path);
    (0..20_000).for_each(|id| writer.append(&record(id)));
    let Health { queued, dropped, write_errors, .. } = writer.health();
    assert_eq!(queued + dropped, 20_000);
    assert!(queued > 10_000 && dropped > 0 && write_errors >= 20_000);
    fs::remove_file(&obstacle).unwrap();
    wait_until("writing to resume", || writer.health().lag.is_zero());
    assert_eq!((stored(&path).len() as u64, writer.health().queued), (queued, 0));
}

#[test]
fn a_ledger_that_is_deleted_under_the_writer_is_begun_again() {
    let (folder, _) = scratch();
    let path = folder.path().join("data/ledger.db");
    let writer = writer(&path);
    wait_until("the folder to go", || fs::remove_dir_all(folder.path().join("data")).is_ok());
    writer.append(&record("a"));
    writer.close();
    assert_eq!(stored(&path), ["a"]);
}

#[test]
fn foreign_and_newer_files_are_refused_and_left_untouched() {
    fn sql(path: &Path, statements: &str) {
        Connection::open(path).unwrap().execute_batch(statements).unwrap();
    }
    type Make = fn(&Path);
    let cases: [(Make, &str); 6] = [
        (|path| fs::write(path, "x").unwrap(), "not a toktally ledger"),
        (|path| fs::write(path, include_str!("../fixtures/version-1.jsonl")).unwrap(), "not a toktally ledger"),
        (|path| fs::create_dir(path).unwrap(), "not a toktally ledger"),
        (|path| sql(path, "CREATE TABLE records (x)"), "not a toktally ledger"),
        (|path| sql(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (x)"), "not a toktally ledger"),
        (
            |path| {
                fs::write(path, include_bytes!("../fixtures/version-1.db")).unwrap();
                sql(path, "PRAGMA user_version = 99");
            },
            "schema version 99",
        ),
    ];
    for (make, message) in cases {
        let (folder, path) = scratch();
        make(&path);
        let before = files(folder.path());
        for error in [
            Writer::open(&path, &LedgerSettings::default(), &[]).err(),
            Outbox::open(&path, "sink").err(),
            crate::usage_page(&path, "").err(),
        ] {
            assert!(error.as_ref().is_some_and(|error| error.to_string().contains(message)), "{error:?}");
        }
        assert!(files(folder.path()) == before);
    }
}
