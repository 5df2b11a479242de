//! The core as a library for other proxies.

use anyhow::Result;
use serde_json::{Value, json};
use toktally_replay::{Engine, THINK_END, THINK_START};
use toktally_testkit::{Process, free_port, wait_for};

use super::smoke_test;
use crate::shell::{self, cargo, command};

/// The crate builds from its own package, and its example meters a request.
pub(crate) fn check_core_package() -> Result<()> {
    shell::run(&mut cargo("package --package toktally-core --allow-dirty"))?;
    // With the whole workspace selected, this is the build that `cargo test` has made.
    shell::run(&mut cargo("build --workspace --example proxy"))?;

    let (engine, port) = (Engine::start()?, free_port());
    let token_ids = json!({"<think>": THINK_START, "</think>": THINK_END});
    let settings = json!({"engine": "vllm", "reasoning": {"parser": "qwen3", "token_ids": token_ids}});
    let mut example = command(shell::target_folder().join("debug/examples/proxy"));
    example.args([format!("127.0.0.1:{port}"), engine.addr().to_string(), settings.to_string()]);
    let mut proxy = Process::spawn(&mut example);
    proxy.wait_for_port(port);
    let answer = smoke_test::ask(&format!("http://127.0.0.1:{port}"))?;
    smoke_test::judge(&answer, &wait_for("the example's record", || serde_json::from_str::<Value>(&proxy.log()).ok()))
}
