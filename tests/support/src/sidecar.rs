//! The built `toktally serve`, on free ports, with its files in a temporary folder.

use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use serde_json::Value;
use tempfile::TempDir;

use crate::wait::{PATIENCE, poll};
use crate::{Process, free_port, json_lines};

/// A running sidecar. Dropping it kills it and removes its files.
pub struct Sidecar {
    process: Process,
    command: Command,
    probe_url: String,
    port: u16,
    admin_port: u16,
    records_path: PathBuf,
    ledger_path: PathBuf,
    folder: TempDir,
}

/// What [`Sidecar::start`] leaves at its default.
pub struct SidecarBuilder {
    binary: PathBuf,
    upstream: String,
    args: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    wrapper: Vec<OsString>,
    config: Option<String>,
    probe_path: &'static str,
}

impl Sidecar {
    /// Starts the sidecar and waits for `/ready`. `--records` and `--ledger` are added unless `args` has them.
    #[track_caller]
    pub fn start(binary: impl AsRef<Path>, upstream: &str, args: &[&str]) -> Self {
        Self::builder(binary, upstream).args(args).start()
    }

    pub fn builder(binary: impl AsRef<Path>, upstream: &str) -> SidecarBuilder {
        SidecarBuilder {
            binary: binary.as_ref().to_owned(),
            upstream: upstream.to_owned(),
            args: Vec::new(),
            variables: Vec::new(),
            wrapper: Vec::new(),
            config: None,
            probe_path: "/ready",
        }
    }

    /// `http://127.0.0.1:PORT`, with no trailing slash.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn admin_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.admin_port)
    }

    pub fn addr(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn admin_port(&self) -> u16 {
        self.admin_port
    }

    /// The records written so far.
    pub fn records(&self) -> Vec<Value> {
        json_lines(&self.records_path)
    }

    /// Waits until there are at least `count` records, and gives them all.
    #[track_caller]
    pub fn wait_for_records(&self, count: usize) -> Vec<Value> {
        match poll(PATIENCE, || Some(self.records()).filter(|records| records.len() >= count)) {
            Some(records) => records,
            None => panic!("waited {PATIENCE:?} for {count} records, and found {}", self.records().len()),
        }
    }

    pub fn records_path(&self) -> &Path {
        &self.records_path
    }

    pub fn ledger_path(&self) -> &Path {
        &self.ledger_path
    }

    /// Its working folder, which is also its `XDG_DATA_HOME` and `XDG_CACHE_HOME`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// Sends SIGTERM and waits. The files stay until the drop.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.process.terminate()
    }

    /// Sends SIGKILL and waits. The files stay until the drop.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it still runs, and starts it again on the same ports and files.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.process = Process::spawn(&mut self.command);
        self.process.wait_for_url(&self.probe_url);
    }
}

impl SidecarBuilder {
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// The text of a settings file, passed as `--config`.
    pub fn config(mut self, toml: &str) -> Self {
        self.config = Some(toml.to_owned());
        self
    }

    /// Runs it through a program that execs its arguments, such as `["prlimit", "--nofile=64"]`.
    pub fn wrapper(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.wrapper = words.into_iter().map(|word| word.as_ref().to_owned()).collect();
        self
    }

    /// Waits for `/health` only, for an engine that is down.
    pub fn unready(mut self) -> Self {
        self.probe_path = "/health";
        self
    }

    #[track_caller]
    pub fn start(self) -> Sidecar {
        let folder = TempDir::new().expect("cannot create a temporary folder");
        let (port, admin_port) = (free_port(), free_port());
        let mut words = self.wrapper.iter().map(OsString::as_os_str).chain([self.binary.as_os_str()]);
        let mut command = Command::new(words.next().expect("the binary is a word"));
        command.args(words).args(["serve", "--upstream", &self.upstream]);
        command.args(["--listen", &format!("127.0.0.1:{port}"), "--admin-listen", &format!("127.0.0.1:{admin_port}")]);
        let mut file = |flag: &str, default: &str| {
            let given = self.args.iter().skip_while(|arg| *arg != flag).nth(1);
            if given.is_none() {
                command.args([flag, default]);
            }
            folder.path().join(given.map_or(OsStr::new(default), OsString::as_os_str))
        };
        let (records_path, ledger_path) = (file("--records", "records.jsonl"), file("--ledger", "ledger.db"));
        if let Some(text) = &self.config {
            std::fs::write(folder.path().join("toktally.toml"), text).expect("cannot write the settings");
            command.args(["--config", "toktally.toml"]);
        }
        // The developer's own settings must not reach a test.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("TOKTALLY_")) {
            command.env_remove(name);
        }
        command.env("XDG_DATA_HOME", folder.path()).env("XDG_CACHE_HOME", folder.path());
        command.args(&self.args).envs(self.variables).current_dir(folder.path());

        let probe_url = format!("http://127.0.0.1:{admin_port}{}", self.probe_path);
        let mut process = Process::spawn(&mut command);
        process.wait_for_url(&probe_url);
        Sidecar { process, command, probe_url, port, admin_port, records_path, ledger_path, folder }
    }
}
