//! Reads `[[budgets]]`.

use serde_json::{Value, json};
use toktally_core::{Money, Settings};

use super::rules::{Action, Budget, Budgets, Unit};
use crate::query::{Key, PERIODS};
use crate::settings::Entry;

const KEYS: [&str; 6] = ["per", "names", "period", "cost", "tokens", "action"];
const ACTIONS: [(&str, Action); 2] = [("warn", Action::Warn), ("refuse", Action::Refuse)];

impl Budgets {
    /// Reads the value of the key `budgets`. An error names the key at fault.
    pub fn read(value: Option<&Value>, settings: &Settings) -> Result<Self, String> {
        Entry::all("budgets", value, &KEYS)?
            .iter()
            .map(|entry| budget(entry, settings))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The JSON Schema of that value.
    pub fn schema() -> Value {
        let amount = |meaning: &str| json!({"description": meaning, "type": ["number", "string"], "minimum": 0});
        json!({"description": "How much may be spent in a period.", "type": "array", "items": {
            "type": "object",
            "additionalProperties": false,
            "required": ["per", "period"],
            "properties": {
                "per": {"description": "tenant, user or tag:KEY. Each name has its own budget, and requests without one share one.", "type": "string"},
                "names": {"description": "Only these, in place of the general budgets of the same `per`. Under `user.hash`, write the real names.", "type": "array", "items": {"type": "string"}},
                "period": {"description": "By the calendar. A request counts where it began.", "enum": PERIODS.map(|(word, _)| word)},
                "cost": amount("The limit, in the currency of the prices."),
                "tokens": amount("The limit, in prompt and completion tokens."),
                "action": {"description": "By default it only warns.", "enum": ACTIONS.map(|(word, _)| word), "default": "warn"},
            },
        }})
    }
}

fn budget(entry: &Entry<'_>, settings: &Settings) -> Result<Budget, String> {
    let (unit, limit) = match (entry.get("cost"), entry.get("tokens")) {
        (Some(_), None) if settings.pricing().is_empty() => {
            return Err(entry.error("cost", "no prices are set; add [prices.MODEL], or limit `tokens` instead"));
        }
        (Some(_), None) => (Unit::Cost, entry.require("cost", femtos)?),
        (None, Some(_)) => (Unit::Tokens, entry.require("tokens", tokens)?),
        _ => return Err(entry.error("cost", "give either `cost` or `tokens`; for both, write two budgets")),
    };
    Ok(Budget {
        per: entry.require("per", |value| per(value, settings))?,
        names: entry.read("names", names)?.unwrap_or_default(),
        period: entry.require("period", |value| word(value, &PERIODS))?,
        unit,
        limit,
        action: entry.read("action", |value| word(value, &ACTIONS))?.unwrap_or(Action::Warn),
    })
}

fn per(value: &Value, settings: &Settings) -> Result<Key, String> {
    match value.as_str().and_then(|text| text.parse().ok()) {
        Some(key @ Key::Field("tenant" | "user")) => Ok(key),
        Some(Key::Tag(typed)) => {
            let exact = settings.tag_keys().find(|key| *key == typed);
            let key = exact.or_else(|| settings.tag_keys().find(|key| key.eq_ignore_ascii_case(&typed)));
            key.map(|key| Key::Tag(key.to_owned())).ok_or_else(|| format!("[tags] has no key {typed:?}"))
        }
        _ => Err(format!("expected tenant, user or tag:KEY, found {value}")),
    }
}

fn names(value: &Value) -> Result<Vec<String>, String> {
    let name = |value: &Value| match value {
        Value::String(name) if !name.trim().is_empty() => Ok(name.trim().to_owned()),
        Value::Number(id) if !id.is_f64() => Ok(id.to_string()),
        _ => Err(format!("expected a name, found {value}")),
    };
    match value {
        Value::Array(names) if names.is_empty() => Err("is empty; leave it out for a budget that everyone has".into()),
        Value::Array(names) => names.iter().map(name).collect(),
        _ => Err(format!("expected a list, such as [\"anna\", \"ben\"], found {value}")),
    }
}

fn word<T: Copy>(value: &Value, words: &[(&str, T)]) -> Result<T, String> {
    let given = value.as_str().unwrap_or_default().trim();
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)).map(|(_, meaning)| *meaning).ok_or_else(|| {
        format!("expected one of {}, found {value}", Vec::from_iter(words.iter().map(|(word, _)| *word)).join(", "))
    })
}

fn femtos(value: &Value) -> Result<u128, String> {
    // A float prints as the shortest decimal that reads back the same, which is the one that was written.
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    let may_be_thousands =
        |(whole, places): (&str, &str)| (1..=3).contains(&whole.len()) && whole != "0" && places.len() == 3;
    if value.is_string() && text.split_once('.').is_some_and(may_be_thousands) {
        return Err(format!(
            "the point in {value} could mark decimals or thousands; write no thousands separator, or a fourth decimal"
        ));
    }
    text.parse().map(Money::femtos).map_err(|why| format!("{why}, found {value}"))
}

fn tokens(value: &Value) -> Result<u128, String> {
    let one = 10_u128.pow(Money::PLACES);
    // `100.000`, meant as thousands, has become the float 100.0 by now. So a float must be large, as `2e6` is.
    let is_doubtful = value.is_f64() && value.as_f64().is_some_and(|number| number < 1000.0);
    let whole = femtos(value).ok().filter(|femtos| femtos.is_multiple_of(one) && !is_doubtful);
    whole.map(|femtos| femtos / one).ok_or_else(|| {
        format!("expected a whole number of 0 or more with no unit, point or comma, as in 2_000_000, found {value}")
    })
}
