//! Finding the record in a log line.

use jiff::Timestamp;
use serde_json::{Map, Value};
use toktally_core::Record;
use toktally_core::internal::fields::{FIELDS, Kind};

use crate::store::rows::MAX_COUNT;

/// Where a line has this field, the rest is not searched: a logged header is the client's, and could be a forgery.
const OUR_FIELD: &str = "toktally";

/// An object with three of these is meant as a record, and its faults are reported.
const RECORD_KEYS: [&str; 5] = ["v", "id", "api", "outcome", "usage_source"];

/// What a well-formed line holds.
pub(super) enum Line {
    Record(Box<Record>),
    /// An empty place for a record, as Envoy logs for routes that are not metered.
    Unmetered,
    /// No sign of toktally.
    Foreign,
}

#[derive(Default)]
struct Found {
    records: Vec<Map<String, Value>>,
    empty_field: bool,
}

pub(super) fn read(line: &str, field: Option<&str>) -> Result<Line, String> {
    if line == "-" {
        return Ok(Line::Unmetered);
    }
    // Container runtimes put a time and a stream's name before each line.
    let start = line.find('{').ok_or("not a JSON object; each line must be a record or a JSON log line with one, unless the file is CSV with the header of `export`")?;
    let value = serde_json::from_str(&line[start..]).map_err(|error| {
        let cause = error.to_string();
        format!("not JSON: {} at column {}", cause.split(" at line").next().unwrap_or(&cause), start + error.column())
    })?;
    let mut found = Found::default();
    search(value, field, &mut found)?;
    if found.records.len() > 1 {
        return Err("more than one record; write one a line, or choose a field with --field".into());
    }
    Ok(match found.records.pop() {
        Some(fields) => Line::Record(checked(fields)?.into()),
        None if found.empty_field => Line::Unmetered,
        None => Line::Foreign,
    })
}

fn search(value: Value, field: Option<&str>, found: &mut Found) -> Result<(), String> {
    match value {
        Value::Object(object) => {
            let mut object: Map<_, _> = object.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
            if let Some(ours) = object.remove(&field.unwrap_or(OUR_FIELD).to_lowercase()) {
                let ours = match ours {
                    Value::String(text) if !matches!(text.as_str(), "" | "-") => {
                        serde_json::from_str(&text).map_err(|error| format!("the record is not JSON: {error}"))?
                    }
                    ours => ours,
                };
                found.empty_field |= ours.is_null() || ours.is_string();
                return search(ours, None, found);
            }
            if field.is_none() && RECORD_KEYS.iter().filter(|&&key| object.contains_key(key)).count() >= 3 {
                found.records.push(object);
                return Ok(());
            }
            // With a field named, text is opened only where Docker wraps the whole line in it.
            let inner = object.into_iter().filter(|(key, value)| field.is_none() || !value.is_string() || key == "log");
            inner.into_iter().try_for_each(|(_, value)| search(value, field, found))
        }
        Value::Array(values) => values.into_iter().try_for_each(|value| search(value, field, found)),
        Value::String(text) if text.starts_with('{') => match serde_json::from_str(&text) {
            Ok(value) => search(value, field, found),
            Err(error) if text.starts_with(r#"{"v":"#) => Err(format!("the record is not JSON: {error}")),
            Err(_) => Ok(()),
        },
        _ => Ok(()),
    }
}

pub(super) fn checked(mut fields: Map<String, Value>) -> Result<Record, String> {
    fields.retain(|_, value| !value.is_null());
    let is_word = |key: &str| FIELDS.iter().any(|field| field.name == key && matches!(field.kind, Kind::Word(_)));
    for (key, value) in &mut fields {
        match value {
            Value::String(word) if is_word(key) => word.make_ascii_lowercase(),
            Value::Number(number) => match number.as_f64() {
                Some(float) if float < 0.0 => return Err(format!("{key}: {number} is negative")),
                _ if number.as_u64().is_some_and(|count| count > MAX_COUNT) => {
                    return Err(format!("{key}: {number} is too large"));
                }
                // Log pipelines that go through protobuf write 12 as 12.0.
                Some(float) if number.is_f64() && float.fract() == 0.0 && float < 1e15 => {
                    *value = (float as u64).into()
                }
                _ => {}
            },
            _ => {}
        }
    }
    if let Some(version) = fields.get("v").and_then(Value::as_u64).filter(|&v| v > Record::VERSION.into()) {
        return Err(format!("v: version {version} is newer than this toktally knows; upgrade toktally"));
    }
    let mut record: Record = serde_path_to_error::deserialize(Value::Object(fields)).map_err(|e| e.to_string())?;
    if record.id.is_empty() {
        return Err("id: is empty".into());
    }
    let time: Timestamp = record
        .time
        .parse()
        .map_err(|_| format!("time: {:?} is not in RFC 3339 form, such as 2026-01-31T09:00:00Z", record.time))?;
    // Sinks take the text as it is, so other spellings become the one that the core writes.
    if record.time != time.to_string() {
        record.time = format!("{time:.3}");
    }
    Ok(record)
}
