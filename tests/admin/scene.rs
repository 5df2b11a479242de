//! A sidecar in front of the replay engine.

use std::process::{Command, Output};

use serde_json::{Value, json};
use toktally_replay::{Answer, Engine, MODEL, Request};
use toktally_testkit::{Sidecar, get, wait_for};

use crate::BINARY;

pub(crate) struct Scene {
    pub(crate) sidecar: Sidecar,
    pub(crate) engine: Engine,
}

impl Scene {
    pub(crate) fn start(config: &str) -> Self {
        let engine = Engine::start().unwrap();
        Self { sidecar: Sidecar::builder(BINARY, &engine.url()).config(config).start(), engine }
    }

    pub(crate) fn send(&self, request: &Request) -> Answer {
        request.send(self.sidecar.addr()).unwrap()
    }

    /// Sends whole chat requests, each of 18 prompt and 10 completion tokens, 5 of them reasoning.
    pub(crate) fn chat(&self, times: usize) {
        (0..times).for_each(|_| assert_eq!(self.send(&chat(MODEL, false)).status, 200));
    }

    pub(crate) fn metrics(&self) -> String {
        let (status, text) = get(&format!("{}/metrics", self.sidecar.admin_url())).unwrap();
        assert_eq!(status, 200, "{text}");
        text
    }

    /// The sum of a metric's series that have all these labels.
    pub(crate) fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        let text = self.metrics();
        let series = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        let matching = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        matching.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    #[track_caller]
    pub(crate) fn wait_for_sum(&self, name: &str, labels: &[&str], at_least: f64) -> f64 {
        let what = format!("{name} {labels:?} to reach {at_least}");
        wait_for(&what, || Some(self.sum(name, labels)).filter(|sum| *sum >= at_least))
    }

    /// Runs a `toktally` command on the sidecar's settings file and ledger.
    pub(crate) fn run(&self, words: &str) -> Output {
        let mut command = Command::new(BINARY);
        command.args(words.split(' ')).args(["--config", "toktally.toml", "--ledger", "ledger.db"]);
        command.current_dir(self.sidecar.folder()).output().unwrap()
    }

    /// Adds records to the running sidecar's ledger.
    pub(crate) fn import(&self, records: impl IntoIterator<Item = Value>) {
        let file = self.sidecar.folder().join("import.jsonl");
        std::fs::write(&file, records.into_iter().map(|record| format!("{record}\n")).collect::<String>()).unwrap();
        let mut import = Command::new(BINARY);
        let output = import.args(["import", "--ledger"]).arg(self.sidecar.ledger_path()).arg(file).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

pub(crate) fn chat(model: &str, stream: bool) -> Request {
    Request::json("/v1/chat/completions", json!({"model": model, "messages": [], "stream": stream}).to_string())
}

pub(crate) fn old_record(number: usize) -> Value {
    json!({
        "v": 1, "id": format!("old-{number}"), "time": "2024-02-29T23:59:59.999Z", "api": "chat", "model": MODEL,
        "outcome": "completed", "prompt_tokens": 1, "completion_tokens": 2, "usage_source": "engine",
    })
}
