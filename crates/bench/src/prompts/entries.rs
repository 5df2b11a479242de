//! Reading the JSON objects of a dataset file, however it was saved.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Deserializer, Map, Value};

const MAX_QUOTED_CHARS: usize = 20;

/// An object whose keys are in lower case, and which has no null members.
pub(super) type Entry = Map<String, Value>;

/// Converts each object of a JSON Lines file, or of a file that is one JSON array. An error names the file and line.
pub(super) fn read<T>(path: &Path, mut convert: impl FnMut(Entry) -> Result<T>) -> Result<Vec<T>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut items = Vec::new();
    let mut each = |line: usize, value: Value| {
        items.push(entry(value).and_then(&mut convert).map_err(|cause| Fault { line, cause })?);
        Ok(())
    };
    let outcome = decode(bytes).and_then(|text| match text.trim_start().starts_with('[') {
        true => read_array(&text, &mut each),
        false => read_lines(&text, &mut each),
    });
    outcome.map_err(|fault| fault.cause.context(format!("{}, line {}", path.display(), fault.line)))?;
    Ok(items)
}

pub(super) fn entry(value: Value) -> Result<Entry> {
    let Value::Object(members) = value else { bail!("expected a JSON object, in braces") };
    let mut entry = Entry::new();
    for (key, value) in members.into_iter().filter(|(_, value)| !value.is_null()) {
        if entry.insert(key.trim().to_lowercase(), value).is_some() {
            bail!("{key:?} stands twice, in different spellings");
        }
    }
    Ok(entry)
}

/// Whether the start of a file has this key, which tells what kind of dataset it is.
pub(super) fn starts_with_key(path: &Path, key: &str) -> bool {
    let mut start = Vec::new();
    // A pipe can be read only once. A file that cannot be read gets its error from the reader proper.
    if !path.is_file() || std::fs::File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start)).is_err() {
        return false;
    }
    // Without its zeros, UTF-16 reads as ASCII.
    start.retain(|byte| *byte != 0 && !byte.is_ascii_whitespace());
    memchr::memmem::find(&start.to_ascii_lowercase(), format!("\"{key}\":").as_bytes()).is_some()
}

/// Spreadsheets and pandas write 16 as "16" or 16.0.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

struct Fault {
    line: usize,
    cause: anyhow::Error,
}

impl Fault {
    /// For an error in `json`, which starts on `line`.
    fn syntax(line: usize, json: &str, error: &serde_json::Error) -> Self {
        let message = error.to_string();
        // serde_json ends its message with a position that counts from the start of the value.
        let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(words, _)| words);
        let lines_before = error.line().saturating_sub(1);
        let content = json.lines().nth(lines_before).unwrap_or_default();
        let rest = &content[content.floor_char_boundary(error.column().saturating_sub(1))..];
        let quoted: String = rest.chars().take(MAX_QUOTED_CHARS).collect();
        let place = if error.is_eof() || quoted.is_empty() { String::new() } else { format!(", at {quoted:?}") };
        Self { line: line + lines_before, cause: anyhow!("not valid JSON: {message}{place}") }
    }
}

type Visit<'a> = &'a mut dyn FnMut(usize, Value) -> Result<(), Fault>;

fn read_lines(text: &str, each: Visit<'_>) -> Result<(), Fault> {
    for (line, content) in (1..).zip(text.lines()) {
        // Files that were joined have a byte-order mark in the middle.
        let content = content.trim_start_matches('\u{feff}').trim();
        if !content.is_empty() {
            each(line, serde_json::from_str(content).map_err(|error| Fault::syntax(line, content, &error))?)?;
        }
    }
    Ok(())
}

/// Takes one element at a time, to know its line and to keep no tree of a file that may be 700 MB long.
fn read_array(text: &str, each: Visit<'_>) -> Result<(), Fault> {
    let mut cursor = Cursor { rest: text, line: 1 };
    cursor.eat('[');
    while !cursor.eat(']') {
        let mut values = Deserializer::from_str(cursor.rest).into_iter();
        let value = values.next().ok_or_else(|| cursor.fault("the file ends before its closing ]"))?;
        each(cursor.line, value.map_err(|error| Fault::syntax(cursor.line, cursor.rest, &error))?)?;
        cursor.advance(values.byte_offset());
        if !cursor.eat(',') && !cursor.rest.is_empty() && !cursor.rest.starts_with(']') {
            return Err(cursor.fault("expected , or ] after an entry"));
        }
    }
    if cursor.rest.trim().is_empty() { Ok(()) } else { Err(cursor.fault("there is text after the closing ]")) }
}

struct Cursor<'a> {
    rest: &'a str,
    line: usize,
}

impl Cursor<'_> {
    /// Skips white space, and then `expected` if it is next.
    fn eat(&mut self, expected: char) -> bool {
        self.advance(self.rest.len() - self.rest.trim_start().len());
        let found = self.rest.starts_with(expected);
        self.advance(usize::from(found));
        found
    }

    fn advance(&mut self, bytes: usize) {
        let (passed, rest) = self.rest.split_at(bytes);
        self.line += line_breaks(passed.as_bytes());
        self.rest = rest;
    }

    fn fault(&self, message: &'static str) -> Fault {
        Fault { line: self.line, cause: anyhow!(message) }
    }
}

/// UTF-8, or UTF-16 with a byte-order mark, as text whose lines end in `\n`.
fn decode(bytes: Vec<u8>) -> Result<String, Fault> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let mut text = String::new();
        for decoded in char::decode_utf16(rest.as_chunks().0.iter().copied().map(unit)) {
            text.push(decoded.map_err(|_| undecodable(text.as_bytes()))?);
        }
        Ok(text)
    };
    let mut text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes)
            .map_err(|error| undecodable(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?,
    };
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    // JSON escapes a carriage return inside a string, so a bare one can only end a line.
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

fn undecodable(good: &[u8]) -> Fault {
    Fault { line: 1 + line_breaks(good), cause: anyhow!("the text is not UTF-8; save the file as UTF-8") }
}

fn line_breaks(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}
