//! What a record costs the sidecar, and how long reports take over a month of records.
//!
//! `cargo bench -p toktally-ledger --bench month [-- RECORDS] > /dev/null`.
//! The figures go to stderr, and the reports to stdout.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::Parser;
use jiff::{SignedDuration, Timestamp};
use toktally_core::{Api, ReasoningSource, Record, UsageSource};
use toktally_ledger::{LedgerSettings, Prices, Writer, dashboard};

const MONTH: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Records are added this many at a time, so that the journals stay small beside the ledger.
const BURST: i32 = 200_000;
const MODELS: u32 = 5;
const TENANTS: u32 = 200;

#[derive(Parser)]
struct Program {
    #[command(subcommand)]
    command: toktally_ledger::Command,
}

fn main() -> anyhow::Result<()> {
    let records = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(5_000_000);
    // Not the system's temporary folder, which may be memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    writing(&folder.path().join("paced.db"))?;

    let path = folder.path().join("month.db");
    let writer = Writer::open(&path, &LedgerSettings::default(), &[])?;
    let start = Timestamp::now() - MONTH;
    for index in 0..records {
        writer.append(&record(start + MONTH / records * index));
        if (index + 1) % BURST == 0 {
            wait_until_stored(&writer)?;
        }
    }
    wait_until_stored(&writer)?;
    writer.close();
    let page = dashboard::render(&path, &Prices::default(), "since=all")?.replace(',', "");
    ensure!(page.contains(&format!(">{records}<")), "the ledger's totals do not have all {records} records");
    let settings = folder.path().join("prices.toml");
    let prices = (0..MODELS).map(|model| format!("prices.'org/model-{model}' = {{input = 0.1, output = 0.3}}\n"));
    std::fs::write(&settings, prices.collect::<String>())?;
    eprintln!("{records} records: {} bytes each", path.metadata()?.len() / u64::try_from(records)?);

    let read = |path: &Path| Ok(toml::from_str(&std::fs::read_to_string(path)?)?);
    for options in ["", "--since 29d --until 90m", "--since 29d --by model,tenant,day,api"] {
        let files = [format!("--ledger={}", path.display()), format!("--config={}", settings.display())];
        let words = ["toktally", "report", "--format=csv", &files[0], &files[1]].into_iter();
        let words = words.chain(options.split_whitespace());
        timed(&format!("report {options}"), || toktally_ledger::run(Program::parse_from(words).command, read))?;
    }
    for query in ["since=24h", "since=7d", "since=30d"] {
        timed(&format!("dashboard {query}"), || Ok(dashboard::render(&path, &Prices::default(), query)?))?;
    }
    Ok(())
}

fn wait_until_stored(writer: &Writer) -> anyhow::Result<()> {
    while !writer.health().lag.is_zero() {
        ensure!(writer.health().write_errors == 0, "cannot write to the ledger; is the disk full?");
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

fn timed<T>(name: &str, work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<()> {
    let (began, before) = (Instant::now(), cpu_time()?);
    work()?;
    eprintln!("{name}: {:.2?}, of which {:.2?} on the CPU", began.elapsed(), cpu_time()? - before);
    Ok(())
}

/// The CPU time of a steady 2,000 records a second, beyond that of making them.
fn writing(path: &Path) -> anyhow::Result<()> {
    const RECORDS: u32 = 20_000;
    let paced = |take: &dyn Fn(&Record)| {
        for _ in 0..RECORDS / 20 {
            (0..20).for_each(|_| take(&record(Timestamp::now())));
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    let before = cpu_time()?;
    paced(&|record| _ = std::hint::black_box(record));
    let alone = cpu_time()? - before;
    let writer = Writer::open(path, &LedgerSettings::default(), &[])?;
    let before = cpu_time()?;
    paced(&|record| writer.append(record));
    // Not `close`: a thread that has ended takes its figure with it.
    wait_until_stored(&writer)?;
    let written = cpu_time()? - before;
    eprintln!("CPU per record, background work included: {:.1?}", written.saturating_sub(alone) / RECORDS);
    let status = std::fs::read_to_string("/proc/self/status")?;
    eprintln!("{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap_or_default());
    Ok(())
}

fn cpu_time() -> anyhow::Result<Duration> {
    std::fs::read_dir("/proc/self/task")?.try_fold(Duration::ZERO, |sum, thread| {
        let figures = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(sum + Duration::from_nanos(figures.split(' ').next().unwrap_or_default().parse()?))
    })
}

/// Every tenant uses every model and two APIs evenly, which is the worst case for rollups.
fn record(time: Timestamp) -> Record {
    let mut record = Record::default();
    record.v = Record::VERSION;
    record.id = format!("{:012x}{:024x}", time.as_millisecond(), fastrand::u128(..1 << 96));
    record.time = format!("{time:.3}");
    record.api = if fastrand::bool() { Api::Chat } else { Api::Responses };
    record.model = Some(format!("org/model-{}", fastrand::u32(..MODELS)));
    record.tenant = Some(format!("key-{:016x}", fastrand::u32(..TENANTS)));
    record.status = Some(200);
    record.prompt_tokens = Some(fastrand::u64(500..8000));
    record.cached_tokens = Some(fastrand::u64(..500));
    record.completion_tokens = Some(fastrand::u64(200..2000));
    record.reasoning_tokens = Some(fastrand::u64(..200));
    (record.usage_source, record.reasoning_source) = (UsageSource::Engine, ReasoningSource::TokenIds);
    let spread = |least: f64, times: f64| Some((least * times.powf(fastrand::f64()) * 1e3).round() / 1e3);
    (record.ttft_ms, record.tpot_ms) = (spread(30.0, 100.0), spread(8.0, 10.0));
    (record.prompt_ms, record.predicted_ms) = (record.ttft_ms, spread(2000.0, 20.0));
    record.duration_ms = spread(2000.0, 20.0);
    record
}
