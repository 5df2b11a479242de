//! Who sees what on the admin port.

use std::process::Command;

use toktally_replay::{Answer, Engine, Identity, MODEL, Request};
use toktally_testkit::{Process, Sidecar, Signal, free_port, tool, wait_until};

use crate::BINARY;
use crate::scene::{Scene, chat};

/// The paths that show a viewer's usage.
const USAGE: [&str; 8] =
    ["/", "/requests", "/cache", "/budgets", "/status", "/api/report?by=tenant,user", "/api/requests", "/api/budgets"];
const VIEWER: &str = "[[viewers]]\ntoken = 'for-search'\ntenant = 'search'\n";

fn ask(sidecar: &Sidecar, request: Request) -> Answer {
    request.send(([127, 0, 0, 1], sidecar.admin_port()).into()).unwrap()
}

fn ask_with(sidecar: &Sidecar, token: &str, path: &str) -> Answer {
    ask(sidecar, Request::get(path).header("authorization", &format!("Bearer {token}")))
}

#[test]
fn health_is_up_before_the_engine_and_ready_follows_it() {
    let port = free_port();
    let sidecar = Sidecar::builder(BINARY, &format!("127.0.0.1:{port}")).unready().start();
    assert_eq!(ask(&sidecar, Request::get("/ready")).status, 503);
    assert!(ask(&sidecar, Request::get("/metrics")).text().contains("\ntoktally_ready 0"));
    let _engine = Engine::start_on(port, Identity::vllm()).unwrap();
    wait_until("readiness", || ask(&sidecar, Request::get("/ready")).status == 200);
}

#[test]
fn the_page_may_run_only_its_own_script_and_other_routes_are_refused() {
    let scene = Scene::start("");
    let page = ask(&scene.sidecar, Request::get("/?since=24h"));
    assert_eq!((page.status, page.headers["content-type"].to_str().unwrap()), (200, "text/html; charset=utf-8"));
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'; script-src 'sha256-"), "{policy}");
    assert_eq!(ask(&scene.sidecar, Request::get("/v1/models")).status, 404);
    assert_eq!(ask(&scene.sidecar, Request::json("/metrics", "{}")).status, 405);
}

#[test]
fn without_a_ledger_the_page_says_why_it_is_missing() {
    let engine = Engine::start().unwrap();
    let sidecar = Sidecar::start(BINARY, &engine.url(), &["--ledger", "none"]);
    assert!(ask(&sidecar, Request::get("/")).text().contains("--ledger none"));
    assert_eq!(ask(&sidecar, Request::get("/metrics")).status, 200);
}

#[test]
fn on_loopback_a_foreign_host_gets_health_and_no_usage() {
    let scene = Scene::start("");
    let closed = USAGE.into_iter().chain(["/metrics", "/metrics/"]).map(|path| (path, 403));
    for (path, status) in closed.chain([("/health", 200), ("/ready", 200)]) {
        let request = toktally_testkit::agent().get(scene.sidecar.admin_url() + path).header("host", "example.com");
        assert_eq!(request.call().unwrap().status(), status, "{path}");
    }
}

#[test]
fn a_token_guards_usage_and_leaves_health_open() {
    let scene = Scene::start("admin_token = 'open-sesame'");
    for path in USAGE.into_iter().chain(["/metrics", "/api/openapi.json"]) {
        let with = |token| ask(&scene.sidecar, Request::get(path).header("authorization", token)).status;
        assert_eq!((with("Bearer open-sesame"), with("Bearer open")), (200, 401), "{path}");
        assert_eq!(ask(&scene.sidecar, Request::get(path)).status, 401, "{path}");
    }
    assert_eq!(ask(&scene.sidecar, Request::get("/health")).status, 200);
    assert!(!scene.sidecar.log().contains("open-sesame"));
}

#[test]
fn a_viewer_sees_one_tenant_and_no_metrics() {
    let budgets = "budgets = [{ per = 'tenant', period = 'month', tokens = 99 }, { per = 'user', period = 'month', tokens = 99 }]";
    let scene = Scene::start(&format!("admin_token = 'open-sesame'\ntenant.header = 'x-team'\n{budgets}\n{VIEWER}"));
    for team in ["search", "payroll"] {
        scene.send(&chat(MODEL, false).header("x-team", team).header("x-forwarded-user", &format!("{team}-lead")));
    }
    for path in USAGE {
        let [viewer, admin] = ["for-search", "open-sesame"].map(|token| ask_with(&scene.sidecar, token, path).text());
        assert!(viewer.contains("search") && !viewer.contains("payroll"), "{path}: {viewer}");
        assert!(admin.contains("search") && admin.contains("payroll"), "{path}: {admin}");
    }
    let theirs = scene.sidecar.wait_for_records(2)[1]["id"].take();
    for query in ["tenant=payroll".to_owned(), format!("id={}", theirs.as_str().unwrap())] {
        let answer = ask_with(&scene.sidecar, "for-search", &format!("/api/requests?{query}"));
        assert_eq!((answer.status, answer.text().as_str()), (200, r#"{"requests":[],"next":null}"#));
    }
    let metrics = ask_with(&scene.sidecar, "for-search", "/metrics");
    assert_eq!((metrics.status, metrics.text().as_str()), (403, "the metrics need the admin token\n"));
    assert!(!scene.sidecar.log().contains("for-search"));
}

#[test]
fn with_viewers_even_loopback_needs_a_token() {
    let scene = Scene::start(VIEWER);
    for path in USAGE.into_iter().chain(["/metrics"]) {
        let denied = ask(&scene.sidecar, Request::get(path));
        assert!(denied.status == 401 && denied.headers.contains_key("www-authenticate"), "{path}");
        assert_eq!(ask_with(&scene.sidecar, "another", path).status, 401, "{path}");
    }
    assert_eq!(ask_with(&scene.sidecar, "for-search", "/").status, 200);
}

#[test]
fn a_reload_replaces_the_viewers_and_reads_their_files() {
    let mut scene = Scene::start(VIEWER);
    let folder = scene.sidecar.folder().to_owned();
    std::fs::write(folder.join("token"), "\u{feff}first\r\n").unwrap();
    std::fs::write(folder.join("toktally.toml"), VIEWER.replace("token = 'for-search'", "token_file = 'token'"))
        .unwrap();
    let status = |scene: &Scene, token| ask_with(&scene.sidecar, token, "/api/report").status;
    wait_until("the new token", || status(&scene, "first") == 200);
    assert_eq!(status(&scene, "for-search"), 401);

    std::fs::write(folder.join("token"), "second").unwrap();
    scene.sidecar.process().signal(Signal::HUP);
    wait_until("the token after it", || status(&scene, "second") == 200);
    assert_eq!(status(&scene, "first"), 401);
}

#[test]
fn a_browser_gives_the_token_as_a_password() {
    let scene = Scene::start("admin_token = 'open-sesame'");
    scene.chat(1);
    scene.sidecar.wait_for_records(1);
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = Command::new(tool("chromium"));
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    chromium.args(["--disable-component-update", "--disable-sync", "--no-proxy-server", "--dump-dom"]);
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    // Chromium uses these only in answer to a challenge, as it does with what is typed into its prompt.
    chromium.arg(format!("http://anyone:open-sesame@127.0.0.1:{}/", scene.sidecar.admin_port()));
    let mut browser = Process::spawn_group(&mut chromium);
    browser.wait();
    assert!(browser.log().contains(toktally_replay::MODEL));
}
