//! Reports and records as text.

mod data;
mod records;
mod sections;
mod statement;
mod terminal;

use std::io::{self, Write};

pub use self::records::{PricedRecord, RecordFormat, RecordWriter};
use super::report::Report;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum ReportFormat {
    Table,
    Csv,
    Json,
    /// A statement that prints on A4
    Html,
}

impl Report {
    pub fn write(&self, format: ReportFormat, out: &mut dyn Write) -> io::Result<()> {
        match format {
            ReportFormat::Table => out.write_all(terminal::render(self).as_bytes()),
            ReportFormat::Csv => data::csv(self, out),
            ReportFormat::Json => data::json(self, out),
            ReportFormat::Html => out.write_all(statement::render(self).as_bytes()),
        }
    }
}
