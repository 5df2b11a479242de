//! The metrics and the Grafana dashboard, judged by Prometheus itself.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;
use toktally_replay::{MODEL, Request, Script, Synthetic};
use toktally_testkit::{Process, Sidecar, agent, free_port, tool, wait_until, workspace_root};

use crate::BINARY;
use crate::scene::{Scene, chat};

/// What a client sends as a model, and the label value that it becomes.
const ODD_NAMES: [(&str, &str); 4] = [
    ("a\"} 1\nfake_metric{b=\"c", "a\"} 1?fake_metric{b=\"c"),
    ("back\\slash\\", "back\\slash\\"),
    ("<img src=x onerror=alert(1)>", "<img src=x onerror=alert(1)>"),
    ("模型\u{0}😀", "模型?😀"),
];

/// Traffic that gives every metric a series.
fn exercise(scene: &Scene) {
    let paced =
        Synthetic { cached_tokens: Some(16), claimed_reasoning_tokens: Some(0), gap_ms: 5.0, ..Default::default() };
    scene.engine.always(paced);
    scene.send(&chat(MODEL, true).header("authorization", "Bearer key"));
    for (name, _) in ODD_NAMES {
        scene.send(&chat(name, false));
    }
    for reply in [Script::json(500, "{}"), Script::json(200, "not JSON")] {
        scene.engine.enqueue(reply);
        scene.send(&chat(MODEL, false));
    }
    scene.engine.enqueue(Script::json(200, r#"{"text":"","usage":{"type":"duration","seconds":3}}"#));
    let form = "--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nwhisper\r\n--b--\r\n";
    scene.send(
        &Request::json("/v1/audio/transcriptions", form).header("content-type", "multipart/form-data; boundary=b"),
    );
}

/// A sink that is down, on a port that is ours.
fn shipping() -> String {
    format!("otlp.url = '127.0.0.1:{}'\n", free_port())
}

#[test]
fn promtool_finds_no_fault_and_the_manual_names_every_metric() {
    let scene = Scene::start(&(shipping() + "budgets = [{ per = 'tenant', period = 'day', tokens = 1 }]"));
    exercise(&scene);
    assert_eq!(scene.wait_for_sum("toktally_audio_seconds_total", &[], 1.0), 3.0);
    let (text, file) = (scene.metrics(), scene.sidecar.folder().join("metrics.txt"));
    fs::write(&file, &text).unwrap();
    let mut promtool = Command::new(tool("promtool"));
    let output = promtool.args(["check", "metrics"]).stdin(fs::File::open(file).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let manual = fs::read_to_string(workspace_root().join("docs/metrics.md")).unwrap();
    let documented: BTreeSet<_> =
        manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    let exposed: BTreeSet<_> =
        text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    assert_eq!(documented, exposed);
}

#[test]
fn prometheus_scrapes_with_the_token_and_answers_every_query_of_the_dashboard() {
    let engine = toktally_replay::Engine::start().unwrap();
    let sidecar =
        Sidecar::builder(BINARY, &engine.url()).config(&shipping()).env("TOKTALLY_ADMIN_TOKEN", "t0ken").start();
    let scene = Scene { sidecar, engine };
    let prometheus = Prometheus::scraping(&scene.sidecar);

    let dashboard = fs::read(workspace_root().join("deploy/grafana/toktally.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let fill_in = |target: &Value| {
        let query = target["expr"].as_str().unwrap();
        query.replace("$__rate_interval", "5m").replace("$instance", ".*").replace("$model", ".*")
    };
    let queries: Vec<String> = targets.flatten().map(fill_in).collect();
    assert!(queries.len() > 20);

    // A rate needs growth between two scrapes.
    let mut rounds = 0;
    let is_number = |series: &Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap().is_finite();
    for query in &queries {
        wait_until(query, || {
            let result = prometheus.query(query);
            let answered = result.iter().any(is_number);
            if !answered {
                exercise(&scene);
                rounds += 1;
            }
            answered
        });
    }

    let total = (rounds * (ODD_NAMES.len() + 4)).to_string();
    wait_until("the last scrape", || prometheus.query("sum(toktally_requests_total)")[0]["value"][1] == total);
    let models = prometheus.query("sum by (model) (toktally_requests_total)");
    for (_, label) in ODD_NAMES {
        assert!(models.iter().any(|series| series["metric"]["model"] == label), "{label}: {models:?}");
    }
    assert!(prometheus.query("fake_metric").is_empty());
    for variable in dashboard["templating"]["list"].as_array().unwrap().iter().filter(|v| v["type"] == "query") {
        let arguments = variable["query"].as_str().unwrap().strip_prefix("label_values(").unwrap();
        let (metric, label) = arguments.trim_end_matches(')').split_once(", ").unwrap();
        assert!(prometheus.query(metric)[0]["metric"][label].is_string(), "{variable}");
    }
}

struct Prometheus {
    url: String,
    _process: Process,
}

impl Prometheus {
    fn scraping(sidecar: &Sidecar) -> Self {
        let config = format!(
            "scrape_configs:
               - job_name: toktally
                 scrape_interval: 1s
                 authorization: {{credentials: t0ken}}
                 static_configs: [{{targets: ['127.0.0.1:{}']}}]",
            sidecar.admin_port()
        );
        fs::write(sidecar.folder().join("prometheus.yml"), config).unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new(tool("prometheus"));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address", &address]);
        let mut process = Process::spawn(command.current_dir(sidecar.folder()));
        process.wait_for_url(&format!("http://{address}/-/ready"));
        let prometheus = Self { url: format!("http://{address}/api/v1/query"), _process: process };
        wait_until("the first scrape", || !prometheus.query("up == 1").is_empty());
        prometheus
    }

    fn query(&self, query: &str) -> Vec<Value> {
        let text = agent().post(&self.url).send_form([("query", query)]).unwrap().body_mut().read_to_string().unwrap();
        let answer: Value = serde_json::from_str(&text).unwrap();
        answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {text}")).clone()
    }
}
