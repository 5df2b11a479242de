//! What a search found out about an engine.

use std::sync::Arc;

use serde_json::Value;

use crate::engine::{Capabilities, GENERIC};
use crate::policy::DiscoveredModel;
use crate::rules::markers::Vocabulary;
use crate::{Engine, Settings};

/// What a [`Discovery`](crate::Discovery) found. Give it to [`Meter::with_findings`](crate::Meter::with_findings).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// The one model that was asked about, if it was not all of them.
    pub(crate) only: Option<String>,
    pub(crate) engine: Capabilities,
    pub(super) stores_responses: Option<bool>,
    pub(super) version: Option<String>,
    /// Empty if the engine did not list its models.
    pub(super) listed: Vec<ListedModel>,
    /// Each model that was looked at, with its markers' ids. `None` is whichever model an engine without a list serves.
    pub(super) vocabularies: Vec<(Option<String>, Vocabulary)>,
}

/// An entry of `/v1/models`, without the members that differ at every call, such as vLLM's `created`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct ListedModel {
    pub(super) name: Option<String>,
    pub(super) owner: Option<String>,
    /// The path or hub id of its weights.
    pub(super) root: Option<String>,
    /// The base model of an adapter.
    pub(super) parent: Option<String>,
    pub(super) has_permissions: bool,
}

impl ListedModel {
    pub(super) fn read_all(list: &Value) -> Vec<Self> {
        let read = |entry: &Value| {
            let [name, owner, root, parent] = ["id", "owned_by", "root", "parent"].map(|key| text(entry, key));
            Self { name, owner, root, parent, has_permissions: entry.get("permission").is_some() }
        };
        list.get("data").and_then(Value::as_array).into_iter().flatten().map(read).collect()
    }
}

impl Findings {
    /// The engine's kind, which is never [`Engine::Auto`].
    pub fn engine(&self) -> Engine {
        self.engine.setting
    }

    /// What people call the engine, to follow "This is".
    pub fn engine_name(&self) -> &'static str {
        self.engine.name
    }

    /// The engine's version, if it tells.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// The names of the models that were looked at.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.vocabularies.iter().filter_map(|(name, _)| name.as_deref())
    }

    /// Whether the engine's list has this model, or `None` if it gave no list.
    pub fn lists(&self, model: &str) -> Option<bool> {
        (!self.listed.is_empty()).then(|| self.entry(model).is_some())
    }

    /// The path or hub id that a model was loaded from, if the engine tells.
    pub fn model_root(&self, model: &str) -> Option<&str> {
        self.entry(model)?.root.as_deref()
    }

    fn entry(&self, model: &str) -> Option<&ListedModel> {
        let is_model = |name: &str| {
            name.strip_prefix(model).is_some_and(|tag| tag.is_empty() || Some(tag) == self.engine.default_tag)
        };
        self.listed.iter().find(|entry| entry.name.as_deref().is_some_and(is_model))
    }

    /// What was learned, by model. `None` stands for every model that is not named.
    pub(crate) fn learned(&self, settings: &Settings) -> Vec<(Option<String>, DiscoveredModel)> {
        let listed: Arc<[String]> = self.listed.iter().filter_map(|entry| entry.name.clone()).collect();
        let learned = |vocabulary: Option<&Vocabulary>| DiscoveredModel {
            engine: self.engine,
            knows_version: self.engine != GENERIC && self.version().and_then(major_and_minor).is_some(),
            stores_responses: self.stores_responses,
            listed: listed.clone(),
            vocabulary: vocabulary.cloned().unwrap_or_default(),
        };
        let named = self.vocabularies.iter().filter(|(name, _)| name.is_some());
        let mut all: Vec<_> = named.map(|(name, vocabulary)| (name.clone(), learned(Some(vocabulary)))).collect();
        if self.only.is_none() {
            // One engine has one tokenizer, which also serves a request that names no model, or a new adapter.
            let first = self.vocabularies.first().map(|(_, vocabulary)| vocabulary);
            let is_shared = settings.models.is_empty() && self.vocabularies.iter().all(|(_, ids)| Some(ids) == first);
            all.push((None, learned(first.filter(|_| is_shared))));
        }
        all
    }
}

pub(super) fn text(object: &Value, key: &str) -> Option<String> {
    object.get(key)?.as_str().map(str::to_owned)
}

pub(super) fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(|part| part.parse().ok());
    // A build from source with no tags calls itself 0.1.
    Some((numbers.next()??, numbers.next()??)).filter(|&version| version > (0, 1))
}
