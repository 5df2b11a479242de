//! Against scripted counters. `cargo xtask live` runs the command against real vLLM.

use std::time::SystemTime;

use serde_json::{Value, json};
use toktally_replay::{Engine, Identity, Script};

use crate::scenario::{Folder, record};

/// 2026-03-01T09:00:00Z, a quarter of an hour before the sample record.
const STARTED: u64 = 1_772_355_600;

/// vLLM's metrics after `requests` like the sample record, and `extra` generated tokens, over two engine cores.
fn metrics(started: u64, requests: u64, extra: u64, running: u64) -> Script {
    let labels = |core| format!("engine=\"{core}\",model_name=\"thinker\"");
    let (first, second) = (labels(0), labels(1));
    let text = format!(
        "# HELP vllm:prompt_tokens_total Number of prefill tokens processed.\n\
         vllm:prompt_tokens_total{{{first}}} {prompt:e}\nvllm:prompt_tokens_created{{{first}}} {started:e}\n\
         vllm:prompt_tokens_cached_total{{{first}}} 77.0\nvllm:num_requests_running{{{first}}} {running}.0\n\
         vllm:generation_tokens_total{{{first}}} {generated}.0\nvllm:generation_tokens_total{{{second}}} {extra}.0\n\
         vllm:request_success_total{{finished_reason=\"stop\",{first}}} {requests}.0\n\
         vllm:request_success_total{{finished_reason=\"abort\",{first}}} 9.0\n",
        prompt = requests * 1000,
        generated = requests * 200,
    );
    Script::new(200).write(text)
}

struct Case {
    engine: Engine,
    folder: Folder,
}

impl Case {
    fn new(records: impl IntoIterator<Item = Value>, metrics: Script) -> Self {
        // With its own routes elsewhere, the engine answers /metrics from the script.
        let engine = Engine::start_as(Identity { base_path: "/elsewhere".into(), ..Identity::silent() }).unwrap();
        engine.always(metrics);
        let records = records.into_iter().enumerate().map(|(id, changes)| record(id, changes));
        Self { engine, folder: Folder::with(records) }
    }

    fn words(&self, options: &str) -> String {
        format!("reconcile --upstream {} --settle 0s {options}", self.engine.addr())
    }

    /// The exit status, the verdict and the causes.
    fn outcome(&self, options: &str) -> String {
        let ran = self.folder.run(&self.words(&format!("--format json {options}")));
        let result: Value = serde_json::from_str(&ran.out).expect(&ran.err);
        let causes = result["explanations"].as_array().unwrap().iter();
        let causes: String = causes.map(|cause| format!(" {}:{}", cause["cause"], cause["requests"])).collect();
        format!("{} {}{causes}", ran.code, result["verdict"]).replace('"', "")
    }
}

#[test]
fn a_clean_run_has_no_difference_since_the_engine_started() {
    let refused = json!({"outcome": "failed", "status": 400, "prompt_tokens": null, "completion_tokens": null});
    let case =
        Case::new([json!({}), json!({}), refused, json!({"time": "2026-03-01T08:00:00Z"})], metrics(STARTED, 2, 0, 0));
    assert_eq!(case.outcome(""), "0 equal");
    let table = case.folder.ok(&case.words("")).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        table.ends_with("engine 2 2000 400 ledger 2 2000 400 difference 0 0 0 No difference in tokens."),
        "{table}"
    );
}

#[test]
fn each_difference_gets_its_cause() {
    let partial = |outcome| json!({"outcome": outcome, "prompt_tokens": 0, "completion_tokens": 3});
    let uncounted = json!({"prompt_tokens": null, "completion_tokens": null, "usage_source": "none"});
    for (other, requests, extra, running, expected) in [
        (None, 3, 0, 0, "bypassed:2"),
        (Some(partial("aborted")), 1, 5, 0, "abandoned:1"),
        (Some(partial("failed")), 1, 5, 0, "broken:1"),
        (Some(uncounted), 2, 0, 0, "uncounted:1"),
        (None, 1, 5, 2, "in_flight:2"),
        (Some(json!({"model": "other"})), 1, 0, 0, "other_engine:null"),
        (None, 1, 5, 0, "unknown:null"),
    ] {
        let case = Case::new([json!({})].into_iter().chain(other), metrics(STARTED, requests, extra, running));
        assert_eq!(case.outcome(""), format!("3 different {expected}"));
    }
}

#[test]
fn another_engines_models_can_be_left_out() {
    let case = Case::new([json!({}), json!({"model": "other"})], metrics(STARTED, 1, 0, 0));
    assert!(case.folder.run(&case.words("")).out.contains("do not name: other."));
    assert_eq!(case.outcome("--model thinker"), "0 equal");
}

#[test]
fn a_request_that_straddles_a_mark_explains_no_more_than_its_own_tokens() {
    let since_sample = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - STARTED;
    let unending = json!({"duration_ms": (since_sample + 86_400) * 1000});
    for (extra, expected) in [(200, "0 consistent"), (201, "3 different in_flight:1")] {
        assert_eq!(Case::new([json!({}), unending.clone()], metrics(STARTED, 1, extra, 1)).outcome(""), expected);
    }
}

#[test]
fn only_growth_since_a_mark_counts() {
    let case = Case::new([json!({})], metrics(STARTED, 50, 0, 0));
    case.folder.ok(&case.words("--save-mark mark"));
    assert_eq!(case.outcome("--for 1ms"), "0 equal");
    case.engine.always(metrics(STARTED, 51, 0, 0));
    assert_eq!(case.outcome("--since-mark mark --save-mark mark"), "3 different bypassed:1");
    assert_eq!(case.outcome("--since-mark mark"), "0 equal");
}

#[test]
fn what_cannot_be_compared_is_an_error() {
    let case = Case::new([json!({})], metrics(STARTED, 1, 0, 0));
    case.folder.ok(&case.words("--save-mark mark"));
    for (metrics, options, cause) in [
        (metrics(STARTED + 60, 5, 0, 0), "--since-mark mark", "has restarted"),
        (metrics(STARTED, 0, 0, 0), "--since-mark mark", "has restarted"),
        (metrics(STARTED, 1, 0, 0), "--since-mark records.jsonl", "is not a mark"),
        (metrics(STARTED, 1, 0, 0), "--save-mark records.jsonl", "refusing to overwrite"),
        (Script::new(200).write("up 1\n"), "", "--disable-log-stats"),
        (Script::new(404), "", "404"),
    ] {
        case.engine.always(metrics);
        let ran = case.folder.run(&case.words(options));
        assert!(ran.code == 1 && ran.err.contains(cause), "{cause}: {}", ran.err);
    }
}

#[test]
fn an_alias_counts_as_the_model_that_served_it() {
    let alias = json!({"model": "alias", "served_model": "thinker"});
    let case = Case::new([json!({}), alias, json!({"model": "other"})], metrics(STARTED, 2, 0, 0));
    assert!(case.folder.run(&case.words("")).out.contains("do not name: other."));
    assert_eq!(case.outcome("--model thinker"), "0 equal");
}
