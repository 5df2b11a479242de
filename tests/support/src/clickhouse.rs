//! A real ClickHouse server on loopback, with its data in a temporary folder.

use std::process::Command;

use tempfile::TempDir;

use crate::{Process, agent, free_port, tool};

/// That of the user `default`.
pub const PASSWORD: &str = "drill-password";

/// A running server. Dropping it kills it and removes its data.
pub struct ClickHouse {
    pub process: Process,
    command: Command,
    port: u16,
    _folder: TempDir,
}

impl ClickHouse {
    pub fn start() -> Self {
        let (folder, port) = (TempDir::new().expect("cannot create a folder"), free_port());
        let config = format!(
            "<yandex>
               <logger><level>warning</level><console>1</console></logger>
               <listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>
               <path>./data/</path><mark_cache_size>16777216</mark_cache_size>
               <keep_alive_timeout>1</keep_alive_timeout>
               <profiles><default/></profiles><quotas><default/></quotas>
               <users><default>
                 <password>{PASSWORD}</password><networks><ip>127.0.0.1</ip></networks>
                 <profile>default</profile><quota>default</quota>
               </default></users>
             </yandex>"
        );
        std::fs::write(folder.path().join("config.xml"), config).expect("cannot write ClickHouse's settings");
        let mut command = Command::new(tool("clickhouse-server"));
        command.arg("--config-file=config.xml").current_dir(folder.path());
        let mut server = Self { process: Process::spawn(&mut command), command, port, _folder: folder };
        server.process.wait_for_url(&server.url());
        server
    }

    /// Starts it again on the same port and data.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = Process::spawn(&mut self.command);
        self.process.wait_for_url(&self.url());
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// A statement's output, or ClickHouse's complaint.
    pub fn query(&self, sql: &str) -> anyhow::Result<String> {
        let request = agent().post(self.url()).header("x-clickhouse-user", "default");
        let mut response = request.header("x-clickhouse-key", PASSWORD).send(sql)?;
        let text = response.body_mut().with_config().read_to_string()?;
        anyhow::ensure!(response.status() == 200, "{sql}: {text}");
        Ok(text)
    }

    /// The different records in a table; 0 while it does not exist.
    pub fn count(&self, table: &str) -> u64 {
        let text = self.query(&format!("SELECT count() FROM {table} FINAL")).unwrap_or_default();
        text.trim().parse().unwrap_or(0)
    }
}
