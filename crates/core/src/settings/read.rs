//! Reads settings from a JSON value, with keys and fixed words in any letter case and errors that name the key.
//!
//! serde's derives would do much the same, but take a tenth of the size that the Envoy module may have.

use serde_json::{Map, Value};

use crate::SettingsError;

pub(super) type Result<T> = std::result::Result<T, SettingsError>;

/// A value that can be read from settings. `key` is its dotted path.
pub(super) trait Setting: Sized {
    fn read(value: &Value, key: &str) -> Result<Self>;
}

/// A table whose keys are people's own names, and so keep their case.
#[derive(Clone, Debug)]
pub(super) struct Named<T>(pub(super) Vec<(String, T)>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

pub(super) fn expected(what: &str, value: &Value, key: &str) -> SettingsError {
    SettingsError::new(key, format!("expected {what}, found {value}"))
}

pub(super) fn table<'a>(value: &'a Value, key: &str) -> Result<&'a Map<String, Value>> {
    value.as_object().ok_or_else(|| expected("a table", value, key))
}

fn inside(key: &str, inner: &str) -> String {
    if key.is_empty() { inner.to_owned() } else { format!("{key}.{inner}") }
}

/// Checks that a table has only `allowed` keys, each once.
pub(super) fn check_keys(table: &Map<String, Value>, key: &str, allowed: &[&str]) -> Result<()> {
    for name in table.keys() {
        let problem = if !allowed.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            format!("unknown key `{name}`; allowed: `{}`", allowed.join("`, `"))
        } else if table.keys().any(|other| other != name && other.eq_ignore_ascii_case(name)) {
            "is given twice, in different letter cases".to_owned()
        } else {
            continue;
        };
        return Err(SettingsError::new(inside(key, &name.to_ascii_lowercase()), problem));
    }
    Ok(())
}

/// A member and its path. Null is as good as absent.
pub(super) fn member<'a>(table: &'a Map<String, Value>, key: &str, name: &str) -> Option<(&'a Value, String)> {
    let (_, value) = table.iter().find(|(given, value)| given.eq_ignore_ascii_case(name) && !value.is_null())?;
    Some((value, inside(key, name)))
}

/// The meaning of one of a few fixed words.
pub(super) fn word<T: Copy>(value: &Value, key: &str, words: &[(&str, T)]) -> Result<T> {
    let given = value.as_str().unwrap_or_default().trim();
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)).map(|(_, meaning)| *meaning).ok_or_else(|| {
        let allowed: Vec<&str> = words.iter().map(|(word, _)| *word).collect();
        let found = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        SettingsError::new(key, format!("unknown value `{found}`; allowed: `{}`", allowed.join("`, `")))
    })
}

impl Setting for bool {
    fn read(value: &Value, key: &str) -> Result<Self> {
        value.as_bool().ok_or_else(|| expected("true or false", value, key))
    }
}

impl Setting for String {
    fn read(value: &Value, key: &str) -> Result<Self> {
        value.as_str().map(str::to_owned).ok_or_else(|| expected("a string", value, key))
    }
}

impl Setting for usize {
    fn read(value: &Value, key: &str) -> Result<Self> {
        // Istio passes settings through protobuf, where every number is a float.
        let number = value.as_f64().filter(|number| *number as u64 as f64 == *number);
        number.map(|number| number as usize).ok_or_else(|| expected("a whole number", value, key))
    }
}

impl<T: Setting> Setting for Option<T> {
    fn read(value: &Value, key: &str) -> Result<Self> {
        T::read(value, key).map(Some)
    }
}

impl Setting for Vec<String> {
    fn read(value: &Value, key: &str) -> Result<Self> {
        let elements = value.as_array().ok_or_else(|| expected("a list of strings", value, key))?;
        elements.iter().map(|element| String::read(element, key)).collect()
    }
}

impl<T: Setting> Setting for Named<T> {
    fn read(value: &Value, key: &str) -> Result<Self> {
        let mut entries = Vec::new();
        for (name, value) in table(value, key)? {
            entries.push((name.clone(), T::read(value, &inside(key, name))?));
        }
        Ok(Self(entries))
    }
}

#[cfg(feature = "schema")]
impl<T: schemars::JsonSchema> schemars::JsonSchema for Named<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        std::collections::BTreeMap::<String, T>::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        std::collections::BTreeMap::<String, T>::json_schema(generator)
    }
}
