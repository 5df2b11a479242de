//! Guards the hot paths by their instruction counts, which a loaded machine does not change. Needs valgrind.

mod workload;

use std::path::Path as FilePath;
use std::process::Command;

use anyhow::{Context, ensure};
use workload::{KINDS, Request};

/// The argument with which this program runs itself under callgrind.
const MEASURED: &str = "--measured";

struct Path {
    name: String,
    ceiling: u64,
    /// How many events or requests `run` takes.
    count: u64,
    run: Box<dyn Fn()>,
}

fn main() -> anyhow::Result<()> {
    if std::env::args().any(|argument| argument == MEASURED) {
        for path in paths() {
            // The first run pays for what happens once in a process.
            (path.run)();
            end_profile();
            (path.run)();
            end_profile();
        }
        return Ok(());
    }
    let folder = FilePath::new(env!("CARGO_TARGET_TMPDIR")).join("hot-path");
    // An earlier run's profiles must not pass for this one's.
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder)?;
    let profiles = folder.join("callgrind.out");
    run_under_callgrind(&profiles)?;
    println!("{:>12}{:>10}", "Instructions", "Ceiling");
    let mut too_costly = Vec::new();
    for (Path { name, ceiling, count, .. }, number) in paths().into_iter().zip(1..) {
        let profile = profiles.with_added_extension((2 * number).to_string());
        let each = instructions(&profile)? / count;
        println!("{each:>12}{ceiling:>10}  {name}");
        too_costly.extend((each > ceiling).then(|| format!("{name}: see {}", profile.display())));
    }
    ensure!(too_costly.is_empty(), "these cost more than they did:\n{}", too_costly.join("\n"));
    Ok(())
}

fn paths() -> Vec<Path> {
    const EVENTS: u64 = 1000;
    const REQUESTS: u64 = 20;
    let streams = KINDS.into_iter().map(|kind| {
        let (meter, events) = (kind.meter(), kind.events(EVENTS as usize));
        let (name, ceiling) = (format!("an event: {}", kind.name), kind.ceiling);
        Path { name, ceiling, count: EVENTS, run: Box::new(move || kind.account(&meter, &events)) }
    });
    let requests = [("a whole request", 99_000, Request::whole()), ("an agent's request", 940_000, Request::agent())];
    let requests = requests.into_iter().map(|(name, ceiling, request)| {
        let meter = workload::meter();
        let run = Box::new(move || (0..REQUESTS).for_each(|_| request.account(&meter)));
        Path { name: name.into(), ceiling, count: REQUESTS, run }
    });
    streams.chain(requests).collect()
}

/// Callgrind writes a profile at each call of libc's `getppid`, which nothing else here uses. The names of our own
/// functions are stripped from a release build.
fn end_profile() {
    std::hint::black_box(std::os::unix::process::parent_id());
}

fn run_under_callgrind(profiles: &FilePath) -> anyhow::Result<()> {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--dump-before=getppid"]);
    valgrind.arg(format!("--callgrind-out-file={}", profiles.display())).arg(std::env::current_exe()?).arg(MEASURED);
    let output = valgrind.output().context("cannot start valgrind: run `cargo xtask tools valgrind`")?;
    ensure!(output.status.success(), "the run under valgrind failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn instructions(profile: &FilePath) -> anyhow::Result<u64> {
    let text = std::fs::read_to_string(profile).with_context(|| format!("callgrind wrote no {}", profile.display()))?;
    let total = text.lines().find_map(|line| line.strip_prefix("totals: ")).context("a profile has no totals")?;
    Ok(total.parse()?)
}
