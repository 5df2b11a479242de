//! The settings file as one tree, with `--set` and the core's flags laid over it.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use serde_json::{Map, Value};

/// The tables whose keys are people's own names, so that two spellings are two names.
const TABLES_OF_NAMES: [&str; 6] = ["models", "prices", "names", "token_ids", "headers", "resource"];

#[derive(Clone, Default)]
pub(super) struct Document(pub(super) Map<String, Value>);

impl Document {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        // A byte-order mark selects UTF-16, which PowerShell's `>` writes.
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
            bail!("{}, line {line}: not {}; save it as UTF-8", path.display(), encoding.name());
        }
        // The parser's own message quotes the line, which may hold a secret.
        parse(&text).map(Self).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let (line, column) =
                (before.split('\n').count(), before.chars().rev().take_while(|&it| it != '\n').count() + 1);
            anyhow!("{}, line {line}, column {column}: {}", path.display(), error.message())
        })
    }

    /// Applies `KEY=VALUE`, which is a line of TOML whose text may go unquoted.
    pub(super) fn set(&mut self, line: &str) -> anyhow::Result<()> {
        let as_text = || {
            let (key, value) = line.split_once('=')?;
            parse(&format!("{key} = {}", Value::from(value.trim()))).ok()
        };
        let Some(table) = parse(line).ok().or_else(as_text) else {
            let key = line.split('=').next().unwrap_or_default();
            bail!("--set {key}: expected KEY=VALUE, such as limits.choices=8192 or 'models.\"a/b\".engine=vllm'");
        };
        merge(&mut self.0, table, false);
        Ok(())
    }

    pub(super) fn insert(&mut self, dotted_key: &str, value: Value) {
        let nest = |value, key: &str| Value::Object(Map::from_iter([(key.to_owned(), value)]));
        if let Value::Object(table) = dotted_key.rsplit('.').fold(value, nest) {
            merge(&mut self.0, table, false);
        }
    }
}

fn parse(text: &str) -> Result<Map<String, Value>, toml::de::Error> {
    fn table(table: toml::Table) -> Map<String, Value> {
        table.into_iter().map(|(key, it)| (key, value(it))).collect()
    }
    fn value(it: toml::Value) -> Value {
        match it {
            toml::Value::Table(it) => table(it).into(),
            toml::Value::Array(items) => items.into_iter().map(value).collect(),
            toml::Value::String(text) => text.into(),
            toml::Value::Integer(number) => number.into(),
            toml::Value::Float(number) if number.is_finite() => number.into(),
            toml::Value::Boolean(flag) => flag.into(),
            // JSON has no dates, and would turn `nan` into a null, which reads as a key that is not set.
            toml::Value::Float(number) => number.to_string().into(),
            toml::Value::Datetime(date) => date.to_string().into(),
        }
    }
    text.parse().map(table)
}

fn merge(base: &mut Map<String, Value>, over: Map<String, Value>, keys_are_names: bool) {
    for (key, value) in over {
        let is_exact = keys_are_names || base.contains_key(&key);
        let respelt = base.keys().find(|other| !is_exact && other.eq_ignore_ascii_case(&key)).cloned();
        let holds_names = !keys_are_names && TABLES_OF_NAMES.iter().any(|table| table.eq_ignore_ascii_case(&key));
        match (base.entry(respelt.unwrap_or(key)).or_insert(Value::Null), value) {
            (Value::Object(base), Value::Object(over)) => merge(base, over, holds_names),
            (slot, value) => *slot = value,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_in_another_case_is_the_same_key_but_a_name_is_another_name() {
        let mut document = Document::default();
        for line in ["Models.a-b.Engine=vllm", "models.a-b.engine=generic", "models.A-B.engine=vllm", "models.a_b={}"] {
            document.set(line).unwrap();
        }
        let models = json!({"a-b": {"Engine": "generic"}, "A-B": {"engine": "vllm"}, "a_b": {}});
        assert_eq!(Value::Object(document.0), json!({"Models": models}));
    }
}
