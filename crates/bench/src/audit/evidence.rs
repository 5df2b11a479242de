//! What a response says about itself.
//!
//! It is read into a JSON tree, not by the core's scanner, so that a fault there cannot hide from the audit.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toktally_core::Api;

use crate::http::{Call, Client, quote};
use crate::load::{Work, read_events};

pub(super) struct Probe {
    call: Call,
    api: Api,
    stream: bool,
}

pub(super) enum Answer {
    /// The endpoint does not offer this kind of request, which contradicts nothing.
    Refused(String),
    Given(Box<Evidence>),
}

#[derive(Default)]
pub(super) struct Evidence {
    /// By choice, or under 0 for chat's one prompt.
    pub(super) prompt_ids: BTreeMap<u64, Vec<u32>>,
    /// By choice. A choice that never had ids is not here.
    pub(super) output_ids: BTreeMap<u64, Vec<u32>>,
    /// Whether any text was delivered as reasoning.
    pub(super) shows_thought: bool,
    /// The last of each, or null.
    pub(super) usage: Value,
    pub(super) timings: Value,
    /// For each chunk that has both choices and usage: the ids so far, and its `completion_tokens`.
    pub(super) running: Vec<(u64, u64)>,
    /// From before the request until its response was complete.
    pub(super) elapsed_ms: f64,
}

impl Probe {
    pub(super) fn new(body: &Value) -> Self {
        let (path, api) = match body.get("messages") {
            Some(_) => ("/v1/chat/completions", Api::Chat),
            None => ("/v1/completions", Api::Completions),
        };
        Self { call: Call::post(path, body.to_string()), api, stream: body["stream"] == true }
    }
}

impl Work for Probe {
    type Output = Answer;

    async fn perform(self, client: &Client, request_id: &str) -> Result<Answer> {
        let start = Instant::now();
        let mut response = client.send(&self.call, request_id).await?;
        if matches!(response.status.as_u16(), 400 | 404 | 405 | 422 | 501) {
            return Ok(Answer::Refused(response.describe_failure().await));
        }
        ensure!(response.status.is_success(), response.describe_failure().await);
        let mut evidence = Evidence::default();
        if self.stream {
            // `[DONE]` is the one event that gets here without being JSON.
            let each = |_, data: &[u8], _: &_| evidence.add(&serde_json::from_slice(data).unwrap_or_default());
            read_events(&mut response, self.api, each).await?;
        } else {
            let body = response.whole().await?;
            let document =
                serde_json::from_slice::<Value>(&body).ok().filter(|document| document["choices"].is_array());
            evidence.add(&document.with_context(|| format!("the response is no completion: {}", quote(&body)))?);
        }
        evidence.elapsed_ms = start.elapsed().as_secs_f64() * 1e3;
        Ok(Answer::Given(Box::new(evidence)))
    }
}

impl Evidence {
    /// How many output ids came, if any list of them did.
    pub(super) fn output_len(&self) -> Option<u64> {
        total(&self.output_ids)
    }

    pub(super) fn prompt_len(&self) -> Option<u64> {
        total(&self.prompt_ids)
    }

    fn add(&mut self, document: &Value) {
        // Each choice's role chunk repeats chat's prompt.
        self.prompt_ids.extend(ids(&document["prompt_token_ids"]).map(|ids| (0, ids)));
        let choices = document["choices"].as_array().map_or(&[][..], Vec::as_slice);
        for choice in choices {
            let index = choice["index"].as_u64().unwrap_or(0);
            self.prompt_ids.extend(ids(&choice["prompt_token_ids"]).map(|ids| (index, ids)));
            let message = choice.get("delta").unwrap_or(&choice["message"]);
            let has_text = |key: &&str| message[key].as_str().is_some_and(|text| !text.is_empty());
            self.shows_thought |= ["reasoning", "reasoning_content"].iter().any(has_text);
            if let Some(ids) = ids(&choice["token_ids"]) {
                self.output_ids.entry(index).or_default().extend(ids);
            }
        }
        if let Some(claimed) = document["usage"]["completion_tokens"].as_u64().filter(|_| !choices.is_empty()) {
            self.running.push((self.output_len().unwrap_or(0), claimed));
        }
        for (key, last) in [("usage", &mut self.usage), ("timings", &mut self.timings)] {
            if !document[key].is_null() {
                last.clone_from(&document[key]);
            }
        }
    }
}

fn ids(list: &Value) -> Option<Vec<u32>> {
    list.as_array()?.iter().map(|id| id.as_u64()?.try_into().ok()).collect()
}

fn total(ids: &BTreeMap<u64, Vec<u32>>) -> Option<u64> {
    (!ids.is_empty()).then(|| ids.values().map(|ids| ids.len() as u64).sum())
}
