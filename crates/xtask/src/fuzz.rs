//! `cargo xtask fuzz`: libFuzzer on the parsers' properties, starting from the golden files or from `fuzz/seeds`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use toktally_replay::Golden;
use toktally_replay::fuzzing::{MAX_INPUT_BYTES, TARGETS, WORDS};
use toktally_testkit::workspace_root;

use crate::dist;
use crate::shell::{self, cargo, command};
use crate::tools::cached;

const CARGO_FUZZ: &str = "cargo-fuzz@0.13.2";
/// The targets of the ledger and of `bench`, whose starting inputs are in `fuzz/seeds`.
const SEEDED: [&str; 5] = ["import", "query", "index", "metrics", "trace"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The targets to run, one after another [default: all]
    #[arg(value_parser = names().collect::<Vec<_>>())]
    targets: Vec<String>,
    /// How long each target runs
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

fn names() -> impl Iterator<Item = &'static str> {
    TARGETS.iter().map(|target| target.name).chain(SEEDED)
}

pub(crate) fn run(args: Args) -> Result<()> {
    let install =
        |folder: &Path| shell::run(cargo("install --locked --debug").arg(CARGO_FUZZ).arg("--root").arg(folder));
    let program = cached("cargo-fuzz", CARGO_FUZZ, install)?.join("bin/cargo-fuzz");
    let (folder, goldens) = (workspace_root().join("fuzz"), Golden::all()?);
    // The fuzz crate is a workspace of its own, and would otherwise get other versions than those that we ship.
    fs::copy(workspace_root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let chosen = |name: &str| args.targets.is_empty() || args.targets.iter().any(|target| target == name);
    for name in names().filter(|name| chosen(name)) {
        let corpus = folder.join("corpus").join(name);
        fs::create_dir_all(&corpus)?;
        let seeds = match TARGETS.iter().find(|target| target.name == name) {
            Some(target) => target.seeds(&goldens),
            None => dist::files(&folder.join("seeds").join(name))?.iter().map(fs::read).collect::<Result<_, _>>()?,
        };
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed)?;
        }
        let dictionary = corpus.with_extension("dict");
        fs::write(&dictionary, WORDS.iter().map(|word| dictionary_line(word)).collect::<String>())?;
        // The core has no unsafe code for a sanitizer to watch, and without one the stable toolchain will do.
        let mut fuzz = command(&program);
        fuzz.args(["fuzz", "run", "--sanitizer", "none", "--codegen-units", "16", name, "--"]);
        fuzz.args([format!("-max_total_time={}", args.seconds), format!("-max_len={MAX_INPUT_BYTES}")]);
        fuzz.arg(format!("-dict={}", dictionary.display())).args(["-timeout=60", "-print_final_stats=1"]);
        // An import prints each bad line. libFuzzer's own report still shows, and so does a panic when its input is run again.
        fuzz.args((name == "import").then_some("-close_fd_mask=3"));
        shell::run(&mut fuzz).with_context(|| format!("a finding, if any, is in fuzz/artifacts/{name}"))?;
    }
    Ok(())
}

fn dictionary_line(word: &str) -> String {
    format!("\"{}\"\n", word.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
}
