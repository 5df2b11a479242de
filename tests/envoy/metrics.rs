//! Counters and histograms, as Prometheus reads them.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;
use toktally_replay::{Script, Synthetic};
use toktally_testkit::{Envoy, tool, wait_for, workspace_root};

use crate::rig::{Rig, chat, vllm};

fn values_of<'a>(page: &'a str, label: &str) -> BTreeSet<&'a str> {
    page.split(&format!("{label}=\"")).skip(1).filter_map(|rest| rest.split('"').next()).collect()
}

fn assert_promtool_reads(page: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, page).unwrap();
    let mut promtool = Command::new(tool("promtool"));
    let output = promtool.args(["check", "metrics"]).stdin(file.reopen().unwrap()).output().unwrap();
    // 3 is for advice on style: Envoy writes no help texts, and its histograms cannot be in seconds.
    assert!(matches!(output.status.code(), Some(0 | 3)), "{}", String::from_utf8_lossy(&output.stderr));
}

pub(crate) fn page_with(envoy: &Envoy, line: &str) -> String {
    wait_for(line, || Some(envoy.metrics()).filter(|page| page.lines().any(|found| found == line)))
}

#[test]
fn counters_and_histograms_have_model_and_tenant_labels() {
    let rig = Rig::start([vllm(json!({"tenant": {"header": "x-tenant"}}))]);
    let reply = Synthetic { cached_tokens: Some(16), claimed_reasoning_tokens: Some(2), ..Synthetic::default() };
    rig.engine.always(Synthetic { gap_ms: 20.0, ..reply });
    for n in 0..3 {
        let request = chat(&format!("r{n}"), json!({"model": "meta-llama/Llama-3.1-8B", "stream": true}));
        request.header("x-tenant", "acme").send(rig.envoy.addr()).unwrap();
    }
    let labels = r#"model="meta-llama/Llama-3.1-8B",tenant="acme""#;
    for (name, more_labels, value) in [
        ("requests_total", r#",outcome="completed""#, 3),
        ("tokens_total", r#",kind="prompt",source="engine""#, 54),
        ("tokens_total", r#",kind="cached",source="engine""#, 48),
        ("tokens_total", r#",kind="completion",source="engine""#, 30),
        ("tokens_total", r#",kind="reasoning",source="token_ids""#, 15),
        ("reasoning_disagreements_total", "", 3),
        ("request_duration_milliseconds_count", "", 3),
        ("time_to_first_token_milliseconds_count", "", 3),
        ("time_per_output_token_microseconds_count", "", 3),
    ] {
        page_with(&rig.envoy, &format!("toktally_{name}{{{labels}{more_labels}}} {value}"));
    }
    assert_promtool_reads(&rig.envoy.metrics());
}

#[test]
fn labels_are_capped_across_workers_and_safe_whatever_a_client_sends() {
    let rig = Rig::start([vllm(json!({"tenant": {"header": "x-tenant"}, "limits": {"label_values": 6}}))]);
    let mut sent = 0;
    let mut send = |model: &str, tenant: &str| {
        sent += 1;
        let request = chat(&format!("r{sent}"), json!({"model": model}));
        request.header("x-tenant", tenant).send(rig.envoy.addr()).unwrap();
    };
    for n in 0..10 {
        rig.engine.enqueue(Script::json(404, r#"{"error":{"message":"no such model"}}"#));
        send(&format!("junk-{n}"), "junk");
    }
    let long = "x".repeat(200);
    for model in ["a;.;tenant=.=victim;.;", "q\"} 1\n\\\0", "..a://b:c..", "語", &long] {
        send(model, "t");
    }
    for n in 0..40 {
        send(&format!("model-{n}"), &format!("tenant-{n}"));
    }

    let page = page_with(&rig.envoy, "toktally_label_overflows_total{} 39");
    let models = ["(other)", "a?.?tenant?.?victim?.?", "q?? 1???", "..a://b:c.?", "?", &long[..128], "model-0"];
    assert_eq!(values_of(&page, "model"), models.into());
    let tenants = ["(other)", "t", "tenant-0", "tenant-1", "tenant-2", "tenant-3", "tenant-4"];
    assert_eq!(values_of(&page, "tenant"), tenants.into());
    let requests = page.lines().filter(|line| line.starts_with("toktally_requests_total{"));
    assert_eq!(requests.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>(), 55);
    assert_promtool_reads(&page);
    // The cap is on labels only.
    assert_eq!(rig.envoy.record("r55")["model"], "model-39");
}

#[test]
fn promtool_passes_the_alert_rules_and_envoy_has_their_metrics() {
    let cases = workspace_root().join("tests/envoy/alerts.yaml");
    let output = Command::new(tool("promtool")).args(["test", "rules"]).arg(cases).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));

    let models = json!({"known": vllm(json!({})), "plain": {"reasoning": {"parser": "none"}}});
    let rig = Rig::start([json!({"models": models})]);
    for model in ["known", "plain", "unknown"] {
        chat(model, json!({"model": model, "stream": true})).send(rig.envoy.addr()).unwrap();
        rig.envoy.record(model);
    }
    let page = page_with(&rig.envoy, r#"toktally_requests_without_markers_total{model="unknown"} 1"#);
    assert_eq!(page.matches("\ntoktally_requests_without_markers_total").count(), 1, "{page}");

    let rules = std::fs::read_to_string(workspace_root().join("deploy/prometheus/gateway-alerts.yaml")).unwrap();
    let is_metric = |word: &&str| word.starts_with("toktally_") || word.starts_with("envoy_");
    let value = |name: &str| {
        let (_, page) = toktally_testkit::get(&format!("{}/stats/prometheus", rig.envoy.admin_url())).ok()?;
        page.lines().find(|line| line.split('{').next() == Some(name))?.rsplit(' ').next()?.parse::<u64>().ok()
    };
    for name in rules.split([' ', '\n', '(', '[', '{']).filter(is_metric) {
        wait_for(name, || value(name));
    }
    wait_for("the VMs' seconds to grow", || value("toktally_vm_seconds_total").filter(|seconds| *seconds > 3));
}
