//! The admin port's page, in headless Chromium.

use std::io::Read;
use std::process::Command;

use flate2::read::ZlibDecoder;
use serde_json::json;
use toktally_replay::Engine;
use toktally_testkit::{Process, Sidecar, get, tool};

use crate::scenario::{BINARY, Folder, PRICES, address, chat, record};

const MARKUP: &str = "<img src=x onerror=document.title='ran'>";
const MARKUP_AS_TEXT: &str = "&lt;img src=x onerror=document.title='ran'&gt;";

struct Site {
    sidecar: Sidecar,
    folder: Folder,
    _engine: Engine,
}

impl Site {
    fn on(folder: Folder) -> Self {
        let engine = Engine::start().unwrap();
        let builder = Sidecar::builder(BINARY, &engine.url()).config(PRICES);
        let sidecar = builder.args(["--ledger".as_ref(), folder.ledger().as_os_str()]).start();
        Self { sidecar, folder, _engine: engine }
    }

    fn url(&self, query: &str) -> String {
        format!("{}/{query}", self.sidecar.admin_url())
    }

    fn source(&self, query: &str) -> String {
        let (status, page) = get(&self.url(query)).unwrap();
        assert_eq!(status, 200, "{page}");
        page
    }

    /// What Chromium prints.
    fn browse(&self, query: &str, flags: &[&str]) -> String {
        let mut command = Command::new(tool("chromium"));
        // Chromium's sandbox does not start as root, which CI is.
        command.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]);
        command.args(["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
        command.arg("--user-data-dir=browser").args(flags).arg(self.url(query)).current_dir(self.folder.path());
        let mut chromium = Process::spawn_group(&mut command);
        assert!(chromium.wait().success());
        chromium.log()
    }

    /// The page as Chromium has parsed it.
    fn document(&self, query: &str) -> String {
        between(&self.browse(query, &["--dump-dom"]), "<html", "</html>").to_owned()
    }
}

#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start)
        .and_then(|(_, rest)| rest.split_once(end))
        .unwrap_or_else(|| panic!("no {start} in {text}"))
        .0
}

/// The words between tags, with single spaces.
fn words(html: &str) -> String {
    let text = html.split('<').filter_map(|piece| piece.split_once('>')).flat_map(|(_, text)| text.split_whitespace());
    text.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_page_shows_the_ledgers_figures_and_loads_nothing() {
    let page = Site::on(Folder::with_sample()).document("?since=2026-03-01&until=2026-03-03");
    assert_eq!(
        words(between(&page, "id=\"totals\"", "</dl>")),
        "Requests 6 1 aborted, 1 failed 1 without counts \
         Prompt tokens 4,064 10.0% from the cache plus ≈ 50 estimated \
         Completion tokens 500 1.5 minutes of audio plus ≈ 7 estimated \
         Reasoning tokens 250 50.0% of completion plus ≈ 7 estimated \
         Cost 0.0201 requests without a price: 1 plus ≈ 0.000071 estimated"
    );
    assert_eq!(page.matches("<svg").count(), 3);
    assert!(
        page.contains("2026-03-01 09:00 UTC\nUncached prompt: 600\nCached prompt: 400\nReasoning: 150\nAnswer: 50\n")
    );
    let section = |id| words(between(&page, &format!("<section class=\"card\" id=\"{id}\""), "</section>"));
    assert!(section("model").contains("thinker 3 1 0 4,000 10.0% 500 50.0%"), "{}", section("model"));
    assert!(section("tenant").contains("globex 1 0 0 3,000 0.0% 300 33.3%"));
    assert!(section("recent").contains("Cost Mar 2 09:00:00 – acme chat failed 400 unreadable_request"));
    assert!(section("recent").contains("aborted ≈ 50 – ≈ 7 ≈ 7"));
    for loader in ["<script", "src=", "url(", "@import", "stylesheet", "href=\"http", "href=\"/"] {
        assert!(!page.contains(loader), "{loader}");
    }
}

#[test]
fn markup_in_a_name_stays_text_and_its_link_filters_by_it() {
    let odd = json!({"model": MARKUP, "tenant": format!("\"></option>&#{MARKUP}"), "skipped": MARKUP});
    let site = Site::on(Folder::with([record(MARKUP, odd), record("a", json!({"prompt_tokens": 500}))]));
    let everything = site.document("?since=all");
    let link = between(between(&everything, "id=\"model\"", "</section>"), "href=\"", "\"").replace("&amp;", "&");
    let filtered = site.document(&link);
    assert!(words(&everything).contains("Requests 2 ") && words(&filtered).contains("Requests 1 "));
    let mistaken = site.document("?since=%22%3E%3Cimg%20src=x%20onerror=document.title='ran'%3E");
    for page in [everything, filtered, mistaken] {
        // Older versions of Chromium leave `<` as it is inside attributes.
        let outside_attributes: String = page.split('"').step_by(2).collect();
        assert!(page.contains(MARKUP_AS_TEXT) && !outside_attributes.contains("<img"), "{page}");
        assert!(page.contains("<title>toktally usage</title>"));
    }
}

#[test]
fn the_page_follows_the_browsers_light_or_dark_theme() {
    let site = Site::on(Folder::with_sample());
    let corner = |scheme: &str| {
        site.browse(
            "?since=all",
            &["--screenshot=page.png", &format!("--blink-settings=preferredColorScheme={scheme}")],
        );
        let png = std::fs::read(site.folder.path().join("page.png")).unwrap();
        let pixels = &png[png.windows(4).position(|chunk| chunk == b"IDAT").unwrap() + 4..];
        // A filter byte, and then the first pixel, which no filter changes.
        let mut start = [0; 4];
        ZlibDecoder::new(&pixels[..200]).read_exact(&mut start).unwrap();
        start[1]
    };
    assert!(corner("0") < 40 && corner("1") > 220);
}

#[test]
fn an_empty_ledger_says_what_to_do_until_the_first_request() {
    let site = Site::on(Folder::new());
    assert!(words(&site.document("")).contains("No requests yet Point a client"));
    chat("Hi", true).send(address(&site.sidecar)).unwrap();
    let page = words(&site.source(""));
    assert!(page.contains("Requests 1 ") && page.contains("Tokens per minute"));
}

#[test]
fn ranges_and_filters_narrow_the_page_and_mistakes_are_explained() {
    let site = Site::on(Folder::with_sample());
    for (query, shown) in [
        ("?since=all&until=2026-03-02&model=&tenant=&api=", "Requests 2 "),
        ("?since=all&tenant=acme&model=thinker", "Requests 2 "),
        ("?since=all&api=embeddings", "Requests 1 "),
        ("?since=all&api=embeddings", "Reasoning tokens – "),
        ("?since=0001-01-01&until=9999-01-01", "Requests 6 "),
        ("?since=2026-03-02&until=2026-03-02T00:00:00.000000001Z", "No requests match"),
        ("?since=all&until=now", "Requests 6 "),
        ("?since=1h", "No requests match"),
        ("?since=soon", "is not a time"),
        ("?since=1h&until=2h", "is empty"),
        ("?api=%ff", "is no api"),
    ] {
        assert!(words(&site.source(query)).contains(shown), "{query}");
    }
}

#[test]
fn the_largest_tenant_leads_the_table_however_many_came_before() {
    let tenant = |id: u32| json!({"tenant": format!("key-{}", id.min(5008))});
    let site = Site::on(Folder::with((0..5010).map(|id| record(id, tenant(id)))));
    let page = words(&site.source("?since=all"));
    assert!(page.contains("Requests 5,010 ") && page.contains("Cost 6.21 "), "{page}");
    assert!(page.contains("Cost key-5008 2 ") && page.contains("The first 20 of 5,009."), "{page}");
}
