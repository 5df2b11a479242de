//! `toktally import`.

mod input;
mod line;
mod numbers;
mod sheet;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::bail;
use rusqlite::Connection;
use toktally_core::Record;

use self::input::Input;
use self::line::Line;
use self::sheet::Sheet;
use super::console::{note, summary};
use super::migrate::complete_index;
use super::options::CommandSettings;
use crate::store::rows::{self, Inserter};
use crate::store::{self, open};
use crate::text::count;

/// Records per transaction. A sidecar on the same ledger gets the lock while the next batch is parsed.
const BATCH: usize = 8192;

/// So many lines may stand above the header of a CSV file, as a title.
const MAX_TITLE_LINES: usize = 20;

const HELP: &str = "\
A line is a record, or a JSON log line that holds one as an object or a string, also inside Docker's or containerd's
wrapping. It may be 1 MiB long, in UTF-8 or UTF-16. Lines without a record are counted and skipped. If your log has
headers that clients set, give --field, so that none can pose as a record.

CSV may be as a spreadsheet saves it again: with a title, other separators, decimal commas or grouped digits. A time
without an offset is UTC. A cell that is in doubt, such as 02/03/2026 or 7.7E+11, makes a bad line.

A record whose id is in the ledger is skipped, or is a bad line if its time, model, tenant or counts differ. Each bad
line is named, the rest goes in, and the exit status is 1.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// Files of JSON lines, or CSV from `export`, plain or gzip; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Take records only from this field of each log line [default: `toktally` where a line has it, or else any]
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
}

#[derive(Default)]
struct Counts {
    added: u64,
    known: u64,
    without_record: u64,
    bad_lines: u64,
}

struct Importer {
    db: Connection,
    field: Option<String>,
    /// Records of the present file, with their line numbers.
    batch: Vec<(u64, Record)>,
    counts: Counts,
}

pub(super) fn run(args: Args, settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let db = open::for_writing(&settings.ledger_path()?)?;
    let mut importer = Importer { db, field: args.field, batch: Vec::new(), counts: Counts::default() };
    let mut all_read = true;
    for path in &args.files {
        if let Err(error) = importer.read(path) {
            if error.is::<crate::Error>() {
                return Err(error.context("the import stopped part-way, and can be run again"));
            }
            note(format_args!("{}: {error:#}", path.display()));
            all_read = false;
        }
    }
    complete_index(&mut importer.db)?;
    let Counts { added, known, without_record, bad_lines } = importer.counts;
    let [added, known, without_record, bad] = [added, known, without_record, bad_lines].map(count);
    summary(format_args!("added: {added}; already there: {known}; without a record: {without_record}; bad: {bad}"))?;
    Ok(if all_read && bad_lines == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Importer {
    fn read(&mut self, path: &Path) -> anyhow::Result<()> {
        let mut input = Input::open(path)?;
        // What came before a fault in the file goes in too.
        let outcome = self.read_lines(&mut input);
        self.store(&input)?;
        outcome
    }

    fn read_lines(&mut self, input: &mut Input) -> anyhow::Result<()> {
        let (mut any_ours, mut any_foreign) = (false, false);
        // Bad lines at the top are named only once it is clear that they are no title.
        let mut at_top = Some(Vec::new());
        let outcome = loop {
            let line = match input.next_line() {
                Ok(Some(line)) => line,
                end => break end.map(drop),
            };
            if let Some(separator) =
                line.as_ref().ok().filter(|_| at_top.is_some()).and_then(|line| sheet::separator(line))
            {
                return self.read_sheet(input, separator);
            }
            let line = line.and_then(|line| line::read(line, self.field.as_deref()));
            any_ours |= matches!(line, Ok(Line::Record(_) | Line::Unmetered));
            any_foreign |= matches!(line, Ok(Line::Foreign));
            match (&mut at_top, line) {
                (Some(lines), Err(cause)) if lines.len() < MAX_TITLE_LINES => {
                    lines.push((input.line_number(), Err(cause)))
                }
                (_, line) => {
                    let mut lines = at_top.take().into_iter().flatten().chain([(input.line_number(), line)]);
                    lines.try_for_each(|(number, line)| self.take(input, number, line))?;
                }
            }
        };
        at_top.into_iter().flatten().try_for_each(|(number, line)| self.take(input, number, line))?;
        outcome?;
        if any_foreign && !any_ours {
            bail!("no line holds a record; an access log needs a field with %FILTER_STATE(wasm.toktally:PLAIN)%");
        }
        Ok(())
    }

    /// Reads the rest of the input as CSV. The line that was read last is its header.
    fn read_sheet(&mut self, input: &mut Input, separator: u8) -> anyhow::Result<()> {
        let lines_above = input.line_number() - 1;
        let mut sheet = Sheet::new(input.take_rest(), separator)?;
        while let Some((line, record)) = sheet.next_record()? {
            input.show_progress(lines_above + line);
            self.take(input, lines_above + line, record.map(|record| Line::Record(record.into())))?;
        }
        Ok(())
    }

    fn take(&mut self, input: &Input, line_number: u64, line: Result<Line, String>) -> crate::Result<()> {
        match line {
            Ok(Line::Record(record)) => self.batch.push((line_number, *record)),
            Ok(Line::Unmetered | Line::Foreign) => self.counts.without_record += 1,
            Err(cause) => {
                self.counts.bad_lines += 1;
                input.report_bad_line(line_number, &cause);
            }
        }
        if self.batch.len() == BATCH { self.store(input) } else { Ok(()) }
    }

    fn store(&mut self, input: &Input) -> crate::Result<()> {
        let batch = std::mem::take(&mut self.batch);
        if batch.is_empty() {
            return Ok(());
        }
        let change = store::write(&mut self.db)?;
        let mut records = Inserter::new(&change, "records")?;
        let mut conflicts = Vec::new();
        for (line_number, record) in batch {
            if records.insert(std::slice::from_ref(&record))? > 0 {
                self.counts.added += 1;
            } else if is_stored(&change, &record)? {
                self.counts.known += 1;
            } else {
                conflicts.push((line_number, record.id));
            }
        }
        drop(records);
        change.commit()?;
        // After the commit, so that a slow terminal does not keep the lock from a sidecar.
        for (line_number, id) in conflicts {
            self.counts.bad_lines += 1;
            input.report_bad_line(
                line_number,
                &format!("id: {id:?} belongs to another record in the ledger, which is kept"),
            );
        }
        Ok(())
    }
}

/// Whether the ledger's record with this id bills the same. Latencies may differ, since log pipelines round them.
fn is_stored(db: &Connection, record: &Record) -> crate::Result<bool> {
    fn billed(record: &Record) -> impl PartialEq {
        let counts = [record.prompt_tokens, record.cached_tokens, record.completion_tokens, record.reasoning_tokens];
        let time_ms = record.time.parse().ok().map(jiff::Timestamp::as_millisecond);
        let audio_ms = record.audio_seconds.map(|seconds| (seconds * 1000.0).round());
        (time_ms, record.model.clone(), record.tenant.clone(), counts, audio_ms)
    }
    let mut same = false;
    rows::each(db, "records WHERE id = ?", [&record.id], |stored| -> crate::Result<()> {
        same = billed(&stored.record) == billed(record);
        Ok(())
    })?;
    Ok(same)
}
