//! `toktally export`.

use std::io::{self, BufWriter};
use std::ops::ControlFlow;
use std::process::ExitCode;

use super::mooncake;
use super::options::CommandSettings;
use crate::query::{Order, PricedRecord, RecordFormat, RecordWriter, SelectionOptions, Snapshot};

#[derive(clap::Args)]
pub struct Args {
    /// How to write the records
    #[arg(long, value_enum, ignore_case = true, default_value = "jsonl")]
    format: Format,
    #[command(flatten)]
    selection: SelectionOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Jsonl,
    Csv,
    /// A trace without text, for `bench serve` to replay. It needs records made under `cache.trace`
    Mooncake,
}

pub(super) fn run(args: Args, settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let accounting = settings.for_users(args.selection.names_a_user())?;
    let selection = args.selection.selection(&accounting).map_err(anyhow::Error::msg)?;
    let snapshot = Snapshot::open(&settings.ledger_path()?)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let format = match args.format {
        Format::Jsonl => RecordFormat::Jsonl,
        Format::Csv => RecordFormat::Csv,
        Format::Mooncake => return mooncake::write(&snapshot, &selection, &mut out),
    };
    let mut writer = RecordWriter::new(format, &mut out)?;
    snapshot.records(&selection, Order::OldestFirst, |stored| {
        writer.write(&PricedRecord::new(&stored.record, settings.accounting.pricing()))?;
        anyhow::Ok(ControlFlow::Continue(()))
    })?;
    writer.finish()?;
    Ok(ExitCode::SUCCESS)
}
