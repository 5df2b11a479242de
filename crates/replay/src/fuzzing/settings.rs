//! The shared settings, with their prices, dates, time zones and sources of names. The input is their JSON.

use anyhow::ensure;
use serde_json::json;
use toktally_core::{Meter, Money, Record, Settings};

use crate::Golden;

pub(super) fn seed(golden: &Golden) -> Option<Vec<u8>> {
    let mut settings = golden.settings.clone();
    let above = json!({"prompt_tokens": 128_000, "input": "0.24", "output": 7e-9});
    let dated = json!({"from": "2026-12-15T09:00:00+01:00", "audio_minute": 0.006, "request": 1, "above": above});
    settings["prices"] = json!({"m": [{"input": 0.1, "cached_input": "1_000"}, dated, {"from": "2027/03/28 02:30"}]});
    settings["time_zone"] = "Europe/Berlin".into();
    settings["tags"] = json!({"team": ["header:x-team", "body:metadata.team"]});
    Some(settings.to_string().into())
}

/// Settings are refused with a reason, or else give a meter and can price any record. An amount is written as it was read.
pub(super) fn check(input: &[u8]) -> anyhow::Result<()> {
    let text = String::from_utf8_lossy(input);
    let mut amounts: Vec<Money> = text.split(['"', ':', ',', '}']).filter_map(|word| word.parse().ok()).collect();
    match Settings::from_json(&text) {
        Err(error) => ensure!(!error.to_string().is_empty(), "the settings are refused without a reason"),
        Ok(settings) => {
            for (time, count) in [("2026-01-01", 1), ("2027-01-01", 200_000), ("2027-01-01", u64::MAX), ("", 0)] {
                let mut record = Record::default();
                (record.model, record.time, record.audio_seconds) = (Some("m".into()), time.into(), Some(count as f64));
                [record.prompt_tokens, record.completion_tokens, record.cached_tokens] = [count, count, 7].map(Some);
                amounts.extend(settings.pricing().cost(&record));
            }
            Meter::new(settings).profile(Some("m"));
        }
    }
    for amount in amounts {
        ensure!(amount.to_string().parse() == Ok(amount), "{amount} reads back as another amount");
    }
    Ok(())
}
