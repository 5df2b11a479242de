//! What a record gets from the start of its request: its id, its time, and what the headers say of the caller.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use super::text::{hex, label};
use crate::Record;

/// The last second that RFC 3339 can spell.
const END_OF_TIME: Duration = Duration::from_secs(253_402_300_799);

/// When an exchange starts, and the randomness for its record's id.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub(crate) now: Duration,
    unix_time: Duration,
    random: u128,
}

impl Start {
    /// `now` is a reading of the monotonic clock that every later call uses. `unix_time` only dates the record.
    /// The low 74 bits of `random` make the record's id unique.
    pub fn new(now: Duration, unix_time: Duration, random: u128) -> Self {
        Self { now, unix_time: unix_time.min(END_OF_TIME), random }
    }

    pub(crate) fn record<'h>(self, header: &impl Fn(&str) -> Option<Cow<'h, str>>) -> Record {
        let (trace_id, parent_span_id) = header("traceparent").and_then(|header| trace_parent(&header)).unzip();
        Record {
            v: Record::VERSION,
            id: self.uuid(),
            time: humantime::format_rfc3339_millis(UNIX_EPOCH + self.unix_time).to_string(),
            request_id: header("x-request-id").map(|id| label(id.into_owned())),
            client: header("user-agent").and_then(|header| product(&header)),
            trace_id,
            parent_span_id,
            ..Record::default()
        }
    }

    /// Version 7 starts with the time, so ids arrive nearly in order and an index on them stays cheap.
    fn uuid(self) -> String {
        let (ms, random) = (self.unix_time.as_millis() as u64, self.random as u64);
        let (version, variant) = (0x7000 | (self.random >> 62) as u64 & 0xFFF, 0x8000 | (random >> 48) & 0x3FFF);
        let mut id = String::with_capacity(37);
        for (group, digits) in [(ms >> 16, 8), (ms, 4), (version, 4), (variant, 4), (random, 12)] {
            id.extend(hex(group, digits));
            id.push('-');
        }
        id.pop();
        id
    }
}

/// The first product of a `user-agent`, without its version.
fn product(user_agent: &str) -> Option<String> {
    let name = user_agent.trim_start().split(['/', ' ', '(', ';', ',']).next()?;
    (!name.is_empty()).then(|| label(name.to_owned()))
}

/// The trace's id and the caller's span id, if the header is valid by W3C Trace Context.
fn trace_parent(header: &str) -> Option<(String, String)> {
    let mut parts = header.trim().split('-');
    let mut next = |digits: usize| {
        parts
            .next()
            .filter(|part| part.len() == digits && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
    };
    let (version, trace, span, _flags) = (next(2)?, next(32)?, next(16)?, next(2)?);
    // Later versions may have more parts.
    let is_known_form = version != "ff" && (version != "00" || parts.next().is_none());
    let is_set = |id: &str| id.bytes().any(|digit| digit != b'0');
    (is_known_form && is_set(trace) && is_set(span)).then(|| (trace.to_owned(), span.to_owned()))
}
