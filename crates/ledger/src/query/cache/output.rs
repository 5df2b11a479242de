//! The formats of the cache report.

use std::io::{self, Write};

use super::report::CacheReport;
use super::{data, terminal};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum CacheFormat {
    Table,
    Csv,
    Json,
}

impl CacheReport {
    pub fn write(&self, format: CacheFormat, out: &mut dyn Write) -> io::Result<()> {
        match format {
            CacheFormat::Table => out.write_all(terminal::render(self).as_bytes()),
            CacheFormat::Csv => data::csv(self, out),
            CacheFormat::Json => writeln!(out, "{:#}", data::json(self)),
        }
    }
}
