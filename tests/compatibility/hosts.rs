//! Running a build of toktally on a release's settings and stored files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use prost::Message;
use serde_json::{Value, json};
use tempfile::TempDir;
use toktally_replay::{Engine, MODEL, Script};
use toktally_testkit::{Envoy, Sidecar, SidecarBuilder, agent, clickhouse, tool};

/// As in each release's `settings.toml`.
const ADMIN_TOKEN: &str = "frozen-admin-token";

/// The files of a release that hold records. What the release read from each is in `NAME.expected.json`.
pub(crate) const STORES: [&str; 3] = ["ledger.db", "records.jsonl", "access.jsonl"];

/// A `toktally` binary, and the folder of the release whose files it is given.
pub(crate) struct Subject {
    pub(crate) binary: PathBuf,
    pub(crate) release: PathBuf,
}

impl Subject {
    pub(crate) fn read(&self, name: &str) -> String {
        let file = self.release.join(name);
        fs::read_to_string(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
    }

    /// Runs a command in `folder`, with its arguments split at spaces and none of the caller's variables.
    pub(crate) fn run(&self, folder: &Path, words: &str) -> Output {
        Command::new(&self.binary).args(words.split_whitespace()).env_clear().current_dir(folder).output().unwrap()
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub(crate) fn stdout(&self, folder: &Path, words: &str) -> String {
        let output = self.run(folder, words);
        assert!(output.status.success(), "toktally {words}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// A new folder with the release's settings, and a `ledger.db` that has the records of one of [`STORES`].
    pub(crate) fn open(&self, store: &str) -> TempDir {
        let folder = TempDir::new().unwrap();
        let files = self.release.read_dir().unwrap().map(|file| file.unwrap().path());
        let wanted = files.filter(|file| file.file_name().unwrap().to_string_lossy().starts_with(store));
        let mut copy = Command::new("cp");
        copy.arg("-r").args(wanted).arg(self.release.join("settings.toml")).arg(folder.path());
        assert!(copy.status().unwrap().success());
        if store != "ledger.db" {
            self.stdout(folder.path(), &format!("import --ledger ledger.db {store}"));
        }
        folder
    }

    /// The finest report and the export of a folder from [`Subject::open`].
    pub(crate) fn contents(&self, folder: &Path) -> Value {
        let report = self.stdout(folder, "report --config settings.toml --by model,tenant,api,day --format json");
        let export = self.stdout(folder, "export --config settings.toml");
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        json!({"report": parse(&report), "export": export.lines().map(parse).collect::<Value>()})
    }

    /// The sidecar on the release's settings, shipping to the two URLs.
    pub(crate) fn sidecar(
        &self,
        engine: &Engine,
        ledger: &Path,
        clickhouse_url: &str,
        otlp_url: &str,
    ) -> SidecarBuilder {
        // The replay engine has no TLS.
        let settings = self.read("settings.toml").replace("upstream_ca =", "# upstream_ca =");
        Sidecar::builder(&self.binary, &engine.url())
            .config(&settings)
            .env("TOKTALLY_CLICKHOUSE_PASSWORD", clickhouse::PASSWORD)
            .args(["--set", &format!("clickhouse.url={clickhouse_url}"), "--set", &format!("otlp.url={otlp_url}")])
            .args(["--ledger".as_ref(), ledger.as_os_str()])
    }

    /// Envoy on the release's configuration, once the filter has learned the marker ids.
    pub(crate) fn envoy(&self, module: &Path, engine: &Engine) -> Envoy {
        let configuration = self.release.join("envoy.yaml");
        let envoy = Envoy::shipped(&tool("envoy"), configuration.to_str().unwrap(), module, engine.port(), &[]);
        envoy.wait_for_discovery(MODEL);
        envoy
    }
}

/// The status and the body of one of the admin port's routes.
pub(crate) fn admin_page(sidecar: &Sidecar, path: &str) -> (u16, String) {
    let request = agent().get(format!("{}{path}", sidecar.admin_url()));
    let mut response = request.header("authorization", format!("Bearer {ADMIN_TOKEN}")).call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

/// A sink that answers every batch with 503.
pub(crate) fn broken_sink() -> Engine {
    let sink = Engine::start().unwrap();
    sink.always(Script::new(503));
    sink
}

/// An OTLP receiver that accepts every batch.
pub(crate) fn otlp_receiver() -> Engine {
    let receiver = Engine::start().unwrap();
    receiver.always(Script::new(200).header("content-type", "application/x-protobuf"));
    receiver
}

/// What an [`otlp_receiver`] has been sent.
pub(crate) fn otlp_logs(receiver: &Engine) -> Vec<LogRecord> {
    let mut logs = Vec::new();
    for request in receiver.requests() {
        let mut body = Vec::new();
        std::io::copy(&mut flate2::read::GzDecoder::new(&request.body[..]), &mut body).unwrap();
        let resources = ExportLogsServiceRequest::decode(&body[..]).unwrap().resource_logs;
        logs.extend(resources.into_iter().flat_map(|resource| resource.scope_logs).flat_map(|scope| scope.log_records));
    }
    logs
}
