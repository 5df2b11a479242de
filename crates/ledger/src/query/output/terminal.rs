//! The report as tables of plain text.

use comfy_table::{CellAlignment, Table, presets};

use super::sections::{self, Section};
use crate::query::report::Report;
use crate::text::printable;

pub(super) fn render(report: &Report) -> String {
    let parts = report.selection.describe();
    let selected = if parts.is_empty() { String::new() } else { printable(&format!(" {}", parts.join(", "))) };
    if report.total.is_empty() {
        return format!("No requests{selected}.\n");
    }
    let mut sections = sections::usage(report);
    sections[0].title += &selected;
    sections.extend(sections::split(report));
    sections.push(sections::latency(report));
    let tables = sections.into_iter().map(|section| table(report, section));
    Vec::from_iter(tables.chain(sections::notes(report))).join("\n\n") + "\n"
}

fn table(report: &Report, Section { title, header, rows, total }: Section) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    if report.rows.len() > 1 {
        table.add_row(total);
    }
    for column in table.column_iter_mut().skip(report.keys.len()) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    format!("{title}\n{}", table.trim_fmt())
}
