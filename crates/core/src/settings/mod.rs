//! The settings that every host shares, checked once when they are read.

mod identity;
mod prices;
mod read;
mod shape;

use serde_json::{Map, Value};

use self::read::Setting;
pub use self::shape::Engine;
pub(crate) use self::shape::Limits;
use self::shape::{ReasoningShape, Shape};
use crate::SettingsError;
use crate::identity::{Attribution, Pseudonyms};
use crate::prefix::trace_key;
use crate::pricing::Pricing;
use crate::rules::markers::{Scheme, Vocabulary};
use crate::rules::parsers::{self, Rule, Switch};
use crate::rules::timings::TimingsStyle;

/// Below this, ordinary events could not be held, and the usage chunk that we ask for could not be hidden.
pub(crate) const MIN_HELD_BYTES: usize = 1024;

/// What a [`Meter`](crate::Meter) does. The default needs no settings at all.
///
/// ```
/// let json = r#"{"engine": "vllm", "reasoning": {"parser": "qwen3", "token_ids": {"</think>": 151668}}}"#;
/// assert!(toktally_core::Settings::from_json(json).is_ok());
///
/// let error = toktally_core::Settings::from_json(r#"{"timings": {"style": "fast"}}"#).unwrap_err();
/// assert_eq!(error.key(), "timings.style");
/// ```
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) engine: Engine,
    pub(crate) reasoning: Reasoning,
    pub(crate) models: Vec<(String, Engine, Reasoning)>,
    pub(crate) prompt_tokens_details: bool,
    pub(crate) adds_cost: bool,
    pub(crate) timings: TimingsStyle,
    pub(crate) attribution: Attribution,
    pub(crate) instance: Option<String>,
    pub(crate) adds_fields: bool,
    pub(crate) refuses_unknown_routes: bool,
    pub(crate) allowed_routes: Vec<String>,
    /// Each starts with a slash and does not end with one.
    pub(crate) path_prefixes: Vec<String>,
    pub(crate) responses_are_stored: bool,
    /// Set under `cache.trace`.
    pub(crate) trace_key: Option<Vec<u8>>,
    cache_index_bytes: usize,
    pub(crate) strict: bool,
    pub(crate) limits: Limits,
    pub(crate) pricing: Pricing,
}

/// How one model's reasoning is counted.
#[derive(Clone, Debug)]
pub(crate) struct Reasoning {
    pub(crate) parser: String,
    pub(crate) scheme: Option<Scheme>,
    pub(crate) token_ids: Vocabulary,
}

impl Default for Settings {
    fn default() -> Self {
        let shape = Shape::default();
        let attribution = identity::attribution(&shape).unwrap_or_default();
        Self::unchecked(shape, Reasoning::auto(), Vec::new(), attribution)
    }
}

impl Settings {
    /// Reads settings from JSON. Empty text gives the defaults.
    ///
    /// # Errors
    ///
    /// If the text is not JSON, or has a key or a value that is not allowed.
    pub fn from_json(json: &str) -> Result<Self, SettingsError> {
        let value = match json.trim_start_matches('\u{feff}') {
            blank if blank.trim().is_empty() => Value::Null,
            json => serde_json::from_slice(json.as_bytes())
                .map_err(|error| SettingsError::new("", format!("not JSON: {error}")))?,
        };
        Self::split(value, &[]).map(|(settings, _)| settings)
    }

    /// Reads settings from a document that also has a host's own top-level keys, and gives those back.
    ///
    /// # Errors
    ///
    /// If a key is neither ours nor the host's, or one of ours has a value that is not allowed.
    pub fn split(document: Value, host_keys: &[&str]) -> Result<(Self, Map<String, Value>), SettingsError> {
        let document = if document.is_null() { Map::new().into() } else { document };
        let table = read::table(&document, "")?;
        read::check_keys(table, "", &[host_keys, Shape::KEYS].concat())?;
        let (mut ours, mut theirs) = (Map::new(), Map::new());
        for (key, value) in table {
            let key = key.to_ascii_lowercase();
            if host_keys.contains(&key.as_str()) { &mut theirs } else { &mut ours }.insert(key, value.clone());
        }
        let shape = Shape::read(&ours.into(), "")?;
        Ok((Self::check(shape)?, theirs))
    }

    /// The prices, their currency and the time zone.
    pub fn pricing(&self) -> &Pricing {
        &self.pricing
    }

    /// How many different values a metric label may have.
    pub fn label_values(&self) -> usize {
        self.limits.label_values
    }

    /// The most memory for a host's model of the prefix cache.
    #[doc(hidden)]
    pub fn cache_index_bytes(&self) -> usize {
        self.cache_index_bytes
    }

    /// The models that have settings of their own.
    pub fn model_names(&self) -> impl Iterator<Item = &str> {
        self.models.iter().map(|(name, ..)| name.as_str())
    }

    /// The keys that a record's `tags` can have.
    pub fn tag_keys(&self) -> impl Iterator<Item = &str> {
        self.attribution.tags.iter().map(|(key, _)| key.as_str())
    }

    /// A user's name as records have it: an e-mail address in lower case, and under `user.hash` a pseudonym.
    /// `None` while [the key is lacking](Self::lacks_pseudonym_key).
    pub fn recorded_user(&self, name: &str) -> Option<String> {
        self.attribution.recorded_user(name)
    }

    /// Whether `user.hash` is on without `user.hash_key`. No user is recorded until the host
    /// [gives a key](Self::with_pseudonym_key).
    pub fn lacks_pseudonym_key(&self) -> bool {
        matches!(self.attribution.pseudonyms, Pseudonyms::AwaitingKey)
    }

    /// Supplies the key of the pseudonyms, if it is lacking.
    #[must_use]
    pub fn with_pseudonym_key(mut self, key: impl AsRef<[u8]>) -> Self {
        if self.lacks_pseudonym_key() {
            self.attribution.pseudonyms = Pseudonyms::Keyed(key.as_ref().to_vec());
        }
        self
    }

    fn check(shape: Shape) -> Result<Self, SettingsError> {
        let Limits { held_bytes_per_request, held_bytes_total, choices, label_values } = shape.limits;
        for (key, value, least) in [
            ("limits.held_bytes_per_request", held_bytes_per_request, MIN_HELD_BYTES),
            ("limits.held_bytes_total", held_bytes_total, MIN_HELD_BYTES),
            ("limits.choices", choices, 1),
            ("limits.label_values", label_values, 1),
        ] {
            if value < least {
                return Err(SettingsError::new(key, format!("{value} is too small; the least is {least}")));
            }
        }
        let attribution = identity::attribution(&shape)?;
        let reasoning = Reasoning::check(&shape.reasoning, &ReasoningShape::default(), "reasoning")?;
        let mut models = Vec::new();
        for (name, model) in &shape.models.0 {
            let own = model.reasoning.as_ref();
            let own = own
                .map(|own| Reasoning::check(own, &shape.reasoning, &format!("models.{name}.reasoning")))
                .transpose()?;
            let engine = model.engine.unwrap_or(shape.engine);
            models.push((name.clone(), engine, own.unwrap_or_else(|| reasoning.clone())));
        }
        let pricing = prices::pricing(&shape.prices, shape.currency.as_deref(), shape.time_zone.as_deref())?;
        let trace_key = shape.cache.trace.then(|| trace_key(shape.cache.key.as_deref())).transpose()?;
        Ok(Self { pricing, trace_key, ..Self::unchecked(shape, reasoning, models, attribution) })
    }

    fn unchecked(
        shape: Shape,
        reasoning: Reasoning,
        models: Vec<(String, Engine, Reasoning)>,
        attribution: Attribution,
    ) -> Self {
        let prefixes = shape.path_prefixes.iter().map(|prefix| prefix.trim().trim_matches('/'));
        let allowed = shape.unknown_routes.allow.0.iter();
        Self {
            engine: shape.engine,
            reasoning,
            models,
            prompt_tokens_details: shape.usage.prompt_tokens_details,
            adds_cost: shape.usage.cost,
            timings: shape.timings.style,
            attribution,
            instance: shape.instance,
            adds_fields: shape.add_fields.unwrap_or(true),
            refuses_unknown_routes: shape.unknown_routes.refuse,
            allowed_routes: allowed.map(|path| ["/", path.trim().trim_matches('/')].concat()).collect(),
            path_prefixes: prefixes.filter(|prefix| !prefix.is_empty()).map(|prefix| format!("/{prefix}")).collect(),
            responses_are_stored: shape.responses.stored,
            trace_key: None,
            cache_index_bytes: shape.cache.index_bytes.unwrap_or(64 << 20),
            strict: shape.strict,
            limits: shape.limits,
            pricing: Pricing::default(),
        }
    }
}

impl Reasoning {
    pub(crate) fn auto() -> Self {
        Self { parser: "auto".to_owned(), scheme: Some(Scheme::from(&parsers::AUTO)), token_ids: Vocabulary::new() }
    }

    /// A model that names no parser takes the parser and the markers of `inherited`, but never its ids.
    fn check(shape: &ReasoningShape, inherited: &ReasoningShape, key: &str) -> Result<Self, SettingsError> {
        let name = shape.parser.as_deref().or(inherited.parser.as_deref()).unwrap_or("auto");
        let markers = shape.markers.as_ref().or(inherited.markers.as_ref().filter(|_| shape.parser.is_none()));
        let parser = parsers::find(name).map_err(|problem| SettingsError::new(format!("{key}.parser"), problem))?;
        let mut token_ids = Vocabulary::new();
        token_ids.extend(shape.token_ids.0.iter().map(|(text, ids)| (text.clone(), ids.0.clone())));
        let Some(markers) = markers.filter(|_| parser.is_some()) else {
            return Ok(Self { parser: name.trim().to_ascii_lowercase(), scheme: parser.map(Scheme::from), token_ids });
        };
        if markers.end.is_empty() || (markers.start.is_none() && !markers.starts_open) {
            let problem = "give a non-empty `end`, and either `start` or `starts_open: true`";
            return Err(SettingsError::new(format!("{key}.markers"), problem));
        }
        let marker = |text: Option<&String>| text.iter().map(|text| vec![(*text).clone()]).collect();
        let scheme = Scheme {
            rule: Rule::Marked,
            starts: marker(markers.start.as_ref()),
            ends: marker(Some(&markers.end)),
            closers: marker(markers.tool_call.as_ref()),
            switch: Switch::None,
            starts_open: markers.starts_open,
            reopens: markers.reopens,
        };
        Ok(Self { parser: "custom".to_owned(), scheme: Some(scheme), token_ids })
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Settings {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Settings".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Shape::json_schema(generator)
    }
}
