//! Runs the commands that the task pages show, as a reader would.
//!
//! A page's `toml` blocks are its settings file, and `PAGE.jsonl` in this folder holds its ledger's records, which came
//! from real vLLM. Each command of a `console` block must print what follows it, where `...` stands for any lines. In a
//! `console varies` block the output is a real engine's, and here the replay engine answers: the command must succeed.
//! In a `console later` block, the output may take some time to come true.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use toktally_replay::Engine;
use toktally_testkit::clickhouse::{ClickHouse, PASSWORD};
use toktally_testkit::{Process, free_port, tool, wait_until, workspace_root};

use crate::run;

/// A day in the month that the pages' records are from.
const NOW: &str = "@2026-12-29 18:00:00";

const CLICKHOUSE: &str = "http://localhost:8123";

struct Reader {
    folder: TempDir,
    engine: Engine,
    port: u16,
    admin_port: u16,
    sidecar: Option<Process>,
    clickhouse: Option<ClickHouse>,
}

impl Reader {
    /// With this test's ports in place of the usual ones.
    fn localised(&self, text: &str) -> String {
        let ports = [(8000, self.engine.port()), (8080, self.port), (9464, self.admin_port)];
        let text = self.clickhouse.as_ref().map_or(text.into(), |own| text.replace(CLICKHOUSE, &own.url()));
        let hosts = ["localhost", "127.0.0.1"].into_iter().flat_map(|host| ports.map(|ports| (host, ports)));
        hosts
            .fold(text, |text, (host, (usual, own))| text.replace(&format!("{host}:{usual}"), &format!("{host}:{own}")))
    }

    fn shell(&self, line: &str) -> Command {
        // The `faketime` program forks, so only its library is borrowed.
        let library = run(Command::new(tool("faketime")).args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]), "");
        let programs = [Path::new(env!("CARGO_BIN_EXE_toktally")), &tool("curl"), &tool("jq"), Path::new("/bin/bash")]
            .map(|program| program.parent().unwrap().to_owned());
        let mut shell = Command::new("/bin/bash");
        shell.args(["-o", "pipefail", "-c", &self.localised(line)]).current_dir(&self.folder).env_clear();
        shell.env("PATH", std::env::join_paths(programs).unwrap()).env("XDG_DATA_HOME", self.folder.path());
        shell.env("LD_PRELOAD", library.unwrap().trim()).env("FAKETIME", NOW).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        shell.env("TOKTALLY_CONFIG", "toktally.toml");
        shell.envs(self.clickhouse.as_ref().map(|_| ("TOKTALLY_CLICKHOUSE_PASSWORD", PASSWORD)));
        shell.env("TOKTALLY_LISTEN", self.port.to_string()).env("TOKTALLY_ADMIN_LISTEN", self.admin_port.to_string());
        shell
    }

    fn output_of(&mut self, line: &str) -> String {
        if line.starts_with("toktally serve") {
            let mut sidecar = Process::spawn(&mut self.shell(&format!("exec {}", line.trim_end_matches('&'))));
            sidecar.wait_until("readiness", || run(&mut self.shell("curl -sf localhost:9464/ready"), "").is_ok());
            self.sidecar = Some(sidecar);
            return String::new();
        }
        let mut shell = if line.starts_with("cargo ") { developer_shell(line) } else { self.shell(line) };
        run(&mut shell, "").unwrap_or_else(|error| panic!("`{line}` failed: {error}"))
    }
}

/// In the checkout, with the real clock and the tools of whoever runs the tests.
fn developer_shell(line: &str) -> Command {
    let mut shell = toktally_testkit::workspace_command("/bin/bash");
    shell.args(["-o", "pipefail", "-c", line]);
    shell
}

fn matches(shown: &[&str], printed: &[&str]) -> bool {
    match shown.split_first() {
        None => printed.is_empty(),
        Some((&"...", rest)) => (0..=printed.len()).any(|skipped| matches(rest, &printed[skipped..])),
        Some((line, rest)) => printed.first() == Some(line) && matches(rest, &printed[1..]),
    }
}

fn follow(page: &str) {
    let text = fs::read_to_string(workspace_root().join(format!("docs/{page}.md"))).unwrap();
    let blocks = Vec::from_iter(text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')));
    let (folder, engine) = (TempDir::new().unwrap(), Engine::start().unwrap());
    let clickhouse = text.contains(CLICKHOUSE).then(ClickHouse::start);
    let mut reader = Reader { folder, engine, port: free_port(), admin_port: free_port(), sidecar: None, clickhouse };

    let settings = String::from_iter(blocks.iter().filter(|(kind, _)| *kind == "toml").map(|(_, block)| *block));
    fs::write(reader.folder.path().join("toktally.toml"), reader.localised(&settings)).unwrap();
    let records = workspace_root().join(format!("tests/commands/manual/{page}.jsonl"));
    if records.exists() {
        reader.output_of(&format!("toktally import '{}'", records.display()));
    }
    let mut commands = 0;
    for (kind, block) in blocks.iter().filter(|(kind, _)| kind.starts_with("console")) {
        for example in block.strip_prefix("$ ").unwrap().split("\n$ ") {
            let lines = Vec::from_iter(example.lines());
            let is_as_shown = |printed: &str| matches(&lines[1..], &Vec::from_iter(printed.lines().map(str::trim_end)));
            if kind.ends_with("later") {
                wait_until(example, || run(&mut reader.shell(lines[0]), "").is_ok_and(|it| is_as_shown(&it)));
            } else {
                let printed = reader.output_of(lines[0]);
                let is_right = is_as_shown(&printed) || kind.ends_with("varies");
                assert!(is_right, "{page}.md shows\n{example}\nbut it prints\n{printed}");
            }
            commands += 1;
        }
    }
    assert!(commands > 0, "{page}.md shows no command");
}

#[test]
fn the_page_on_serving_works_as_shown() {
    follow("serve");
}

#[test]
fn the_page_on_billing_works_as_shown() {
    follow("billing");
}

#[test]
fn the_page_on_the_cache_works_as_shown() {
    follow("cache");
}

#[test]
fn the_page_on_benchmarks_works_as_shown() {
    follow("bench");
}

#[test]
fn the_page_on_gateways_works_as_shown() {
    follow("envoy");
}

#[test]
fn the_page_on_fleets_works_as_shown() {
    follow("fleet");
}
