use std::path::Path;

use toktally_ledger::{Lag, LedgerSettings, Outbox, Writer};
use toktally_testkit::wait_until;

use crate::{record, scratch, ship, stored, writer};

fn add(path: &Path, ids: &[&str]) {
    let writer = writer(path);
    ids.iter().for_each(|id| writer.append(&record(id)));
}

#[test]
fn a_batch_comes_again_until_it_is_acknowledged() {
    let (_folder, path) = scratch();
    add(&path, &["a", "b", "c"]);
    assert_eq!(Outbox::open(&path, "sink").unwrap().next_batch(2).unwrap().entries.len(), 2);
    assert_eq!(ship(&mut Outbox::open(&path, "sink").unwrap(), 2), ["a", "b"]);
    let mut outbox = Outbox::open(&path, "sink").unwrap();
    assert_eq!(outbox.lag().unwrap().records, 1);
    assert_eq!(ship(&mut outbox, 2), ["c"]);
    assert!(ship(&mut outbox, 2).is_empty());
    assert_eq!(outbox.lag().unwrap(), Lag::default());
    assert_eq!(ship(&mut Outbox::open(&path, "another").unwrap(), 9), ["a", "b", "c"]);
}

#[test]
fn entries_are_the_records_as_appended_with_their_cost() {
    let (_folder, path) = scratch();
    add(&path, &["a"]);
    let prices = r#"{"prices": {"thinker": {"input": 1, "cached_input": 0.1, "output": 3}}}"#;
    let pricing = toktally_core::Settings::from_json(prices).unwrap().pricing().clone();
    let batch = Outbox::open(&path, "sink").unwrap().with_pricing(pricing).next_batch(1).unwrap();
    assert_eq!(batch.entries[0].record, record("a"));
    assert_eq!(batch.entries[0].cost.unwrap().to_string(), "0.00124");
}

#[test]
fn of_two_outboxes_for_one_sink_only_one_ships() {
    let (_folder, path) = scratch();
    add(&path, &["a", "b"]);
    let [mut first, mut second] = [(); 2].map(|()| Outbox::open(&path, "a/sink").unwrap());
    assert_eq!(ship(&mut first, 1), ["a"]);
    assert!(ship(&mut second, 1).is_empty());
    drop(first);
    assert_eq!(ship(&mut second, 1), ["b"]);
}

#[test]
fn retention_spares_what_a_configured_sink_has_not_shipped() {
    let (_folder, path) = scratch();
    let settings = LedgerSettings { retention: "1d".parse().unwrap() };
    let tidy = || Writer::open(&path, &settings, &["sink"]).unwrap().close();
    add(&path, &["a", "b"]);
    tidy();
    assert_eq!(stored(&path), ["a", "b"]);
    let mut outbox = Outbox::open(&path, "sink").unwrap();
    for left in [&["b"][..], &[]] {
        ship(&mut outbox, 1);
        tidy();
        assert_eq!(stored(&path), left);
    }
    add(&path, &["c"]);
    assert_eq!(ship(&mut outbox, 9), ["c"]);
}

#[test]
fn a_version_1_file_keeps_its_cursor() {
    let (_folder, path) = scratch();
    std::fs::write(&path, include_bytes!("../fixtures/version-1.db")).unwrap();
    assert_eq!(Outbox::open(&path, "clickhouse").unwrap().lag().unwrap().records, 4);
}

#[test]
fn a_ledger_that_is_moved_in_use_keeps_its_records_and_its_successor_is_shipped() {
    let (folder, path) = scratch();
    let writer = writer(&path);
    let mut outbox = Outbox::open(&path, "sink").unwrap();
    let append = |id| {
        writer.append(&record(id));
        wait_until("the record to be stored", || writer.health().lag.is_zero());
    };
    append("old");
    let away = outbox.next_batch(9).unwrap();
    let moved = folder.path().join("moved.db");
    std::fs::rename(&path, &moved).unwrap();
    append("new");
    outbox.acknowledge(&away).unwrap();
    assert_eq!(ship(&mut outbox, 9), ["new"]);
    assert_eq!(stored(&moved), ["old"]);
}
