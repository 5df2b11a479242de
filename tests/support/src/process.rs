//! A child process that cannot outlive its test.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::Context;
use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

use crate::wait::{PATIENCE, poll};

/// Lines of the log that a failure shows.
const LOG_TAIL: usize = 40;

/// A running program whose stdout and stderr go to a log. Dropping it kills it.
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
    leads_group: bool,
}

impl Process {
    /// Starts `command`. Ctrl-C in the terminal reaches it too.
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let log = NamedTempFile::new().expect("cannot create a log file");
        let output = || log.as_file().try_clone().expect("cannot share the log file");
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child, log, leads_group: false }
    }

    /// Starts a program that has children of its own (nginx, Chromium), so that they are killed with it.
    pub fn spawn_group(command: &mut Command) -> Self {
        let mut process = Self::spawn(command.process_group(0));
        process.leads_group = true;
        process
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("cannot wait for a child")
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal)
            .unwrap_or_else(|error| panic!("cannot signal {}: {error}", self.name));
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        poll(PATIENCE, || self.exit_status()).unwrap_or_else(|| panic!("{} did not exit", self.name))
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) {
        // Either call fails only when there is nothing left to kill.
        if std::mem::take(&mut self.leads_group) {
            let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Waits until `condition` holds. Panics at once if the program ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        match poll(PATIENCE, || if condition() { Some(Ok(())) } else { self.exit_status().map(Err) }) {
            Some(Ok(())) => {}
            Some(Err(status)) => panic!("{} ended ({status}) during the wait for {what}", self.name),
            None => panic!("waited {PATIENCE:?} on {} for {what}", self.name),
        }
    }

    /// Waits until a GET of `url` gives 200.
    #[track_caller]
    pub fn wait_for_url(&mut self, url: &str) {
        self.wait_until(url, || matches!(crate::get(url), Ok((200, _))));
    }

    /// Waits until a loopback port takes connections.
    #[track_caller]
    pub fn wait_for_port(&mut self, port: u16) {
        self.wait_until(&format!("port {port}"), || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    }
}

/// A figure of a process's `/proc/PID/status`: `VmRSS` is its resident memory, `VmHWM` the peak of that, and
/// `RssAnon` the part that is no file.
pub fn memory_kib(pid: u32, field: &str) -> anyhow::Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse().ok());
    value.with_context(|| format!("process {pid} has no {field}, so it has ended"))
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("--- log of {}\n{}", self.name, lines[lines.len().saturating_sub(LOG_TAIL)..].join("\n"));
        }
    }
}
