//! Reading the settings file again while the sidecar runs.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::{Map, Value};

use super::document::Document;
use super::options::Args;

/// The keys that a running sidecar takes from a changed file. The others shape what is set up once, such as sockets,
/// threads and the search for marker ids.
const RELOADABLE: [&str; 6] = ["prices", "currency", "time_zone", "budgets", "viewers", "tenant.names"];

/// The file as it was at the start, and the flags that go over it. `Config::load` makes it, for `Config::reload`.
pub(crate) struct SettingsFile {
    pub(super) args: Args,
    pub(super) at_start: Document,
    pub(crate) contents_at_start: Option<Vec<u8>>,
}

impl SettingsFile {
    pub(super) fn open(args: Args) -> anyhow::Result<Self> {
        let mut file = Self { args, at_start: Document::default(), contents_at_start: None };
        // In this order, a change between the two reads leads to a reload and is not lost.
        file.contents_at_start = file.contents();
        file.at_start = file.args.config.as_deref().map(Document::read).transpose()?.unwrap_or_default();
        Ok(file)
    }

    /// For seeing whether the file has changed.
    pub(crate) fn contents(&self) -> Option<Vec<u8>> {
        std::fs::read(self.path().ok()?).ok()
    }

    /// Fails for a pipe too, which would be empty the second time.
    pub(super) fn path(&self) -> anyhow::Result<&Path> {
        let path = self.args.config.as_deref().context("no --config file was given")?;
        ensure!(path.is_file(), "{} is gone, or is not a regular file", path.display());
        Ok(path)
    }

    /// Gives the file as it was at the start with its reloadable keys taken from `changed`, and the names of the other
    /// top-level keys that differ.
    pub(super) fn merge(&self, mut changed: Document) -> (Document, BTreeSet<String>) {
        let (mut merged, mut reloaded) = (self.at_start.clone(), Vec::new());
        for key in RELOADABLE {
            remove(&mut merged.0, key);
            reloaded.extend(remove(&mut changed.0, key).map(|value| (key, value)));
        }
        let keys = merged.0.keys().chain(changed.0.keys());
        let ignored = keys.filter(|key| merged.0.get(*key) != changed.0.get(*key)).cloned().collect();
        reloaded.into_iter().for_each(|(key, value)| merged.insert(key, value));
        (merged, ignored)
    }
}

/// Removes a key in any letter case, and with it a table that it leaves empty.
fn remove(table: &mut Map<String, Value>, dotted_key: &str) -> Option<Value> {
    let (first, rest) = dotted_key.split_once('.').map_or((dotted_key, None), |(first, rest)| (first, Some(rest)));
    let key = table.keys().find(|key| key.eq_ignore_ascii_case(first))?.clone();
    let Some(rest) = rest else { return table.remove(&key) };
    let inner = table.get_mut(&key)?.as_object_mut()?;
    let value = remove(inner, rest);
    if inner.is_empty() {
        table.remove(&key);
    }
    value
}
