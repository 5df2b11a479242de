//! Budgets in a running sidecar. Each answer has 28 tokens.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toktally_replay::{Answer, Gate, MODEL, Request, Script, Synthetic};
use toktally_testkit::{PATIENCE, Sidecar, tool, wait_until, workspace_root};

use crate::BINARY;
use crate::scene::Scene;

const CHAT: &str = "/v1/chat/completions";
const UNKNOWN: &str = "toktally_budget_spending_unknown";

/// Settings with one monthly budget per user. If a month could end during the test, this waits until it has.
fn monthly(rest: &str) -> String {
    let second_of_day = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() % 86_400;
    if second_of_day > 86_400 - 60 {
        std::thread::sleep(Duration::from_secs(61));
    }
    format!("[[budgets]]\nper = 'user'\nperiod = 'month'\n{rest}\n")
}

fn refusing(tokens: u32) -> String {
    monthly(&format!("tokens = {tokens}\naction = 'refuse'"))
}

fn from(user: &str) -> Request {
    Request::json(CHAT, json!({"model": MODEL, "messages": [], "user": user}).to_string())
}

fn statuses<const N: usize>(scene: &Scene, users: [&str; N]) -> [u16; N] {
    users.map(|user| scene.send(&from(user)).status)
}

fn error_of(answer: &Answer) -> Value {
    serde_json::from_slice::<Value>(&answer.body).unwrap()["error"].take()
}

fn json_from(scene: &Scene, words: &str) -> Value {
    let output = scene.run(words);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

#[test]
fn the_request_after_the_limit_is_refused_and_recorded_and_others_go_on() {
    let prices = "currency = 'EUR'\ntime_zone = 'Etc/UTC'\nprices.'*' = { input = 1000000, output = 1000000 }\n";
    let scene = Scene::start(&format!("{prices}{}", monthly("cost = 50\naction = 'refuse'")));
    assert_eq!(statuses(&scene, ["Anna@example.com", "anna@example.com", "ben"]), [200; 3]);
    let refusal = scene.send(&from("ANNA@example.com"));
    assert_eq!((refusal.status, refusal.headers["x-should-retry"].to_str().unwrap()), (429, "false"));
    assert!(!refusal.headers.contains_key("retry-after"));
    assert_eq!(scene.engine.requests().len(), 3);

    let standings = json_from(&scene, "budgets --format json");
    let (anna, ben) = (&standings["budgets"][0], &standings["budgets"][1]);
    let message = format!(
        r#"The budget of 50 EUR per month for user "anna@example.com" is used up. It resets at {}."#,
        anna["resets"].as_str().unwrap()
    );
    assert!(message.ends_with("-01T00:00:00Z."));
    let kind = "insufficient_quota";
    assert_eq!(error_of(&refusal), json!({"message": message, "type": kind, "code": kind, "param": null}));
    assert_eq!([&anna["spent"], &anna["used"], &anna["exhausted"]], [&json!("56"), &json!(1.12), &json!(true)]);
    assert_eq!([&ben["name"], &ben["spent"], &ben["exhausted"]], [&json!("ben"), &json!("28"), &json!(false)]);
    let table = String::from_utf8(scene.run("budgets").stdout).unwrap();
    let words: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(8).collect();
    assert_eq!(words, ["user", "anna@example.com", "month", "56.00", "50.00", "EUR", "112.0%", "refused"]);

    let record = &scene.sidecar.wait_for_records(4)[3];
    let found = ["outcome", "status", "user", "prompt_tokens"].map(|field| &record[field]);
    assert_eq!(json!(found), json!(["failed", 429, "anna@example.com", null]));
    let labels = r#"{budget="0",per="user",period="month",action="refuse"}"#;
    assert_eq!(scene.sum("toktally_budget_used_ratio", &[labels]), 1.12);
    assert_eq!(scene.sum("toktally_budget_exhausted_names", &[labels]), 1.0);
    assert_eq!(scene.sum("toktally_budget_refusals_total", &[]), 1.0);
    assert!(!scene.metrics().contains("anna"));
    assert_eq!(scene.send(&Request::get("/v1/models").header("x-forwarded-email", "anna@example.com")).status, 200);
}

#[test]
fn the_official_clients_send_once_and_show_the_message() {
    let scene = Scene::start(&refusing(1));
    assert_eq!(statuses(&scene, ["anna"]), [200]);
    let mut python = Command::new(tool("python"));
    python.arg("-B").arg(workspace_root().join("tests/admin/refused_clients.py")).args([&scene.sidecar.url(), MODEL]);
    let output = python.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let errors: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    let types = Vec::from_iter(errors.iter().map(|error| &error["type"]));
    assert_eq!(types, ["insufficient_quota", "insufficient_quota", "billing_error"]);
    for text in errors.iter().map(|error| error["text"].as_str().unwrap()) {
        assert!(text.contains(r#"per month for user "anna" is used up. It resets at 20"#), "{text}");
    }
    assert_eq!(scene.sum("toktally_requests_total", &[r#"outcome="failed""#]), 3.0);
    assert_eq!(scene.engine.requests().len(), 1);
}

#[test]
fn a_warning_is_logged_once_and_refuses_nothing() {
    let mut scene = Scene::start(&monthly("tokens = 30"));
    assert_eq!(statuses(&scene, ["anna"; 4]), [200; 4]);
    assert_eq!(scene.sum("toktally_budget_exhausted_names", &[r#"action="warn""#]), 1.0);
    scene.sidecar.terminate();
    assert_eq!(scene.sidecar.log().matches("the budget of 30 tokens per month for user").count(), 1);
}

#[test]
fn spending_survives_a_kill_and_is_shared_through_the_ledger() {
    let mut scene = Scene::start(&refusing(80));
    assert_eq!(statuses(&scene, ["anna", "anna"]), [200; 2]);
    scene.sidecar.restart();
    let ledger = ["--ledger", scene.sidecar.ledger_path().to_str().unwrap()];
    let other = Sidecar::builder(BINARY, &scene.engine.url()).config(&refusing(80)).args(ledger).start();
    assert_eq!([(); 2].map(|()| from("anna").send(other.addr()).unwrap().status), [200, 429]);
    assert_eq!(scene.wait_for_sum("toktally_budget_used_ratio", &[], 1.0), 84.0 / 80.0);
    assert_eq!(statuses(&scene, ["anna", "ben"]), [429, 200]);
}

#[test]
fn what_is_in_flight_ends_whole_and_nothing_starts_after_it() {
    let scene = Scene::start(&refusing(28));
    let (events, gate) = (Synthetic::default().chat_events(), Gate::default());
    scene.engine.enqueue(Script::events().write(events[..3].concat()).wait(&gate).write(events[3..].concat()));
    let stream =
        Request::json(CHAT, json!({"model": MODEL, "messages": [], "stream": true, "user": "anna"}).to_string());
    let address = scene.sidecar.addr();
    let flowing = std::thread::spawn(move || stream.send(address).unwrap());
    scene.engine.wait_for_requests(1);
    assert_eq!(statuses(&scene, ["anna", "anna"]), [200, 429]);
    gate.open();
    assert!(flowing.join().unwrap().text().contains("[DONE]"));
    assert_eq!(scene.sum("toktally_budget_used_ratio", &[]), 2.0);
}

#[test]
fn an_abandoned_request_spends_its_estimate() {
    let scene = Scene::start(&refusing(100));
    scene.engine.enqueue(Script::events().write(": waiting\n\n").end(toktally_replay::End::Hang));
    let messages = json!([{"role": "user", "content": "word ".repeat(500)}]);
    let body = json!({"model": MODEL, "messages": messages, "stream": true, "user": "anna"});
    Request::json(CHAT, body.to_string()).send_until(scene.sidecar.addr(), |body| !body.is_empty()).unwrap();
    assert_eq!(scene.sidecar.wait_for_records(1)[0]["usage_source"], "estimate");
    assert_eq!(statuses(&scene, ["anna"]), [429]);
}

/// The name comes last in a body that is passed on as it arrives.
#[test]
fn a_long_refused_request_never_reaches_the_engine_whole() {
    let body = format!(r#"{{"model":"m","input":"{}","user":"anna"}}"#, "x".repeat(100_000));
    let chunked = format!("transfer-encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
    for framed in [format!("content-length: {}\r\n\r\n{body}", body.len()), chunked] {
        let engine = TcpListener::bind("127.0.0.1:0").unwrap();
        let settings = format!("engine = 'generic'\nreasoning.parser = 'none'\n{}", refusing(0));
        let sidecar =
            Sidecar::builder(BINARY, &engine.local_addr().unwrap().to_string()).config(&settings).unready().start();
        let (mut client, (start, end)) = (TcpStream::connect(sidecar.addr()).unwrap(), framed.split_at(50_000));
        write!(client, "POST /v1/embeddings HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n{start}").unwrap();
        let mut upload = engine.incoming().flatten().find(|socket| {
            let mut line = [0; 10];
            socket.set_read_timeout(Some(PATIENCE)).and_then(|()| socket.peek(&mut line)).is_ok()
                && line == *b"POST /v1/e"
        });
        client.write_all(end.as_bytes()).unwrap();
        let (mut status, mut received) = ([0; 12], String::new());
        client.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 429");
        upload.as_mut().unwrap().read_to_string(&mut received).unwrap();
        let is_whole = if framed.starts_with("content-length") {
            received.ends_with('}')
        } else {
            received.ends_with("0\r\n\r\n")
        };
        assert!(received.contains("xxx") && !is_whole);
    }
}

#[test]
fn while_spending_cannot_be_read_requests_are_served_and_that_is_reported() {
    let scene = Scene::start(&refusing(1));
    assert_eq!(statuses(&scene, ["anna", "anna"]), [200, 429]);
    let db = rusqlite::Connection::open(scene.sidecar.ledger_path()).unwrap();
    let version: i32 = db.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    db.pragma_update(None, "user_version", 99).unwrap();
    scene.wait_for_sum(UNKNOWN, &[], 1.0);
    assert_eq!(statuses(&scene, ["anna", "ben"]), [200, 200]);
    wait_until("the cause in the log", || scene.sidecar.log().contains("cannot read spending"));

    db.pragma_update(None, "user_version", version).unwrap();
    wait_until("the recovery", || scene.sum(UNKNOWN, &[]) == 0.0);
    assert_eq!(statuses(&scene, ["anna", "ben"]), [429, 429]);
    assert_eq!(scene.sum("toktally_budget_used_ratio", &[]), 56.0);
}

#[test]
fn a_reload_adds_raises_and_removes_a_budget() {
    let scene = Scene::start("");
    assert_eq!(statuses(&scene, ["anna"]), [200]);
    assert!(!scene.metrics().contains("budget"));
    for (times, (settings, expected)) in
        (1..).zip([(refusing(28), [429, 429]), (refusing(29), [200, 429]), (String::new(), [200, 200])])
    {
        fs::write(scene.sidecar.folder().join("toktally.toml"), settings).unwrap();
        wait_until("the reload", || scene.sidecar.log().matches("reloaded the settings").count() == times);
        assert_eq!(statuses(&scene, ["anna", "anna"]), expected, "reload {times}");
    }
}

#[test]
fn names_in_a_budget_are_found_under_their_pseudonyms() {
    for key in ["", "user.hash_key = 'a key that is long enough to be one'\n"] {
        let scene = Scene::start(&format!("user.hash = true\n{key}{}names = ['Anna@example.com']", refusing(1)));
        assert_eq!(statuses(&scene, ["anna@example.com", "anna@example.com", "ben", "ben"]), [200, 429, 200, 200]);
        let rows = json_from(&scene, "budgets --format json")["budgets"].take();
        assert_eq!(
            (&rows[0]["name"], &rows[0]["spent"]),
            (&scene.sidecar.wait_for_records(1)[0]["user"], &json!("28"))
        );
    }
}

#[test]
fn settings_that_could_not_hold_a_budget_stop_the_start() {
    let folder = tempfile::tempdir().unwrap();
    for (settings, cause) in [
        (monthly("cost = 50"), "budgets[0].cost: no prices are set"),
        (format!("ledger = 'none'\n{}", refusing(1)), "ledger = \"none\": budgets"),
        (format!("retention = '7d'\n{}", refusing(1)), "`retention` must be at least 31d"),
    ] {
        fs::write(folder.path().join("toktally.toml"), settings).unwrap();
        let mut serve = Command::new(BINARY);
        serve.args([
            "serve",
            "--upstream",
            &format!("127.0.0.1:{}", toktally_testkit::free_port()),
            "--config",
            "toktally.toml",
        ]);
        let mut process =
            toktally_testkit::Process::spawn(serve.env("XDG_DATA_HOME", folder.path()).current_dir(folder.path()));
        assert!(!process.wait().success() && process.log().contains(cause), "{cause}");
    }
}

#[test]
fn promtool_passes_the_alert_rules_and_their_metrics_exist() {
    let mut promtool = Command::new(tool("promtool"));
    let output =
        promtool.args(["test", "rules"]).arg(workspace_root().join("tests/admin/alerts.yaml")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    let rules = fs::read_to_string(workspace_root().join("deploy/prometheus/alerts.yaml")).unwrap();
    let sink = format!("clickhouse.url = '127.0.0.1:{}'\n", toktally_testkit::free_port());
    let scene = Scene::start(&(sink + &refusing(1)));
    scene.chat(1);
    scene.wait_for_sum("toktally_requests_total", &[], 1.0);
    let metrics = scene.metrics();
    for name in rules.split([' ', '\n', '(', '[', '{']).filter(|word| word.starts_with("toktally_")) {
        assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name}");
    }
}
