//! How each model's requests are treated, from the settings and from what has been learned.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::engine::{Capabilities, GENERIC};
use crate::rules::markers::{Markers, Vocabulary};
use crate::rules::parsers::{HARMONY_START, Rule};
use crate::settings::Reasoning;
use crate::{Engine, Settings};

/// What a meter knows about one model, as [`Meter::profile`](crate::Meter::profile) shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The engine's kind, which is never [`Engine::Auto`].
    pub engine: Engine,
    /// The reasoning parser's name, or `custom`.
    pub parser: String,
    /// Whether the markers' ids are known well enough to count reasoning from token ids.
    pub counts_ids: bool,
    /// The markers' ids, by their text.
    pub token_ids: BTreeMap<String, Vec<u32>>,
}

/// How the requests for one model are handled. A meter works it out once, and each exchange reads it.
#[derive(Debug)]
pub(crate) struct ModelPolicy {
    pub(crate) engine: Capabilities,
    /// Whether `engine` is the row of the engine's version. If not, a stream's first chunk may show an older one.
    pub(crate) knows_version: bool,
    /// Whether the engine stores a response that the request says nothing about, where that is known.
    pub(crate) stores_responses: Option<bool>,
    /// All the models that the engine lists. Empty if that is not known.
    pub(crate) listed: Arc<[String]>,
    /// Whether the model speaks Harmony, as gpt-oss does. Its Responses have parsed messages, and no ids.
    pub(crate) is_harmony: bool,
    /// Whether a whole response is asked for its ids too.
    pub(crate) wants_ids: bool,
    pub(crate) markers: Option<Arc<Markers>>,
    /// `None` with the parser `none`.
    pub(crate) tags: Option<Tags>,
    pub(crate) has_tokenizer: bool,
    pub(crate) profile: Profile,
}

/// The markers' text, for thoughts that stay inside the answer.
#[derive(Debug)]
pub(crate) struct Tags {
    pub(crate) starts: Vec<String>,
    pub(crate) ends: Vec<String>,
}

/// What discovery found out about a model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DiscoveredModel {
    pub(crate) engine: Capabilities,
    pub(crate) knows_version: bool,
    pub(crate) stores_responses: Option<bool>,
    /// All the models that its engine lists.
    pub(crate) listed: Arc<[String]>,
    pub(crate) vocabulary: Vocabulary,
}

/// By model; `None` stands for every model that is not named.
#[derive(Clone, Debug, Default)]
pub(crate) struct KnownModels {
    pub(crate) engines: HashMap<Option<String>, DiscoveredModel>,
    pub(crate) tokenizers: HashMap<Option<String>, Vocabulary>,
}

impl Settings {
    /// A model that `models` does not list gets neither the ids nor the parser of another.
    pub(crate) fn of_model(&self, model: Option<&str>) -> (Engine, Reasoning) {
        match self.models.iter().find(|(name, ..)| Some(name.as_str()) == model) {
            Some((_, engine, reasoning)) => (*engine, reasoning.clone()),
            None if self.models.is_empty() || self.reasoning.scheme.is_none() => (self.engine, self.reasoning.clone()),
            None => (self.engine, Reasoning::auto()),
        }
    }
}

impl ModelPolicy {
    pub(crate) fn new(settings: &Settings, known: &KnownModels, model: Option<&str>) -> Self {
        let (engine, reasoning) = settings.of_model(model);
        let name = model.map(str::to_owned);
        let learned = known.engines.get(&name).or(known.engines.get(&None));
        let may_share = settings.models.is_empty() || settings.model_names().any(|name| Some(name) == model);
        let shared_tokenizer = known.tokenizers.get(&None).filter(|_| may_share);
        let tokenizer = known.tokenizers.get(&name).filter(|_| model.is_some()).or(shared_tokenizer);
        let discovered = learned.map(|learned| &learned.vocabulary).filter(|vocabulary| !vocabulary.is_empty());
        let mut token_ids = discovered.or(tokenizer).cloned().unwrap_or_default();
        token_ids.extend(reasoning.token_ids);

        let scheme = reasoning.scheme.as_ref();
        let markers = scheme.and_then(|scheme| scheme.resolve(&token_ids)).map(Arc::new);
        let texts = |markers: &[Vec<String>]| markers.iter().map(|pieces| pieces.concat()).collect();
        let engine = Capabilities::choose(engine, learned.map_or(GENERIC, |learned| learned.engine));
        Self {
            engine,
            knows_version: learned.is_some_and(|learned| learned.knows_version),
            stores_responses: settings
                .responses_are_stored
                .then_some(true)
                .or(learned.and_then(|learned| learned.stores_responses)),
            listed: learned.map(|learned| learned.listed.clone()).unwrap_or_default(),
            is_harmony: reasoning.parser == "openai_gptoss" || token_ids.contains_key(&HARMONY_START.concat()),
            wants_ids: markers.is_some()
                || scheme.is_some_and(|scheme| !matches!(scheme.rule, Rule::Auto | Rule::Text)),
            tags: scheme.map(|scheme| Tags { starts: texts(&scheme.starts), ends: texts(&scheme.ends) }),
            has_tokenizer: tokenizer.is_some(),
            profile: Profile {
                engine: engine.setting,
                parser: reasoning.parser,
                counts_ids: markers.is_some(),
                token_ids,
            },
            markers,
        }
    }
}
