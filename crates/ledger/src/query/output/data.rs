//! The report for programs. Names are added here, and never changed or removed.

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::query::figures::{Cell, FIGURES};
use crate::query::report::Report;
use crate::query::split::per_million_tokens;
use crate::spreadsheet::CsvWriter;
use crate::text;

/// A row of the report, or its total for `None`.
#[derive(Clone, Copy)]
struct RowOf<'a>(&'a Report, Option<usize>);

impl<'a> RowOf<'a> {
    fn labels(self) -> impl Iterator<Item = Option<&'a str>> {
        self.1.into_iter().flat_map(move |row| &self.0.rows[row].labels).map(|label| label.text.as_deref())
    }

    fn figures(self) -> impl Iterator<Item = (&'static str, Cell)> {
        let Self(report, row) = self;
        let (totals, share) = (row.map_or(&report.total, |row| &report.rows[row].totals), report.share(row));
        let rate = share.and_then(|share| per_million_tokens(share, totals.all_tokens()));
        let split = [("share", Cell::Money(share)), ("share_per_million_tokens", Cell::Money(rate))];
        let figures = FIGURES.iter().map(move |(name, value)| (*name, value(totals)));
        figures.chain(split.into_iter().filter(move |_| report.split.is_some()))
    }
}

impl Serialize for RowOf<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (key, label) in self.0.keys.iter().zip(self.labels()) {
            map.serialize_entry(&key.to_string(), &label)?;
        }
        for (name, cell) in self.figures() {
            match cell {
                Cell::Count(count) => map.serialize_entry(name, &count),
                Cell::Number(number) => map.serialize_entry(name, &number),
                // Text, because most readers turn a JSON number into a float.
                Cell::Money(_) => map.serialize_entry(name, &cell_text(name, cell)),
            }?;
        }
        map.end()
    }
}

/// A share is in whole cents, and is written with both places.
fn cell_text(name: &str, cell: Cell) -> Option<String> {
    match cell {
        Cell::Count(count) => Some(count.to_string()),
        Cell::Number(number) => number.map(|number| number.to_string()),
        Cell::Money(money) if name == "share" => money.map(|money| text::rounded(money, 2)),
        Cell::Money(money) => money.map(|money| money.to_string()),
    }
}

fn rows(report: &Report) -> impl Iterator<Item = RowOf<'_>> {
    (0..report.rows.len()).map(move |row| RowOf(report, Some(row)))
}

pub(super) fn json(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Document<'a> {
        since: Option<String>,
        until: Option<String>,
        time_zone: &'a str,
        currency: Option<&'a str>,
        rows: Vec<RowOf<'a>>,
        other_groups: usize,
        total: RowOf<'a>,
    }
    let document = Document {
        since: report.selection.since.map(|time| time.to_string()),
        until: report.selection.until.map(|time| time.to_string()),
        time_zone: report.selection.zone.iana_name().unwrap_or("UTC"),
        currency: report.currency.as_deref(),
        rows: rows(report).collect(),
        other_groups: report.other_groups,
        total: RowOf(report, None),
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    out.write_all(b"\n")
}

/// Without a row for the total, which a sum over a column would count twice.
pub(super) fn csv(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut csv = CsvWriter::new(out);
    let names = RowOf(report, None).figures().map(|(name, _)| name.to_owned());
    csv.row(report.keys.iter().map(|key| key.to_string()).chain(names))?;
    for row in rows(report) {
        let labels = row.labels().map(|label| label.unwrap_or_default().to_owned());
        csv.row(labels.chain(row.figures().map(|(name, cell)| cell_text(name, cell).unwrap_or_default())))?;
    }
    csv.finish()
}
