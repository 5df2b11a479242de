//! The page's time range and filters, as they stand in its URL.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::query::{Key, Selection, Time};

const DEFAULT_SINCE: &str = "24h";
pub(super) const ALL_TIME: &str = "all";

/// As typed. Empty means not set.
#[derive(Clone, Default)]
pub(super) struct Query {
    pub since: String,
    pub until: String,
    pub model: String,
    pub tenant: String,
    pub api: String,
}

impl Query {
    pub(super) fn parse(query: &str) -> Self {
        let value = |name: &str| {
            let pair = form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key == name).last();
            pair.map(|(_, value)| value.into_owned()).unwrap_or_default()
        };
        let since = Some(value("since")).filter(|since| !since.is_empty()).unwrap_or(DEFAULT_SINCE.into());
        Self { since, until: value("until"), model: value("model"), tenant: value("tenant"), api: value("api") }
    }

    /// Both ends of the range are set. `oldest` is where all time begins.
    pub(super) fn selection(&self, oldest: Timestamp) -> Result<Selection, String> {
        let time = |text: &str| text.parse().map(|time: Time| time.in_zone(&TimeZone::UTC));
        let mut selection = Selection {
            since: Some(if self.since.eq_ignore_ascii_case(ALL_TIME) { oldest } else { time(&self.since)? }),
            until: Some(if self.until.is_empty() { Timestamp::now() } else { time(&self.until)? }),
            ..Selection::default()
        };
        for (name, value) in [("model", &self.model), ("tenant", &self.tenant), ("api", &self.api)] {
            if !value.is_empty() {
                selection.add_typed(Key::Field(name), value, false)?;
            }
        }
        selection.checked()
    }

    /// A link to this page after a change.
    pub(super) fn link(&self, change: impl FnOnce(&mut Self)) -> String {
        let mut query = self.clone();
        change(&mut query);
        let Self { since, until, model, tenant, api } = query;
        let pairs = [("since", since), ("until", until), ("model", model), ("tenant", tenant), ("api", api)];
        let set = pairs.iter().filter(|(_, value)| !value.is_empty());
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(set).finish())
    }
}
