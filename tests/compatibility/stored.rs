//! What a release stored opens whole.

use std::collections::BTreeSet;
use std::path::Path;

use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use serde_json::Value;
use toktally_replay::Engine;
use toktally_testkit::clickhouse::ClickHouse;
use toktally_testkit::wait_until;

use crate::each_release;
use crate::hosts::{STORES, Subject, otlp_logs, otlp_receiver};

/// Ratios of the totals. Which requests a ratio divides by may be corrected; the totals may not change.
const RATIOS: [&str; 2] = ["cache_hit_rate", "reasoning_share"];

/// Where `today` lacks or changes something of `frozen`. It may have more keys, and its lists another order.
fn difference(today: &Value, frozen: &Value) -> Option<String> {
    match (today, frozen) {
        (Value::Object(today), Value::Object(frozen)) => {
            frozen.iter().filter(|(key, _)| !RATIOS.contains(&key.as_str())).find_map(|(key, frozen)| {
                let found = today.get(key).map_or(Some("is gone".into()), |today| difference(today, frozen));
                Some(format!("{key} {}", found?))
            })
        }
        (Value::Array(today), Value::Array(frozen)) if today.len() == frozen.len() => {
            let is_lost = |item: &&Value| today.iter().all(|other| difference(other, item).is_some());
            let (item, same_place) = frozen.iter().zip(today).find(|(item, _)| is_lost(item))?;
            Some(format!("has lost {item}; in its place, {}", difference(same_place, item)?))
        }
        _ => (today != frozen).then(|| format!("is {today}, and was {frozen}")),
    }
}

fn expected(subject: &Subject, store: &str) -> Value {
    serde_json::from_str(&subject.read(&format!("{store}.expected.json"))).unwrap()
}

#[track_caller]
fn assert_whole(subject: &Subject, store: &str, folder: &Path) {
    if let Some(difference) = difference(&subject.contents(folder), &expected(subject, store)) {
        panic!("{store} of {}: {difference}", subject.release.display());
    }
}

#[test]
fn a_ledger_a_records_file_and_an_access_log_give_the_records_and_totals_that_the_release_read() {
    for subject in each_release() {
        for store in STORES {
            assert_whole(&subject, store, subject.open(store).path());
        }
    }
}

#[test]
fn the_sidecar_stores_the_pending_journal_and_ships_the_rest_of_the_outbox_into_the_releases_table() {
    for subject in each_release() {
        let (folder, shipped) = (subject.open("ledger.db"), subject.read("shipped-ids.txt"));
        let records = expected(&subject, "ledger.db")["export"].take();
        let ids = records.as_array().unwrap().iter().map(|record| record["id"].as_str().unwrap().to_owned());
        let unshipped: BTreeSet<_> = ids.filter(|id| !shipped.contains(id)).collect();
        let pending = folder.path().join("ledger.db.pending").read_dir().unwrap().map(|file| file.unwrap().path());
        let journals: Vec<_> = pending.filter(|file| file.extension().is_some_and(|it| it == "jsonl")).collect();
        assert!(!journals.is_empty() && !unshipped.is_empty() && !shipped.is_empty());

        let (engine, clickhouse, receiver) = (Engine::start().unwrap(), ClickHouse::start(), otlp_receiver());
        clickhouse.query(&subject.read("clickhouse-table.sql")).unwrap();
        let ledger = folder.path().join("ledger.db");
        let mut sidecar = subject.sidecar(&engine, &ledger, &clickhouse.url(), &receiver.url()).start();
        wait_until("the rows in ClickHouse", || clickhouse.count("usage") >= unshipped.len() as u64);
        wait_until("the OTLP logs", || otlp_logs(&receiver).len() >= unshipped.len());
        assert!(sidecar.terminate().success());

        assert!(clickhouse.query("SELECT id FROM usage FINAL ORDER BY id").unwrap().lines().eq(&unshipped));
        let attributes = otlp_logs(&receiver).into_iter().flat_map(|log| log.attributes);
        let ids = attributes.filter(|it| it.key == "log.record.uid").filter_map(|it| match it.value?.value? {
            StringValue(id) => Some(id),
            _ => None,
        });
        assert_eq!(ids.collect::<BTreeSet<_>>(), unshipped);
        assert!(journals.iter().all(|journal| !journal.exists()));
        assert_whole(&subject, "ledger.db", folder.path());
    }
}

#[test]
fn the_comparison_passes_additions_and_finds_losses() {
    let differs = |today: &str| difference(&today.parse().unwrap(), &r#"[{"a":1},{"a":null}]"#.parse().unwrap());
    assert_eq!(differs(r#"[{"a":null},{"a":1,"b":2}]"#), None);
    for today in [r#"[{"a":1}]"#, r#"[{"a":1},{}]"#, r#"[{"a":2},{"a":null}]"#] {
        assert!(differs(today).is_some(), "{today}");
    }
}
