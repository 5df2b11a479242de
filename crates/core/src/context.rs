//! What is settled before a response begins.

use std::sync::Arc;

use crate::dialect::{Delivery, Dialect, Plan, UsageShape};
use crate::policy::ModelPolicy;
use crate::{Record, Settings};

/// The terms on which one response is read and edited. The exchange makes it from the request, and nothing changes it.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub(crate) dialect: &'static Dialect,
    pub(crate) plan: Plan,
    pub(crate) policy: Arc<ModelPolicy>,
    pub(crate) settings: Arc<Settings>,
    /// Under `usage.cost`: a record with what the price depends on, the time and the model that the request names.
    pub(crate) to_price: Option<Box<Record>>,
}

impl Context {
    pub(crate) fn restreams(&self) -> bool {
        self.plan.delivery == Delivery::Restream
    }

    /// Whether our figures go into the response. A reply that has only a prompt's count gets only its cost.
    pub(crate) fn is_edited(&self) -> bool {
        self.dialect.is_edited || (self.to_price.is_some() && self.dialect.usage == UsageShape::PromptOnly)
    }

    /// Sets a record's `model`, from the request's name for it and the record's `served_model`.
    ///
    /// The model decides the price, so a name that the engine does not list is not believed.
    pub(crate) fn name_models(&self, requested: Option<&str>, engine_worked: bool, record: &mut Record) {
        let (listed, engine) = (&self.policy.listed, &self.policy.engine);
        if let Some(name) = record.served_model.as_deref().and_then(|name| self.as_listed(name)) {
            record.served_model = Some(name.to_owned());
        }
        let model = match requested {
            Some(name) if listed.is_empty() => Some(name),
            _ => {
                // Some engines repeat any name that they are given, and a reply that was cut may have none.
                let only =
                    listed.first().filter(|_| engine_worked && (listed.len() == 1 || engine.answers_to_any_name));
                let served = record.served_model.as_deref();
                let is_echo = engine.answers_to_any_name && served.is_some_and(|name| self.as_listed(name).is_none());
                if is_echo && let Some(only) = only {
                    record.served_model = Some(only.clone());
                }
                let known = requested.and_then(|name| self.as_listed(name)).or(record.served_model.as_deref());
                known.or(only.map(String::as_str)).or(requested)
            }
        };
        record.model = model.map(str::to_owned);
    }

    /// The name under which the meter keeps its experience of the model. Made-up names all share one.
    pub(crate) fn model_key<'a>(&'a self, requested: Option<&'a str>) -> &'a str {
        match self.policy.listed.first() {
            Some(first) => requested.and_then(|name| self.as_listed(name)).unwrap_or(first),
            None => requested.unwrap_or_default(),
        }
    }

    /// The engine's own spelling of a name that it lists.
    fn as_listed(&self, name: &str) -> Option<&str> {
        let is_same = |listed: &str| match self.policy.engine.default_tag {
            Some(tag) => [listed, listed.trim_end_matches(tag)].iter().any(|it| it.eq_ignore_ascii_case(name)),
            None => listed == name,
        };
        self.policy.listed.iter().map(String::as_str).find(|listed| is_same(listed))
    }
}
