//! What a meter learns from the traffic itself, model by model.

mod estimator;
mod prompt_size;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use self::estimator::PromptEstimator;
pub(crate) use self::prompt_size::PromptSize;
use crate::Api;

/// The most models that are told apart. Any further ones share an entry.
const MAX_MODELS: usize = 256;

/// Shared by all the exchanges of a meter. Each reads its model's entry when it plans, and adds to it when it ends.
#[derive(Debug, Default)]
pub(crate) struct Experience(Mutex<BTreeMap<String, ModelExperience>>);

#[derive(Debug, Default)]
pub(crate) struct ModelExperience {
    pub(crate) prompts: PromptEstimator,
    /// How the engine took each field that we added to a request, by API and key.
    verdicts: Vec<(Api, &'static str, Verdict)>,
    /// For each API that has completed a request: whether any of them came with a cached count.
    reports_cached: Vec<(Api, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Untried,
    Accepted,
    Refused,
}

impl Experience {
    pub(crate) fn read<T>(&self, model: &str, read: impl FnOnce(&ModelExperience) -> T) -> T {
        let models = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match models.get(model).or_else(|| models.get("").filter(|_| models.len() >= MAX_MODELS)) {
            Some(known) => read(known),
            None => read(&ModelExperience::default()),
        }
    }

    pub(crate) fn update(&self, model: &str, update: impl FnOnce(&mut ModelExperience)) {
        let mut models = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = models.get_mut(model) {
            return update(known);
        }
        let name = if models.len() < MAX_MODELS { model } else { "" };
        update(models.entry(name.to_owned()).or_default());
    }

    /// The engine has changed, so what it accepts and reports is open again.
    pub(crate) fn forget_engine(&self) {
        for model in self.0.lock().unwrap_or_else(PoisonError::into_inner).values_mut() {
            model.verdicts.clear();
            model.reports_cached.clear();
        }
    }
}

impl ModelExperience {
    pub(crate) fn verdict(&self, api: Api, key: &str) -> Verdict {
        let known = self.verdicts.iter().find(|(known_api, known_key, _)| (*known_api, *known_key) == (api, key));
        known.map_or(Verdict::Untried, |(.., verdict)| *verdict)
    }

    pub(crate) fn set_verdict(&mut self, api: Api, key: &'static str, verdict: Verdict) {
        self.verdicts.retain(|(known_api, known_key, _)| (*known_api, *known_key) != (api, key));
        self.verdicts.push((api, key, verdict));
    }

    /// Whether requests have completed on this API, and none of them with a cached count.
    pub(crate) fn never_reports_cached(&self, api: Api) -> bool {
        self.reports_cached.contains(&(api, false))
    }

    pub(crate) fn note_completed(&mut self, api: Api, has_cached: bool) {
        match self.reports_cached.iter_mut().find(|(known, _)| *known == api) {
            Some((_, has_reported)) => *has_reported |= has_cached,
            None => self.reports_cached.push((api, has_cached)),
        }
    }
}
