//! The lines of a file that is being imported, with progress.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::commands::console::note;
use crate::text::{count, printable};

/// Some thousand times a record, which leaves room for the log line around it.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Without a terminal for the bar, a line of progress is logged this often.
const LINES_PER_NOTICE: u64 = 100_000;

/// The importer calls `next_line` until the end, or until it meets a CSV header and calls `take_rest`.
pub(super) struct Input {
    name: String,
    reader: Box<dyn BufRead>,
    progress: ProgressBar,
    line: Vec<u8>,
    number: u64,
}

impl Input {
    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        let (source, size): (Box<dyn Read>, u64) = if path == Path::new("-") {
            (Box::new(io::stdin()), 0)
        } else {
            (Box::new(File::open(path)?), path.metadata()?.len())
        };
        let look = if size > 0 { "{msg} {wide_bar} {bytes}/{total_bytes} {eta}" } else { "{msg} {spinner} {bytes}" };
        let name = path.display().to_string();
        let progress = ProgressBar::new(size).with_style(ProgressStyle::with_template(look)?);
        let progress = progress.with_message(name.clone()).with_finish(ProgressFinish::AndClear);
        let mut reader: Box<dyn BufRead> = Box::new(BufReader::new(progress.wrap_read(source)));
        // One byte decides, since a pipe may have no more yet and no text starts with it.
        if reader.fill_buf()?.first() == Some(&0x1f) {
            reader = Box::new(BufReader::new(MultiGzDecoder::new(reader)));
        }
        check_form(reader.fill_buf()?)?;
        // A byte-order mark selects UTF-16. Other bytes pass unchanged, so that a line that is not UTF-8 can be named.
        reader =
            Box::new(BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)));
        Ok(Self { name, reader, progress, line: Vec::new(), number: 0 })
    }

    /// The next line that is not blank, or why it cannot be read.
    pub(super) fn next_line(&mut self) -> anyhow::Result<Option<Result<&str, String>>> {
        loop {
            self.line.clear();
            self.number += 1;
            let read = self.reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
            if read.with_context(|| format!("cannot read line {} or those after it", self.number))? == 0 {
                return Ok(None);
            }
            self.show_progress(self.number);
            if self.line.len() as u64 == MAX_LINE_BYTES && !self.line.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
                return Ok(Some(Err(format!("longer than {} bytes", count(MAX_LINE_BYTES)))));
            }
            if !self.content().is_empty() {
                return Ok(Some(str::from_utf8(self.content()).map_err(|_| "not UTF-8".to_owned())));
            }
        }
    }

    /// The line that was read last, and all that follows it.
    pub(super) fn take_rest(&mut self) -> Box<dyn Read> {
        let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
        Box::new(io::Cursor::new(std::mem::take(&mut self.line)).chain(rest))
    }

    pub(super) fn show_progress(&self, line_number: u64) {
        if line_number.is_multiple_of(LINES_PER_NOTICE) && self.progress.is_hidden() {
            note(format_args!("{}: {} lines read", self.name, count(line_number)));
        }
    }

    /// The number of the line that was read last.
    pub(super) fn line_number(&self) -> u64 {
        self.number
    }

    pub(super) fn report_bad_line(&self, line_number: u64, cause: &str) {
        self.progress.suspend(|| note(format_args!("{}: line {line_number}: {}", self.name, printable(cause))));
    }

    /// Any line may have a byte-order mark, since files get joined.
    fn content(&self) -> &[u8] {
        self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii()
    }
}

/// Names a form in which every line would be bad, by the start of the file.
fn check_form(start: &[u8]) -> anyhow::Result<()> {
    if start.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{")) {
        bail!("the file is one JSON array; write a record on each line, as `jq -c '.[]'` does");
    }
    if !start.contains(&b'\n') && start.windows(3).any(|bytes| bytes == b"}\r{") {
        bail!("its lines end in CR alone; save it with LF or CRLF");
    }
    Ok(())
}
