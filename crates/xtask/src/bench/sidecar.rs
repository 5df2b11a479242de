//! The sidecar under measurement, and what Linux says that it has used.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;
use toktally_testkit::{Process, free_port, memory_kib};

use super::client::{Call, Client};

pub(super) struct MeasuredSidecar {
    pub(super) port: u16,
    process: Process,
    _folder: TempDir,
}

impl MeasuredSidecar {
    /// With its defaults, so the ledger and the metrics are on.
    pub(super) fn start(binary: &Path, engine: u16) -> Result<Self> {
        let (port, folder, mut command) = (free_port(), TempDir::new()?, Command::new(binary));
        let flags = format!("serve --upstream 127.0.0.1:{engine} --listen {port} --admin-listen {}", free_port());
        let mut process =
            Process::spawn(command.args(flags.split(' ')).env_clear().env("XDG_DATA_HOME", folder.path()));
        process.wait_for_url(&format!("http://127.0.0.1:{port}/v1/models"));
        Ok(Self { port, process, _folder: folder })
    }

    /// The CPU time, in microseconds, that it spends on each request when `clients` send `requests` each.
    pub(super) fn cpu_per_request(&self, call: &Call, clients: usize, requests: usize) -> Result<f64> {
        let cpu = || anyhow::Ok(self.threads()?.iter().map(|(_, microseconds)| microseconds).sum::<f64>());
        let before = cpu()?;
        let client =
            || Client::connect(self.port).and_then(|mut client| (0..requests).try_for_each(|_| client.ask(call)));
        std::thread::scope(|scope| {
            let running: Vec<_> = (0..clients).map(|_| scope.spawn(client)).collect();
            running.into_iter().try_for_each(|thread| thread.join().ok().context("a client panicked")?)
        })?;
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
        Ok(memory_kib(self.process.pid(), "VmRSS")? as f64)
    }

    pub(super) fn peak_mib(&self) -> Result<f64> {
        Ok(memory_kib(self.process.pid(), "VmHWM")? as f64 / 1024.0)
    }
}
