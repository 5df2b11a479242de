//! Values of the fleet's settings that cannot be invalid.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

pub(super) const DEFAULT_TABLE: &str = "toktally_usage";

/// An http or https URL. The scheme may be left out.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct Url(#[schemars(with = "String")] Uri);

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let uri = format!("{}://{rest}", scheme.to_ascii_lowercase()).parse::<Uri>().ok();
        let uri = uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host() != Some(""));
        let url = Self(uri.ok_or("expected an http or https URL, such as \"http://host:8123\"")?);
        if url.host().contains('@') {
            return Err("the URL must not hold a user or a password, which have keys of their own");
        }
        Ok(url)
    }
}

impl Url {
    pub(super) fn host(&self) -> String {
        self.0.authority().map(ToString::to_string).unwrap_or_default()
    }

    pub(super) fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The URL with its path ending in `suffix`, and `query` after its own.
    pub(super) fn with(&self, suffix: &str, query: &str) -> String {
        let path = self.path().strip_suffix(suffix).unwrap_or(self.path());
        let suffix = if suffix.is_empty() { "/" } else { suffix };
        let queries: Vec<_> = self.0.query().into_iter().chain([query]).filter(|query| !query.is_empty()).collect();
        let mark = if queries.is_empty() { "" } else { "?" };
        format!("{}://{}{path}{suffix}{mark}{}", self.0.scheme_str().unwrap_or("http"), self.host(), queries.join("&"))
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.host())
    }
}

/// A table's name, safe to put in a query.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct Table(pub(super) String);

impl Default for Table {
    fn default() -> Self {
        Self(DEFAULT_TABLE.into())
    }
}

impl TryFrom<String> for Table {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if !text.splitn(2, '.').all(is_name) {
            return Err(format!("expected TABLE or DATABASE.TABLE, in letters, digits, _ and -, and found {text:?}"));
        }
        Ok(Self(format!("`{}`", text.replace('.', "`.`"))))
    }
}

/// A time such as "5s".
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct Interval(#[schemars(with = "String")] pub(super) Duration);

impl Default for Interval {
    fn default() -> Self {
        Self(Duration::from_secs(5))
    }
}

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
        let interval = humantime::parse_duration(&text.to_ascii_lowercase()).ok().filter(|time| allowed.contains(time));
        interval.map(Self).ok_or_else(|| format!("expected a time from \"100ms\" to \"1h\", and found {text:?}"))
    }
}

/// Text that is sent in a header, and never shown.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct Secret(#[schemars(with = "String")] pub(super) HeaderValue);

impl TryFrom<String> for Secret {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut value = HeaderValue::try_from(text.trim()).map_err(|_| "a header cannot carry a control character")?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

/// Header names and their values.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "BTreeMap<String, Secret>")]
#[schemars(inline)]
pub(super) struct Headers(#[schemars(with = "BTreeMap<String, String>")] pub(super) HeaderMap);

impl TryFrom<BTreeMap<String, Secret>> for Headers {
    type Error = String;

    fn try_from(table: BTreeMap<String, Secret>) -> Result<Self, Self::Error> {
        let header = |(name, Secret(value)): (String, Secret)| match HeaderName::try_from(&name) {
            Ok(name) => Ok((name, value)),
            Err(_) => Err(format!("{name:?} is not a header name")),
        };
        table.into_iter().map(header).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(url: &str, suffix: &str, query: &str) -> String {
        Url::try_from(url.to_owned()).unwrap().with(suffix, query)
    }

    #[test]
    fn a_url_works_however_it_is_written() {
        for url in ["c:4318", "HTTP://c:4318/", " http://c:4318/v1/logs ", "c:4318/v1/logs/"] {
            assert_eq!(with(url, "/v1/logs", ""), "http://c:4318/v1/logs", "{url}");
        }
        assert_eq!(with("https://ch/db?async_insert=1", "", "query=q"), "https://ch/db/?async_insert=1&query=q");
        assert!(Url::try_from(String::new()).is_err());
    }
}
