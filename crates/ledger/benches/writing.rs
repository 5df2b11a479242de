//! What a record costs the sidecar: `cargo bench -p toktally-ledger --bench writing`.

use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use toktally_core::{Api, ReasoningSource, Record, UsageSource};
use toktally_ledger::{LedgerSettings, Writer};

const MODELS: u32 = 5;
const TENANTS: u32 = 200;

fn main() -> anyhow::Result<()> {
    // Not the system's temporary folder, which may be memory.
    writing(&tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?.path().join("paced.db"))
}

fn wait_until_stored(writer: &Writer) -> anyhow::Result<()> {
    while !writer.health().lag.is_zero() {
        ensure!(writer.health().write_errors == 0, "cannot write to the ledger; is the disk full?");
        std::thread::sleep(Duration::from_millis(50));
    }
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
