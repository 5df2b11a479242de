//! Starting built programs and outside tools for tests and drills.
//!
//! Helpers here panic, with the program's log, where a test could only fail anyway.

pub mod catalogue;
pub mod clickhouse;
mod envoy;
mod filter;
mod http;
mod ports;
mod process;
mod sidecar;
mod wait;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use catalogue::tool;
pub use envoy::Envoy;
pub use filter::filter_module;
pub use http::{agent, get};
pub use ports::free_port;
pub use process::{Process, memory_kib};
pub use rustix::process::Signal;
pub use sidecar::{Sidecar, SidecarBuilder};
pub use wait::{PATIENCE, wait_for, wait_until};

/// The folder that holds the workspace's `Cargo.toml`.
pub fn workspace_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is two folders deep").to_owned()
}

/// A command that runs in the workspace's root.
pub fn workspace_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(workspace_root());
    // Cargo describes the running program in these. Build scripts such as ring's watch them, so leaving them in would make
    // every build from here undo the last build from a terminal.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

/// Checks the text between `before` and the last `after` in a file of the workspace, or with `UPDATE_GENERATED=1` writes it.
#[track_caller]
pub fn check_generated(file: &str, before: &str, wanted: &str, after: &str) {
    let path = workspace_root().join(file);
    let text = std::fs::read_to_string(&path).expect(file);
    let (head, rest) = text.split_once(before).expect(before);
    let (found, tail) = rest.rsplit_once(after).expect(after);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(path, [head, before, wanted, after, tail].concat()).expect(file);
    } else {
        assert!(found == wanted, "{file} has drifted; run this test with UPDATE_GENERATED=1");
    }
}

/// The finished lines of a JSON Lines file that may still be growing, or not exist yet.
pub fn json_lines(path: &Path) -> Vec<serde_json::Value> {
    let bytes = std::fs::read(path).unwrap_or_default();
    let parse = |line: &[u8]| {
        serde_json::from_slice(line)
            .unwrap_or_else(|error| panic!("{}: {error}: {}", path.display(), String::from_utf8_lossy(line)))
    };
    bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")).map(parse).collect()
}
