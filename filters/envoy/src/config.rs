//! The plugin's configuration: the shared settings, and the filter's own `discovery`.

use std::time::Duration;

use serde_json::{Map, Value};
use toktally_core::{Monitor, Settings};

/// A key in the configuration itself would show in Envoy's config dump and in Kubernetes objects.
pub(crate) const API_KEY_VARIABLE: &str = "TOKTALLY_UPSTREAM_API_KEY";

pub(crate) struct Config {
    pub(crate) settings: Settings,
    /// The cluster for all models, if there is one, comes first.
    pub(crate) discovery: Vec<Target>,
}

/// An engine to learn from.
pub(crate) struct Target {
    pub(crate) cluster: String,
    pub(crate) authority: String,
    pub(crate) authorization: Option<String>,
    /// `None` stands for every model that the engine lists.
    pub(crate) model: Option<String>,
    pub(crate) interval: Duration,
}

impl Config {
    /// The error names the key.
    pub(crate) fn parse(text: &[u8]) -> Result<Self, String> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
        // Control planes send either of these for a plugin with no configuration.
        let text = if matches!(text, b"" | b"null") { b"{}" } else { text };
        let json = serde_json::from_slice(text).map_err(|error| format!("it is not JSON: {error}"))?;
        let (settings, mut own) = Settings::split(json, &["discovery"]).map_err(|error| error.to_string())?;
        if settings.lacks_pseudonym_key() {
            return Err("`user.hash` needs `user.hash_key`, so that all workers give a user one pseudonym".to_owned());
        }
        Ok(Self { settings, discovery: own.get_mut("discovery").map(Value::take).map_or(Ok(Vec::new()), targets)? })
    }
}

fn targets(discovery: Value) -> Result<Vec<Target>, String> {
    let path = "discovery";
    let [cluster, authority, models, interval] =
        members(path, discovery, ["cluster", "authority", "models", "interval_seconds"])?;
    let interval = match interval.as_ref().map(Value::as_f64) {
        None => Monitor::INTERVAL,
        Some(Some(seconds @ 1.0..=86_400.0)) => Duration::from_secs(seconds as u64),
        Some(_) => return Err(format!("`{path}.interval_seconds` must be a number from 1 to 86400")),
    };
    let mut targets = Vec::new();
    if cluster.is_some() || authority.is_some() || models.is_none() {
        targets.push(Target::new(path, [cluster, authority], None, interval)?);
    }
    for (model, value) in models.map_or(Ok(Map::new()), |models| object("discovery.models", models))? {
        let path = format!("{path}.models.{model}");
        targets.push(Target::new(&path, members(&path, value, ["cluster", "authority"])?, Some(model), interval)?);
    }
    Ok(targets)
}

impl Target {
    fn new(path: &str, place: [Option<Value>; 2], model: Option<String>, interval: Duration) -> Result<Self, String> {
        let [cluster, authority] = place;
        let cluster = match cluster {
            Some(Value::String(name)) if !name.is_empty() => name,
            _ => return Err(format!("`{path}.cluster` must be the name of an Envoy cluster")),
        };
        let authority = match authority {
            None => host_of(&cluster),
            Some(Value::String(host)) if is_header_safe(&host) => host,
            Some(_) => return Err(format!("`{path}.authority` must be a host name, with or without a port")),
        };
        let key = std::env::var(API_KEY_VARIABLE).unwrap_or_default();
        let authorization = match key.trim() {
            "" => None,
            key if is_header_safe(key) => Some(format!("Bearer {key}")),
            _ => return Err(format!("{API_KEY_VARIABLE} has a character that a header cannot carry")),
        };
        Ok(Self { cluster, authority, authorization, model, interval })
    }
}

/// Istio names a cluster `outbound|8000||HOST`; Envoy Gateway's names have slashes, which no host name may.
fn host_of(cluster: &str) -> String {
    let host = cluster.rsplit('|').find(|part| !part.is_empty()).unwrap_or("engine");
    host.chars().map(|letter| if letter.is_ascii_alphanumeric() || letter == '.' { letter } else { '-' }).collect()
}

fn is_header_safe(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// The values of `keys`, which are read in any letter case, as the shared settings' are.
fn members<const N: usize>(path: &str, value: Value, keys: [&str; N]) -> Result<[Option<Value>; N], String> {
    let mut found = [const { None }; N];
    for (key, value) in object(path, value)? {
        match keys.iter().zip(&mut found).find(|(known, _)| known.eq_ignore_ascii_case(&key)) {
            Some((_, slot @ None)) => *slot = Some(value),
            Some(_) => return Err(format!("`{path}.{key}` is given twice")),
            None => return Err(format!("`{path}.{key}` is not a setting; the keys here are {}", keys.join(", "))),
        }
    }
    Ok(found)
}

fn object(path: &str, value: Value) -> Result<Map<String, Value>, String> {
    match value {
        Value::Object(members) => Ok(members),
        other => Err(format!("`{path}` must be an object, not {other}")),
    }
}
