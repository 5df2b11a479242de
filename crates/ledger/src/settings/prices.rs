//! Prices per model, in exact decimals.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use rust_decimal::Decimal;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error as _};
use toktally_core::Record;

use crate::text::plain_key;

/// Prices by model name, in one currency of your choice.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Prices(BTreeMap<String, Price>);

impl Prices {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What a record costs, if its model has a price and its usage is known.
    pub fn cost(&self, record: &Record) -> Option<Decimal> {
        self.find(record.model.as_deref()?)?.cost(&Billable::of(record)?)
    }

    /// The model's own entry, or else the only one that differs in letter case alone.
    pub(crate) fn find(&self, model: &str) -> Option<&Price> {
        self.0.get(model).or_else(|| {
            let mut alike = self.0.iter().filter(|(name, _)| name.eq_ignore_ascii_case(model));
            alike.next().filter(|_| alike.next().is_none()).map(|(_, price)| price)
        })
    }
}

/// The quantities that have a price. They add up, so a sum costs what its records cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Billable {
    pub uncached_input: u128,
    pub cached_input: u128,
    pub output: u128,
    pub audio_us: u128,
}

impl Billable {
    pub(crate) fn prompt(&self) -> u128 {
        self.uncached_input + self.cached_input
    }

    /// None if the record has no usage at all.
    pub(crate) fn of(record: &Record) -> Option<Self> {
        let prompt = record.prompt_tokens.unwrap_or(0);
        let cached = record.cached_tokens.unwrap_or(0).min(prompt);
        (record.total_tokens().is_some() || record.audio_seconds.is_some()).then(|| Self {
            uncached_input: (prompt - cached).into(),
            cached_input: cached.into(),
            output: record.completion_tokens.unwrap_or(0).into(),
            audio_us: ((record.audio_seconds.unwrap_or(0.0) * 1e6).round() as u64).into(),
        })
    }
}

impl AddAssign for Billable {
    fn add_assign(&mut self, more: Self) {
        self.uncached_input += more.uncached_input;
        self.cached_input += more.cached_input;
        self.output += more.output;
        self.audio_us += more.audio_us;
    }
}

/// One model's prices. One that is left out is 0.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Price {
    /// Per million prompt tokens that did not come from the cache.
    input: Option<Amount>,
    /// Per million cached prompt tokens. The default is `input`.
    cached_input: Option<Amount>,
    /// Per million generated tokens, reasoning included.
    output: Option<Amount>,
    /// Per minute of audio.
    audio_minute: Option<Amount>,
}

impl Price {
    const KEYS: [&str; 4] = ["input", "cached_input", "output", "audio_minute"];

    /// None if the cost is beyond a decimal's range.
    pub(crate) fn cost(&self, used: &Billable) -> Option<Decimal> {
        let part = |count: u128, price: Option<Amount>, per: u32| {
            let count = Decimal::try_from_i128_with_scale(count.try_into().ok()?, 0).ok()?;
            count.checked_mul(price.unwrap_or_default().0)?.checked_div(per.into())
        };
        // A sixtieth need not end, so audio alone is rounded.
        let audio = part(used.audio_us, self.audio_minute, 60_000_000)?.round_dp(12);
        let cost = part(used.uncached_input, self.input, 1_000_000)?
            .checked_add(part(used.cached_input, self.cached_input.or(self.input), 1_000_000)?)?
            .checked_add(part(used.output, self.output, 1_000_000)?)?
            .checked_add(audio)?;
        Some(cost.normalize())
    }
}

/// Keys are read like those of the other settings: in any letter case, and with `-` for `_`.
impl<'de> Deserialize<'de> for Price {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut amounts = [None; Self::KEYS.len()];
        for (key, amount) in BTreeMap::<String, Amount>::deserialize(deserializer)? {
            let index = Self::KEYS.iter().position(|name| *name == plain_key(&key));
            let index = index.ok_or_else(|| D::Error::unknown_field(&key, &Self::KEYS))?;
            if amounts[index].replace(amount).is_some() {
                return Err(D::Error::duplicate_field(Self::KEYS[index]));
            }
        }
        if amounts.iter().all(Option::is_none) {
            return Err(D::Error::custom("no price is given; for a free model, write input = 0"));
        }
        let [input, cached_input, output, audio_minute] = amounts;
        Ok(Self { input, cached_input, output, audio_minute })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Amount(Decimal);

impl Amount {
    /// With these, a cost below a million million still has room for every digit.
    const MAX_PLACES: u32 = 9;
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        if value.is_object() {
            return Err(D::Error::custom(
                r#"a table is not a price; put a model's name in quotes if it has a dot, as in [prices."GLM-4.6"]"#,
            ));
        }
        // A float prints as the shortest decimal that reads back the same, which is the one that was written.
        let text = value.as_f64().map(|number| number.to_string()).or(value.as_str().map(|text| text.trim().into()));
        match text.and_then(|text| Decimal::from_str_exact(&text).ok()).map(|amount| amount.normalize()) {
            Some(amount) if amount >= Decimal::ZERO && amount.scale() <= Self::MAX_PLACES => Ok(Self(amount)),
            _ => Err(D::Error::custom(format!(
                "{value} is not a price; write a number of 0 or more with at most {} decimal places, as in 0.15",
                Self::MAX_PLACES
            ))),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["number", "string"], "minimum": 0})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(prices: &str, edit: impl FnOnce(&mut Record)) -> Option<String> {
        let mut record = Record::default();
        record.model = Some("m".into());
        edit(&mut record);
        toml::from_str::<Prices>(prices).unwrap().cost(&record).map(|cost| cost.to_string())
    }

    fn tokens(record: &mut Record) {
        record.prompt_tokens = Some(3_000_000);
        record.cached_tokens = Some(2_000_000);
        record.completion_tokens = Some(1);
    }

    #[test]
    fn costs_are_exact_where_floats_are_not() {
        assert_eq!(cost("m = {input = 0.1, cached_input = 0.1}", tokens).unwrap(), "0.3");
        assert_eq!(cost("m = {input = 1, cached_input = '0.25', output = 7e-9}", tokens).unwrap(), "1.500000000000007");
    }

    #[test]
    fn cached_input_costs_the_same_as_input_by_default() {
        assert_eq!(cost("m = {input = 2}", tokens).unwrap(), "6");
    }

    #[test]
    fn audio_is_priced_by_the_minute() {
        assert_eq!(cost("m = {audio_minute = 0.01}", |r| r.audio_seconds = Some(90.0)).unwrap(), "0.015");
        assert_eq!(cost("m = {audio_minute = 0.01}", |r| r.audio_seconds = Some(1.0)).unwrap(), "0.000166666667");
    }

    #[test]
    fn no_price_or_no_usage_is_unknown_rather_than_free() {
        assert_eq!(cost("other = {input = 1}", tokens), None);
        assert_eq!(cost("m = {input = 1}", |_| ()), None);
    }

    #[test]
    fn letter_case_matters_only_where_it_tells_models_apart() {
        assert_eq!(cost("M = {INPUT = 1}", tokens).unwrap(), "3");
        assert_eq!(cost("M = {Cached-Input = 1}", tokens).unwrap(), "2");
        assert_eq!(cost("M = {input = 1}\nm = {input = 2}", tokens).unwrap(), "6");
    }

    #[test]
    fn mistakes_are_named() {
        for (prices, named) in [
            ("[GLM-4.6]\ninput = 1", "in quotes if it has a dot"),
            ("[m]", "no price is given"),
            ("m = {inptu = 1}", "inptu"),
            ("m = {input = -1}", "-1 is not a price"),
            ("m = {input = '1,5'}", "1,5"),
            ("m = {input = nan}", "not a price"),
            ("m = {input = 1e-12}", "decimal places"),
            ("m = {input = 1, Input = 2}", "duplicate"),
        ] {
            let error = toml::from_str::<Prices>(prices).unwrap_err();
            assert!(error.message().contains(named), "{error}");
        }
    }
}
