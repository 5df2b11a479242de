//! The options that several commands share.

use std::path::PathBuf;

use anyhow::bail;
use toktally_core::Settings;

use crate::budgets::Budgets;
use crate::default_path;
use crate::settings::pseudonym_key;

#[derive(clap::Args)]
pub struct LedgerOptions {
    /// The ledger [default: toktally/ledger.db under XDG_DATA_HOME]
    #[arg(long, env = "TOKTALLY_LEDGER", value_name = "FILE")]
    pub(super) ledger: Option<PathBuf>,
    /// The sidecar's settings file, for its `ledger`, `prices`, `currency`, `time_zone` and `budgets`
    #[arg(long, env = "TOKTALLY_CONFIG", value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
}

/// What the commands need of the settings file.
#[derive(Default)]
pub struct CommandSettings {
    pub ledger: Option<PathBuf>,
    pub accounting: Settings,
    pub budgets: Budgets,
}

impl CommandSettings {
    /// The settings, with the key of the ledger's pseudonyms if they lack it and a user is asked for. Only its owner
    /// can read that file, and others can still ask for anything else.
    pub(super) fn for_users(&self, names_a_user: bool) -> anyhow::Result<Settings> {
        if !names_a_user || !self.accounting.lacks_pseudonym_key() {
            return Ok(self.accounting.clone());
        }
        let key = pseudonym_key::existing(&self.ledger_path()?)?;
        Ok(key.into_iter().fold(self.accounting.clone(), Settings::with_pseudonym_key))
    }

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
