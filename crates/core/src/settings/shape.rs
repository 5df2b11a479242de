//! The settings as people write them. The doc comments here are the JSON Schema's descriptions.

use serde_json::Value;

use super::prices::ModelPrices;
use super::read::{self, Named, Result, Setting};
use crate::rules::markers::MAX_MARKER_IDS;
use crate::rules::timings::TimingsStyle;

/// Declares groups of settings in which every key is optional and an unknown key is an error.
macro_rules! groups {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[$doc:meta])* $field_vis:vis $field:ident: $kind:ty,)+
    })+) => {$(
        #[derive(Clone, Debug)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(default, deny_unknown_fields))]
        $(#[$meta])*
        $vis struct $name {
            $($(#[$doc])* $field_vis $field: $kind,)+
        }

        impl $name {
            pub(super) const KEYS: &[&str] = &[$(stringify!($field)),+];
        }

        impl Setting for $name {
            fn read(value: &Value, key: &str) -> Result<Self> {
                let (table, mut group) = (read::table(value, key)?, Self::default());
                read::check_keys(table, key, Self::KEYS)?;
                $(if let Some((value, key)) = read::member(table, key, stringify!($field)) {
                    group.$field = Setting::read(value, &key)?;
                })+
                Ok(group)
            }
        }
    )+};
}

/// The kind of server behind us, which decides what may be added to a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum Engine {
    /// Whatever discovery finds, and `generic` until then.
    #[default]
    Auto,
    /// vLLM, which is asked for token ids.
    Vllm,
    /// Any OpenAI-compatible server. It is only asked for usage.
    Generic,
    /// SGLang, which is asked for token ids and running usage.
    Sglang,
    /// llama.cpp, which is asked for running counts.
    #[cfg_attr(feature = "schema", schemars(rename = "llama.cpp"))]
    LlamaCpp,
    /// Ollama.
    Ollama,
    /// NVIDIA Dynamo, which is asked for the output's token ids.
    Dynamo,
    /// TensorRT-LLM.
    #[cfg_attr(feature = "schema", schemars(rename = "tensorrt-llm"))]
    TensorRtLlm,
}

groups! {
    /// toktally's settings.
    #[derive(Default)]
    pub(super) struct Shape {
        pub(super) engine: Engine,
        pub(super) reasoning: ReasoningShape,
        /// `engine` and `reasoning` for single models, by name. Once this is set, an unlisted model inherits no marker ids.
        pub(super) models: Named<ModelShape>,
        pub(super) usage: UsageShape,
        pub(super) timings: TimingsShape,
        pub(super) tenant: TenantShape,
        pub(super) user: UserShape,
        pub(super) session: SessionShape,
        /// Further names to record, each with its sources, as in `department = ["header:x-department"]`.
        pub(super) tags: Named<Texts>,
        /// What records give as `instance`. The sidecar's default is its host name and the engine's port.
        pub(super) instance: Option<String>,
        /// Add fields to requests, such as `stream_options`, to get exact counts. On by default.
        pub(super) add_fields: Option<bool>,
        pub(super) unknown_routes: UnknownRoutesShape,
        /// Paths under which the APIs are served too, such as `/llm`.
        pub(super) path_prefixes: Vec<String>,
        pub(super) responses: ResponsesShape,
        pub(super) cache: CacheShape,
        /// Refuse requests that cannot be counted, instead of passing them on.
        pub(super) strict: bool,
        pub(super) limits: Limits,
        /// Each model's price, or its list of dated prices. The name `*` is for every other model.
        pub(super) prices: Named<ModelPrices>,
        /// The currency of the prices, such as `EUR`. It is only a label.
        pub(super) currency: Option<String>,
        /// The IANA zone of days, months and dates without an offset, such as `Europe/Berlin`. The default is UTC.
        pub(super) time_zone: Option<String>,
    }

    /// What differs for one model.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "Model"))]
    pub(super) struct ModelShape {
        pub(super) engine: Option<Engine>,
        pub(super) reasoning: Option<ReasoningShape>,
    }

    /// How reasoning tokens are counted.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "Reasoning"))]
    pub(super) struct ReasoningShape {
        /// `auto` (the default), `none`, or the name of one of vLLM's reasoning parsers.
        pub(super) parser: Option<String>,
        /// The id, or the list of ids, of each marker. They win over what discovery finds.
        pub(super) token_ids: Named<TokenIds>,
        pub(super) markers: Option<MarkersShape>,
    }

    /// Markers of your own, in place of the parser's.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "Markers"))]
    pub(super) struct MarkersShape {
        /// The text that opens a thought.
        pub(super) start: Option<String>,
        /// The text that closes a thought.
        pub(super) end: String,
        /// The text that opens a tool call, which closes a thought too.
        pub(super) tool_call: Option<String>,
        /// Whether the output starts inside a thought when the prompt does not say.
        pub(super) starts_open: bool,
        /// Whether a closed thought can be opened again.
        pub(super) reopens: bool,
    }

    /// What is added to `usage`.
    #[cfg_attr(feature = "schema", schemars(rename = "Usage"))]
    pub(super) struct UsageShape {
        /// Add `cached_tokens` where the engine reports the count elsewhere. On by default.
        pub(super) prompt_tokens_details: bool,
        /// Add `cost`, by `prices`. Off by default.
        pub(super) cost: bool,
    }

    /// The `timings` that responses get.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "Timings"))]
    pub(super) struct TimingsShape {
        pub(super) style: TimingsStyle,
    }

    /// Whose request it is.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "Tenant"))]
    pub(super) struct TenantShape {
        /// The request header that names the tenant. Without it, the tenant is a fingerprint of the API key.
        pub(super) header: Option<String>,
        /// Names to record in place of fingerprints or header values.
        pub(super) names: Named<String>,
        /// Where to look after `header`, in place of the API key: `header:NAME` or `body:KEY.KEY`, the first that is there.
        pub(super) from: Option<Texts>,
    }

    /// The person behind a request.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "User"))]
    pub(super) struct UserShape {
        /// Where to look: `header:NAME` or `body:KEY.KEY`, the first that is there. An empty list records none.
        /// The default knows Open WebUI, LiteLLM, oauth2-proxy, Claude Code and OpenAI's API.
        pub(super) from: Option<Texts>,
        /// Record a keyed pseudonym in place of the name.
        pub(super) hash: bool,
        /// The secret key of the pseudonyms. Without it the sidecar makes one, and keeps it beside the ledger.
        pub(super) hash_key: Option<String>,
    }

    /// The conversation that a request belongs to.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "Session"))]
    pub(super) struct SessionShape {
        /// As `user.from`. The default knows Claude Code, Codex, OpenCode, Open WebUI and `prompt_cache_key`.
        pub(super) from: Option<Texts>,
    }

    /// POSTs to routes that toktally does not know. They get a record only if their reply has a usage.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "UnknownRoutes"))]
    pub(super) struct UnknownRoutesShape {
        /// Answer POSTs to unknown routes with a 403.
        pub(super) refuse: bool,
        /// Paths that pass all the same. One that ends in `*` stands for all that start like it.
        pub(super) allow: Texts,
    }

    /// The Responses API.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "Responses"))]
    pub(super) struct ResponsesShape {
        /// The engine stores responses unless told not to, as vLLM does under `VLLM_ENABLE_RESPONSES_API_STORE`.
        /// Discovery finds this out by itself.
        pub(super) stored: bool,
    }

    /// The model of the engine's prefix cache.
    #[derive(Default)]
    #[cfg_attr(feature = "schema", schemars(rename = "Cache"))]
    pub(super) struct CacheShape {
        /// The most memory that the sidecar's cache model takes. 64 MiB by default, and 0 turns the model off.
        pub(super) index_bytes: Option<usize>,
        /// Record `prefix`: keyed hashes of the prompt, from which a fleet's cache can be analysed.
        pub(super) trace: bool,
        /// The secret key of `cache.trace`, the same on every host. Only the sidecar can make its own, anew at each start.
        pub(super) key: Option<String>,
    }

    /// Past a limit the traffic flows on and the record says why.
    #[derive(Copy)]
    pub(crate) struct Limits {
        /// The most bytes held for one request: one event, or the end of a body. 16 MiB by default.
        pub(crate) held_bytes_per_request: usize,
        /// The most bytes held for all requests together. 256 MiB by default.
        pub(crate) held_bytes_total: usize,
        /// The most choices of one response whose reasoning is counted. 4096 by default.
        pub(crate) choices: usize,
        /// The most values of one metric label. 100 by default.
        pub(crate) label_values: usize,
    }
}

impl Default for UsageShape {
    fn default() -> Self {
        Self { prompt_tokens_details: true, cost: false }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { held_bytes_per_request: 16 << 20, held_bytes_total: 256 << 20, choices: 4096, label_values: 100 }
    }
}

impl Engine {
    const WORDS: [(&str, Self); 8] = [
        ("auto", Self::Auto),
        ("vllm", Self::Vllm),
        ("generic", Self::Generic),
        ("sglang", Self::Sglang),
        ("llama.cpp", Self::LlamaCpp),
        ("ollama", Self::Ollama),
        ("dynamo", Self::Dynamo),
        ("tensorrt-llm", Self::TensorRtLlm),
    ];

    /// Its word in the settings.
    pub fn as_str(self) -> &'static str {
        Self::WORDS.iter().find(|(_, engine)| *engine == self).map_or("auto", |(word, _)| word)
    }
}

impl Setting for Engine {
    fn read(value: &Value, key: &str) -> Result<Self> {
        read::word(value, key, &Self::WORDS)
    }
}

impl Setting for TimingsStyle {
    fn read(value: &Value, key: &str) -> Result<Self> {
        read::word(value, key, &[("totals", Self::Totals), ("llama.cpp", Self::LlamaCpp), ("off", Self::Off)])
    }
}

/// A list of texts. A single text stands for a list of one.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(transparent))]
pub(super) struct Texts(pub(super) Vec<String>);

impl Setting for Texts {
    fn read(value: &Value, key: &str) -> Result<Self> {
        value.as_str().map_or_else(|| Vec::read(value, key), |text| Ok(vec![text.to_owned()])).map(Self)
    }
}

/// One token id, or several in order.
#[derive(Clone, Debug)]
pub(super) struct TokenIds(pub(super) Vec<u32>);

impl Setting for TokenIds {
    fn read(value: &Value, key: &str) -> Result<Self> {
        let given = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let id = |id: &Value| id.as_f64().filter(|id| f64::from(*id as u32) == *id).map(|id| id as u32);
        let ids: Vec<u32> = given.iter().filter_map(id).collect();
        if ids.len() < given.len() || !(1..=MAX_MARKER_IDS).contains(&ids.len()) {
            return Err(read::expected(&format!("a token id, or a list of 1 to {MAX_MARKER_IDS} of them"), value, key));
        }
        Ok(Self(ids))
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for TokenIds {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "TokenIds".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let id = serde_json::json!({"type": "integer", "minimum": 0, "maximum": u32::MAX});
        schemars::json_schema!({"anyOf": [id, {"type": "array", "items": id, "minItems": 1, "maxItems": MAX_MARKER_IDS}]})
    }
}
