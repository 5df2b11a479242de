//! Shipping to a real ClickHouse server.

use std::time::Duration;

use toktally_replay::{Engine, MODEL, Script};
use toktally_testkit::clickhouse::{ClickHouse, PASSWORD};
use toktally_testkit::{Sidecar, wait_until};

use crate::BINARY;
use crate::scene::{Scene, chat, old_record};

const ERRORS: &str = "toktally_shipping_errors_total";
const SENT: &str = "toktally_shipping_sent_records_total";

#[test]
fn an_outage_under_load_loses_and_doubles_nothing() {
    println!("{}", crate::drill::run(BINARY.as_ref(), 2, Duration::from_secs(1)).unwrap());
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
    server.query(&crate::sql::read("table.sql")).unwrap();
    wait_until("the records", || server.count("toktally_usage") == 3);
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
        "clickhouse = {{url = '{0}', interval = '100ms'}}\notlp = {{url = '{0}', interval = '100ms'}}",
        other.url()
    ));
    scene.chat(1);
    for sink in [r#"sink="clickhouse""#, r#"sink="otlp""#] {
        scene.wait_for_sum(ERRORS, &[sink], 2.0);
        assert_eq!(scene.sum("toktally_shipping_backlog_records", &[sink]), 1.0);
        assert!(scene.sum("toktally_shipping_lag_seconds", &[sink]) > 0.0);
    }
    assert_eq!(scene.sum(SENT, &[]), 0.0);
}
