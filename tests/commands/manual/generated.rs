//! The tables of `docs/settings.md`, which are written from the settings' JSON Schema.

use serde_json::Value;
use toktally_testkit::check_generated;

use crate::{run, toktally};

/// Tables that repeat the keys of another. Each gets one row, in which its description says so.
const REPEATS: [&str; 3] = ["models", "otlp_traces", "prices.NAME.above"];

/// The schema that says what a value is, past references, alternatives and lists.
fn resolved<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    let referred = schema["$ref"].as_str().and_then(|path| root.pointer(&path[1..]));
    referred.or(schema["anyOf"].get(0)).or(schema.get("items")).map_or(schema, |inner| resolved(inner, root))
}

/// Adds each key at or below `key`, with its meaning.
fn add_rows(key: &str, schema: &Value, root: &Value, rows: &mut Vec<(String, String)>) {
    let value = resolved(schema, root);
    let by_name = resolved(&value["additionalProperties"], root);
    let table = value["properties"].as_object().map(|keys| (key.to_owned(), keys));
    let table = table.or(by_name["properties"].as_object().map(|keys| (format!("{key}.NAME"), keys)));
    if let Some((prefix, keys)) = table.filter(|_| !REPEATS.contains(&key)) {
        return keys.iter().for_each(|(name, schema)| add_rows(&format!("{prefix}.{name}"), schema, root, rows));
    }
    let description = schema["description"].as_str().or(value["description"].as_str());
    let mut meaning = description.unwrap_or_else(|| panic!("{key} has no description")).replace('\n', " ");
    let choices = value["oneOf"].as_array().or(value["enum"].as_array()).into_iter().flatten();
    let words = Vec::from_iter(choices.filter_map(|choice| choice.get("const").unwrap_or(choice).as_str()));
    if words.iter().any(|word| !meaning.contains(word)) {
        meaning += &format!(" One of `{}`.", words.join("`, `"));
    }
    rows.push((key.to_owned(), meaning));
}

#[test]
fn the_settings_reference_has_every_key_of_the_schema() {
    let root: Value = serde_json::from_str(&run(&mut toktally(&["generate", "schema"]), "").unwrap()).unwrap();
    let mut rows = Vec::new();
    root["properties"].as_object().unwrap().iter().for_each(|(key, schema)| add_rows(key, schema, &root, &mut rows));

    let help = run(&mut toktally(&["serve", "--help"]), "").unwrap();
    let has_flag = |(key, _): &(String, String)| help.contains(&format!("  --{} ", key.replace(['.', '_'], "-")));
    let (flags, keys): (Vec<_>, Vec<_>) = rows.into_iter().partition(has_flag);
    for (name, rows) in [("flags", flags), ("keys", keys)] {
        let lines = String::from_iter(rows.iter().map(|(key, meaning)| format!("| `{key}` | {meaning} |\n")));
        let (before, table) = (format!("schema: {name} -->\n"), format!("| Key | Meaning |\n|---|---|\n{lines}"));
        check_generated("docs/settings.md", &before, &table, &format!("<!-- End of {name} -->"));
    }
}
