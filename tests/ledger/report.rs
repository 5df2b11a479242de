use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::scenario::{Folder, PRICES, record};

#[test]
fn a_version_1_ledger_gives_the_figures_of_its_records() {
    let folder = Folder::with_sample();
    folder.write("prices.toml", PRICES);
    let mut total = folder.report("--config prices.toml")["total"].take();
    for (name, exact) in [("ttft_p50_ms", 200.0), ("ttft_p99_ms", 300.0), ("tpot_p50_ms", 20.0), ("tpot_p99_ms", 30.0)]
    {
        let given = total.as_object_mut().unwrap().remove(name).unwrap().as_f64().unwrap();
        assert!((given / exact - 1.0).abs() < 0.01, "{name}: {given}");
    }
    // (3600 × 1 + 400 × 0.1 + 500 × 3) per million, and 1.5 minutes at 0.01.
    let expected = json!({
        "requests": 6, "completed": 4, "aborted": 1, "failed": 1,
        "prompt_tokens": 4064, "cached_tokens": 400, "completion_tokens": 500, "reasoning_tokens": 250,
        "audio_seconds": 90.0, "cache_hit_rate": 0.1, "reasoning_share": 0.5, "cost": "0.02014",
        "estimated_requests": 1, "estimated_prompt_tokens": 50, "estimated_cached_tokens": 0,
        "estimated_completion_tokens": 7, "estimated_reasoning_tokens": 7, "estimated_cost": "0.000071",
        "uncounted_requests": 1, "unpriced_requests": 1,
        "aborted_tokens": 57, "aborted_cost": "0.000071", "failed_tokens": 0, "failed_cost": "0",
        "cut_in_thought_requests": 0, "cut_in_thought_tokens": 0, "cut_in_thought_cost": "0",
    });
    assert_eq!(total, expected);
}

/// In units of 10^-12, to add decimals without a float.
fn exact_cost(cost: &Value) -> u64 {
    let text = cost.as_str().unwrap_or("0");
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    format!("{whole}{fraction:0<12}").parse().unwrap()
}

#[test]
fn report_equals_the_sum_of_export() {
    let mut random = fastrand::Rng::with_seed(5);
    // Enough for the ledger to have indexed most of them.
    let folder = Folder::with((0..10_000).map(|id| {
        let time = format!("2026-03-0{}T{:02}:{:02}:00Z", random.u8(1..5), random.u8(..24), random.u8(..60));
        let changes = json!({
            "time": time, "model": random.choice(["thinker", "unpriced"]), "tenant": random.choice([None, Some("a")]).unwrap(),
            "api": random.choice(["chat", "messages"]), "outcome": random.choice(["completed", "aborted", "failed"]),
            "usage_source": random.choice(["engine", "token_ids", "estimate"]),
            "prompt_tokens": random.u32(400..9000), "completion_tokens": random.u32(150..900),
        });
        record(id, changes)
    }));
    folder.write("prices.toml", PRICES);
    for range in ["", "--since 2026-03-01T10:31:00Z --until 2026-03-04T02:07:00Z", "--until 2026-03-02 --tenant a"] {
        let options = format!("--config prices.toml {range}");
        let name = |row: &Value, day: &str| format!("{} {} {} {}", row["model"], row["tenant"], &day[..10], row["api"]);
        let mut sums = BTreeMap::<String, BTreeMap<String, u64>>::new();
        for record in folder.export(&options) {
            let sum = sums.entry(name(&record, record["time"].as_str().unwrap())).or_default();
            let mut add = |figure: String, amount| *sum.entry(figure).or_default() += amount;
            add("requests".into(), 1);
            add(record["outcome"].as_str().unwrap().into(), 1);
            let kind = if record["usage_source"] == "estimate" { "estimated_" } else { "" };
            for figure in ["prompt_tokens", "cached_tokens", "completion_tokens", "reasoning_tokens"] {
                add(format!("{kind}{figure}"), record[figure].as_u64().unwrap());
            }
            add(format!("{kind}cost"), exact_cost(&record["cost"]));
        }
        let report = folder.report(&format!("--by model,tenant,day,api {options}"));
        let rows = report["rows"].as_array().unwrap();
        assert!(rows.len() >= 4 && rows.len() == sums.len());
        for row in rows {
            for (figure, &sum) in &sums[&name(row, row["day"].as_str().unwrap())] {
                assert_eq!(row[figure].as_u64().unwrap_or_else(|| exact_cost(&row[figure])), sum, "{figure} of {row}");
            }
        }
    }
}

#[test]
fn a_range_includes_its_start_and_not_its_end() {
    let folder = Folder::with_sample();
    assert_eq!(folder.report("--until 2026-03-02")["total"]["requests"], 2);
    assert_eq!(folder.report("--since 2026-03-02")["total"]["requests"], 4);
    assert_eq!(folder.ok("report --since 2026-04"), "No requests since 2026-04-01T00:00:00Z.\n");
}

#[test]
fn the_table_keeps_estimates_apart() {
    let table = Folder::with_sample().ok("report --by tenant --tenant acme");
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("acme 3 1 1 1,000 40.0% 200 75.0% Estimated tokens"), "{table}");
    assert!(words.contains("reasoning acme 1 50 7 7 Wasted"), "{table}");
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let table = Folder::with([record(1, json!({"model": "\u{1b}[2Ja\nb"}))]).ok("report");
    assert!(table.contains(r"\u{1b}[2Ja\nb") && !table.contains('\u{1b}'), "{table}");
}

#[test]
fn absurd_counts_add_up_and_go_unpriced() {
    let folder = Folder::with((0..3).map(|id| record(id, json!({"prompt_tokens": i64::MAX}))));
    folder.write("prices.toml", "prices.thinker.input = 1e15");
    let report = folder.ok("report --format json --config prices.toml");
    assert!(report.contains(&format!("\"prompt_tokens\": {}", 3 * i128::from(i64::MAX))), "{report}");
    assert!(report.contains("\"unpriced_requests\": 3"), "{report}");
}

#[test]
fn the_settings_file_reads_the_same_from_windows_and_in_capitals() {
    let folder = Folder::with_sample();
    std::fs::rename(folder.ledger(), folder.path().join("moved.db")).unwrap();
    let settings = format!("ledger = 'moved.db'\nupstream = 'ignored'\n{}", PRICES.to_uppercase());
    folder.write("settings.toml", format!("\u{feff}{}", settings.replace('\n', "\r\n\r\n")));
    assert_eq!(folder.report("--config settings.toml")["total"]["cost"], "0.02014");
}

#[test]
fn mistakes_name_their_cause() {
    let folder = Folder::with_sample();
    folder.write("prices.toml", "[prices.thinker]\ninput = '$1'");
    for (words, causes) in [
        ("report --ledger absent.db", &["no ledger at absent.db"][..]),
        ("report --ledger prices.toml", &["not a toktally ledger"]),
        ("report --since 03/02/2026", &["03/02/2026", "2026-01-31"]),
        ("report --since 2026-03-02 --until 2026-03-02", &["is empty"]),
        ("report --api chatt", &["chatt", "embeddings"]),
        ("report --config prices.toml", &["prices.toml", "thinker.input", "$1"]),
    ] {
        let ran = folder.run(words);
        assert!(ran.code != 0 && causes.iter().all(|cause| ran.err.contains(cause)), "{words}: {}", ran.err);
    }
    assert!(!folder.path().join("absent.db").exists());
}

#[test]
fn a_mistake_in_the_settings_is_placed_without_quoting_a_secret() {
    let folder = Folder::with_sample();
    folder.write("settings.toml", "[clickhouse]\npassword = 'SECRET");
    let ran = folder.run("report --config settings.toml");
    assert!(ran.err.contains("line 2, ") && !ran.err.contains("SECRET"), "{}", ran.err);
}

#[test]
fn a_row_of_several_models_costs_what_each_does_at_its_own_price() {
    let models = ["thinker", "dear", "thinker", "unpriced"];
    let folder = Folder::with(models.iter().enumerate().map(|(id, model)| record(id, json!({"model": model}))));
    folder.write("prices.toml", format!("{PRICES}[prices.dear]\noutput = 1000"));
    let report = folder.report("--by tenant --config prices.toml");
    // Twice (600 × 1 + 400 × 0.1 + 200 × 3), and 200 × 1000, per million.
    for row in [&report["rows"][0], &report["total"]] {
        assert_eq!((&row["cost"], &row["unpriced_requests"]), (&json!("0.20248"), &json!(1)));
    }
}

#[test]
fn every_command_reads_the_settings_file_as_the_sidecar_does() {
    let folder = Folder::with_sample();
    for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
        folder.write("wide.toml", format!("\u{feff}{PRICES}").encode_utf16().flat_map(bytes_of).collect::<Vec<_>>());
        assert_eq!(folder.report("--config wide.toml")["total"]["cost"], "0.02014");
    }
    folder.write("misspelt.toml", "[price.thinker]\ninput = 1");
    folder.write("latin.toml", b"strict = true\nledger = '\xe9'");
    for command in ["report", "export", "import -", "rebuild", "serve"] {
        for (file, cause) in [("misspelt.toml", "unknown key `price`"), ("latin.toml", "line 2: not UTF-8")] {
            let ran = folder.run(&format!("{command} --config {file}"));
            assert!(ran.code == 1 && ran.err.contains(cause), "{command}: {}", ran.err);
        }
    }
}
