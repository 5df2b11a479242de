//! Guards the hot paths by their instruction counts, which a loaded machine does not change. Needs valgrind.

mod workload;

use std::process::Command;

use anyhow::{Context, ensure};

/// How many events or requests a round has.
const COUNT: u64 = 1000;

struct Path {
    name: &'static str,
    /// A tenth to a quarter above what it takes, which leaves room for another compiler or processor.
    ceiling: u64,
    run: fn(rounds: u8),
}

const PATHS: [Path; 3] = [
    Path { name: "a token event", ceiling: 1350, run: |rounds| stream(&workload::meter(), rounds) },
    Path {
        name: "an event without the fast path",
        ceiling: 19_000,
        run: |rounds| stream(&workload::meter().without_fast_path(), rounds),
    },
    Path { name: "a whole request", ceiling: 89_000, run: whole },
];

fn main() -> anyhow::Result<()> {
    let number = |flag| std::env::args().find_map(|argument| argument.strip_prefix(flag)?.parse::<u8>().ok());
    if let (Some(path), Some(rounds)) = (number("--path="), number("--rounds=")) {
        (PATHS[usize::from(path)].run)(rounds);
        return Ok(());
    }
    for (path, Path { name, ceiling, .. }) in PATHS.into_iter().enumerate() {
        // The difference leaves out start-up and the making of the input.
        let each = (instructions(path, 2)? - instructions(path, 1)?) / COUNT;
        println!("{each} instructions for {name}; the ceiling is {ceiling}");
        ensure!(each <= ceiling, "{name} costs more than it did: profile this benchmark with --path={path} --rounds=1");
    }
    Ok(())
}

fn stream(meter: &toktally_core::Meter, rounds: u8) {
    let events = workload::events(18, COUNT);
    (0..rounds).for_each(|_| workload::account(meter, events.iter().map(String::as_bytes)));
}

fn whole(rounds: u8) {
    let (meter, exchange) = (workload::meter(), workload::Whole::new());
    (0..u64::from(rounds) * COUNT).for_each(|_| exchange.account(&meter));
}

fn instructions(path: usize, rounds: u8) -> anyhow::Result<u64> {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]);
    valgrind.arg(std::env::current_exe()?).args([format!("--path={path}"), format!("--rounds={rounds}")]);
    let output = valgrind.output().context("cannot start valgrind: run `cargo xtask tools valgrind`")?;
    let report = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "the run under valgrind failed:\n{report}");
    let (_, count) =
        report.lines().find_map(|line| line.split_once("refs:")).with_context(|| format!("no count in:\n{report}"))?;
    Ok(count.trim().replace(',', "").parse()?)
}
