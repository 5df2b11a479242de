//! The options that several commands share.

use std::path::PathBuf;

use anyhow::bail;
use jiff::Timestamp;
use toktally_core::Api;

use crate::selection::{Selection, parse_api, parse_time};
use crate::{Prices, default_path};

#[derive(clap::Args)]
pub struct LedgerOptions {
    /// The ledger [default: toktally/ledger.db under XDG_DATA_HOME]
    #[arg(long, env = "TOKTALLY_LEDGER", value_name = "FILE")]
    pub(super) ledger: Option<PathBuf>,
    /// The sidecar's settings file, for its `ledger` and `prices`
    #[arg(long, env = "TOKTALLY_CONFIG", value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
}

/// What the commands need of the settings file.
#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct CommandSettings {
    pub ledger: Option<PathBuf>,
    /// Prices by model.
    pub prices: Prices,
}

impl CommandSettings {
    pub(super) fn ledger_path(&self) -> anyhow::Result<PathBuf> {
        match &self.ledger {
            Some(path) if path.as_os_str().eq_ignore_ascii_case("none") => {
                bail!("the ledger is set to \"none\"; name a file with --ledger")
            }
            Some(path) => Ok(path.clone()),
            None => Ok(default_path()?),
        }
    }
}

#[derive(clap::Args)]
pub(super) struct SelectionOptions {
    /// From this time on: 24h, 7d, 2026-01, 2026-01-31 or 2026-01-31T09:00:00Z (UTC by default)
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Up to this time, which is left out
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Only this model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Only this tenant
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Only this API, such as chat or embeddings
    #[arg(long, value_name = "NAME", value_parser = parse_api)]
    api: Option<Api>,
}

impl SelectionOptions {
    pub(super) fn selection(self) -> anyhow::Result<Selection> {
        let Self { since, until, model, tenant, api } = self;
        Selection { since, until, model, tenant, api }.checked().map_err(anyhow::Error::msg)
    }
}
