//! What is wrong with a setting.

/// A setting that is not allowed. Its text names the key, the value and what is allowed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", if key.is_empty() { "settings" } else { key })]
pub struct SettingsError {
    key: String,
    problem: String,
}

impl SettingsError {
    pub(crate) fn new(key: impl Into<String>, problem: impl ToString) -> Self {
        Self { key: key.into(), problem: problem.to_string() }
    }

    /// The setting's dotted path. It is empty if the whole document is at fault.
    pub fn key(&self) -> &str {
        &self.key
    }
}
