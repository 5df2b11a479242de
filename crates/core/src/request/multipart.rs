//! A multipart form. Uploads stream through; only the short text fields are read.

use std::sync::Arc;

use crate::Settings;
use crate::dialect::{Decide, Field, FieldSchema, RequestFields, Value};
use crate::identity::{BodyPaths, MAX_LABEL_BYTES, PathId};
use crate::json::{Span, extend_within};

/// The most of a part's headers in which its name is looked for.
const MAX_HEADER_BYTES: usize = 8192;

#[derive(Debug)]
pub(crate) struct FormBody {
    schema: FieldSchema,
    settings: Arc<Settings>,
    /// CRLF, two hyphens and the boundary. Only its first byte is a CR, so a failed match never needs to go back.
    delimiter: Vec<u8>,
    state: State,
    /// The current part's headers, or the start of its value.
    text: Vec<u8>,
    /// What the current part is to the dialect, and to the settings that take names from the body.
    field: Option<Field>,
    path: Option<PathId>,
    fields: RequestFields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Before the first delimiter, where the engine passes over blank lines.
    Start,
    /// In a part's value, with this many bytes of the delimiter matched.
    Value(usize),
    AfterDelimiter,
    /// One hyphen after a delimiter is held: a second one closes the form, and our field goes before both.
    Hyphen,
    /// In a part's headers, with this many bytes of the blank line after them matched.
    Headers(usize),
    Complete,
    Invalid,
}

impl FormBody {
    pub(super) fn new(content_type: &str, schema: FieldSchema, settings: Arc<Settings>) -> Option<Self> {
        let boundary = parameter(content_type, "boundary").filter(|text| !text.is_empty() && !text.contains('\r'))?;
        let delimiter = [b"\r\n--", boundary.as_bytes()].concat();
        Some(Self {
            schema,
            settings,
            path: None,
            delimiter,
            state: State::Start,
            text: Vec::new(),
            field: None,
            fields: RequestFields::default(),
        })
    }

    pub(super) fn feed(&mut self, mut input: &[u8], out: &mut Vec<u8>, decide: Decide<'_>) {
        while let Some(&byte) = input.first() {
            let length = match self.state {
                State::Complete | State::Invalid => input.len(),
                State::Value(0) => memchr::memchr(b'\r', input).unwrap_or(input.len()).max(1),
                _ => 1,
            };
            let (bytes, rest) = input.split_at(length);
            input = rest;
            if self.state == State::Hyphen {
                self.after_hyphen(byte, out, decide);
            }
            self.take(byte, bytes);
            if self.state != State::Hyphen {
                out.extend_from_slice(bytes);
            }
        }
    }

    pub(super) fn end(&mut self, out: &mut Vec<u8>) {
        if self.state == State::Hyphen {
            out.push(b'-');
        }
        if self.state != State::Complete {
            self.state = State::Invalid;
        }
    }

    pub(super) fn is_invalid(&self) -> bool {
        self.state == State::Invalid
    }

    fn take(&mut self, byte: u8, bytes: &[u8]) {
        let advance = |pattern: &[u8], matched: usize| {
            if pattern.get(matched) == Some(&byte) { matched + 1 } else { usize::from(byte == b'\r') }
        };
        self.state = match self.state {
            State::Start if matches!(byte, b'\r' | b'\n') => State::Start,
            // The first delimiter needs no line ending before it.
            State::Start => State::Value(advance(&self.delimiter, 2)),
            State::AfterDelimiter if byte == b'-' => State::Hyphen,
            State::AfterDelimiter if byte == b'\r' => {
                self.end_part();
                State::Headers(1)
            }
            State::AfterDelimiter => State::Value(0),
            State::Value(matched) => {
                if self.field.is_some() || self.path.is_some() {
                    extend_within(&mut self.text, bytes, MAX_LABEL_BYTES + self.delimiter.len());
                }
                let matched = advance(&self.delimiter, matched);
                if matched == self.delimiter.len() { State::AfterDelimiter } else { State::Value(matched) }
            }
            State::Headers(matched) => {
                extend_within(&mut self.text, bytes, MAX_HEADER_BYTES);
                let matched = advance(b"\r\n\r\n", matched);
                if matched < 4 {
                    State::Headers(matched)
                } else {
                    let headers = std::mem::take(&mut self.text);
                    let headers = String::from_utf8_lossy(&headers);
                    let name = part_name(&headers).unwrap_or_default().as_bytes();
                    self.field = (self.schema)(Field::Root, name).filter(|field| !field.is_prompt());
                    self.path = self.settings.attribution.body_paths.child(BodyPaths::ROOT, name);
                    State::Value(0)
                }
            }
            ended => ended,
        };
    }

    fn after_hyphen(&mut self, byte: u8, out: &mut Vec<u8>, decide: Decide<'_>) {
        self.state = if byte == b'-' { State::Complete } else { State::Value(0) };
        if self.state == State::Complete {
            self.end_part();
            // The engine takes the last of a repeated field, so this also overrides a client's `false`.
            for addition in decide(&mut self.fields) {
                let part = ["\r\nContent-Disposition: form-data; name=\"", addition.key, "\"\r\n\r\n", addition.value];
                out.extend_from_slice(part.concat().as_bytes());
                out.extend_from_slice(&self.delimiter);
            }
        }
        out.push(b'-');
    }

    fn end_part(&mut self) {
        let text = std::mem::take(&mut self.text);
        let value = String::from_utf8_lossy(text.strip_suffix(self.delimiter.as_slice()).unwrap_or(&text));
        if let Some(path) = self.path.take() {
            self.fields.names.set(&self.settings.attribution.body_paths, path, value.to_string());
        }
        if let Some(field) = self.field.take() {
            self.fields.forget(field);
            // The engine takes an empty field for an absent one.
            if !value.is_empty() {
                self.fields.set(field, Value::Text(value.into_owned()), Span::default());
            }
        }
    }
}

fn part_name(headers: &str) -> Option<&str> {
    let mut lines = headers.lines().filter_map(|line| line.split_once(':'));
    let (_, disposition) = lines.rfind(|(name, _)| name.trim().eq_ignore_ascii_case("content-disposition"))?;
    parameter(disposition, "name")
}

/// The last value of a header's parameter, without its quotes.
fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut quoted = false;
    let parts = header.split(|character| {
        quoted ^= character == '"';
        character == ';' && !quoted
    });
    let named = parts.filter_map(|part| part.split_once('=')).filter(|(key, _)| key.trim().eq_ignore_ascii_case(name));
    named.map(|(_, value)| value.trim().trim_matches('"')).last()
}
