//! The settings that people write for the ledger.

mod entry;
pub(crate) mod pseudonym_key;
mod retention;

use std::path::PathBuf;

pub use entry::Entry;
pub use retention::Retention;

use crate::{Error, Result};

/// How the ledger is kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LedgerSettings {
    pub retention: Retention,
}

/// `toktally/ledger.db` under `XDG_DATA_HOME`, or else under `~/.local/share`.
pub fn default_path() -> Result<PathBuf> {
    // The XDG specification has relative paths ignored.
    let data = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let data = data.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    Ok(data.ok_or(Error::NoDefaultPath)?.join("toktally/ledger.db"))
}
