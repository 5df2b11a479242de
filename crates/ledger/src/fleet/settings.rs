//! The `[clickhouse]`, `[otlp]` and `[otlp_traces]` tables of the settings file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::values::{Headers, Interval, Secret, Table, Url};
use crate::text::plain_key;

const PASSWORD_VARIABLE: &str = "TOKTALLY_CLICKHOUSE_PASSWORD";

/// Where records are shipped. Its keys sit at the top of the settings file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FleetSettings {
    /// Ship records to ClickHouse.
    #[serde(default, deserialize_with = "any_case")]
    pub clickhouse: Option<ClickHouseSettings>,
    /// Ship records as OTLP logs.
    #[serde(default, deserialize_with = "logs_receiver")]
    pub otlp: Option<OtlpSettings>,
    /// Ship records as OTLP spans. It has the keys of `otlp`.
    #[serde(default, deserialize_with = "any_case")]
    pub otlp_traces: Option<OtlpSettings>,
}

impl FleetSettings {
    /// The configured sinks, for [`Writer::open`](crate::Writer::open).
    pub fn sink_names(&self) -> Vec<&'static str> {
        let names = [
            self.clickhouse.as_ref().map(|_| ClickHouseSettings::SINK),
            self.otlp.as_ref().map(|_| OtlpSettings::LOGS_SINK),
            self.otlp_traces.as_ref().map(|_| OtlpSettings::TRACES_SINK),
        ];
        names.into_iter().flatten().collect()
    }
}

/// A ClickHouse server.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClickHouseSettings {
    /// Its HTTP interface, such as "http://clickhouse:8123". A query string sets ClickHouse settings.
    pub(super) url: Url,
    /// "TABLE" or "DATABASE.TABLE". The default is "toktally_usage".
    #[serde(default)]
    pub(super) table: Table,
    /// The user. The default is "default".
    pub(super) user: Option<Secret>,
    /// The user's password. The variable TOKTALLY_CLICKHOUSE_PASSWORD overrides it.
    password: Option<Secret>,
    /// Whether to create the table if it is missing, and add the columns that it lacks.
    #[serde(default = "yes")]
    pub(super) create_table: bool,
    /// The time between batches while there is no backlog. The default is "5s".
    #[serde(default)]
    pub(super) interval: Interval,
}

impl ClickHouseSettings {
    pub(super) const SINK: &str = "clickhouse";

    pub(super) fn password(&self) -> Option<Secret> {
        let given = std::env::var(PASSWORD_VARIABLE).ok().filter(|text| !text.trim().is_empty());
        let read = |text| Secret::try_from(text).inspect_err(|why| tracing::warn!("{PASSWORD_VARIABLE}: {why}")).ok();
        given.and_then(read).or_else(|| self.password.clone())
    }
}

/// An OpenTelemetry Collector, or any other receiver of OTLP over HTTP.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OtlpSettings {
    /// The receiver, such as "http://collector:4318", with or without "/v1/logs" or, for spans, "/v1/traces".
    pub(super) url: Url,
    /// Headers to send, such as "authorization".
    #[serde(default)]
    pub(super) headers: Headers,
    /// Resource attributes, such as "k8s.cluster.name". "service.name" is "toktally" unless it is given.
    #[serde(default)]
    pub(super) resource: BTreeMap<String, String>,
    /// The time between batches while there is no backlog. The default is "5s".
    #[serde(default)]
    pub(super) interval: Interval,
}

impl OtlpSettings {
    pub(super) const LOGS_SINK: &str = "otlp";
    pub(super) const TRACES_SINK: &str = "otlp_traces";
}

fn yes() -> bool {
    true
}

fn logs_receiver<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<OtlpSettings>, D::Error> {
    let settings: Option<OtlpSettings> = any_case(deserializer)?;
    if settings.as_ref().is_some_and(|settings| settings.url.path().ends_with("/v1/traces")) {
        return Err(D::Error::custom("url: [otlp] sends logs; to send spans, name the table [otlp_traces]"));
    }
    Ok(settings)
}

/// Reads a table whose own keys may be in any letter case.
fn any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Option<T>, D::Error> {
    let Some(table) = Option::<Map<String, Value>>::deserialize(deserializer)? else { return Ok(None) };
    let mut lowered = Map::new();
    for (key, value) in table {
        if lowered.insert(plain_key(&key), value).is_some() {
            return Err(D::Error::custom(format_args!("`{key}` is given twice")));
        }
    }
    serde_path_to_error::deserialize(Value::Object(lowered)).map(Some).map_err(D::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<FleetSettings, String> {
        toml::from_str(text).map_err(|error: toml::de::Error| error.message().to_owned())
    }

    #[test]
    fn keys_are_read_in_any_case_and_secrets_are_not_shown() {
        let text = "[clickhouse]\nURL = 'ch:8123/?password=s3cret'\ncreate-table = false\nPassword = 's3cret'\n\
                    [otlp]\nurl = 'c'\nheaders.Authorization = 's3cret'";
        let settings = read(text).unwrap();
        assert_eq!(settings.sink_names(), ["clickhouse", "otlp"]);
        assert!(!format!("{settings:?}").contains("s3cret"), "{settings:?}");
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, wanted) in [
            ("[clickhouse]", "missing field `url`"),
            ("[clickhouse]\nurl = 'a'\ntabel = 't'", "unknown field `tabel`"),
            ("[clickhouse]\nurl = 'a'\nUrl = 'b'", "given twice"),
            ("[clickhouse]\nurl = 'tcp://a:9000'", "url: expected an http or https URL"),
            ("[clickhouse]\nurl = 'http://me:pw@a'", "url: the URL must not hold a user"),
            ("[clickhouse]\nurl = 'a'\ntable = 't; DROP TABLE t'", "table: expected TABLE or DATABASE.TABLE"),
            ("[otlp]\nurl = 'phoenix:6006/v1/traces'", "name the table [otlp_traces]"),
            ("[otlp]\nurl = 'a'\ninterval = '0s'", "interval: expected a time"),
            ("[otlp]\nurl = 'a'\nheaders.'a b' = 'c'", "\"a b\" is not a header name"),
        ] {
            let message = read(text).unwrap_err();
            assert!(message.contains(wanted), "{text}: {message}");
        }
    }
}
