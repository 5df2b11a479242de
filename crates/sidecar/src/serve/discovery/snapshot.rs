//! What is known about the engine at one time.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use toktally_core::{Api, Engine, Findings, Meter, Settings};
use toktally_tokenizer::Tokenizer;

use super::counter::TextCounter;
use crate::engine_client::EngineClient;

/// A request keeps the snapshot that it began with. New findings make a new one.
pub(crate) struct EngineSnapshot {
    pub(crate) meter: Meter,
    pub(crate) counter: Option<TextCounter>,
    /// `None` until the engine has answered.
    pub(super) findings: Option<Findings>,
    local: Option<LocalTokenizer>,
    /// This snapshot with the engine as its counter, if the engine can tokenise and we have no tokenizer.
    remote: Option<Arc<Self>>,
}

/// The tokenizer in the folder that the engine loaded its model from. It can take a hundred megabytes, so it is
/// read only once a request needs it.
struct LocalTokenizer {
    /// The model's path or hub id, as the engine gives it.
    root: String,
    folder: PathBuf,
    loaded: OnceLock<Option<Arc<EngineSnapshot>>>,
}

impl LocalTokenizer {
    fn find(root: &str) -> Option<Self> {
        Some(Self { root: root.to_owned(), folder: toktally_tokenizer::local_folder(root)?, loaded: OnceLock::new() })
    }
}

impl EngineSnapshot {
    /// What the settings alone say.
    pub(crate) fn new(meter: Meter, tokenizer: Option<Tokenizer>) -> Self {
        let meter = match &tokenizer {
            Some(tokenizer) => meter.with_tokenizer(None, &|text| tokenizer.encode(text)),
            None => meter,
        };
        let counter = tokenizer.map(|tokenizer| TextCounter::Local(tokenizer.into()));
        Self { meter, counter, findings: None, local: None, remote: None }
    }

    pub(super) fn with_findings(&self, findings: &Findings, look_for_tokenizer: bool, client: &EngineClient) -> Self {
        let find = |model| LocalTokenizer::find(findings.model_root(model)?);
        let local = if look_for_tokenizer { findings.models().find_map(find) } else { None };
        let meter = self.meter.with_findings(findings);
        let snapshot =
            Self { meter, counter: self.counter.clone(), findings: Some(findings.clone()), local, remote: None };
        Self { remote: snapshot.counted_by(client), ..snapshot }
    }

    /// The models that discovery has looked at and that the engine lists.
    pub(super) fn listed_models(&self) -> impl Iterator<Item = &str> {
        self.findings
            .iter()
            .flat_map(|findings| findings.models().filter(move |name| findings.lists(name) == Some(true)))
    }

    /// This snapshot with a counter of text, if requests to `api` need one that it lacks.
    pub(super) async fn with_counter(self: &Arc<Self>, api: Api) -> Option<Arc<Self>> {
        self.with_local_tokenizer(api).await.or_else(|| self.remote.as_ref().filter(|_| api == Api::Messages).cloned())
    }

    fn counted_by(&self, client: &EngineClient) -> Option<Arc<Self>> {
        let findings = self.findings.as_ref().filter(|_| self.counter.is_none())?;
        self.meter.tokenize_probe(findings.models().next(), "")?;
        // Discovery has the markers' ids, so this tokenizer need give none. It only makes exchanges keep their text.
        let models = [None, findings.models().next()];
        let meter = models.into_iter().fold(self.meter.clone(), |meter, it| meter.with_tokenizer(it, &|_| Vec::new()));
        let counter = Some(TextCounter::Engine(client.clone()));
        Some(Arc::new(Self { meter, counter, findings: Some(findings.clone()), local: None, remote: None }))
    }

    /// Keeps all that is known, and a tokenizer that has been loaded.
    pub(super) fn with_settings(&self, settings: &Settings) -> Arc<Self> {
        let renew = |other: &Option<Arc<Self>>| other.as_ref().map(|other| other.with_settings(settings));
        let local = self.local.as_ref().map(|LocalTokenizer { root, folder, loaded }| LocalTokenizer {
            root: root.clone(),
            folder: folder.clone(),
            loaded: loaded.get().map_or_else(OnceLock::new, |loaded| renew(loaded).into()),
        });
        let (meter, remote) = (self.meter.with_settings(settings.clone()), renew(&self.remote));
        Arc::new(Self { meter, counter: self.counter.clone(), findings: self.findings.clone(), local, remote })
    }

    /// This snapshot with the model's own tokenizer, if requests to `api` have no token ids to count.
    async fn with_local_tokenizer(self: &Arc<Self>, api: Api) -> Option<Arc<Self>> {
        let (local, findings) = (self.local.as_ref()?, self.findings.as_ref()?);
        let generates = matches!(api, Api::Chat | Api::Completions | Api::Responses);
        if api != Api::Messages && !(generates && findings.engine() != Engine::Vllm) {
            return None;
        }
        if local.loaded.get().is_none() {
            let this = self.clone();
            let load = move || this.local.as_ref().map(|local| _ = local.loaded.get_or_init(|| this.load(local)));
            _ = tokio::task::spawn_blocking(load).await;
        }
        local.loaded.get()?.clone()
    }

    fn load(&self, LocalTokenizer { root, folder, .. }: &LocalTokenizer) -> Option<Arc<Self>> {
        let tokenizer = Tokenizer::from_path(folder)
            .inspect_err(|error| tracing::warn!(error = format!("{error:#}"), "cannot read the model's tokenizer"))
            .ok()?;
        tracing::info!(folder = %folder.display(), "counting text with the model's own tokenizer");
        let findings = self.findings.as_ref()?;
        let meter = findings
            .models()
            .filter(|model| findings.model_root(model) == Some(root.as_str()))
            .fold(self.meter.clone(), |meter, model| meter.with_tokenizer(Some(model), &|text| tokenizer.encode(text)));
        let counter = Some(TextCounter::Local(tokenizer.into()));
        Some(Arc::new(Self { meter, counter, findings: Some(findings.clone()), local: None, remote: None }))
    }
}
