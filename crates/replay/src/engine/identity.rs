//! The routes by which a proxy learns what an engine is.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Received, Script, Totals};
use crate::{MODEL, THINK_END, THINK_START};

/// What the engine says about itself.
#[derive(Clone, Debug)]
pub struct Identity {
    /// `owned_by` in `/v1/models`.
    pub owner: String,
    /// The answer of `/version`, which is a 404 without one.
    pub version: Option<String>,
    pub models: Vec<String>,
    /// The texts that `/tokenize` knows as one token. Without any, the route is a 404.
    pub token_ids: BTreeMap<String, u32>,
    /// What comes before every discovery route, such as `/llm`.
    pub base_path: String,
    /// The key that `/v1/models` demands.
    pub api_key: Option<String>,
    /// Further lines for `/metrics`.
    pub metrics: String,
}

impl Identity {
    /// vLLM 0.32.0, serving tiny-thinker.
    pub fn vllm() -> Self {
        let markers = ["<tool_call>", "</tool_call>", "<minimax:tool_call>", "</minimax:tool_call>"];
        let token_ids = [("<think>", THINK_START), ("</think>", THINK_END)]
            .into_iter()
            .chain(markers.into_iter().zip(THINK_END + 1..))
            .map(|(text, id)| (text.to_owned(), id))
            .collect();
        Self { owner: "vllm".into(), version: Some("0.32.0".into()), token_ids, ..Self::silent() }
    }

    /// A server that lists its model and gives nothing else away, so that a host has only its settings to go by.
    pub fn silent() -> Self {
        Self {
            owner: "organization".into(),
            version: None,
            models: vec![MODEL.into()],
            token_ids: BTreeMap::new(),
            base_path: String::new(),
            metrics: String::new(),
            api_key: None,
        }
    }

    /// The answer, if the request is discovery.
    pub(super) fn answer(&self, request: &Received, totals: Totals) -> Option<Script> {
        let tokenizes = !self.token_ids.is_empty();
        let found = match request.path.strip_prefix(&self.base_path)? {
            "/health" => Some(json!({})),
            "/version" => self.version.as_ref().map(|version| json!({"version": version})),
            "/v1/models" if !self.admits(request) => return Some(Script::json(401, r#"{"error":"Unauthorized"}"#)),
            "/v1/models" => Some(self.model_list()),
            "/tokenize" => tokenizes.then(|| self.tokenize(&request.json())),
            "/detokenize" => tokenizes.then(|| self.detokenize(&request.json())),
            "/server_info" | "/tokenizer_info" | "/props" | "/api/version" => None,
            "/metrics" => return Some(metrics(totals, &self.metrics)),
            _ => return None,
        };
        Some(found.map_or_else(Script::not_found, |body| Script::json(200, body.to_string())))
    }

    fn admits(&self, request: &Received) -> bool {
        let offered = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        self.api_key.is_none() || self.api_key.as_deref() == offered
    }

    fn model_list(&self) -> Value {
        let entry = |id| json!({"id": id, "object": "model", "owned_by": self.owner, "max_model_len": 65536});
        json!({"object": "list", "data": self.models.iter().map(entry).collect::<Vec<_>>()})
    }

    /// A marker is one token, and any other text is one token a character.
    fn tokenize(&self, request: &Value) -> Value {
        let text = request["prompt"].as_str().or(request["content"].as_str()).unwrap_or_default();
        let (tokens, texts): (Vec<u32>, Vec<String>) = match self.token_ids.get(text) {
            Some(&id) => (vec![id], vec![text.into()]),
            None => text.chars().map(|character| (u32::from(character), character.to_string())).unzip(),
        };
        json!({"count": tokens.len(), "max_model_len": 65536, "tokens": tokens, "token_strs": texts})
    }

    fn detokenize(&self, request: &Value) -> Value {
        let text_of = |id: u32| match self.token_ids.iter().find(|(_, known)| **known == id) {
            Some((text, _)) => text.clone(),
            None => char::from_u32(id).unwrap_or('?').to_string(),
        };
        let ids: Vec<u32> = serde_json::from_value(request["tokens"].clone()).unwrap_or_default();
        json!({"prompt": ids.into_iter().map(text_of).collect::<String>()})
    }
}

fn metrics(totals: Totals, further: &str) -> Script {
    let labels = format!("{{engine=\"0\",model_name=\"{MODEL}\"}}");
    let text = format!(
        "vllm:prompt_tokens_total{labels} {}.0\nvllm:generation_tokens_total{labels} {}.0\n",
        totals.prompt_tokens, totals.completion_tokens
    );
    Script::new(200).header("content-type", "text/plain").write(text + further)
}
