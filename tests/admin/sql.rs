//! The table and the example queries, on Debian's old server and on a current engine.

use std::fs;
use std::io::Read;
use std::process::Command;

use serde_json::{Value, json};
use toktally_replay::{End, Engine, MODEL, Script, Synthetic};
use toktally_testkit::clickhouse::ClickHouse;
use toktally_testkit::{tool, workspace_root};

use crate::BINARY;
use crate::scene::{Scene, chat};

const QUERIES: [&str; 4] =
    ["cost-by-user.sql", "latency-by-model.sql", "tokens-by-tenant.sql", "unfinished-by-day.sql"];
const SAMPLE: &str = include_str!("../../crates/ledger/tests/fixtures/version-1.jsonl");

pub(crate) fn read(name: &str) -> String {
    fs::read_to_string(workspace_root().join("deploy/clickhouse").join(name)).unwrap()
}

/// The statement with which the first release made its table.
pub(crate) fn first_table() -> String {
    include_str!("../compatibility/releases/b3977e1/clickhouse-table.sql").replace("default.usage", "toktally_usage")
}

/// The table, the rows that a sidecar really sends inserted twice, and the queries.
fn statements() -> Vec<String> {
    let sink = Engine::start().unwrap();
    sink.always(Script::new(200));
    let scene = Scene::start(&format!(
        "tenant.header = 'x-tenant'
         prices.{MODEL} = {{input = '0.1', output = '0.7'}}
         clickhouse = {{url = '{}', interval = '100ms'}}",
        sink.url()
    ));
    scene.engine.enqueue(Synthetic { stop_after: Some(3), end: End::Cut, ..Default::default() });
    for stream in [true, true, false] {
        scene.send(&chat(MODEL, stream).header("x-tenant", "acme").header("x-forwarded-email", "a@example.com"));
    }
    scene.wait_for_sum("toktally_shipping_sent_records_total", &[], 3.0);

    let mut insert = "INSERT INTO toktally_usage FORMAT JSONEachRow\n".to_owned();
    for received in sink.requests().iter().filter(|received| received.header("content-type") != Some("text/plain")) {
        flate2::read::GzDecoder::new(&received.body[..]).read_to_string(&mut insert).unwrap();
    }
    assert_eq!(fs::read_dir(workspace_root().join("deploy/clickhouse/queries")).unwrap().count(), QUERIES.len());
    let queries = QUERIES.map(|name| read(&format!("queries/{name}")) + "FORMAT JSONEachRow");
    // With merges stopped, only FINAL can hide the second copy.
    [read("table.sql"), "SYSTEM STOP MERGES".into(), insert.clone(), insert].into_iter().chain(queries).collect()
}

fn check(outputs: &[String]) {
    let rows = |output: &String| output.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    // Some versions quote 64-bit numbers.
    let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap();
    // A sum over no cost is null on some.
    let total = |rows: &[Value], column: &str| {
        rows.iter().map(|row| &row[column]).filter(|value| !value.is_null()).map(number).sum::<f64>()
    };
    let [.., users, latency, tokens, unfinished] = outputs else { panic!("{outputs:?}") };

    let latency = rows(latency);
    assert_eq!((&latency[0]["model"], total(&latency, "requests")), (&json!(MODEL), 1.0));
    assert!(total(&latency, "ttft_p99_ms") > 0.0);

    // Two whole answers of 10 tokens with 5 of reasoning, and one cut after 3 tokens with 2.
    let tokens = rows(tokens);
    assert_eq!(tokens[0]["tenant"], "acme");
    let columns = ["requests", "prompt", "completion", "reasoning", "estimated_tokens", "unpriced"];
    assert_eq!(columns.map(|column| total(&tokens, column)), [3.0, 54.0, 23.0, 12.0, 0.0, 0.0]);
    // The one that was cut did not get to its cached count, so its cost is an estimate.
    let cost = |rows: &[Value], column: &str| (total(rows, column) * 1e7).round() as u64;
    assert_eq!((cost(&tokens, "exact_cost"), cost(&tokens, "estimated_cost")), (176, 39));

    let users = rows(users);
    assert_eq!((&users[0]["user"], total(&users, "requests")), (&json!("a@example.com"), 3.0));
    assert_eq!((cost(&users, "exact_cost"), cost(&users, "estimated_cost")), (176, 39));

    let unfinished = rows(unfinished);
    assert_eq!((&unfinished[0]["outcome"], total(&unfinished, "completion")), (&json!("failed"), 3.0));
    assert_eq!(cost(&unfinished, "cost_with_estimates"), 39);
}

#[test]
fn the_queries_count_a_repeated_record_once_on_an_old_server() {
    let server = ClickHouse::start();
    check(&statements().iter().map(|statement| server.query(statement).unwrap()).collect::<Vec<_>>());
}

#[test]
fn the_queries_count_a_repeated_record_once_on_a_current_engine() {
    check(&on_current_engine(&statements()));
}

#[test]
fn envoys_access_log_gives_the_rows_that_a_sidecar_would() {
    check_access_log(vec![read("table.sql")]);
}

#[test]
fn envoys_access_log_fills_the_new_columns_after_an_upgrade() {
    check_access_log(vec![
        first_table(),
        "CREATE TABLE toktally_access_log (toktally Nullable(String)) ENGINE = Null".into(),
        "CREATE MATERIALIZED VIEW toktally_access_log_to_usage TO toktally_usage AS
         SELECT JSONExtractString(ifNull(toktally, ''), 'id') AS id FROM toktally_access_log"
            .into(),
        read("upgrade.sql"),
    ]);
}

fn check_access_log(mut statements: Vec<String>) {
    let complete = |line| {
        let mut record: toktally_core::Record = serde_json::from_str(line).unwrap();
        record.tags.insert("department".into(), "search".into());
        serde_json::to_string(&record).unwrap() + "\n"
    };
    let sample: String = SAMPLE.lines().map(complete).collect();
    let fields = sample.lines().map(Value::from).chain([Value::Null, "-".into()]);
    let log: String = fields.map(|field| format!("{}\n", json!({"path": "/v1/x", "toktally": field}))).collect();
    let all_rows = "SELECT started, * FROM toktally_usage FINAL ORDER BY id".to_owned();
    statements.extend(read("access-log.sql").split(";\n").map(str::to_owned));
    statements.extend([
        format!("INSERT INTO toktally_access_log FORMAT JSONEachRow\n{log}"),
        all_rows.clone(),
        "TRUNCATE TABLE toktally_usage".into(),
        format!("INSERT INTO toktally_usage FORMAT JSONEachRow\n{sample}"),
        all_rows,
    ]);
    let outputs = on_current_engine(&statements);
    let [.., from_log, _, _, from_records] = outputs.as_slice() else { panic!("{outputs:?}") };
    assert_eq!(from_log.lines().count(), 6);
    assert_eq!(from_log, from_records);
}

#[test]
fn an_export_fills_the_table_with_its_costs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), SAMPLE).unwrap();
    fs::write(folder.path().join("settings"), "ledger = 'ledger.db'\nprices.thinker.output = 0.1").unwrap();
    let run = |words: &[&str]| {
        let output = Command::new(BINARY).args(words).arg("--config=settings").current_dir(&folder).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    run(&["import", "in"]);
    let insert = format!("INSERT INTO toktally_usage FORMAT JSONEachRow\n{}", run(&["export"]));
    let sums = "SELECT concat(toString(count()), ' ', toString(sum(cost))) AS sums FROM toktally_usage FINAL".into();
    // 507 completion tokens at 0.1 per million.
    assert_eq!(on_current_engine(&[read("table.sql"), insert, sums])[2].trim(), r#"{"sums":"6 0.0000507"}"#);
}

fn on_current_engine(statements: &[String]) -> Vec<String> {
    let input = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input, json!(statements).to_string()).unwrap();
    let mut python = Command::new(tool("python"));
    python.arg(workspace_root().join("tests/admin/run_on_chdb.py")).stdin(input.reopen().unwrap());
    let output = python.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
