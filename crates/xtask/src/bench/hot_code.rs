//! Writes `crates/sidecar/hot-code.ld`: the functions that requests run through, for the linker to put side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use toktally_testkit::workspace_root;

use super::client::Call;
use super::proxies::Proxy;
use crate::{shell, tools};

/// Of each kind. A function is hot if it is called at least this often.
const REQUESTS: usize = 200;

pub(super) fn write(engine: u16) -> Result<()> {
    shell::run(&mut shell::cargo("rustc --release --package toktally --bin toktally -- -C strip=none"))?;
    let (profiles, mut valgrind) = (TempDir::new()?, Command::new(tools::install("valgrind")?));
    valgrind.args(["--tool=callgrind", "--demangle=no", "--compress-strings=no", "--separate-threads=yes"]);
    valgrind.arg(format!("--callgrind-out-file={}", profiles.path().join("thread").display()));
    let binary = shell::target_folder().join("release/toktally");
    valgrind.arg(&binary);
    let sidecar = Proxy::sidecar_by(valgrind, engine)?;
    let stream = Call::synthetic(true, 8, json!({"first_token_ms": 10, "gap_ms": 2}));
    for call in [stream, Call::synthetic(false, 128, json!({}))] {
        sidecar.cpu_per_request(&call, 1, REQUESTS)?;
    }
    sidecar.stop()?;

    let mut instances = BTreeMap::<String, usize>::new();
    for symbol in shell::output(Command::new("nm").arg("--format=just-symbols").arg(&binary))?.lines() {
        *instances.entry(without_hashes(symbol)).or_default() += 1;
    }
    let mut patterns = BTreeSet::new();
    for file in fs::read_dir(profiles.path())? {
        let profile = fs::read_to_string(file?.path())?;
        let is_a_workers = profile.contains("5proxy5relay");
        let is_hot = |(symbol, count): &(&str, usize)| is_a_workers && *count >= REQUESTS && is_rust(symbol);
        for (symbol, _) in calls(&profile).into_iter().filter(is_hot) {
            // Only the hash tells the hot instance of a generic function from the cold ones.
            let pattern = Some(without_hashes(symbol)).filter(|pattern| instances.get(pattern) == Some(&1));
            patterns.insert(pattern.unwrap_or_else(|| format!("{}*", without_suffix(symbol))));
        }
    }
    ensure!(patterns.len() > 100, "the profile has only {} hot functions", patterns.len());
    let lines: String = patterns.iter().map(|pattern| format!("    *(.text.{pattern})\n")).collect();
    let script = format!(
        "/* Written by `cargo xtask bench --hot-code`. A line that no longer matches does no harm. */\n\
         SECTIONS {{\n  .text.hot : {{\n{lines}  }}\n}} INSERT BEFORE .text;\n"
    );
    Ok(fs::write(workspace_root().join("crates/sidecar/hot-code.ld"), script)?)
}

/// How often each symbol is called, by callgrind's `cfn=` and `calls=` lines.
fn calls(profile: &str) -> BTreeMap<&str, usize> {
    let (mut counts, mut callee) = (BTreeMap::new(), "");
    for line in profile.lines() {
        if let Some(name) = line.strip_prefix("cfn=") {
            // What follows a quote is the depth of recursion.
            callee = name.split('\'').next().unwrap_or(name);
        } else if let Some(count) =
            line.strip_prefix("calls=").and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok())
        {
            *counts.entry(callee).or_default() += count;
        }
    }
    counts
}

fn is_rust(symbol: &str) -> bool {
    symbol.starts_with("_ZN") || symbol.starts_with("_R")
}

/// Without what link-time optimisation adds.
fn without_suffix(symbol: &str) -> &str {
    symbol.split(".llvm.").next().unwrap_or(symbol)
}

/// A pattern with `*` for a symbol's hashes, which change with any dependency or compiler.
fn without_hashes(symbol: &str) -> String {
    let symbol = without_suffix(symbol);
    if let Some((path, _)) = symbol.rsplit_once("17h").filter(|_| symbol.starts_with("_ZN")) {
        return format!("{path}17h*");
    }
    let mut parts = symbol.split("Cs");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |start, part| format!("{start}Cs*_{}", part.split_once('_').map_or("", |it| it.1))) + "*"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_keeps_the_path_and_drops_the_hashes() {
        assert_eq!(without_hashes("_ZN4http3Uri4path17h0123456789abcdefE.llvm.77"), "_ZN4http3Uri4path17h*");
        assert_eq!(without_hashes("_RNvNtCsgEmfK2I1SDS_4core3fmt5write"), "_RNvNtCs*_4core3fmt5write*");
    }
}
