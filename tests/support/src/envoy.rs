//! Real Envoy, with its files in a temporary folder.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Process, free_port, json_lines, wait_for, workspace_root};

/// A running Envoy. Dropping it kills it and removes its files.
pub struct Envoy {
    pub process: Process,
    port: u16,
    admin_port: u16,
    folder: TempDir,
}

impl Envoy {
    /// The file for a configuration's access log: JSON lines, with the record under `toktally`.
    pub const ACCESS_LOG: &str = "access.jsonl";
    /// More than one, so that what workers must agree on is put to the test.
    const WORKERS: &str = "2";

    /// Starts Envoy on a configuration in YAML or JSON, and does not wait for it.
    pub fn spawn(mut envoy: Command, configuration: &str, port: u16, admin_port: u16) -> Self {
        let folder = TempDir::new().expect("cannot create a temporary folder");
        fs::write(folder.path().join("envoy.yaml"), configuration).expect("cannot write Envoy's configuration");
        envoy.current_dir(folder.path()).args(["-c", "envoy.yaml", "--concurrency", Self::WORKERS]);
        envoy.args(["--disable-hot-restart", "--file-flush-interval-msec", "20"]);
        envoy.args(["--log-level", "warn", "--component-log-level", "wasm:info"]);
        Self { process: Process::spawn(&mut envoy), port, admin_port, folder }
    }

    /// Runs a file of `envoy/`, or a copy of one at an absolute path, on free ports, in front of a loopback engine.
    /// Each pair of `edits` is a text of the file and its replacement.
    #[track_caller]
    pub fn shipped(envoy: &Path, file: &str, module: &Path, engine_port: u16, edits: &[(&str, &str)]) -> Self {
        let mut text = fs::read_to_string(workspace_root().join("envoy").join(file)).expect("cannot read the file");
        let (port, admin_port) = (free_port(), free_port());
        let places = [
            ("port_value: 8080}", format!("port_value: {port}}}")),
            ("port_value: 9901}", format!("port_value: {admin_port}}}")),
            ("port_value: 8000}", format!("port_value: {engine_port}}}")),
            ("filename: toktally_filter.wasm", format!("filename: {}", Value::from(module.to_string_lossy()))),
            ("/dev/stdout", Self::ACCESS_LOG.to_owned()),
        ];
        for (old, new) in edits.iter().copied().chain(places.iter().map(|(old, new)| (*old, new.as_str()))) {
            assert!(text.contains(old), "envoy/{file} has no `{old}`");
            text = text.replace(old, new);
        }
        Self::spawn(Command::new(envoy), &text, port, admin_port).ready()
    }

    #[track_caller]
    pub fn ready(mut self) -> Self {
        self.process.wait_for_url(&format!("{}/ready", self.admin_url()));
        self
    }

    /// Waits until every worker has learned about `model`.
    #[track_caller]
    pub fn wait_for_discovery(&self, model: &str) {
        // Envoy's main thread runs the filter too.
        let threads = Self::WORKERS.parse::<usize>().expect("a number") + 1;
        let line = format!(" serves {model}: ");
        wait_for(&format!("discovery of {model}"), || {
            (self.process.log().matches(&line).count() >= threads).then_some(())
        });
    }

    pub fn addr(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    pub fn admin_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.admin_port)
    }

    pub fn access_log_path(&self) -> PathBuf {
        self.folder.path().join(Self::ACCESS_LOG)
    }

    /// The usage record in a line of the access log.
    pub fn record_in(line: &Value) -> Option<Value> {
        Some(serde_json::from_str(line["toktally"].as_str()?).expect("the filter state is not JSON"))
    }

    /// The records written so far.
    pub fn records(&self) -> Vec<Value> {
        json_lines(&self.access_log_path()).iter().filter_map(Self::record_in).collect()
    }

    /// Waits for the record of the request with this `x-request-id`.
    #[track_caller]
    pub fn record(&self, request_id: &str) -> Value {
        wait_for(&format!("the record of {request_id}"), || {
            self.records().into_iter().find(|record| record["request_id"] == request_id)
        })
    }

    /// The filter's metrics, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        let url = format!("{}/stats/prometheus?filter=toktally_", self.admin_url());
        crate::get(&url).expect("Envoy's admin port does not answer").1
    }
}
