//! Learning an engine's kind and its models' marker ids, as a dialogue that the host carries.

use std::sync::Arc;

use serde_json::Value;

use crate::engine::{Capabilities, Extension, GENERIC};
use crate::policy::DiscoveredModel;
use crate::rules::markers::Vocabulary;
use crate::{Engine, Settings};

/// The most models of one engine whose markers are looked up. Adapters share their parent's, and do not count.
const MAX_MODELS: usize = 64;

/// vLLM refuses this before it generates anything: for `background` if it stores no responses, and else for the id.
const STORE_PROBE: &str = r#"{"input":"","background":true,"previous_response_id":"resp_toktally_probe"}"#;

/// Asks an engine what it is. Made by [`Meter::discovery`](crate::Meter::discovery).
///
/// Send each [`probe`](Self::probe) and give its [`answer`](Self::answer), until there is none left, and then
/// [`finish`](Self::finish). If the engine cannot be reached or answers with a 5xx, drop this and start again later.
#[derive(Debug)]
pub struct Discovery {
    settings: Arc<Settings>,
    findings: Findings,
    /// Whether the engine stores responses, where these findings only check earlier ones.
    known_store: Option<bool>,
    /// The answers that are still needed. Null stands for a body that is not JSON.
    answers: Vec<(Probe, Value)>,
    next: Option<Probe>,
}

/// A request for the host to send to the engine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// `GET` or `POST`.
    pub method: &'static str,
    /// The path, under the engine's base URL.
    pub path: &'static str,
    /// A body of type `application/json`.
    pub body: Option<String>,
}

/// What a [`Discovery`] found. Give it to [`Meter::with_findings`](crate::Meter::with_findings).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// The one model that was asked about, if it was not all of them.
    pub(crate) only: Option<String>,
    pub(crate) engine: Capabilities,
    pub(crate) stores_responses: Option<bool>,
    version: Option<String>,
    models: Vec<Model>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Model {
    /// `None` is whichever model the engine serves, when it does not list them.
    name: Option<String>,
    root: Option<String>,
    parent: Option<String>,
    vocabulary: Option<Vocabulary>,
}

impl Discovery {
    pub(crate) fn new(settings: Arc<Settings>, only: Option<&str>, known_store: Option<bool>) -> Self {
        let findings = Findings { only: only.map(str::to_owned), ..Findings::default() };
        let mut discovery = Self { settings, findings, known_store, answers: Vec::new(), next: None };
        discovery.next = discovery.advance().err();
        discovery
    }

    /// The request to send next, or `None` when all is known.
    pub fn probe(&self) -> Option<Probe> {
        self.next.clone()
    }

    /// The engine's answer to the current probe.
    pub fn answer(&mut self, status: u16, body: &[u8]) {
        if let Some(probe) = self.next.take() {
            let value =
                serde_json::from_slice(body).ok().filter(|value: &Value| status == 200 || value.get("error").is_some());
            self.answers.push((probe, value.unwrap_or_default()));
            self.next = self.advance().err();
        }
    }

    /// What has been found.
    pub fn finish(self) -> Findings {
        self.findings
    }

    /// Goes as far as the answers reach, and stops with the probe whose answer is missing.
    fn advance(&mut self) -> Result<(), Probe> {
        if self.findings.models.is_empty() {
            self.identify()?;
        }
        while let Some(place) = self.findings.models.iter().position(|model| model.vocabulary.is_none()) {
            let vocabulary = self.vocabulary(place)?;
            self.answers.clear();
            self.findings
                .models
                .iter_mut()
                .skip(place)
                .take(1)
                .for_each(|model| model.vocabulary = Some(vocabulary.clone()));
        }
        Ok(())
    }

    fn identify(&mut self) -> Result<(), Probe> {
        let text = |value: &Value, key: &str| value.get(key)?.as_str().map(str::to_owned);
        let version = text(self.ask("GET", "/version", None)?, "version");
        let listed =
            self.ask("GET", "/v1/models", None)?.get("data").and_then(Value::as_array).cloned().unwrap_or_default();
        let only = self.findings.only.clone();
        let relevant = || listed.iter().filter(|model| only.is_none() || text(model, "id") == only);
        let owner = relevant().chain(&listed).find_map(|model| text(model, "owned_by"));
        let vllm = match owner.as_deref() {
            Some(owner) => {
                owner == "vllm" && relevant().all(|model| text(model, "owned_by").as_deref() == Some("vllm"))
            }
            // The list needs the API key, and other engines have `/version` too.
            None => version.is_some() && self.tokenize(only.as_deref(), "</think>")?.get("max_model_len").is_some(),
        };
        // Only vLLM's own server lists permissions. Nothing else is sent a request that it might take for work.
        let is_direct = vllm && relevant().any(|model| model.get("permission").is_some());
        let stores_responses =
            if is_direct && self.known_store.is_none() { self.stores_responses()? } else { self.known_store };
        let named = |name| Model { name, root: None, parent: None, vocabulary: None };
        let found = |model: &Value| Model {
            root: text(model, "root"),
            parent: text(model, "parent"),
            ..named(text(model, "id"))
        };
        let mut models: Vec<Model> = relevant().map(found).collect();
        if models.is_empty() {
            models.push(named(only.clone()));
            models.extend(
                self.settings.model_names().filter(|_| only.is_none()).map(|name| named(Some(name.to_owned()))),
            );
        }
        let owner = if vllm { "vllm" } else { owner.as_deref().filter(|owner| *owner != "vllm").unwrap_or_default() };
        let engine = Capabilities::recognise(owner, version.as_deref().and_then(major_and_minor));
        self.findings = Findings { only, engine, stores_responses, version, models };
        Ok(())
    }

    fn stores_responses(&self) -> Result<Option<bool>, Probe> {
        let refusal = self.ask("POST", "/v1/responses", Some(STORE_PROBE.to_owned()))?;
        let parameter = refusal.get("error").and_then(|error| error.get("param")?.as_str());
        Ok(parameter.filter(|name| matches!(*name, "background" | "response_id")).map(|name| name == "response_id"))
    }

    fn vocabulary(&self, place: usize) -> Result<Vocabulary, Probe> {
        let Some((model, earlier)) = self.findings.models.get(..=place).and_then(<[Model]>::split_last) else {
            return Ok(Vocabulary::new());
        };
        let (engine, reasoning) = self.settings.of_model(model.name.as_deref());
        let is_same = |other: &&Model| {
            let same_weights = (model.parent.is_some() && model.parent == other.name)
                || (model.root.is_some() && model.root == other.root);
            same_weights && self.settings.of_model(other.name.as_deref()).1.scheme == reasoning.scheme
        };
        if let Some(vocabulary) = earlier.iter().find(is_same).and_then(|other| other.vocabulary.clone()) {
            return Ok(vocabulary);
        }
        let gives_ids = Capabilities::choose(engine, self.findings.engine).accepts(Extension::ReturnTokenIds);
        let is_within_limit = earlier.iter().filter(|other| other.parent.is_none()).count() < MAX_MODELS;
        let Some(scheme) = reasoning.scheme.filter(|_| gives_ids && is_within_limit) else {
            return Ok(Vocabulary::new());
        };
        scheme.learn(|text| Ok(spelled_ids(self.tokenize(model.name.as_deref(), text)?, text).unwrap_or_default()))
    }

    fn tokenize(&self, model: Option<&str>, text: &str) -> Result<&Value, Probe> {
        let model = model.map(|name| format!(r#""model":{},"#, Value::from(name))).unwrap_or_default();
        let body =
            format!(r#"{{{model}"prompt":{},"add_special_tokens":false,"return_token_strs":true}}"#, Value::from(text));
        self.ask("POST", "/tokenize", Some(body))
    }

    fn ask(&self, method: &'static str, path: &'static str, body: Option<String>) -> Result<&Value, Probe> {
        let probe = Probe { method, path, body };
        self.answers.iter().find(|(asked, _)| *asked == probe).map(|(_, answer)| answer).ok_or(probe)
    }
}

/// The ids in an answer of `/tokenize`, unless a marker became one token that is not the marker, such as `<unk>`.
fn spelled_ids(answer: &Value, text: &str) -> Option<Vec<u32>> {
    if let Some([spelled]) = answer.get("token_strs").and_then(Value::as_array).map(Vec::as_slice)
        && text.starts_with(['<', '['])
        && spelled.as_str() != Some(text)
    {
        return None;
    }
    answer.get("tokens")?.as_array()?.iter().map(|id| u32::try_from(id.as_u64()?).ok()).collect()
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(|part| part.parse().ok());
    // A build from source with no tags calls itself 0.1.
    Some((numbers.next()??, numbers.next()??)).filter(|&version| version > (0, 1))
}

impl Findings {
    /// [`Engine::Vllm`] or [`Engine::Generic`].
    pub fn engine(&self) -> Engine {
        self.engine.setting
    }

    /// The engine's version, if it tells.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// The names of the models that were looked at.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.models.iter().filter_map(|model| model.name.as_deref())
    }

    /// The path or hub id that a model was loaded from, if the engine tells.
    pub fn model_root(&self, model: &str) -> Option<&str> {
        self.models.iter().find(|known| known.name.as_deref() == Some(model))?.root.as_deref()
    }

    /// What was learned, by model.
    pub(crate) fn learned(&self, settings: &Settings) -> Vec<(Option<String>, DiscoveredModel)> {
        let knows_version = self.engine != GENERIC && self.version().and_then(major_and_minor).is_some();
        let learned = |vocabulary: Option<&Vocabulary>| DiscoveredModel {
            engine: self.engine,
            knows_version,
            stores_responses: self.stores_responses,
            vocabulary: vocabulary.cloned().unwrap_or_default(),
        };
        let named = self.models.iter().filter(|model| model.name.is_some());
        let mut all: Vec<_> = named.map(|model| (model.name.clone(), learned(model.vocabulary.as_ref()))).collect();
        if self.only.is_none() {
            // One engine has one tokenizer, which also serves a request that names no model, or a new adapter.
            let first = self.models.first().and_then(|model| model.vocabulary.as_ref());
            let is_shared =
                settings.models.is_empty() && self.models.iter().all(|model| model.vocabulary.as_ref() == first);
            all.push((None, learned(first.filter(|_| is_shared))));
        }
        all
    }
}
