//! The Envoy filter's module.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use serde_json::Value;

use crate::{workspace_command, workspace_root};

/// Builds the module once, unless `TOKTALLY_FILTER` names one, such as the optimised one of `cargo xtask dist`.
pub fn filter_module() -> &'static Path {
    static MODULE: LazyLock<PathBuf> = LazyLock::new(|| match std::env::var_os("TOKTALLY_FILTER") {
        Some(path) => workspace_root().join(path),
        None => build(),
    });
    &MODULE
}

fn build() -> PathBuf {
    let mut cargo = workspace_command(env!("CARGO"));
    cargo.args(
        "build --quiet --release --package toktally-filter --target wasm32-wasip1 --message-format json".split(' '),
    );
    let output = cargo.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "the filter does not build; is the wasm32-wasip1 target installed?");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let files = messages.filter_map(|message| message["filenames"][0].as_str().map(PathBuf::from));
    files.filter(|file| file.ends_with("toktally_filter.wasm")).last().expect("Cargo names no module")
}
