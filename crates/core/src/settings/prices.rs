//! Reads the settings `prices`, `currency` and `time_zone`.

use serde_json::{Map, Value};

use super::read::{self, Named, Result, Setting};
use crate::SettingsError;
use crate::pricing::{Money, Price, PriceHistory, Pricing, Rates, Zone, parse_time};

const RATES: [&str; 5] = ["input", "cached_input", "output", "audio_minute", "request"];
/// With at most 9 decimal places in a price per million tokens, a token costs a whole number of femtos.
const FEMTOS_PER_BILLIONTH: u128 = 1_000_000;

/// One model's entry as it was written. It is read once the time zone is known.
#[derive(Clone, Debug)]
pub(super) struct ModelPrices(Value);

impl Setting for ModelPrices {
    fn read(value: &Value, _: &str) -> Result<Self> {
        Ok(Self(value.clone()))
    }
}

pub(super) fn pricing(prices: &Named<ModelPrices>, currency: Option<&str>, time_zone: Option<&str>) -> Result<Pricing> {
    let (currency, time_zone) = (currency.map(str::trim), time_zone.map(str::trim));
    if currency.is_some_and(|name| !(1..=16).contains(&name.len()) || name.bytes().any(|byte| byte.is_ascii_control()))
    {
        return Err(SettingsError::new("currency", "expected a short name, such as EUR"));
    }
    let zone = match time_zone {
        None => Zone::UTC,
        Some(name) => Zone::find(name).ok_or_else(|| {
            SettingsError::new("time_zone", format!("unknown zone `{name}`; write an IANA name, such as Europe/Berlin"))
        })?,
    };
    let mut models = Vec::new();
    for (name, ModelPrices(value)) in &prices.0 {
        models.push((name.clone(), history(value, &format!("prices.{name}"), &zone)?));
    }
    let spell = |name: &str| if name.len() == 3 { name.to_ascii_uppercase() } else { name.to_owned() };
    Ok(Pricing { models, currency: currency.map(spell), time_zone: time_zone.map(str::to_owned) })
}

fn history(value: &Value, key: &str, zone: &Zone) -> Result<PriceHistory> {
    let Some(entries) = value.as_array().filter(|entries| !entries.is_empty()) else {
        return Ok(PriceHistory(vec![price(value, key, zone)?]));
    };
    let mut prices: Vec<Price> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let key = format!("{key}[{index}]");
        let price = price(entry, &key, zone)?;
        if prices.last().is_some_and(|earlier| earlier.from >= price.from) {
            let problem =
                "must be later than that of the price before it; list prices oldest first, and date all but the first";
            return Err(SettingsError::new(key + ".from", problem));
        }
        prices.push(price);
    }
    Ok(PriceHistory(prices))
}

fn price(value: &Value, key: &str, zone: &Zone) -> Result<Price> {
    let table = checked_table(value, key, &["from", "above"])?;
    let base = amounts(&table, key, [None; 5])?;
    let mut price = Price { from: i64::MIN, rates: rates(base), above: None };
    if let Some((from, key)) = read::member(&table, key, "from") {
        let wanted = "a date with the year first, such as 2026-12-15 or 2026-12-15T09:00:00+01:00";
        let time = from.as_str().and_then(|text| parse_time(text, zone));
        price.from = time.ok_or_else(|| read::expected(wanted, from, &key))?;
    }
    if let Some((above, key)) = read::member(&table, key, "above") {
        let table = checked_table(above, &key, &["prompt_tokens"])?;
        let threshold =
            usize::read(table.get("prompt_tokens").unwrap_or(&Value::Null), &format!("{key}.prompt_tokens"))?;
        price.above = Some((threshold as u64, rates(amounts(&table, &key, base)?)));
    }
    Ok(price)
}

/// The table with `_` for `-` in its keys, which must be those of the rates or among `other_keys`.
fn checked_table(value: &Value, key: &str, other_keys: &[&str]) -> Result<Map<String, Value>> {
    let mut table = Map::new();
    for (name, value) in read::table(value, key)? {
        let name: String = name.chars().map(|it| if it == '-' { '_' } else { it.to_ascii_lowercase() }).collect();
        let problem = if value.is_object() && name != "above" {
            r#"a table is not a price; put a model's name in quotes if it has a dot, as in [prices."GLM-4.6"]"#
        } else if table.insert(name.clone(), value.clone()).is_some() {
            "is given twice"
        } else {
            continue;
        };
        return Err(SettingsError::new(format!("{key}.{name}"), problem));
    }
    read::check_keys(&table, key, &[&RATES, other_keys].concat())?;
    Ok(table)
}

/// The table's rates in billionths, in the order of [`RATES`]. Those that it leaves out stay as in `inherited`.
fn amounts(table: &Map<String, Value>, key: &str, mut inherited: [Option<u128>; 5]) -> Result<[Option<u128>; 5]> {
    let mut any_given = false;
    for (name, amount) in RATES.iter().zip(&mut inherited) {
        let Some((value, key)) = read::member(table, key, name) else { continue };
        // A float prints as the shortest decimal that reads back the same, which is the one that was written.
        let money = value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map(Money::femtos);
        let Some(femtos) = money.ok().filter(|femtos| femtos.is_multiple_of(FEMTOS_PER_BILLIONTH)) else {
            let problem = format!(
                "{value} is not a price; write a number of 0 or more with at most 9 decimal places, as in 0.15"
            );
            return Err(SettingsError::new(key, problem));
        };
        (*amount, any_given) = (Some(femtos / FEMTOS_PER_BILLIONTH), true);
    }
    if any_given {
        Ok(inherited)
    } else {
        Err(SettingsError::new(key, "no price is given; for a free model, write input = 0"))
    }
}

fn rates([input, cached_input, output, audio_minute, request]: [Option<u128>; 5]) -> Rates {
    Rates {
        input: input.unwrap_or(0),
        cached_input: cached_input.or(input).unwrap_or(0),
        output: output.unwrap_or(0),
        audio_minute: audio_minute.unwrap_or(0),
        request: request.unwrap_or(0),
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for ModelPrices {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "ModelPrices".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        use serde_json::json;
        let amount = |meaning: &str| json!({"description": meaning, "type": ["number", "string"], "minimum": 0});
        let mut price = json!({"type": "object", "additionalProperties": false, "properties": {
            "input": amount("Per million prompt tokens that did not come from the cache."),
            "cached_input": amount("Per million cached prompt tokens. The default is `input`."),
            "output": amount("Per million generated tokens, reasoning included."),
            "audio_minute": amount("Per minute of audio."),
            "request": amount("Per request that has counts, or completed without any."),
        }});
        let add = |schema: &mut Value, name: &str, property| {
            schema.get_mut("properties").and_then(Value::as_object_mut).map(|all| all.insert(name.into(), property));
        };
        let mut above = price.clone();
        let summary = "Other rates, for the whole of a request with more than `prompt_tokens`. Those left out stay.";
        above.as_object_mut().map(|schema| schema.insert("description".into(), summary.into()));
        let meaning = "These rates apply to the whole of a request whose prompt is longer than this.";
        add(&mut above, "prompt_tokens", json!({"description": meaning, "type": "integer", "minimum": 0}));
        add(&mut price, "above", above);
        add(
            &mut price,
            "from",
            json!({"description": "The date or time at which the price begins, with the year first.", "type": "string"}),
        );
        schemars::json_schema!({"anyOf": [price, {"type": "array", "items": price, "minItems": 1}]})
    }
}
