//! Settings from flags, variables and the file, in that order of precedence, checked once.

mod document;
mod options;
mod reloadable;
mod values;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::HeaderValue;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use toktally_core::Settings;
use toktally_ledger::budgets::Budgets;
use toktally_ledger::fleet::FleetSettings;
use toktally_ledger::{CommandSettings, LedgerSettings};
use toktally_upstream::UpstreamUrl;

use self::document::Document;
pub(crate) use self::options::Args;
use self::options::SidecarOptions;
pub(super) use self::reloadable::SettingsFile;
pub(super) use self::values::{LogFormat, RecordsTarget};
use crate::admin::{Token, Viewers};

/// One worker carries more tokens than a large server makes, and each costs memory.
const MOST_DEFAULT_WORKERS: usize = 8;

const FLEET_KEYS: [&str; 3] = ["clickhouse", "otlp", "otlp_traces"];

/// The sidecar's settings, with every default filled in.
pub(super) struct Config {
    pub(super) accounting: Settings,
    pub(super) budgets: Budgets,
    pub(super) upstream: UpstreamUrl,
    pub(super) upstream_ca: Option<PathBuf>,
    pub(super) upstream_authorization: Option<HeaderValue>,
    pub(super) listen: SocketAddr,
    pub(super) admin_listen: Option<SocketAddr>,
    pub(super) admin_token: Option<Token>,
    pub(super) viewers: Viewers,
    pub(super) tokenizer: TokenizerSource,
    pub(super) restream: bool,
    pub(super) records: Option<RecordsTarget>,
    pub(super) ledger: Option<LedgerConfig>,
    pub(super) log_level: tracing::Level,
    pub(super) log_format: LogFormat,
    pub(super) workers: usize,
    pub(super) max_connections: usize,
    pub(super) max_header_bytes: usize,
    pub(super) max_response_header_bytes: usize,
    pub(super) request_timeout: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) pool_idle_timeout: Duration,
    pub(super) drain_timeout: Duration,
}

#[derive(PartialEq)]
pub(super) enum TokenizerSource {
    ModelsOwn,
    Named(String),
    None,
}

pub(super) struct LedgerConfig {
    pub(super) path: PathBuf,
    pub(super) settings: LedgerSettings,
    pub(super) fleet: FleetSettings,
}

impl Args {
    /// The core's settings alone. This needs no upstream and opens nothing but the file.
    pub(crate) fn accounting(self) -> anyhow::Result<Settings> {
        let SettingsFile { args, at_start, .. } = SettingsFile::open(self)?;
        args.split(at_start).map(|(accounting, ..)| accounting)
    }

    /// The core's settings, the rest of the file, and the flags that go over that rest.
    fn split(self, mut document: Document) -> anyhow::Result<(Settings, Map<String, Value>, SidecarOptions)> {
        for line in self.set.iter().filter(|line| !line.trim().is_empty()) {
            document.set(line.trim())?;
        }
        for (key, value) in self.accounting.into_entries() {
            document.insert(key, value);
        }
        let (accounting, host) = split(document)?;
        Ok((accounting, host, self.sidecar))
    }
}

/// Refuses unknown keys, and gives the core's settings and the rest of the file.
fn split(document: Document) -> anyhow::Result<(Settings, Map<String, Value>)> {
    let host_keys = [SidecarOptions::KEYS, &FLEET_KEYS, &["budgets", "viewers"]].concat();
    Ok(Settings::split(Value::Object(document.0), &host_keys)?)
}

/// Reads the file for `report` and its kin. Addresses are not resolved, since these may run on another machine.
pub(crate) fn command_settings(path: &Path) -> anyhow::Result<CommandSettings> {
    #[derive(serde::Deserialize)]
    struct LedgerKey {
        ledger: Option<PathBuf>,
    }
    let settings = split(Document::read(path)?).and_then(|(accounting, host)| {
        let budgets = Budgets::read(host.get("budgets"), &accounting).map_err(anyhow::Error::msg)?;
        Ok(CommandSettings { ledger: read::<LedgerKey>(&host)?.ledger, accounting, budgets })
    });
    settings.with_context(|| path.display().to_string())
}

impl Config {
    pub(super) fn load(args: Args) -> anyhow::Result<(Self, SettingsFile)> {
        let file = SettingsFile::open(args)?;
        Ok((Self::from_file(file.args.clone(), file.at_start.clone())?, file))
    }

    /// The settings with what may change taken from the file as it is now, and the changed keys that were not taken.
    pub(super) fn reload(file: &SettingsFile) -> anyhow::Result<(Self, BTreeSet<String>)> {
        let changed = Document::read(file.path()?)?;
        // All of it must be valid, or a misspelt `[price.x]` would pass as a file without prices.
        Self::from_file(file.args.clone(), changed.clone())?;
        let (merged, ignored) = file.merge(changed);
        Ok((Self::from_file(file.args.clone(), merged)?, ignored))
    }

    fn from_file(args: Args, document: Document) -> anyhow::Result<Self> {
        let (accounting, mut host, flags) = args.split(document)?;
        let fleet = read(&FLEET_KEYS.into_iter().filter_map(|key| host.remove_entry(key)).collect())?;
        let budgets = Budgets::read(host.remove("budgets").as_ref(), &accounting).map_err(anyhow::Error::msg)?;
        let viewers = host.remove("viewers");
        let config = Self::fill(flags.or(read(&host)?), accounting, fleet, budgets)?;
        let viewers = Viewers::read(viewers.as_ref(), config.admin_token.as_ref()).map_err(anyhow::Error::msg)?;
        Ok(Self { viewers, ..config })
    }

    fn fill(
        given: SidecarOptions,
        accounting: Settings,
        fleet: FleetSettings,
        budgets: Budgets,
    ) -> anyhow::Result<Self> {
        let upstream = given.upstream.map(|url| url.0).context(
            "no engine is named: give --upstream URL, TOKTALLY_UPSTREAM or `upstream` in the file, \
             such as http://127.0.0.1:8000",
        )?;
        let listen = given.listen.map_or(([127, 0, 0, 1], 8080).into(), |it| it.0);
        // llama.cpp's usual port is ours too. While it is down, each request would go round until the limits end it.
        anyhow::ensure!(
            !upstream.leads_to(listen),
            "upstream = \"{upstream}\" is toktally's own address, {listen}; give --listen another port"
        );
        let ledger_path = match given.ledger {
            Some(path) if path.as_os_str().eq_ignore_ascii_case("none") => None,
            Some(path) if path.as_os_str().is_empty() => {
                anyhow::bail!("ledger = \"\": expected a file's path, or none")
            }
            Some(path) => Some(path),
            None => Some(toktally_ledger::default_path()?),
        };
        if let (None, Some(sink)) = (&ledger_path, fleet.sink_names().first()) {
            anyhow::bail!("ledger = \"none\": [{sink}] ships records from the ledger, so name a file for it");
        }
        let accounting = match &ledger_path {
            _ if !accounting.lacks_pseudonym_key() => accounting,
            Some(path) => accounting.with_pseudonym_key(toktally_ledger::pseudonym_key(path).context("user.hash")?),
            None => anyhow::bail!("user.hash: with no ledger to keep a key beside, give one in user.hash_key"),
        };
        let settings = LedgerSettings { retention: given.retention.unwrap_or_default() };
        anyhow::ensure!(
            ledger_path.is_some() || budgets.is_empty(),
            "ledger = \"none\": budgets take their spending from the ledger, so name a file for it"
        );
        budgets.check_retention(&settings.retention).map_err(anyhow::Error::msg)?;
        let bearer = given.upstream_api_key.filter(|key| !key.0.is_empty()).map(|key| format!("Bearer {}", key.0));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            accounting,
            budgets,
            upstream,
            upstream_ca: given.upstream_ca,
            upstream_authorization: bearer
                .map(HeaderValue::try_from)
                .transpose()
                .context("upstream_api_key: expected text with no line break or control character")?,
            listen,
            admin_listen: given.admin_listen.map_or(Some(([127, 0, 0, 1], 9464).into()), |it| it.0),
            admin_token: given
                .admin_token
                .map(|it| it.0.parse())
                .transpose()
                .map_err(|why| anyhow!("admin_token: {why}"))?,
            viewers: Viewers::default(),
            tokenizer: match given.tokenizer {
                Some(name) if name.eq_ignore_ascii_case("none") => TokenizerSource::None,
                Some(name) if name.eq_ignore_ascii_case("auto") => TokenizerSource::ModelsOwn,
                Some(name) => TokenizerSource::Named(name),
                None => TokenizerSource::ModelsOwn,
            },
            restream: given.restream.is_some_and(|it| it.0),
            records: given.records.map(|it| it.0),
            ledger: ledger_path.map(|path| LedgerConfig { path, settings, fleet }),
            log_level: given.log_level.map_or(tracing::Level::INFO, |it| it.0),
            log_format: given.log_format.map_or(LogFormat::Auto, |it| it.0),
            workers: given.workers.map_or(cores.min(MOST_DEFAULT_WORKERS), |it| it.0),
            max_connections: given.max_connections.map_or(16_384, |it| it.0),
            max_header_bytes: given.max_header_bytes.map_or(64 << 10, |it| it.0),
            max_response_header_bytes: given.max_response_header_bytes.map_or(16 << 20, |it| it.0),
            request_timeout: given.request_timeout.map_or(Duration::from_secs(300), |it| it.0),
            connect_timeout: given.connect_timeout.map_or(Duration::from_secs(10), |it| it.0),
            // vLLM closes idle connections after five seconds.
            pool_idle_timeout: given.pool_idle_timeout.map_or(Duration::from_secs(3), |it| it.0),
            drain_timeout: given.drain_timeout.map_or(Duration::from_secs(25), |it| it.0),
        })
    }
}

/// An error names the key, and the value too unless it is a table or may be a secret.
fn read<T: DeserializeOwned>(table: &Map<String, Value>) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(table).map_err(|error| {
        let (key, problem) = (error.path().to_string(), error.inner());
        let shown = |value: &&Value| !value.is_object() && !value.is_array() && !value.to_string().contains('@');
        match table.get(&key).filter(shown) {
            Some(value) => anyhow!("{key} = {value}: {problem}"),
            None => anyhow!("{key}: {problem}"),
        }
    })
}

/// The JSON Schema of the settings file.
pub(crate) fn schema() -> Value {
    let mut generator = schemars::SchemaGenerator::default();
    let parts = [Settings::json_schema, SidecarOptions::json_schema, FleetSettings::json_schema];
    let mut properties =
        Map::from_iter([("budgets".to_owned(), Budgets::schema()), ("viewers".to_owned(), Viewers::schema())]);
    for part in parts {
        if let Some(Value::Object(own)) = part(&mut generator).remove("properties") {
            properties.extend(own);
        }
    }
    serde_json::json!({
        "$schema": generator.settings().meta_schema,
        "title": "toktally settings",
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
        "$defs": generator.take_definitions(true),
    })
}
