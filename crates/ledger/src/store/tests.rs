use std::path::PathBuf;

use jiff::Timestamp;
use tempfile::TempDir;
use toktally_core::{Outcome, ReasoningSource, Record, UsageSource};

use super::rows::Inserter;
use super::*;
use crate::Error;
use crate::selection::Selection;
use crate::snapshot::{Order, Snapshot};
use crate::totals::Totals;

const NOW_US: i64 = 20_000 * DAY_US;

fn version_1() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("ledger.db");
    std::fs::write(&path, include_bytes!("../../tests/fixtures/version-1.db")).unwrap();
    (folder, path)
}

/// 600 records in no order over the five days before `NOW_US`, of which the last 88 are not rolled up.
fn five_days() -> (TempDir, PathBuf, Connection) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("ledger.db");
    let mut db = open::for_writing(&path).unwrap();
    let change = write(&mut db).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for index in 0..600 {
        let mut record = Record::default();
        record.id = index.to_string();
        record.time = moment(&mut random).to_string();
        record.model = [None, Some(String::new()), Some("m".into())][random.usize(..3)].clone();
        record.prompt_tokens = Some(if index % 100 == 0 { u64::MAX } else { random.u64(..1000) });
        record.usage_source = [UsageSource::Engine, UsageSource::Estimate][random.usize(..2)];
        record.ttft_ms = Some(random.f64() * 500.0);
        record.tpot_ms = Some(random.f64() * 50.0);
        record.audio_seconds = Some(random.f64() * 5.0);
        record.cached_tokens = Some(random.u64(..100));
        record.completion_tokens = Some(random.u64(100..200));
        record.reasoning_tokens = Some(random.u64(..100));
        record.reasoning_source = [ReasoningSource::TokenIds, ReasoningSource::Tokenizer][random.usize(..2)];
        record.outcome = [Outcome::Completed, Outcome::Aborted, Outcome::Failed][random.usize(..3)];
        Inserter::new(&change, "records").unwrap().insert(&[record]).unwrap();
        rollups::catch_up(&change, 128).unwrap();
    }
    change.commit().unwrap();
    (folder, path, db)
}

/// Often on the edge of an hour or a day, or a microsecond from it.
fn moment(random: &mut fastrand::Rng) -> Timestamp {
    let grain = [1, HOUR_US, DAY_US][random.usize(..3)];
    Timestamp::from_microsecond(NOW_US - random.i64(1..=5 * DAY_US / grain) * grain + random.i64(-1..=1)).unwrap()
}

fn assert_totals_are_those_of_the_records(path: &std::path::Path) {
    let snapshot = Snapshot::open(path).unwrap();
    let mut random = fastrand::Rng::with_seed(8);
    let mut selections = vec![Selection::default()];
    selections.extend((0..100).map(|_| {
        let (one, other) = (moment(&mut random), moment(&mut random));
        let model = random.bool().then(|| "m".to_owned());
        Selection { since: Some(one.min(other)), until: Some(one.max(other)), model, ..Selection::default() }
    }));
    for selection in selections {
        let (mut quick, mut slow) = (Totals::default(), Totals::default());
        snapshot.totals(&selection, None, |_, totals| quick.add(totals)).unwrap();
        let count = |stored: rows::Stored| -> Result<()> {
            slow.count(&stored.record);
            Ok(())
        };
        snapshot.records(&selection, Order::OldestFirst, count).unwrap();
        assert_eq!(quick, slow, "{:?} to {:?}", selection.since, selection.until);
    }
}

fn count(db: &Connection, source: &str) -> i64 {
    db.query_row(&format!("SELECT count(*) FROM {source}"), [], |row| row.get(0)).unwrap()
}

fn keep_days(db: &mut Connection, days: f64, now_us: i64) {
    while retention::delete_some(db, Duration::from_secs_f64(days * 86_400.0), now_us).unwrap() {}
}

#[test]
fn totals_over_any_range_are_those_of_its_records() {
    let (_folder, path, db) = five_days();
    assert_eq!(rollups::mark(&db).unwrap(), 512);
    assert_totals_are_those_of_the_records(&path);
}

#[test]
fn retention_takes_old_records_out_of_the_totals_too() {
    let (_folder, path, mut db) = five_days();
    let young = count(&db, &format!("records WHERE time_us >= {}", NOW_US - 5 * DAY_US / 2));
    keep_days(&mut db, 2.5, NOW_US);
    assert!((1..600).contains(&young));
    assert_eq!(count(&db, "records"), young);
    assert_totals_are_those_of_the_records(&path);
    keep_days(&mut db, 0.0, NOW_US);
    assert_eq!((count(&db, "records"), count(&db, "rollups")), (0, 0));
}

#[test]
fn retention_in_several_steps_keeps_the_totals_right_after_each() {
    let (_folder, path, mut db) = five_days();
    let same_time = |index: i64| {
        let mut record = Record::default();
        (record.id, record.time) = (format!("old-{index}"), Timestamp::UNIX_EPOCH.to_string());
        record.prompt_tokens = Some(index.cast_unsigned());
        record
    };
    let change = write(&mut db).unwrap();
    let old: Vec<_> = (0..rollups::STEP + 7).map(same_time).collect();
    assert_eq!(Inserter::new(&change, "records").unwrap().insert(&old).unwrap(), old.len());
    rollups::catch_up(&change, 128).unwrap();
    change.commit().unwrap();
    for (more, left) in [(true, 607), (false, 600)] {
        assert_eq!(retention::delete_some(&mut db, Duration::from_secs(30 * 86_400), NOW_US).unwrap(), more);
        assert_eq!(count(&db, "records"), left);
        assert_totals_are_those_of_the_records(&path);
    }
}

#[test]
fn retention_waits_for_the_slowest_sink_until_it_is_long_gone() {
    let (_folder, _, mut db) = five_days();
    for (name, shipped) in [("slow", 100), ("quick", 500)] {
        sinks::register(&db, name, NOW_US).unwrap();
        sinks::advance(&db, name, shipped, &(shipped - 1).to_string(), NOW_US).unwrap();
    }
    keep_days(&mut db, 1.0, NOW_US + 29 * DAY_US);
    assert_eq!(count(&db, "records"), 500);
    sinks::register(&db, "quick", NOW_US + 31 * DAY_US).unwrap();
    keep_days(&mut db, 1.0, NOW_US + 31 * DAY_US);
    assert_eq!(count(&db, "records"), 100);
}

#[test]
fn a_version_1_file_takes_only_the_migrations_that_it_lacks() {
    let (_folder, path) = version_1();
    let steps = [open::MIGRATIONS, &["ALTER TABLE records ADD COLUMN region TEXT"]].concat();
    let mut db = open::for_writing(&path).unwrap();
    for _ in 0..2 {
        open::migrate(&mut db, &path, &steps).unwrap();
    }
    assert_eq!(count(&db, "records WHERE region IS NULL"), 6);
    assert!(matches!(open::for_writing(&path), Err(Error::Newer { found, .. }) if found == steps.len()));
}

#[test]
fn a_migration_that_fails_changes_nothing() {
    let (_folder, path) = version_1();
    let steps = [open::MIGRATIONS, &["DELETE FROM records", "NONSENSE"]].concat();
    let mut db = open::for_writing(&path).unwrap();
    assert!(open::migrate(&mut db, &path, &steps).is_err());
    assert_eq!((count(&db, "records"), open::version(&path).unwrap()), (6, Some(open::MIGRATIONS.len())));
}
