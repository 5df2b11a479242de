//! The pricing rule, through the settings that every host reads.

use serde_json::{Value, json};
use toktally_core::{Record, Settings};

/// The cost of 3 million prompt tokens, 2 million of them cached, and one generated token, after some changes.
fn cost(settings: &Value, changes: Value) -> Option<String> {
    let mut record = json!({
        "v": 1, "id": "a", "time": "2026-12-20T00:00:00.000Z", "api": "chat", "outcome": "completed", "model": "m",
        "prompt_tokens": 3_000_000, "cached_tokens": 2_000_000, "completion_tokens": 1,
    });
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let record: Record = serde_json::from_value(record).unwrap();
    Settings::from_json(&settings.to_string()).unwrap().pricing().cost(&record).map(|cost| cost.to_string())
}

fn of_m(price: Value) -> Value {
    json!({"prices": {"m": price}})
}

#[test]
fn costs_are_exact_where_floats_are_not() {
    for (price, expected) in [
        (json!({"input": 0.1, "cached_input": 0.1}), "0.3"),
        (json!({"input": 1, "cached_input": "0.25", "output": 7e-9}), "1.500000000000007"),
        (json!({"INPUT": 2}), "6"),
        (json!({"Cached-Input": 1}), "2"),
        (json!({"input": 1, "request": 0.0001}), "3.0001"),
    ] {
        assert_eq!(cost(&of_m(price), json!({})).unwrap(), expected);
    }
}

#[test]
fn audio_is_priced_by_the_minute() {
    let audio = |seconds: f64| cost(&of_m(json!({"audio_minute": 0.01})), json!({"audio_seconds": seconds})).unwrap();
    assert_eq!([90.0, 1.0].map(audio), ["0.015", "0.000166666667"]);
}

#[test]
fn the_price_is_the_models_else_the_served_models_else_that_of_any() {
    let prices = json!({"prices": {
        "adapter": {"input": 1}, "base": {"input": 2}, "*": {"input": 3}, "later": {"from": "2027-01-01", "input": 9},
    }});
    for (model, served, expected) in [
        (json!("adapter"), json!("base"), "3"),
        (json!("ADAPTER"), json!("base"), "3"),
        (json!("adapter:latest"), json!("base"), "3"),
        (json!("alias"), json!("base"), "6"),
        (json!("later"), json!("base"), "6"),
        (json!("alias"), json!("other"), "9"),
        (json!(null), json!(null), "9"),
    ] {
        assert_eq!(cost(&prices, json!({"model": model, "served_model": served})).unwrap(), expected, "{model}");
    }
    assert_eq!(cost(&json!({"prices": {"M": {"input": 1}, "m": {"input": 2}}}), json!({})).unwrap(), "6");
}

#[test]
fn no_price_or_no_usage_is_unknown_rather_than_free() {
    let no_usage = |outcome| json!({"prompt_tokens": null, "completion_tokens": null, "outcome": outcome});
    assert_eq!(cost(&of_m(json!({"input": 1})), json!({"model": "other"})), None);
    assert_eq!(cost(&of_m(json!({"input": 1})), no_usage("completed")), None);
    assert_eq!(cost(&of_m(json!({"request": 1})), no_usage("failed")), None);
    assert_eq!(cost(&of_m(json!({"request": 1})), no_usage("completed")).unwrap(), "1");
    assert_eq!(cost(&of_m(json!({"input": 1e15})), json!({"prompt_tokens": u64::MAX})), None);
}

#[test]
fn a_long_prompt_reprices_the_whole_request() {
    let prices = of_m(json!({"input": 1, "output": 2, "request": 5, "above": {"prompt_tokens": 1000, "input": 10}}));
    let with = |prompt: u64| json!({"prompt_tokens": prompt, "cached_tokens": 500, "completion_tokens": 100});
    assert_eq!([1000, 1001].map(|prompt| cost(&prices, with(prompt)).unwrap()), ["5.0012", "5.01021"]);
}

#[test]
fn a_price_begins_at_its_date_in_the_time_zone() {
    for (zone, from, before, start) in [
        ("UTC", "2026-12-15", "2026-12-14T23:59:59.999Z", "2026-12-15T00:00:00.000Z"),
        ("Europe/Berlin", "2026-12-15", "2026-12-14T22:59:59.999Z", "2026-12-14T23:00:00.000Z"),
        ("europe/berlin", "2027/7/1", "2027-06-30T21:59:59.999Z", "2027-06-30T22:00:00.000Z"),
        ("Asia/Kolkata", "2028-03", "2028-02-29T18:29:59.999Z", "2028-02-29T18:30:00.000Z"),
        ("America/New_York", "2026-12-15 09:30", "2026-12-15T14:29:59.999Z", "2026-12-15T14:30:00.000Z"),
        ("Asia/Tokyo", "2026-12-15T09:00:00-02:00", "2026-12-15T10:59:59.999Z", "2026-12-15T11:00:00.000Z"),
    ] {
        let settings = json!({"time_zone": zone, "prices": {"m": [{"input": 1}, {"from": from, "input": 2}]}});
        assert_eq!([before, start].map(|time| cost(&settings, json!({"time": time})).unwrap()), ["3", "6"], "{from}");
    }
}

#[test]
fn a_mistake_names_its_key_and_its_cause() {
    let dated = |first, second| of_m(json!([{"from": first, "input": 1}, {"from": second, "input": 2}]));
    for (settings, key, cause) in [
        (json!({"prices": {"GLM-4": {"6": {"input": 1}}}}), "prices.GLM-4.6", "in quotes if it has a dot"),
        (of_m(json!({})), "prices.m", "no price is given"),
        (of_m(json!([])), "prices.m", "expected a table"),
        (of_m(json!({"inptu": 1})), "prices.m.inptu", "cached_input"),
        (of_m(json!({"input": -1})), "prices.m.input", "-1 is not a price"),
        (of_m(json!({"input": "1,5"})), "prices.m.input", "1,5"),
        (of_m(json!({"input": 1e-12})), "prices.m.input", "decimal places"),
        (of_m(json!({"input": 1, "Input": 2})), "prices.m.input", "twice"),
        (of_m(json!({"input": 1, "above": {"input": 2}})), "prices.m.above.prompt_tokens", "whole number"),
        (of_m(json!([{"input": 1}, {"input": 2}])), "prices.m[1].from", "must be later"),
        (dated("2026-12-15", "2026-12-15"), "prices.m[1].from", "must be later"),
        (dated("2026-12-15", "2026-12-01"), "prices.m[1].from", "oldest first"),
        (dated("01/02/2026", "2026-12-01"), "prices.m[0].from", "year first"),
        (dated("15.12.26", "2026-12-01"), "prices.m[0].from", "year first"),
        (dated("2026-01-01", "2026-02-29"), "prices.m[1].from", "2026-02-29"),
        (json!({"time_zone": "Berlin"}), "time_zone", "Europe/Berlin"),
        (json!({"currency": ""}), "currency", "EUR"),
    ] {
        let error = Settings::from_json(&settings.to_string()).unwrap_err();
        assert!(error.key() == key && error.to_string().contains(cause), "{settings}: {error}");
    }
}
