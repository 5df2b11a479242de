//! Starting each proxy in front of the engine, and reading what it has used.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use toktally_replay::{THINK_END, THINK_START};
use toktally_testkit::{Process, free_port};

use super::client::{Call, Client};
use crate::tools::install;

pub(super) const NGINX: &str = "nginx";
pub(super) const SIDECAR: &str = "toktally sidecar";
pub(super) const ENVOY: &str = "Envoy";
pub(super) const ENVOY_USAGE: &str = "Envoy, own usage filter";
pub(super) const ENVOY_FLOOR: &str = "Envoy, Wasm calls alone";
pub(super) const ENVOY_FILTER: &str = "Envoy, toktally filter";

const EXTENSIONS: &str = "type.googleapis.com/envoy.extensions.filters";

pub(super) struct Proxy {
    pub(super) name: String,
    port: u16,
    process: Process,
    _folder: TempDir,
}

impl Proxy {
    /// With its defaults, so the ledger and the metrics are on.
    pub(super) fn sidecar(binary: &Path, engine: u16) -> Result<Self> {
        Self::sidecar_by(Command::new(binary), engine)
    }

    /// `command` ends with the binary.
    pub(super) fn sidecar_by(mut command: Command, engine: u16) -> Result<Self> {
        let (port, folder) = (free_port(), TempDir::new()?);
        let flags = format!("serve --upstream 127.0.0.1:{engine} --listen {port} --admin-listen {}", free_port());
        command.args(flags.split(' ')).env_clear().env("XDG_DATA_HOME", folder.path());
        Ok(Self::start(SIDECAR, command, port, folder))
    }

    pub(super) fn nginx(engine: u16) -> Result<Self> {
        let (port, folder, mut command) = (free_port(), TempDir::new()?, Command::new(install("nginx")?));
        let settings = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{ worker_connections 4096; }}
            http {{ access_log off; keepalive_requests 1000000;
              client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
              upstream engine {{ server 127.0.0.1:{engine}; keepalive 256; keepalive_requests 1000000; }}
              server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://engine; proxy_http_version 1.1;
                proxy_set_header Connection \"\"; proxy_buffering off; }} }} }}"
        );
        fs::write(folder.path().join("nginx.conf"), settings)?;
        command.arg("-p").arg(folder.path()).args(["-c", "nginx.conf"]);
        Ok(Self::start(NGINX, command, port, folder))
    }

    pub(super) fn envoys(module: &Path, engine: u16) -> Result<[Self; 4]> {
        let usage = json!({
            "@type": format!("{EXTENSIONS}.http.ai_protocol_manager.v3.AiProtocolManager"),
            "response_handling": {"token_usage": {"include_unconfigured_routes": true}},
        });
        let settings =
            json!({"engine": "vllm", "reasoning": {"token_ids": {"<think>": THINK_START, "</think>": THINK_END}}});
        let wasm = |module: &Path| {
            json!({"@type": format!("{EXTENSIONS}.http.wasm.v3.Wasm"), "config": {
                "name": "toktally",
                "configuration": {"@type": "type.googleapis.com/google.protobuf.StringValue", "value": settings.to_string()},
                "vm_config": {"runtime": "envoy.wasm.runtime.v8", "code": {"local": {"filename": module}}},
            }})
        };
        let floor = NamedTempFile::new()?;
        fs::write(&floor, wat::parse_str(include_str!("floor.wat"))?)?;
        Ok([
            Self::envoy(ENVOY, None, engine)?,
            Self::envoy(ENVOY_USAGE, Some(usage), engine)?,
            Self::envoy(ENVOY_FLOOR, Some(wasm(floor.path())), engine)?,
            Self::envoy(ENVOY_FILTER, Some(wasm(module)), engine)?,
        ])
    }

    pub(super) fn peer(name: &str, line: &str, engine: u16) -> Result<Self> {
        let port = free_port();
        let line = line.replace("{port}", &port.to_string()).replace("{engine}", &engine.to_string());
        let mut command = Command::new("sh");
        command.args(["-c", &format!("exec {line}")]);
        Ok(Self::start(name, command, port, TempDir::new()?))
    }

    /// One worker, and the 32 KiB buffers that Envoy Gateway sets.
    fn envoy(name: &str, filter: Option<Value>, engine: u16) -> Result<Self> {
        let (port, folder, mut command) = (free_port(), TempDir::new()?, Command::new(install("envoy")?));
        let address = |port| json!({"socket_address": {"address": "127.0.0.1", "port_value": port}});
        let router = json!({"@type": format!("{EXTENSIONS}.http.router.v3.Router")});
        let filters =
            filter.into_iter().chain([router]).map(|filter| json!({"name": filter["@type"], "typed_config": filter}));
        let route = json!({"match": {"prefix": "/"}, "route": {"cluster": "engine", "timeout": "0s"}});
        let manager = json!({
            "@type": format!("{EXTENSIONS}.network.http_connection_manager.v3.HttpConnectionManager"),
            "stat_prefix": "llm",
            "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
            "http_filters": filters.collect::<Vec<_>>(),
        });
        let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": address(engine)}}]}]);
        let settings = json!({"static_resources": {
            "listeners": [{
                "address": address(port),
                "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}],
                "per_connection_buffer_limit_bytes": 32768,
            }],
            "clusters": [{
                "name": "engine",
                "load_assignment": {"cluster_name": "engine", "endpoints": endpoints},
                "per_connection_buffer_limit_bytes": 32768,
            }],
        }});
        fs::write(folder.path().join("envoy.json"), settings.to_string())?;
        command.arg("-c").arg(folder.path().join("envoy.json"));
        command.args(["--concurrency", "1", "--disable-hot-restart", "--log-level", "warn"]);
        Ok(Self::start(name, command, port, folder))
    }

    fn start(name: &str, mut command: Command, port: u16, folder: TempDir) -> Self {
        let mut process = Process::spawn(&mut command);
        process.wait_for_url(&format!("http://127.0.0.1:{port}/v1/models"));
        Self { name: name.to_owned(), port, process, _folder: folder }
    }

    pub(super) fn stop(mut self) -> Result<()> {
        anyhow::ensure!(self.process.terminate().success(), "{} did not stop cleanly", self.name);
        Ok(())
    }

    pub(super) fn is_ours(name: &str) -> bool {
        [SIDECAR, ENVOY_FILTER].contains(&name)
    }

    pub(super) fn connect(&self) -> Result<Client> {
        Client::connect(self.port, Self::is_ours(&self.name))
    }

    /// The CPU time, in microseconds, that it spends on each request when `clients` send `requests` each.
    pub(super) fn cpu_per_request(&self, call: &Call, clients: usize, requests: usize) -> Result<f64> {
        let cpu = || anyhow::Ok(self.threads()?.iter().map(|(_, microseconds)| microseconds).sum::<f64>());
        let before = cpu()?;
        let client = || self.connect().and_then(|mut client| (0..requests).try_for_each(|_| client.ask(call)));
        std::thread::scope(|scope| {
            let running: Vec<_> = (0..clients).map(|_| scope.spawn(client)).collect();
            running.into_iter().try_for_each(|thread| thread.join().ok().context("a client panicked")?)
        })
        .with_context(|| format!("through {}", self.name))?;
        Ok((cpu()? - before) / (clients * requests) as f64)
    }

    /// Each thread's name and CPU time in microseconds, the kernel's work for it included.
    pub(super) fn threads(&self) -> Result<Vec<(String, f64)>> {
        let read = |task: std::io::Result<fs::DirEntry>| {
            let file = |name| fs::read_to_string(task.as_ref().ok()?.path().join(name)).ok();
            let nanoseconds: f64 = file("schedstat")?.split(' ').next()?.parse().ok()?;
            Some((file("comm")?.trim().to_owned(), nanoseconds / 1e3))
        };
        let threads: Vec<_> = fs::read_dir(format!("/proc/{}/task", self.process.pid()))?.filter_map(read).collect();
        anyhow::ensure!(!threads.is_empty(), "this kernel has no /proc/PID/task/*/schedstat");
        Ok(threads)
    }

    pub(super) fn resident_kib(&self) -> Result<f64> {
        self.status_kib("VmRSS:")
    }

    pub(super) fn peak_mib(&self) -> Result<f64> {
        Ok(self.status_kib("VmHWM:")? / 1024.0)
    }

    fn status_kib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.pid()))?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
        value.with_context(|| format!("{} has no {field}", self.name))
    }
}
