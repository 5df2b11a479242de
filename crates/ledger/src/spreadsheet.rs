//! CSV in which no spreadsheet finds a formula, and reading such a field back.

use std::io::{self, Write};

use serde_json::Value;

/// Spreadsheets also split at semicolons and tabs, depending on the locale, and then overlook our quotes. So a cell may
/// start after either of those, or after a line break.
const CELL_ENDS: [char; 4] = [';', '\t', '\r', '\n'];

/// Takes `row` for each line, and then `finish`.
pub(crate) struct CsvWriter<'a>(csv::Writer<&'a mut dyn Write>);

impl<'a> CsvWriter<'a> {
    pub(crate) fn new(out: &'a mut dyn Write) -> Self {
        Self(csv::Writer::from_writer(out))
    }

    pub(crate) fn row(&mut self, fields: impl IntoIterator<Item: AsRef<str>>) -> io::Result<()> {
        // The library's own conversion would hide the kind of error, by which a closed pipe is known.
        self.0.write_record(fields.into_iter().map(|field| guard(field.as_ref()))).map_err(|error| {
            match error.into_kind() {
                csv::ErrorKind::Io(cause) => cause,
                other => io::Error::other(format!("{other:?}")),
            }
        })
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A JSON value as a field: a string without its quotes, and nothing for null.
pub(crate) fn field_text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Puts an apostrophe before each cell that would be a formula, and before a leading control character.
fn guard(text: &str) -> String {
    let cells = text.split_inclusive(CELL_ENDS).flat_map(|cell| [if is_formula(cell) { "'" } else { "" }, cell]);
    let field: String = cells.collect();
    if starts_with_control(&field) { format!("'{field}") } else { field }
}

/// Undoes [`guard`]. That guards text which already has such an apostrophe once more, so nothing is in doubt.
pub(crate) fn unguard(field: &str) -> String {
    let field = field.strip_prefix('\'').filter(|rest| starts_with_control(rest)).unwrap_or(field);
    field
        .split_inclusive(CELL_ENDS)
        .map(|cell| cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell))
        .collect()
}

fn is_formula(cell: &str) -> bool {
    let start = cell.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || matches!(c, '"' | '\''));
    start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

fn starts_with_control(field: &str) -> bool {
    field.trim_start_matches('\'').starts_with(char::is_control)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_starts_a_formula_whichever_separator_a_spreadsheet_takes() {
        let fields = ["a-b; c", "a;=1+1", "a\t \"@b", "a\n-1;+1"].map(guard);
        assert_eq!(fields, ["a-b; c", "a;'=1+1", "a\t' \"@b", "a\n'-1;'+1"]);
    }

    #[test]
    fn any_text_reads_back_as_it_was() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let text: String =
                (0..random.u8(..6)).filter_map(|_| random.choice(['a', '\'', '=', ';', '\t', '\u{1}', ' '])).collect();
            assert_eq!(unguard(&guard(&text)), text);
        }
    }
}
