//! Reading a list of tables, such as `[[budgets]]`, with keys in any letter case and errors that name the key.

use serde_json::{Map, Value};

use crate::text::plain_key;

/// One table of the list. Its own errors show no value, since that may be a secret.
pub struct Entry<'a> {
    /// As in `budgets[0]`.
    path: String,
    table: &'a Map<String, Value>,
}

impl<'a> Entry<'a> {
    /// The tables under the key `list`, each checked to have only `allowed` keys. A single table is a list of one.
    pub fn all(list: &str, value: Option<&'a Value>, allowed: &[&str]) -> Result<Vec<Self>, String> {
        let values = value.map_or(&[][..], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        let entry = |(index, value): (usize, &'a Value)| {
            let table = value.as_object().ok_or_else(|| format!("{list}: expected tables, each headed [[{list}]]"))?;
            let entry = Self { path: format!("{list}[{index}]"), table };
            for key in table.keys().map(|key| plain_key(key)) {
                if !allowed.contains(&key.as_str()) {
                    return Err(entry.error(&key, &format!("unknown key; allowed: `{}`", allowed.join("`, `"))));
                }
                if table.keys().filter(|other| plain_key(other) == key).count() > 1 {
                    return Err(entry.error(&key, "is given twice"));
                }
            }
            Ok(entry)
        };
        values.iter().enumerate().map(entry).collect()
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.table.iter().find(|(given, _)| plain_key(given) == key).map(|(_, value)| value)
    }

    pub fn read<T>(&self, key: &str, parse: impl FnOnce(&Value) -> Result<T, String>) -> Result<Option<T>, String> {
        self.get(key).map(parse).transpose().map_err(|problem| self.error(key, &problem))
    }

    pub fn require<T>(&self, key: &str, parse: impl FnOnce(&Value) -> Result<T, String>) -> Result<T, String> {
        self.read(key, parse)?.ok_or_else(|| self.error(key, "is missing"))
    }

    pub fn error(&self, key: &str, problem: &str) -> String {
        format!("{}.{key}: {problem}", self.path)
    }
}
