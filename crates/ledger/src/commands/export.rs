//! `toktally export`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;
use toktally_core::Record;
use toktally_core::internal::fields::FIELDS;

use super::options::{CommandSettings, SelectionOptions};
use crate::snapshot::{Order, Snapshot};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionOptions,
    /// How to write the records
    #[arg(long, value_enum, ignore_case = true, default_value = "jsonl")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Jsonl,
    Csv,
}

#[derive(Serialize)]
struct Priced {
    #[serde(flatten)]
    record: Record,
    /// Text, because most readers turn a JSON number into a float.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<String>,
}

pub(super) fn run(args: Args, settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let (selection, prices) = (args.selection.selection()?, &settings.prices);
    let snapshot = Snapshot::open(&settings.ledger_path()?)?;
    let each = |write: &mut dyn FnMut(Priced) -> anyhow::Result<()>| {
        snapshot.records(&selection, Order::OldestFirst, |stored| {
            write(Priced { cost: prices.cost(&stored.record).map(|cost| cost.to_string()), record: stored.record })
        })
    };
    let mut out = BufWriter::new(io::stdout().lock());
    match args.format {
        Format::Jsonl => each(&mut |priced| Ok(writeln!(out, "{}", serde_json::to_string(&priced)?)?))?,
        Format::Csv => {
            let names: Vec<&str> = FIELDS.iter().map(|field| field.name).chain(["cost"]).collect();
            let mut csv = csv::Writer::from_writer(&mut out);
            csv.write_record(&names)?;
            each(&mut |priced| {
                let fields = serde_json::to_value(priced)?;
                Ok(csv.write_record(names.iter().map(|&name| match &fields[name] {
                    Value::Null => String::new(),
                    Value::String(words) => text::inert(words),
                    other => other.to_string(),
                }))?)
            })?;
            csv.flush()?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
