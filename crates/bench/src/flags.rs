//! Parsers for flag values.

use http::{HeaderName, HeaderValue};
use serde_json::{Map, Value};

/// Far above any context window, and low enough that a prompt of this length fits in memory.
pub(crate) const MAX_LENGTH: u64 = 100_000_000;

/// A count of tokens or requests.
pub(crate) fn count(text: &str) -> Result<usize, String> {
    match text.trim().parse::<usize>() {
        Ok(count) if (1..=MAX_LENGTH).contains(&(count as u64)) => Ok(count),
        _ => Err(format!("expected a whole number from 1 to {MAX_LENGTH}")),
    }
}

/// A count that may be 0.
pub(crate) fn count_or_zero(text: &str) -> Result<usize, String> {
    if text.trim() == "0" { Ok(0) } else { count(text).map_err(|error| format!("{error}, or 0")) }
}

/// A rate, a burstiness or a time limit, where `inf` has a meaning.
pub(crate) fn positive(text: &str) -> Result<f64, String> {
    text.trim().parse().ok().filter(|number| *number > 0.0).ok_or_else(|| "expected a number above 0, or inf".into())
}

pub(crate) fn positive_finite(text: &str) -> Result<f64, String> {
    finite(text).ok().filter(|number| *number > 0.0).ok_or_else(|| "expected a number above 0".into())
}

pub(crate) fn ratio(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| (0.0..1.0).contains(number));
    number.ok_or_else(|| "expected a number from 0 up to, but not including, 1".into())
}

pub(crate) fn percentile(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| (0.0..=100.0).contains(number));
    number.ok_or_else(|| "expected a number from 0 to 100".into())
}

/// A number that JSON can hold.
pub(crate) fn finite(text: &str) -> Result<f64, String> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(|| "expected a number".into())
}

/// vLLM's `NAME=VALUE`, or curl's `Name: value`. Neither separator can be part of a name.
pub(crate) fn header(text: &str) -> Result<(HeaderName, HeaderValue), String> {
    let (name, value) = text.split_once(['=', ':']).ok_or("expected NAME=VALUE")?;
    let name = name.trim().parse().map_err(|_| format!("{name:?} is not a header name"))?;
    let value = value.trim().parse().map_err(|_| "a header's value cannot hold control characters")?;
    Ok((name, value))
}

pub(crate) fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

pub(crate) fn json_object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|error| format!("expected a JSON object: {error}"))
}
