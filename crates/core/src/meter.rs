//! The settings and what is known about the engine, ready to start exchanges from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::engine::Capabilities;
use crate::learning::Experience;
use crate::memory::MemoryBudget;
use crate::policy::{KnownModels, ModelPolicy};
use crate::rules::markers::Vocabulary;
use crate::{Discovery, Findings, Monitor, Probe, Profile, Settings};

/// Starts an [`Exchange`](crate::Exchange) for each metered request, in [`begin`](Self::begin).
///
/// A meter never changes: each `with_` method gives a new one, which shares its memory budget and what it learns from
/// traffic. Exchanges in flight keep the meter that started them. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Meter(Arc<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    settings: Arc<Settings>,
    budget: Arc<MemoryBudget>,
    experience: Arc<Experience>,
    known: KnownModels,
    policies: BTreeMap<String, Arc<ModelPolicy>>,
    unnamed: Arc<ModelPolicy>,
    restream: bool,
    fast_path: bool,
    /// Whether the engine reports its own times, which leaves `restream` nothing to gain.
    engine_has_times: Arc<AtomicBool>,
    findings: Option<Findings>,
}

impl Meter {
    /// A meter that knows only its settings. It takes an `auto` engine for `generic` until it has findings.
    pub fn new(settings: Settings) -> Self {
        let known = KnownModels::default();
        let inner = Inner {
            budget: Arc::new(MemoryBudget::new(settings.limits.held_bytes_total)),
            unnamed: Arc::new(ModelPolicy::new(&settings, &known, None)),
            experience: Arc::default(),
            settings: Arc::new(settings),
            known,
            policies: BTreeMap::new(),
            restream: false,
            fast_path: true,
            engine_has_times: Arc::default(),
            findings: None,
        };
        Self(Arc::new(inner)).changed(|_| {})
    }

    /// Starts asking the engine for its kind and for the marker ids of one model, or with `None` of all that it lists.
    ///
    /// Whether the engine stores responses is asked only if this meter does not know, since vLLM logs that probe as a
    /// refused request. After a restart of the engine, start from a meter without findings.
    pub fn discovery(&self, model: Option<&str>) -> Discovery {
        Discovery::new(self.0.settings.clone(), model, self.policy(model).stores_responses)
    }

    /// Starts watching the engine of one model, or with `None` of all that it lists, with a check every `interval`.
    pub fn monitor(&self, model: Option<&str>, interval: Duration) -> Monitor {
        Monitor::new(self.0.settings.clone(), model, interval)
    }

    /// Findings about all models replace all earlier ones. Findings about one model replace only that model's.
    #[must_use]
    pub fn with_findings(&self, findings: &Findings) -> Self {
        self.changed(|inner| {
            if findings.only.is_none() && inner.findings.as_ref() != Some(findings) {
                inner.known.engines.clear();
                inner.experience.forget_engine();
                inner.engine_has_times = Arc::new(AtomicBool::new(findings.engine.reports_times));
                inner.findings = Some(findings.clone());
            }
            inner.known.engines.extend(findings.learned(&inner.settings));
        })
    }

    /// Takes marker ids from the tokenizer of one model, or with `None` of every model. `encode` adds no special tokens.
    ///
    /// From now on, that model's exchanges may ask for text to be counted: see
    /// [`Exchange::text_to_count`](crate::Exchange::text_to_count).
    #[must_use]
    pub fn with_tokenizer(&self, model: Option<&str>, encode: &dyn Fn(&str) -> Vec<u32>) -> Self {
        let settings = &self.0.settings;
        let listed = settings.model_names().filter(|_| model.is_none()).map(Some);
        let mut vocabulary = Vocabulary::new();
        for scheme in listed.chain([model]).filter_map(|name| settings.of_model(name).1.scheme) {
            vocabulary.extend(scheme.learn(encode));
        }
        self.changed(|inner| drop(inner.known.tokenizers.insert(model.map(str::to_owned), vocabulary)))
    }

    /// Takes other settings, and keeps what is known about the engine. `limits.held_bytes_total` stays as it was.
    #[must_use]
    pub fn with_settings(&self, settings: Settings) -> Self {
        self.changed(|inner| inner.settings = Arc::new(settings))
    }

    /// A meter that has learned nothing from traffic, for another engine or an independent run.
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    #[must_use]
    pub fn without_experience(&self) -> Self {
        Self(Arc::new(Inner { experience: Arc::default(), ..Inner::clone(&self.0) }))
    }

    /// Whether non-streaming requests are streamed from the engine and assembled, so that our clock can time them.
    ///
    /// The host must then follow [`ResponsePlan::assembles`](crate::ResponsePlan::assembles).
    #[must_use]
    pub fn with_restream(&self, restream: bool) -> Self {
        self.changed(|inner| inner.restream = restream)
    }

    /// A meter that reads every event the general way, for showing that the fast path agrees with it.
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    #[must_use]
    pub fn without_fast_path(&self) -> Self {
        self.changed(|inner| inner.fast_path = false)
    }

    /// The request that has the engine tokenise a text, if it has a route for that. The answer has the ids as `tokens`.
    pub fn tokenize_probe(&self, model: Option<&str>, text: &str) -> Option<Probe> {
        Some(Probe::tokenize(self.policy(model).engine.tokenize_route?, model, text))
    }

    /// How the requests for a model are treated. `None` is a request that names no model.
    pub fn profile(&self, model: Option<&str>) -> Profile {
        self.policy(model).profile.clone()
    }

    fn changed(&self, change: impl FnOnce(&mut Inner)) -> Self {
        let mut inner = Inner::clone(&self.0);
        change(&mut inner);
        let Inner { settings, known, .. } = &inner;
        let policy = |name| Arc::new(ModelPolicy::new(settings, known, name));
        let names = known.engines.keys().chain(known.tokenizers.keys()).flatten().map(String::as_str);
        // Not `collect`, whose sorting would add 10 KB to the Envoy filter.
        let mut policies = BTreeMap::new();
        policies.extend(names.chain(settings.model_names()).map(|name| (name.to_owned(), policy(Some(name)))));
        let unnamed = policy(None);
        Self(Arc::new(Inner { policies, unnamed, ..inner }))
    }

    pub(crate) fn policy(&self, model: Option<&str>) -> &Arc<ModelPolicy> {
        model.and_then(|name| self.0.policies.get(name)).unwrap_or(&self.0.unnamed)
    }

    /// The engine of each model. It is not known which one a request is for until its body has been read.
    pub(crate) fn engines(&self) -> impl Iterator<Item = &Capabilities> {
        self.0.policies.values().chain([&self.0.unnamed]).map(|policy| &policy.engine)
    }

    pub(crate) fn experience(&self) -> &Experience {
        &self.0.experience
    }

    pub(crate) fn settings(&self) -> &Arc<Settings> {
        &self.0.settings
    }

    pub(crate) fn budget(&self) -> Arc<MemoryBudget> {
        self.0.budget.clone()
    }

    pub(crate) fn has_fast_path(&self) -> bool {
        self.0.fast_path
    }

    pub(crate) fn may_restream(&self) -> bool {
        self.0.restream && !self.0.engine_has_times.load(Ordering::Relaxed) && self.0.budget.is_half_free()
    }

    pub(crate) fn note_engine_times(&self) {
        if self.0.restream && !self.0.engine_has_times.load(Ordering::Relaxed) {
            self.0.engine_has_times.store(true, Ordering::Relaxed);
        }
    }
}
