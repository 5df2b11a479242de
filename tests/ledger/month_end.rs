//! The questions of a month's end, each as one command.

use std::process::Command;

use serde_json::{Value, json};
use toktally_testkit::{Process, tool};

use crate::scenario::{Folder, PRICES, record};

/// A ledger of sample records with these changes, and `settings` in the file `s`.
/// Unchanged, each has 1000 prompt tokens, 400 of them cached, and 200 completion tokens, 150 of them reasoning.
fn ledger(settings: &str, changes: impl IntoIterator<Item = Value>) -> Folder {
    let folder = Folder::with(changes.into_iter().enumerate().map(|(id, changes)| record(id, changes)));
    folder.write("s", settings);
    folder
}

/// These columns of each row of a report, as "a 1; b 2".
#[track_caller]
fn rows(folder: &Folder, options: &str, columns: &str) -> String {
    let report = folder.report(&format!("--config s {options}"));
    let line = |row: &Value| Vec::from_iter(columns.split(' ').map(|name| row[name].to_string())).join(" ");
    Vec::from_iter(report["rows"].as_array().unwrap().iter().map(line)).join("; ").replace('"', "")
}

fn people() -> Folder {
    let person = |user: &str, department: &str, client: &str, tokens: u32| json!({"user": user, "tags": {"department": department}, "client": client, "completion_tokens": tokens});
    let changes = [
        person("anna@example.com", "search", "codex", 1000),
        person("Anna@Example.com", "search", "codex", 1000),
        person("ben", "ads", "codex", 3000),
        person("cleo", "search", "toktally-bench", 500),
        json!({"completion_tokens": 200}),
    ];
    ledger("prices.thinker.output = 1000", changes)
}

#[test]
fn usage_by_department_and_person() {
    let folder = people();
    assert_eq!(
        rows(&folder, "--by tag:department,USER", "tag:department user cost"),
        "null null 0.2; ads ben 3; search anna@example.com 2; search cleo 0.5"
    );
    for (options, requests) in [
        ("--user ANNA@example.com", "2"),
        ("--user Ben", ""),
        ("--user ben --user (none)", "2"),
        ("--tag department=search --client codex", "2"),
        ("--exclude client=toktally-bench --exclude tag:department=ads", "3"),
    ] {
        assert_eq!(rows(&folder, options, "requests"), requests, "{options}");
    }
}

#[test]
fn rows_can_be_sorted_and_cut_to_a_top_with_the_others_added_up() {
    let folder = people();
    assert_eq!(rows(&folder, "--by user --top 2", "user cost"), "ben 3; anna@example.com 2; (others) 0.7");
    assert_eq!(rows(&folder, "--by user --top 1 --sort requests", "user requests"), "anna@example.com 2; (others) 3");
    assert_eq!(rows(&folder, "--by user --sort completion_tokens --reverse", "cost"), "0.2; 0.5; 2; 3");
}

#[test]
fn a_price_change_applies_from_its_day_in_the_configured_zone() {
    let settings = "currency = 'eur'\ntime_zone = 'Europe/Berlin'\n[[prices.thinker]]\noutput = 5000\n\
                    [[prices.thinker]]\nfrom = 2026-12-15\noutput = 10000";
    let times = ["2026-11-30T22:59:59Z", "2026-11-30T23:00:00Z", "2026-12-14T22:59:59.999Z", "2026-12-14T23:00:00Z"];
    let folder = ledger(settings, times.map(|time| json!({"time": time})));
    assert_eq!(rows(&folder, "--by month", "month cost"), "2026-11 1; 2026-12 4");
    assert_eq!(rows(&folder, "--by day --since 2026-12", "day cost"), "2026-12-01 1; 2026-12-14 1; 2026-12-15 2");
    assert_eq!(rows(&folder, "--by day --time-zone utc", "day cost"), "2026-11-30 2; 2026-12-14 3");
    assert_eq!(
        rows(&folder, "--by hour --until 2026-12-02 --time-zone Asia/Kolkata", "hour requests"),
        "2026-12-01T04:00:00+05:30 2"
    );
    assert_eq!(
        Vec::from_iter(folder.export("--config s").iter().map(|record| record["cost"].clone())),
        ["1", "1", "1", "2"]
    );
    assert_eq!(folder.report("--config s")["currency"], "EUR");
    assert!(folder.ok("report --config s").contains("cost EUR"));
}

#[test]
fn a_fixed_bill_is_split_to_the_cent() {
    let estimated = json!({"tenant": "c", "usage_source": "estimate", "prompt_tokens": 3400});
    let folder = ledger("prices.thinker.output = 1", [json!({"tenant": "a"}), json!({"tenant": "b"}), estimated]);
    let split = |options| rows(&folder, options, "share share_per_million_tokens");
    assert_eq!(split("--by tenant --split 100"), "33.34 27783.333333; 33.33 27775; 33.33 9258.333333");
    folder.write("s", "");
    assert_eq!(split("--by tenant --split 60 --top 1"), "36.00 10000; 24.00 10000");
    assert!(folder.run("report --split 60 --tenant nobody").err.contains("no cost and no tokens"));
}

#[test]
fn a_request_is_found_by_any_of_its_ids() {
    let ids = json!({"request_id": "req-1", "response_id": "chatcmpl-9", "trace_id": "0af7651916cd43dd"});
    let folder = ledger("", [json!({"request_id": null}), ids]);
    for id in ["1", "req-1", "chatcmpl-9", "0AF7651916CD43DD"] {
        assert_eq!(
            Vec::from_iter(folder.export(&format!("--id {id}")).iter().map(|record| record["id"].clone())),
            ["1"]
        );
    }
    assert_eq!(folder.ok("export --id chatcmpl"), "");
}

#[test]
fn wasted_work_stands_apart_and_is_counted_once() {
    let cut = |outcome| json!({"outcome": outcome, "finish_reason": "length", "cut_in_thought": true});
    let folder = ledger(
        "prices.thinker.output = 5000",
        [json!({}), cut("completed"), cut("aborted"), json!({"outcome": "failed"})],
    );
    let columns = "cost aborted_tokens aborted_cost failed_cost cut_in_thought_requests cut_in_thought_cost";
    assert_eq!(rows(&folder, "", columns), "4 1200 1 1 1 1");
    assert_eq!(
        rows(&folder, "--cut-in-thought --by outcome,finish_reason", "outcome finish_reason"),
        "aborted length; completed length"
    );
    let table = folder.ok("report --config s").split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(table.contains("cut in thought tokens cost thinker 1 1,200 1.00 1 1,200 1.00 1 1,200 1.00"), "{table}");
}

#[test]
fn a_made_up_model_has_the_price_of_the_served_one_or_else_of_any() {
    let changes = [json!({"model": "alias", "served_model": "thinker"}), json!({"model": "new"})];
    let folder = ledger("prices.thinker.output = 5000\nprices.'*'.output = 10000", changes);
    assert_eq!(rows(&folder, "", "model cost unpriced_requests"), "alias 1 0; new 2 0");
}

#[test]
fn a_cost_that_lacks_the_engines_cached_count_is_an_estimate() {
    let missing = json!({"user": "a", "cached_tokens": null, "cached_source": "none", "cached_missing": true});
    let never_given = json!({"user": "c", "cached_tokens": null, "cached_source": "none"});
    let folder = ledger(PRICES, [missing, json!({"user": "b", "cached_source": "model"}), never_given]);
    assert_eq!(
        rows(
            &folder,
            "--by user",
            "prompt_tokens cached_tokens estimated_cached_tokens cost estimated_cost estimated_requests"
        ),
        "1000 0 0 0 0.0016 1; 1000 0 400 0 0.00124 1; 1000 0 0 0.0016 0 0"
    );
    assert_eq!(
        Vec::from_iter(folder.export("--config s").iter().map(|it| it["cost_is_estimate"].clone())),
        [true, true, false]
    );
}

#[test]
fn a_share_divides_only_by_the_requests_that_reported_its_part() {
    let unknown =
        json!({"cached_tokens": null, "cached_source": "none", "reasoning_tokens": null, "reasoning_source": "none"});
    let folder = ledger("", [json!({}), json!({}), unknown, json!({"reasoning_source": "tokenizer"})]);
    assert_eq!(rows(&folder, "", "cache_hit_rate reasoning_share"), "0.4 0.75");
}

#[test]
fn names_that_the_engine_refused_are_one_row_and_keep_their_records() {
    let junk = (0..50).map(|n| {
        let name = format!("junk-{n}");
        json!({"status": 401 + n % 2 * 2, "outcome": "failed", "tenant": name, "model": name, "user": name, "tags": {"k": name}})
    });
    let folder = ledger("", junk.chain([json!({}), json!({"status": 401, "outcome": "failed"})]));
    assert_eq!(
        rows(&folder, "--by tenant,model,user,tag:k", "tenant tag:k requests"),
        "(unauthorized) (unauthorized) 51; acme null 1"
    );
    assert_eq!(rows(&folder, "--tenant acme", "requests"), "1");
    assert_eq!(folder.export("--tenant (unauthorized)")[0]["tenant"], "junk-0");
}

#[test]
fn a_mistake_in_an_option_is_named() {
    let folder = people();
    for (options, cause) in [
        ("--by person", "tag:KEY"),
        ("--sort price", "estimated_cost"),
        ("--top 0", "--top"),
        ("--tag search", "equals sign"),
        ("--outcome lost", "aborted"),
        ("--exclude day=2026-01-01", "since and until"),
        ("--time-zone CEST", "Europe/Berlin"),
        ("--split 1.200", "12000.50"),
    ] {
        let ran = folder.run(&format!("report {options}"));
        assert!(ran.code != 0 && ran.err.contains(cause), "{options}: {}", ran.err);
    }
}

#[test]
fn the_statement_keeps_names_as_text_and_prints_on_a4() {
    let name = format!("<script>alert(1)</script>{}", "x".repeat(200));
    let folder = ledger(&format!("currency = 'EUR'\n{PRICES}"), [json!({"tenant": name}), json!({})]);
    let page = folder.ok("report --config s --by tenant --split 1200 --format html");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"), "{page}");
    assert!(page.contains("<strong>0.00248 EUR</strong>") && page.contains("<td class=\"\">600.00</td>"), "{page}");
    folder.write("statement.html", page);
    let mut command = Command::new(tool("chromium"));
    // Chromium's sandbox does not start as root, which CI is.
    command.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--no-proxy-server",
    ]);
    command.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=browser", "--print-to-pdf=statement.pdf"]);
    assert!(Process::spawn_group(command.arg("statement.html").current_dir(folder.path())).wait().success());
    let pdf = String::from_utf8_lossy(&std::fs::read(folder.path().join("statement.pdf")).unwrap()).into_owned();
    let sizes: Vec<Vec<f64>> = (pdf.split("/MediaBox [").skip(1))
        .map(|rest| rest.split([' ', ']']).take(4).map(|number| number.parse::<f64>().unwrap().round()).collect())
        .collect();
    assert_eq!(sizes, [[0.0, 0.0, 595.0, 842.0]]);
}
