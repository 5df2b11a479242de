//! One search: which questions an engine is asked, and what its answers mean.

use std::sync::Arc;

use serde_json::Value;

use super::findings::{Findings, ListedModel, major_and_minor, text};
use crate::Settings;
use crate::engine::{Capabilities, ENGINES, Extension};
use crate::engine_routes::{TokenizeRoute, VLLM_TOKENIZE, VLLM_VERSION};
use crate::rules::markers::Vocabulary;

/// The most models of one engine whose markers are looked up. Adapters share their parent's, and do not count.
const MAX_MODELS: usize = 64;

pub(super) const LIST_MODELS: Probe = Probe::get("/v1/models");
/// vLLM refuses this before it generates anything: for `background` if it stores no responses, and else for the id.
const STORE_PROBE: &str = r#"{"input":"","background":true,"previous_response_id":"resp_toktally_probe"}"#;

/// Asks an engine what it is, once. Made by [`Meter::discovery`](crate::Meter::discovery).
///
/// Send each [`probe`](Self::probe) and give its [`answer`](Self::answer), until there is none left, and then
/// [`finish`](Self::finish). If the engine cannot be reached or answers with a 5xx, drop this and start again later.
/// A host that keeps running wants a [`Monitor`](crate::Monitor), which does that and sends probes side by side.
#[derive(Debug)]
pub struct Discovery {
    settings: Arc<Settings>,
    /// Whether the engine stores responses, if an earlier search has found out.
    known_store: Option<bool>,
    /// Null stands for a body that is not JSON, or an error page.
    answers: Vec<(Probe, Value)>,
    /// The probes whose answers are needed next. None of them depends on another.
    pub(super) pending: Vec<Probe>,
    findings: Findings,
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

impl Probe {
    const fn get(path: &'static str) -> Self {
        Self { method: "GET", path, body: None }
    }

    pub(crate) fn tokenize(route: TokenizeRoute, model: Option<&str>, text: &str) -> Self {
        let TokenizeRoute { path, takes_model, text_key, options } = route;
        let model = model.filter(|_| takes_model).map(|name| format!(r#""model":{},"#, Value::from(name)));
        let body = format!(r#"{{{}"{text_key}":{}{options}}}"#, model.unwrap_or_default(), Value::from(text));
        Self { method: "POST", path, body: Some(body) }
    }
}

impl Discovery {
    pub(crate) fn new(settings: Arc<Settings>, only: Option<&str>, known_store: Option<bool>) -> Self {
        let findings = Findings { only: only.map(str::to_owned), ..Findings::default() };
        Self { settings, known_store, answers: Vec::new(), pending: vec![LIST_MODELS], findings }
    }

    /// The request to send next, or `None` when all is known.
    pub fn probe(&self) -> Option<Probe> {
        self.pending.first().cloned()
    }

    /// The engine's answer to the current probe.
    pub fn answer(&mut self, status: u16, body: &[u8]) {
        if let Some(probe) = self.probe() {
            self.answer_to(probe, status, body);
        }
    }

    /// What has been found.
    pub fn finish(self) -> Findings {
        self.findings
    }

    pub(super) fn answer_to(&mut self, probe: Probe, status: u16, body: &[u8]) {
        let value = serde_json::from_slice(body).ok().filter(|it: &Value| status == 200 || it.get("error").is_some());
        self.pending.retain(|other| *other != probe);
        self.answers.push((probe, value.unwrap_or_default()));
        if self.pending.is_empty() {
            self.findings = self.conclude();
        }
    }

    /// Works the findings out from the answers so far. They are final if that needed no answer which is still missing.
    fn conclude(&mut self) -> Findings {
        let only = self.findings.only.clone();
        let listed = ListedModel::read_all(self.ask(LIST_MODELS));
        let mut models: Vec<_> = listed.iter().filter(|model| only.is_none() || model.name == only).cloned().collect();
        let (engine, version) = self.identify(if models.is_empty() { &listed } else { &models });
        // Only vLLM's own server lists permissions. Nothing else is sent a request that it might take for work.
        let is_direct = engine.accepts(Extension::ResponseMessages) && models.iter().any(|model| model.has_permissions);
        let stores_responses = self.known_store.or_else(|| is_direct.then(|| self.stores_responses())?);
        if models.is_empty() {
            let configured = self.settings.model_names().filter(|_| only.is_none()).map(|name| Some(name.to_owned()));
            let names = [only.clone()].into_iter().chain(configured);
            models.extend(names.map(|name| ListedModel { name, ..ListedModel::default() }));
        }
        let vocabularies = self.vocabularies(engine, &models);
        Findings { only, engine, stores_responses, version, listed, vocabularies }
    }

    /// The engine's row and its version. Most engines name themselves as the owner of their models.
    fn identify(&mut self, models: &[ListedModel]) -> (Capabilities, Option<String>) {
        let owner = models.iter().find_map(|model| model.owner.as_deref());
        let is_shared = |owner: &&str| models.iter().all(|model| model.owner.as_deref() == Some(owner));
        let sole_owner = owner.filter(is_shared).unwrap_or_default();
        let by_owner = Capabilities::recognise(sole_owner, None);
        let version = self.version(by_owner);
        let number = version.as_deref().and_then(major_and_minor);
        if version.is_some() && owner.is_none() {
            // vLLM's list needs its API key, but its `/version` and `/tokenize` do not. Other engines have the first too.
            let probe = Probe::tokenize(VLLM_TOKENIZE, self.findings.only.as_deref(), "</think>");
            if self.ask(probe).get("max_model_len").is_some() {
                let is_rust = self.ask(Probe::get(VLLM_VERSION.path)).get("rust_frontend_version").is_some();
                return (Capabilities::recognise(if is_rust { "vllm-frontend-rs" } else { "vllm" }, number), version);
            }
        }
        let has_tags = models.iter().all(|model| model.name.as_ref().is_some_and(|name| name.contains(':')));
        let lacks_version = version.is_none() && self.pending.is_empty();
        for row in ENGINES.iter().filter(|row| row.default_tag.is_some() && has_tags && lacks_version) {
            if let version @ Some(_) = self.version(*row) {
                return (*row, version);
            }
        }
        (Capabilities::recognise(sole_owner, number), version)
    }

    fn version(&mut self, engine: Capabilities) -> Option<String> {
        let route = engine.version_route?;
        text(self.ask(Probe::get(route.path)), route.key)
    }

    fn stores_responses(&mut self) -> Option<bool> {
        let refusal = self.ask(Probe { method: "POST", path: "/v1/responses", body: Some(STORE_PROBE.to_owned()) });
        let parameter = refusal.get("error")?.get("param")?.as_str()?;
        matches!(parameter, "background" | "response_id").then_some(parameter == "response_id")
    }

    fn vocabularies(&mut self, engine: Capabilities, models: &[ListedModel]) -> Vec<(Option<String>, Vocabulary)> {
        let (mut found, mut base_models) = (Vec::<(Option<String>, Vocabulary)>::new(), 0);
        for model in models {
            let (setting, reasoning) = self.settings.of_model(model.name.as_deref());
            let twin = models.iter().zip(&found).find(|(other, _)| {
                let same_weights = (model.parent.is_some() && model.parent == other.name)
                    || (model.root.is_some() && model.root == other.root);
                same_weights && self.settings.of_model(other.name.as_deref()).1.scheme == reasoning.scheme
            });
            let engine = Capabilities::choose(setting, engine);
            let route = engine.tokenize_route.filter(|_| engine.gives_ids() && base_models < MAX_MODELS);
            let vocabulary = match (twin, reasoning.scheme.zip(route)) {
                (Some((_, (_, vocabulary))), _) => vocabulary.clone(),
                (None, Some((scheme, route))) => scheme.learn(|text| {
                    marker_ids(self.ask(Probe::tokenize(route, model.name.as_deref(), text)), text).unwrap_or_default()
                }),
                (None, None) => Vocabulary::new(),
            };
            base_models += usize::from(model.parent.is_none());
            found.push((model.name.clone(), vocabulary));
        }
        found
    }

    /// The answer to a probe. One that is still missing becomes pending and reads as null, so that `conclude` runs on
    /// and gathers every probe that can be sent at the same time.
    fn ask(&mut self, probe: Probe) -> &Value {
        let answer = self.answers.iter().find(|(asked, _)| *asked == probe).map(|(_, answer)| answer);
        if answer.is_none() && !self.pending.contains(&probe) {
            self.pending.push(probe);
        }
        answer.unwrap_or(&Value::Null)
    }
}

/// The ids in an answer of `/tokenize`, unless a marker became one token that is not the marker, such as `<unk>`.
fn marker_ids(answer: &Value, text: &str) -> Option<Vec<u32>> {
    if let Some([spelled]) = answer.get("token_strs").and_then(Value::as_array).map(Vec::as_slice)
        && text.starts_with(['<', '['])
        && spelled.as_str() != Some(text)
    {
        return None;
    }
    answer.get("tokens")?.as_array()?.iter().map(|id| u32::try_from(id.as_u64()?).ok()).collect()
}
