//! Shipping to a real ClickHouse server.

use std::time::Duration;

use toktally_replay::{Engine, MODEL, Script};
use toktally_testkit::clickhouse::{ClickHouse, PASSWORD};
use toktally_testkit::{Sidecar, wait_until};

use crate::BINARY;
use crate::scene::{Scene, chat, old_record};
use crate::sql::{first_table, read};

const ERRORS: &str = "toktally_shipping_errors_total";
const SENT: &str = "toktally_shipping_sent_records_total";
const MISSING: &str = "toktally_shipping_missing_columns";

fn shipping_to(server: &ClickHouse, rest: &str) -> Scene {
    Scene::start(&format!(
        "[clickhouse]\nurl = '{}'\npassword = '{PASSWORD}'\ninterval = '100ms'\n{rest}",
        server.url()
    ))
}

fn record_with_user(number: usize) -> serde_json::Value {
    let mut record = old_record(number);
    record["user"] = "analyst@example.com".into();
    record
}

fn sorted_columns(server: &ClickHouse, table: &str) -> String {
    server.query(&format!("SELECT name, type FROM system.columns WHERE table = '{table}' ORDER BY name")).unwrap()
}

#[test]
fn an_outage_under_load_loses_and_doubles_nothing() {
    println!("{}", crate::drill::run(BINARY.as_ref(), BINARY.as_ref(), 2, Duration::from_secs(1)).unwrap());
}

#[test]
fn a_backlog_of_several_batches_arrives_with_odd_names_and_exact_costs() {
    let server = ClickHouse::start();
    server.query("CREATE DATABASE `my-db`").unwrap();
    let config = format!(
        "prices.{MODEL} = {{input = '0.1', output = '0.7'}}
         clickhouse = {{url = '{}/', table = 'my-db.usage', interval = '100ms'}}",
        server.url()
    );
    let engine = Engine::start().unwrap();
    let builder = Sidecar::builder(BINARY, &engine.url()).config(&config);
    let scene = Scene { sidecar: builder.env("TOKTALLY_CLICKHOUSE_PASSWORD", PASSWORD).start(), engine };
    scene.import((0..25_000).map(old_record));
    let odd = "'); DROP TABLE x --\"\\\n模型";
    scene.send(&chat(odd, true));

    assert_eq!(scene.wait_for_sum(SENT, &[], 25_001.0), 25_001.0);
    let sums = server.query("SELECT count(), sum(cost), max(started) FROM `my-db`.usage WHERE stream = 0").unwrap();
    assert_eq!(sums, "25000\t0.037500000000000000\t2024-02-29 23:59:59\n");
    let row = server.query("SELECT model FROM `my-db`.usage WHERE stream = 1 FORMAT JSONEachRow").unwrap();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&row).unwrap()["model"], odd);
    wait_until("no backlog", || scene.sum("toktally_shipping_backlog_records", &[]) == 0.0);
}

#[test]
fn a_refusal_is_explained_without_the_password_and_loses_nothing() {
    let server = ClickHouse::start();
    let config = |rest: &str| format!("[clickhouse]\nurl = '{}'\ninterval = '100ms'\n{rest}", server.url());
    let mut scene = Scene::start(&config("password = 'not-the-one'"));
    scene.chat(3);
    wait_until("the reason in the log", || scene.sidecar.log().contains("Wrong password"));
    assert!(!scene.sidecar.log().contains("not-the-one"));

    let file = scene.sidecar.folder().join("toktally.toml");
    std::fs::write(&file, config(&format!("password = '{PASSWORD}'\ncreate_table = false"))).unwrap();
    scene.sidecar.restart();
    wait_until("the reason in the log", || scene.sidecar.log().contains("toktally_usage doesn't exist"));
    server.query(&read("table.sql")).unwrap();
    wait_until("the records", || server.count("toktally_usage") == 3);
}

#[test]
fn the_first_releases_table_gets_its_new_columns_and_keeps_its_rows() {
    let server = ClickHouse::start();
    server.query(&first_table()).unwrap();
    server.query(&format!("INSERT INTO toktally_usage FORMAT JSONEachRow {}", old_record(0))).unwrap();
    let scene = shipping_to(&server, "");
    scene.import([record_with_user(1)]);
    scene.wait_for_sum(SENT, &[], 1.0);

    let rows = server.query("SELECT id, user, completion_tokens FROM toktally_usage ORDER BY id").unwrap();
    assert_eq!(rows, "old-0\t\\N\t2\nold-1\tanalyst@example.com\t2\n");
    server.query(&read("table.sql").replace("toktally_usage", "fresh")).unwrap();
    assert_eq!(sorted_columns(&server, "toktally_usage"), sorted_columns(&server, "fresh"));
    assert_eq!((scene.sum(MISSING, &[]), scene.sum(ERRORS, &[])), (0.0, 0.0));
}

#[test]
fn a_table_that_we_may_not_alter_gets_its_rows_and_is_reported_until_it_is_upgraded() {
    let server = ClickHouse::start();
    server.query(&first_table()).unwrap();
    let scene = shipping_to(&server, "create_table = false");
    scene.import([record_with_user(0)]);
    let added = read("upgrade.sql").matches("ADD COLUMN").count() as f64;
    assert_eq!(scene.wait_for_sum(MISSING, &[], 1.0), added);
    assert_eq!(server.count("toktally_usage"), 1);
    wait_until("the statement in the log", || scene.sidecar.log().contains("ADD COLUMN user Nullable(String)"));

    server.query(&read("upgrade.sql")).unwrap();
    scene.import([record_with_user(1)]);
    wait_until("no missing column", || scene.sum(MISSING, &[]) == 0.0);
    assert_eq!(server.query("SELECT user FROM toktally_usage ORDER BY id").unwrap(), "\\N\nanalyst@example.com\n");
}

#[test]
fn a_table_that_passes_rows_on_is_not_altered() {
    let server = ClickHouse::start();
    server.query(&first_table()).unwrap();
    let buffer = "Buffer(default, toktally_usage, 1, 1, 1, 1, 1, 1, 1)";
    server.query(&format!("CREATE TABLE front AS toktally_usage ENGINE = {buffer}")).unwrap();
    let scene = shipping_to(&server, "table = 'front'");
    scene.import([record_with_user(0)]);
    scene.wait_for_sum(MISSING, &[], 1.0);
    assert_eq!(sorted_columns(&server, "front"), sorted_columns(&server, "toktally_usage"));
}

#[test]
fn a_row_that_the_table_always_refuses_does_not_block_the_rest() {
    let server = ClickHouse::start();
    server
        .query(
            &read("table.sql").replace("    v UInt32", "    guard UInt8 MATERIALIZED throwIf(id = 'old-7'), v UInt32"),
        )
        .unwrap();
    let scene = shipping_to(&server, "");
    scene.import((0..40).map(old_record));
    scene.wait_for_sum(SENT, &[], 39.0);
    assert_eq!(server.query("SELECT count(), countIf(id = 'old-7') FROM toktally_usage").unwrap(), "39\t0\n");
    assert_eq!(scene.sum("toktally_shipping_rejected_records_total", &[]), 1.0);
    wait_until("the record's id in the log", || scene.sidecar.log().contains("old-7"));
}

#[test]
fn a_stop_ships_what_is_left() {
    let server = ClickHouse::start();
    let config = format!("clickhouse = {{url = '{}', password = '{PASSWORD}', interval = '1h'}}", server.url());
    let mut scene = Scene::start(&config);
    scene.chat(3);
    assert!(scene.sidecar.terminate().success());
    wait_until("the records", || server.count("toktally_usage") == 3);
}

#[test]
fn a_welcome_page_or_a_redirect_is_no_acknowledgement() {
    let other = Engine::start().unwrap();
    other.enqueue(Script::new(302).header("location", "/health"));
    other.always(Script::new(200).header("content-type", "text/html").write("<h1>Welcome</h1>"));
    let scene = Scene::start(&format!(
        "clickhouse = {{url = '{0}', interval = '100ms'}}\notlp = {{url = '{0}', interval = '100ms'}}
         otlp_traces = {{url = '{0}', interval = '100ms'}}",
        other.url()
    ));
    scene.chat(1);
    for sink in [r#"sink="clickhouse""#, r#"sink="otlp""#, r#"sink="otlp_traces""#] {
        scene.wait_for_sum(ERRORS, &[sink], 2.0);
        assert_eq!(scene.sum("toktally_shipping_backlog_records", &[sink]), 1.0);
        assert!(scene.sum("toktally_shipping_lag_seconds", &[sink]) > 0.0);
    }
    assert_eq!(scene.sum(SENT, &[]), 0.0);
}
