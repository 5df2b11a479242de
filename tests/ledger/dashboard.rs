//! The dashboard: its figures as the admin port sends them, and then the tests in a browser.

use std::process::Command;

use serde_json::json;
use toktally_replay::Engine;
use toktally_testkit::{Sidecar, get, tool, workspace_root};

use crate::scenario::{BINARY, Folder, PRICES, address, chat, record};

struct Site {
    sidecar: Sidecar,
    _folder: Folder,
    _engine: Engine,
}

impl Site {
    fn on(folder: Folder) -> Self {
        let engine = Engine::start().unwrap();
        let builder = Sidecar::builder(BINARY, &engine.url()).config(PRICES);
        let sidecar = builder.args(["--ledger".as_ref(), folder.ledger().as_os_str()]).start();
        Self { sidecar, _folder: folder, _engine: engine }
    }

    /// The status, and the words between the tags of the page's content, with single spaces.
    fn read(&self, path: &str) -> (u16, String) {
        let (status, page) = get(&format!("{}{path}", self.sidecar.admin_url())).unwrap();
        let content = &page[page.find("<main").unwrap()..page.find("</main>").unwrap()];
        let texts = content.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
        (status, Vec::from_iter(texts.flat_map(str::split_whitespace)).join(" "))
    }

    #[track_caller]
    fn assert_shows(&self, path: &str, status: u16, words: &str) {
        let page = self.read(path);
        assert!(page.0 == status && page.1.contains(words), "{path} lacks {words:?}: {page:?}");
    }
}

#[test]
fn the_pages_work_in_chromium() {
    let mut pytest = Command::new(tool("playwright-python"));
    pytest.args(["-B", "-m", "pytest", "tests/dashboard"]).current_dir(workspace_root());
    pytest.args([format!("--sidecar={BINARY}"), format!("--chromium={}", tool("chromium").display())]);
    let run = pytest.output().unwrap();
    assert!(run.status.success(), "{}{}", String::from_utf8_lossy(&run.stdout), String::from_utf8_lossy(&run.stderr));
}

#[test]
fn the_pages_show_the_figures_of_a_released_ledger() {
    let site = Site::on(Folder::with_sample());
    for (path, words) in [
        (
            "/?since=2026-03-01&until=2026-03-03",
            "Cost 0.0202 of which ≈ 0.0001 estimated 1 request without a price \
             Requests 6 1 aborted, 1 failed 1 without counts \
             Prompt tokens 4,064 10.0% from the cache plus ≈ 50 estimated \
             Completion tokens 500 1.5 minutes of audio plus ≈ 7 estimated \
             Reasoning tokens 250 50.0% of completion plus ≈ 7 estimated",
        ),
        (
            "/?since=2026-03-01&until=2026-03-03",
            "Mar 1, 09:00 – 10:00 Uncached prompt 600 Cached prompt 400 Reasoning 150",
        ),
        ("/requests?range=all", "Mar 2 09:00:00 (none) acme failed 400"),
        ("/requests?range=all", "aborted ≈ 50 – ≈ 7 ≈ 7"),
        ("/status?range=all", "Token counts estimated 1 20.0%"),
    ] {
        site.assert_shows(path, 200, words);
    }
}

#[test]
fn an_empty_ledger_says_what_to_do_until_the_first_request() {
    let site = Site::on(Folder::new());
    for path in ["/", "/requests", "/cache"] {
        site.assert_shows(path, 200, "No requests yet Point a client");
    }
    site.assert_shows("/budgets", 200, "No budgets");
    site.assert_shows("/status", 200, "Engine ready");
    site.assert_shows("/request?id=a", 404, "No such request");
    chat("Hi", true).send(address(&site.sidecar)).unwrap();
    site.assert_shows("/", 200, "Requests 1 ");
    site.assert_shows("/", 200, "Tokens per minute");
}

#[test]
fn ranges_and_filters_narrow_the_page_and_mistakes_are_explained() {
    let site = Site::on(Folder::with_sample());
    for (path, status, words) in [
        ("/?since=all&until=2026-03-02&model=&tenant=&api=", 200, "Requests 2 "),
        ("/?since=all&tenant=acme&model=thinker", 200, "Requests 2 "),
        ("/?since=all&api=embeddings", 200, "Reasoning tokens – "),
        ("/?since=0001-01-01&until=9999-01-01", 200, "Requests 6 "),
        ("/cache?from=0001-01-01&to=0001-12-31", 200, "No requests match"),
        ("/?since=2026-03-02&until=2026-03-02T00:00:00.000000001Z", 200, "No requests match"),
        ("/?since=all&until=now", 200, "Requests 6 "),
        ("/?since=1h", 200, "No requests match"),
        ("/?since=soon", 400, "is not a time"),
        ("/?api=%ff", 400, "is no api"),
        ("/?split=10", 400, "Unknown parameter"),
        ("/requests?by=user", 400, "Unknown parameter"),
        ("/requests?cursor=next", 400, "of an earlier page"),
        ("/request", 400, "required"),
        ("/cache?range=never", 400, "this-month"),
        ("/budgets?since=7d", 400, "Unknown parameter"),
        ("/status?from=1.1.2026", 400, "write a date"),
    ] {
        site.assert_shows(path, status, words);
    }
}

#[test]
fn the_largest_tenant_leads_the_table_and_a_list_that_is_cut_short_says_so() {
    let tenant = |id: u32| json!({"tenant": format!("key-{}", id.min(5008))});
    let site = Site::on(Folder::with((0..5010).map(|id| record(id, tenant(id)))));
    for words in ["Cost 6.21 Requests 5,010 ", "TTFT key-5008 <0.01 2 ", "4,984 others", "Tenant (top 1,000 listed)"] {
        site.assert_shows("/?since=all&by=tenant", 200, &words.replace('<', "&lt;"));
    }
}
