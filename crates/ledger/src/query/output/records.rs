//! Records with their costs, as JSON lines or CSV.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;
use toktally_core::internal::fields::FIELDS;
use toktally_core::{Pricing, Record};

use crate::spreadsheet::{CsvWriter, field_text};

/// Where the first release put it. Later columns follow it, so that none ever moves.
const COST_COLUMN: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum RecordFormat {
    Jsonl,
    Csv,
}

/// A record as an export has it.
#[derive(Serialize)]
pub struct PricedRecord<'a> {
    #[serde(flatten)]
    record: &'a Record,
    /// Text, because most readers turn a JSON number into a float.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_is_estimate: Option<bool>,
}

impl<'a> PricedRecord<'a> {
    pub fn new(record: &'a Record, pricing: &Pricing) -> Self {
        let cost = pricing.cost(record);
        Self {
            record,
            cost: cost.map(|cost| cost.to_string()),
            cost_is_estimate: cost.map(|_| record.cost_is_estimate()),
        }
    }
}

/// Takes `write` for each record, and then `finish`.
pub struct RecordWriter<'a>(Target<'a>);

enum Target<'a> {
    Jsonl(&'a mut dyn Write),
    Csv(Box<CsvWriter<'a>>, Vec<&'static str>),
}

impl<'a> RecordWriter<'a> {
    pub fn new(format: RecordFormat, out: &'a mut dyn Write) -> io::Result<Self> {
        if format == RecordFormat::Jsonl {
            return Ok(Self(Target::Jsonl(out)));
        }
        let mut names: Vec<&str> = FIELDS.iter().map(|field| field.name).collect();
        names.splice(COST_COLUMN..COST_COLUMN, ["cost", "cost_is_estimate"]);
        let mut csv = CsvWriter::new(out);
        csv.row(&names)?;
        Ok(Self(Target::Csv(csv.into(), names)))
    }

    pub fn write(&mut self, record: &PricedRecord<'_>) -> io::Result<()> {
        match &mut self.0 {
            Target::Jsonl(out) => writeln!(out, "{}", serde_json::to_string(record)?),
            Target::Csv(csv, names) => {
                let mut fields = serde_json::to_value(record)?;
                csv.row(names.iter().map(|&name| match fields[name].take() {
                    Value::Object(tags) if tags.is_empty() => String::new(),
                    other => field_text(other),
                }))
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.0 {
            Target::Jsonl(out) => out.flush(),
            Target::Csv(csv, _) => csv.finish(),
        }
    }
}
