//! Whose request it is: its tenant, user, session and tags.

use std::borrow::Cow;
use std::collections::HashMap;

use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::sources::{BodyPaths, BodyValues, Source};
use super::text::{label, short_digest};
use crate::Record;

/// Headers whose value is a credential. A record only ever gets its fingerprint.
const CREDENTIALS: [&str; 6] =
    ["authorization", "x-api-key", "api-key", "proxy-authorization", "cookie", "x-openwebui-user-jwt"];

/// The settings' rules for naming a request.
///
/// An exchange calls [`read_headers`](Self::read_headers) when it starts, and [`read_body`](Self::read_body) if the body
/// is read to its end. So a request that breaks off still has the names that its headers gave.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attribution {
    pub(crate) tenant: Vec<Source>,
    pub(crate) user: Vec<Source>,
    pub(crate) session: Vec<Source>,
    pub(crate) tags: Vec<(String, Vec<Source>)>,
    pub(crate) body_paths: BodyPaths,
    pub(crate) tenant_names: HashMap<String, String>,
    pub(crate) pseudonyms: Pseudonyms,
}

/// Whether users are recorded under pseudonyms.
#[derive(Clone, Default)]
pub(crate) enum Pseudonyms {
    #[default]
    Off,
    /// The host has yet to give a key. Until it does, no user is recorded.
    AwaitingKey,
    Keyed(Vec<u8>),
}

/// For each name, in the order of [`Attribution::names`], how many of its sources come before the header that gave it.
/// Only those can still replace it.
#[derive(Debug)]
pub(crate) struct Claims(SmallVec<[usize; 6]>);

#[derive(Clone, Copy)]
enum Name<'a> {
    Tenant,
    User,
    Session,
    Tag(&'a str),
}

impl Attribution {
    pub(crate) fn read_headers<'h>(
        &self,
        header: &impl Fn(&str) -> Option<Cow<'h, str>>,
        record: &mut Record,
    ) -> Claims {
        let read = |source: &Source| {
            let Source::Header(name) = source else { return None };
            let value = header(name).filter(|value| !value.trim().is_empty())?;
            Some(if CREDENTIALS.contains(&name.as_str()) { fingerprint(&value) } else { value.into_owned() })
        };
        Claims(self.names().map(|(name, sources)| self.take_first(name, sources, &read, record)).collect())
    }

    pub(crate) fn read_body(&self, claims: &Claims, values: &BodyValues, record: &mut Record) {
        let read = |source: &Source| {
            let Source::Body(path) = source else { return None };
            values.get(*path).filter(|value| !value.trim().is_empty()).map(str::to_owned)
        };
        for ((name, sources), &earlier) in self.names().zip(&claims.0) {
            self.take_first(name, sources.get(..earlier).unwrap_or_default(), &read, record);
        }
    }

    /// A user's name as records have it. E-mail addresses are in lower case, so that they match in any.
    pub(crate) fn recorded_user(&self, name: &str) -> Option<String> {
        let name = label(if name.contains('@') { name.trim().to_ascii_lowercase() } else { name.trim().to_owned() });
        match &self.pseudonyms {
            Pseudonyms::Off => Some(name),
            Pseudonyms::AwaitingKey => None,
            Pseudonyms::Keyed(key) => {
                let digest = Hmac::<Sha256>::new_from_slice(key).ok()?.chain_update(name).finalize().into_bytes();
                Some(short_digest("user-", &digest))
            }
        }
    }

    fn names(&self) -> impl Iterator<Item = (Name<'_>, &[Source])> {
        let fixed = [(Name::Tenant, &self.tenant), (Name::User, &self.user), (Name::Session, &self.session)];
        let tags = self.tags.iter().map(|(key, sources)| (Name::Tag(key), sources));
        fixed.into_iter().chain(tags).map(|(name, sources)| (name, sources.as_slice()))
    }

    /// Records the value of the first source that has one, and gives the number of sources before it.
    fn take_first(
        &self,
        name: Name<'_>,
        sources: &[Source],
        read: &dyn Fn(&Source) -> Option<String>,
        record: &mut Record,
    ) -> usize {
        let found = sources.iter().enumerate().find_map(|(place, source)| Some((place, read(source)?)));
        let Some((place, value)) = found else { return sources.len() };
        let value = label(value.trim().to_owned());
        match name {
            Name::Tenant => record.tenant = Some(self.tenant_names.get(&value).cloned().unwrap_or(value)),
            Name::User => record.user = self.recorded_user(&value),
            Name::Session => record.session = Some(value),
            Name::Tag(key) => drop(record.tags.insert(key.to_owned(), value)),
        }
        place
    }
}

impl std::fmt::Debug for Pseudonyms {
    /// Leaves the key out.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(if matches!(self, Self::Off) { "Off" } else { "On" })
    }
}

fn fingerprint(credential: &str) -> String {
    let key = match credential.trim().split_once(' ') {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => key.trim(),
        _ => credential.trim(),
    };
    short_digest("key-", &Sha256::digest(key))
}
