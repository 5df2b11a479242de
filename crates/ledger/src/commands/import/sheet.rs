//! Reading the CSV of `export`, also after a spreadsheet has saved it again.

use std::collections::VecDeque;
use std::io::Read;

use anyhow::ensure;
use csv::ByteRecord;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};
use toktally_core::Record;
use toktally_core::internal::fields::{FIELDS, Field, Kind};

use super::{line, numbers};
use crate::query::Time;
use crate::spreadsheet::unguard;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The fields that have no default.
const REQUIRED_COLUMNS: [&str; 5] = ["v", "id", "time", "api", "outcome"];
/// So many rows are read ahead, to learn the file's decimal mark.
const ROWS_AHEAD: usize = 1000;

/// TRUE and FALSE as spreadsheets write them in the commonest languages.
const TRUE: [&str; 9] = ["true", "1", "yes", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"];
const FALSE: [&str; 7] = ["false", "0", "no", "falsch", "faux", "falso", "onwaar"];

/// The separator, if this line is the header.
pub(super) fn separator(line: &str) -> Option<u8> {
    SEPARATORS.into_iter().filter(|_| !line.starts_with('{')).find(|&separator| {
        let names: Vec<_> = line.split([separator.into(), '\r']).map(column_name).collect();
        is_header(&names)
    })
}

/// A header that lacks required columns must be recognised too, so that they can be named.
fn is_header(names: &[String]) -> bool {
    let fields = names.iter().filter(|name| FIELDS.iter().any(|field| field.name == name.as_str())).count();
    let is_mostly_fields = fields >= 3 && fields * 2 > names.iter().filter(|name| !name.is_empty()).count();
    is_mostly_fields || missing_columns(names).len() <= 1
}

fn missing_columns(names: &[String]) -> Vec<&'static str> {
    REQUIRED_COLUMNS.into_iter().filter(|&required| !names.iter().any(|name| name == required)).collect()
}

fn column_name(cell: &str) -> String {
    cell.trim_matches(|it: char| it.is_whitespace() || matches!(it, '"' | '\u{feff}'))
        .to_lowercase()
        .replace([' ', '-'], "_")
}

/// The importer calls `next_record` until it gives None.
pub(super) struct Sheet {
    rows: csv::ByteRecordsIntoIter<Box<dyn Read>>,
    ahead: VecDeque<csv::Result<ByteRecord>>,
    /// None for a column that is no field, such as `cost`.
    columns: Vec<Option<&'static Field<Record>>>,
    decimal_mark: Option<char>,
}

impl Sheet {
    /// `text` starts with the header.
    pub(super) fn new(text: Box<dyn Read>, separator: u8) -> anyhow::Result<Self> {
        let mut reader = csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(text);
        let mut names: Vec<_> = reader.headers()?.iter().map(column_name).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let missing = missing_columns(&names);
        ensure!(missing.is_empty(), "the CSV header lacks required columns: {}", missing.join(", "));
        let columns: Vec<_> = names.iter().map(|name| FIELDS.iter().find(|field| field.name == name)).collect();
        for field in columns.iter().flatten() {
            ensure!(
                names.iter().filter(|name| *name == field.name).count() == 1,
                "two columns are named {}",
                field.name
            );
        }
        let mut rows = reader.into_byte_records();
        let ahead: VecDeque<_> = rows.by_ref().take(ROWS_AHEAD).collect();
        let cells = ahead.iter().flatten().flat_map(|row| columns.iter().zip(row));
        let mut numbers =
            cells.filter(|(field, _)| field.is_some_and(|it| matches!(it.kind, Kind::Real | Kind::Integer(_))));
        let decimal_mark = numbers.find_map(|(_, cell)| numbers::decimal_mark(str::from_utf8(cell).ok()?.trim()));
        Ok(Self { rows, ahead, columns, decimal_mark })
    }

    /// The next row's line, counting the header as 1, and its record or what is wrong with it.
    pub(super) fn next_record(&mut self) -> anyhow::Result<Option<(u64, Result<Record, String>)>> {
        while let Some(row) = self.ahead.pop_front().or_else(|| self.rows.next()).transpose()? {
            let is_blank = row.iter().all(|cell| cell.trim_ascii().is_empty());
            // Files that were joined repeat their header.
            let repeats_header = self.columns.iter().zip(&row).any(|(field, cell)| {
                field.is_some_and(|field| field.name == "outcome") && cell.trim_ascii().eq_ignore_ascii_case(b"outcome")
            });
            if !is_blank && !repeats_header {
                return Ok(Some((row.position().map_or(0, csv::Position::line), self.record(&row))));
            }
        }
        Ok(None)
    }

    fn record(&self, row: &ByteRecord) -> Result<Record, String> {
        if row.len() < self.columns.len()
            || row.iter().skip(self.columns.len()).any(|cell| !cell.trim_ascii().is_empty())
        {
            return Err(format!("has {} cells, where the header has {}", row.len(), self.columns.len()));
        }
        let mut fields = Map::new();
        for (field, cell) in self.columns.iter().zip(row).filter_map(|(field, cell)| Some(((*field)?, cell))) {
            let text = str::from_utf8(cell).map_err(|_| "not UTF-8; save the file as CSV UTF-8")?.trim();
            if !text.is_empty() {
                let value = self.value(field, text).map_err(|cause| format!("{}: {cause}", field.name))?;
                fields.insert(field.name.into(), value);
            }
        }
        line::checked(fields)
    }

    fn value(&self, field: &Field<Record>, text: &str) -> Result<Value, String> {
        match field.kind {
            Kind::Text if field.name == "time" => time(text).map(Value::from),
            Kind::Text | Kind::Word(_) => Ok(unguard(text).into()),
            Kind::Object => serde_json::from_str(&unguard(text)).map_err(|_| format!("{text:?} is not a JSON object")),
            Kind::Flag if TRUE.iter().any(|word| word.eq_ignore_ascii_case(text)) => Ok(true.into()),
            Kind::Flag if FALSE.iter().any(|word| word.eq_ignore_ascii_case(text)) => Ok(false.into()),
            Kind::Flag => Err(format!("{text:?} is neither true nor false")),
            Kind::Integer(_) | Kind::Real => {
                let number = numbers::plain(text, field.kind != Kind::Real, self.decimal_mark)?;
                number.parse().map(Value::Number).map_err(|_| format!("{text:?} is not a number"))
            }
        }
    }
}

/// An export's times are UTC, so one whose offset a spreadsheet has dropped is too.
fn time(text: &str) -> Result<String, String> {
    if text.parse::<jiff::Timestamp>().is_ok() {
        return Ok(text.to_owned());
    }
    match text.parse() {
        Ok(time @ Time::Local(_)) if text.contains(':') => Ok(format!("{:.3}", time.in_zone(&TimeZone::UTC))),
        _ => Err(format!(
            "{text:?} is in doubt; keep the column as text, or format it as 2026-01-31 09:00:00.000 in UTC"
        )),
    }
}
