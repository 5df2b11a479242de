//! The three rules. Each takes its arguments as one JSON object, so that an error can name the key.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toktally_core::{Counts, Prompt, Timestamps, TimingsStyle, UsageOptions};
use wasm_bindgen::prelude::*;

use crate::clock::duration;

/// See [`toktally_core::count_reasoning_tokens`]. Gives a number or null, as JSON.
#[wasm_bindgen(js_name = countReasoningTokens)]
pub fn count_reasoning_tokens(arguments: &str) -> Result<String, JsError> {
    let Generation { parser, token_ids, prompt_ids, output_ids, continue_final_message, thinking } = read(arguments)?;
    let token_ids = token_ids.into_iter().map(|(marker, ids)| (marker, ids.into())).collect();
    let prompt = Prompt::new(&prompt_ids).continue_final_message(continue_final_message).thinking(thinking);
    Ok(serde_json::to_string(&toktally_core::count_reasoning_tokens(&parser, &token_ids, &prompt, &output_ids)?)?)
}

/// See [`toktally_core::make_usage`].
#[wasm_bindgen(js_name = makeUsage)]
pub fn make_usage(arguments: &str) -> Result<String, JsError> {
    let UsageArguments { counts, options } = read(arguments)?;
    let options = UsageOptions::default()
        .stream(options.stream.unwrap_or(false))
        .prompt_tokens_details(options.prompt_tokens_details.unwrap_or(true));
    Ok(serde_json::to_string(&toktally_core::make_usage(counts.into(), options))?)
}

/// See [`toktally_core::compute_timings`].
#[wasm_bindgen(js_name = computeTimings)]
pub fn compute_timings(arguments: &str) -> Result<String, JsError> {
    let TimingsArguments { timestamps, counts, style } = read(arguments)?;
    let given = [timestamps.scheduled, timestamps.first_token, timestamps.last_token];
    // A caller's clock may have any origin, and a duration cannot be negative.
    let origin = given.into_iter().flatten().fold(f64::INFINITY, f64::min);
    let [scheduled, first_token, last_token] = given.map(|time| time.map(|ms| duration(ms - origin)));
    let timestamps = Timestamps { scheduled, first_token, last_token };
    Ok(serde_json::to_string(&toktally_core::compute_timings(timestamps, counts.into(), style))?)
}

fn read<T: DeserializeOwned>(arguments: &str) -> Result<T, JsError> {
    // By way of a tree, or an error would give a line and column in text that the caller never saw.
    let tree: serde_json::Value = serde_json::from_str(arguments)?;
    Ok(serde_path_to_error::deserialize(tree)?)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct Generation {
    parser: String,
    token_ids: BTreeMap<String, MarkerIds>,
    #[serde(default)]
    prompt_ids: Vec<u32>,
    output_ids: Vec<u32>,
    #[serde(default)]
    continue_final_message: bool,
    thinking: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token id or a list of them")]
enum MarkerIds {
    One(u32),
    Sequence(Vec<u32>),
}

impl From<MarkerIds> for Vec<u32> {
    fn from(ids: MarkerIds) -> Self {
        match ids {
            MarkerIds::One(id) => vec![id],
            MarkerIds::Sequence(ids) => ids,
        }
    }
}

#[derive(Deserialize)]
struct UsageArguments {
    counts: GivenCounts,
    options: GivenOptions,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct GivenOptions {
    stream: Option<bool>,
    prompt_tokens_details: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct GivenCounts {
    prompt_tokens: u64,
    completion_tokens: u64,
    cached_tokens: Option<u64>,
    /// Signed, because the rule clamps it from below too.
    reasoning_tokens: Option<i64>,
}

impl From<GivenCounts> for Counts {
    fn from(given: GivenCounts) -> Self {
        let reasoning = given.reasoning_tokens.map(|count| u64::try_from(count).unwrap_or(0));
        Counts::new(given.prompt_tokens, given.completion_tokens).cached(given.cached_tokens).reasoning(reasoning)
    }
}

#[derive(Deserialize)]
struct TimingsArguments {
    timestamps: GivenTimestamps,
    counts: GivenCounts,
    style: TimingsStyle,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct GivenTimestamps {
    scheduled: Option<f64>,
    first_token: Option<f64>,
    last_token: Option<f64>,
}
