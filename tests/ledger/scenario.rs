//! A folder to run commands in, and records to fill it with.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use toktally_core::{CachedSource, Record};
use toktally_replay::{MODEL, Request};
use toktally_testkit::Sidecar;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_toktally");

/// Six records of all kinds, and the ledger that version 1 made of them.
pub(crate) const SAMPLE: &str = include_str!("../../crates/ledger/tests/fixtures/version-1.jsonl");
const SAMPLE_LEDGER: &[u8] = include_bytes!("../../crates/ledger/tests/fixtures/version-1.db");

pub(crate) const PRICES: &str = "[prices.thinker]\ninput = 1\ncached_input = 0.1\noutput = 3\n\n\
                                 [prices.whisper]\naudio_minute = 0.01\n";

/// The working folder and `XDG_DATA_HOME` of commands.
pub(crate) struct Folder(TempDir);

pub(crate) struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn with_sample() -> Self {
        let folder = Self::new();
        std::fs::create_dir(folder.ledger().parent().unwrap()).unwrap();
        std::fs::write(folder.ledger(), SAMPLE_LEDGER).unwrap();
        folder
    }

    pub(crate) fn with(records: impl IntoIterator<Item = Value>) -> Self {
        let folder = Self::new();
        folder.write("records.jsonl", records.into_iter().map(|record| format!("{record}\n")).collect::<String>());
        folder.ok("import records.jsonl");
        folder
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    /// The default ledger.
    pub(crate) fn ledger(&self) -> PathBuf {
        self.path().join("toktally/ledger.db")
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path().join(name), content).unwrap();
    }

    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(words.split_whitespace()).env_clear().env("XDG_DATA_HOME", self.path()).current_dir(self.path());
        command
    }

    pub(crate) fn run(&self, words: &str) -> Ran {
        let output = self.command(words).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    pub(crate) fn ok(&self, words: &str) -> String {
        let ran = self.run(words);
        assert_eq!(ran.code, 0, "{words}: {}{}", ran.out, ran.err);
        ran.out
    }

    #[track_caller]
    pub(crate) fn report(&self, options: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("report --format json {options}"))).unwrap()
    }

    #[track_caller]
    pub(crate) fn export(&self, options: &str) -> Vec<Value> {
        self.ok(&format!("export {options}")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// The sample as an export gives it: every field that it had, and the defaults of those that came later.
pub(crate) fn exported_sample() -> String {
    let line = |line| {
        let mut record: Record = serde_json::from_str(line).unwrap();
        record.cached_source = record.cached_tokens.map_or(CachedSource::None, |_| CachedSource::Engine);
        let exported = serde_json::to_string(&record).unwrap();
        assert!(exported.starts_with(line.trim_end_matches('}')), "{exported}");
        exported + "\n"
    };
    SAMPLE.lines().map(line).collect()
}

/// The first sample record, with some fields changed.
pub(crate) fn record(id: impl ToString, changes: Value) -> Value {
    let mut record: Value = serde_json::from_str(exported_sample().lines().next().unwrap()).unwrap();
    record["id"] = id.to_string().into();
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    record
}

pub(crate) fn chat(prompt: &str, stream: bool) -> Request {
    let body = json!({"model": MODEL, "messages": [{"role": "user", "content": prompt}], "stream": stream});
    Request::json("/v1/chat/completions", body.to_string())
}

pub(crate) fn address(sidecar: &Sidecar) -> SocketAddr {
    ([127, 0, 0, 1], sidecar.port()).into()
}
