//! The parts of a record that say which request it is, and whose.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use sha2::{Digest, Sha256};

use crate::{Record, Settings};

/// The most bytes of a model's name, a tenant or a request id that a record keeps.
pub(crate) const MAX_LABEL_BYTES: usize = 256;
/// Headers whose value is a credential, in the order in which they name a tenant.
const KEY_HEADERS: [&str; 5] = ["authorization", "x-api-key", "api-key", "proxy-authorization", "cookie"];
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

    pub(crate) fn record<'h>(self, settings: &Settings, header: &impl Fn(&str) -> Option<Cow<'h, str>>) -> Record {
        Record {
            v: Record::VERSION,
            id: self.uuid(),
            time: humantime::format_rfc3339_millis(UNIX_EPOCH + self.unix_time).to_string(),
            request_id: header("x-request-id").map(|id| label(id.into_owned())),
            tenant: tenant(settings, header),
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

/// Cuts text that a client chose to the length that a record keeps.
pub(crate) fn label(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_LABEL_BYTES));
    text
}

fn tenant<'h>(settings: &Settings, header: &impl Fn(&str) -> Option<Cow<'h, str>>) -> Option<String> {
    let read = |name: &str| {
        let value = header(name).filter(|value| !value.trim().is_empty())?;
        Some(if KEY_HEADERS.contains(&name) { fingerprint(&value) } else { label(value.trim().to_owned()) })
    };
    let tenant = settings.tenant_header.as_deref().into_iter().chain(KEY_HEADERS.into_iter().take(3)).find_map(read)?;
    Some(settings.tenant_names.get(&tenant).cloned().unwrap_or(tenant))
}

fn fingerprint(credential: &str) -> String {
    let key = match credential.trim().split_once(' ') {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => key.trim(),
        _ => credential.trim(),
    };
    let start = Sha256::digest(key).first_chunk().copied().map_or(0, u64::from_be_bytes);
    "key-".chars().chain(hex(start, 16)).collect()
}

/// The last so many digits, without `format!`, whose code a request would otherwise have to fetch.
fn hex(number: u64, digits: u32) -> impl Iterator<Item = char> {
    (0..digits).rev().filter_map(move |place| char::from_digit((number >> (4 * place)) as u32 & 15, 16))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(settings: &str, headers: &[(&str, &'static str)]) -> Record {
        let header = |name: &str| headers.iter().find(|(key, _)| *key == name).map(|(_, value)| Cow::from(*value));
        let start = Start::new(Duration::ZERO, Duration::from_millis(0x017F_22E2_79B0), u128::MAX);
        start.record(&Settings::from_json(settings).unwrap(), &header)
    }

    #[test]
    fn the_id_is_a_version_7_uuid_of_the_start() {
        let record = record("", &[]);
        assert_eq!((&*record.id, &*record.time), ("017f22e2-79b0-7fff-bfff-ffffffffffff", "2022-02-22T19:22:22.000Z"));
    }

    #[test]
    fn a_credential_is_only_ever_a_fingerprint() {
        let of_abc = Some("key-ba7816bf8f01cfea".to_owned());
        assert_eq!(record("", &[("authorization", "bearer abc")]).tenant, of_abc);
        assert_eq!(record("", &[("x-api-key", "abc")]).tenant, of_abc);
        assert_eq!(
            record(r#"{"tenant":{"header":"Authorization"}}"#, &[("authorization", "Bearer abc")]).tenant,
            of_abc
        );
    }

    #[test]
    fn the_configured_header_comes_first_and_names_apply_to_both() {
        let settings = r#"{"tenant":{"header":"X-Team","names":{"T1":"Search","key-ba7816bf8f01cfea":"Ads"}}}"#;
        assert_eq!(record(settings, &[("x-team", "T1"), ("x-api-key", "abc")]).tenant.unwrap(), "Search");
        assert_eq!(record(settings, &[("x-api-key", "abc")]).tenant.unwrap(), "Ads");
    }
}
