//! The engines, one row each. Other code reads a row's columns instead of asking which engine it is.

use crate::Engine;
use crate::engine_routes::{self as routes, TokenizeRoute, VersionRoute};

/// What one kind of engine can be asked for, and how it differs from OpenAI's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// What people call it.
    pub(crate) name: &'static str,
    /// The value of the setting `engine` that stands for this row.
    pub(crate) setting: Engine,
    /// What its list of models gives as `owned_by`.
    pub(crate) owned_by: Option<&'static str>,
    pub(crate) version_route: Option<VersionRoute>,
    pub(crate) tokenize_route: Option<TokenizeRoute>,
    /// The row holds only up to this major and minor version. A later row has the newer ones.
    pub(crate) last_version: Option<(u32, u32)>,
    /// The fields that we may add to a request, besides `stream_options.include_usage`.
    pub(crate) extensions: &'static [Extension],
    /// It passes over a field that it does not know, so its 400 is never about one of ours.
    pub(crate) ignores_unknown_fields: bool,
    /// It answers with its one model, whatever name a request gives.
    pub(crate) answers_to_any_name: bool,
    /// What it appends to a model's name that has no tag.
    pub(crate) default_tag: Option<&'static str>,
    /// The request header that makes a stream go on after its client has left.
    pub(crate) resume_header: Option<&'static str>,
    /// Of a repeated JSON key it takes the last value, so a member that has been forwarded can still be overridden.
    pub(crate) takes_repeated_keys: bool,
    /// `stream_options` asks for usage even without `include_usage`.
    pub(crate) options_imply_usage: bool,
    /// `stream_options` may ask for running usage even without `continuous_usage_stats`.
    pub(crate) options_imply_running_usage: bool,
    /// `continuous_usage_stats` works without `include_usage`.
    pub(crate) running_usage_stands_alone: bool,
    /// A stream's final usage always has a chunk of its own, and is never on the finish chunk.
    pub(crate) always_sends_usage_chunk: bool,
    /// The usage on a token chunk covers only that chunk's choice.
    pub(crate) running_usage_is_per_choice: bool,
    /// It sends one final usage for each choice, and none for the whole request.
    pub(crate) final_usage_is_per_choice: bool,
    /// It sends no chunk for a step without text, even if the client asked for that step's logprobs.
    pub(crate) skips_logprobs_without_text: bool,
    /// It leaves the cached count out when that is 0, so a reply without one says nothing about the next.
    pub(crate) omits_cache_misses: bool,
    /// Every reply has the engine's own times.
    pub(crate) reports_times: bool,
}

/// A request field beyond OpenAI's API that gets us better figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extension {
    /// `return_token_ids`: the ids of the prompt and the output, on a whole chat reply.
    ReturnTokenIds,
    /// The same on streams of chat and text completions.
    StreamedTokenIds,
    /// `return_input_ids_in_sglext` and `return_output_ids_in_sglext`: the ids of a chat stream, at its end.
    SglextIds,
    /// `nvext.extra_fields`: the output's ids, if there is one choice.
    NvextIds,
    /// `stream_options.continuous_usage_stats`, for an engine that has no ids to send with each token.
    RunningUsage,
    /// `timings_per_token`, which has the running counts in it.
    RunningTimings,
    /// `enable_response_messages`: the ids of the prompt and the output, on Responses.
    ResponseMessages,
    /// `stream_include_usage`: the usage of a streamed transcription or translation.
    AudioUsage,
}

/// Any OpenAI-compatible server.
pub(crate) const GENERIC: Capabilities = Capabilities {
    name: "an OpenAI-compatible server of no known kind",
    setting: Engine::Generic,
    owned_by: None,
    version_route: Some(routes::VLLM_VERSION),
    tokenize_route: None,
    last_version: None,
    extensions: &[],
    ignores_unknown_fields: false,
    answers_to_any_name: false,
    default_tag: None,
    resume_header: None,
    takes_repeated_keys: false,
    options_imply_usage: false,
    options_imply_running_usage: false,
    running_usage_stands_alone: false,
    always_sends_usage_chunk: false,
    running_usage_is_per_choice: false,
    final_usage_is_per_choice: false,
    skips_logprobs_without_text: false,
    omits_cache_misses: false,
    reports_times: false,
};

const VLLM: Capabilities = Capabilities {
    name: "vLLM",
    setting: Engine::Vllm,
    owned_by: Some("vllm"),
    tokenize_route: Some(routes::VLLM_TOKENIZE),
    extensions: &[
        Extension::ReturnTokenIds,
        Extension::StreamedTokenIds,
        Extension::ResponseMessages,
        Extension::AudioUsage,
    ],
    ignores_unknown_fields: true,
    takes_repeated_keys: true,
    always_sends_usage_chunk: true,
    running_usage_is_per_choice: true,
    ..GENERIC
};

pub(crate) const VLLM_0_16: Capabilities = Capabilities {
    last_version: Some((0, 16)),
    options_imply_usage: true,
    skips_logprobs_without_text: true,
    omits_cache_misses: true,
    ..VLLM
};

/// vLLM's front end in Rust. It has only chat and text completions.
const VLLM_RUST: Capabilities = Capabilities {
    name: "the Rust front end of vLLM",
    owned_by: Some("vllm-frontend-rs"),
    extensions: &[Extension::ReturnTokenIds, Extension::StreamedTokenIds],
    ignores_unknown_fields: false,
    takes_repeated_keys: false,
    ..VLLM
};

const SGLANG: Capabilities = Capabilities {
    name: "SGLang",
    setting: Engine::Sglang,
    owned_by: Some("sglang"),
    version_route: Some(routes::SGLANG_VERSION),
    tokenize_route: Some(routes::SGLANG_TOKENIZE),
    extensions: &[Extension::ReturnTokenIds, Extension::SglextIds, Extension::RunningUsage],
    answers_to_any_name: true,
    running_usage_stands_alone: true,
    omits_cache_misses: true,
    ..VLLM
};

const LLAMA_CPP: Capabilities = Capabilities {
    name: "llama.cpp",
    setting: Engine::LlamaCpp,
    owned_by: Some("llamacpp"),
    version_route: Some(routes::LLAMA_CPP_VERSION),
    tokenize_route: Some(routes::LLAMA_CPP_TOKENIZE),
    extensions: &[Extension::RunningTimings],
    ignores_unknown_fields: true,
    answers_to_any_name: true,
    resume_header: Some("x-conversation-id"),
    running_usage_is_per_choice: true,
    final_usage_is_per_choice: true,
    reports_times: true,
    ..GENERIC
};

/// Its `owned_by` is each model's namespace, so it is known by its models' tags and its version route.
const OLLAMA: Capabilities = Capabilities {
    name: "Ollama",
    setting: Engine::Ollama,
    version_route: Some(routes::OLLAMA_VERSION),
    ignores_unknown_fields: true,
    default_tag: Some(":latest"),
    ..GENERIC
};

/// It has no route that tokenises yet. The one that is proposed for it follows vLLM's.
const DYNAMO: Capabilities = Capabilities {
    name: "NVIDIA Dynamo",
    setting: Engine::Dynamo,
    owned_by: Some("nvidia"),
    version_route: None,
    tokenize_route: Some(routes::VLLM_TOKENIZE),
    extensions: &[Extension::NvextIds],
    ..GENERIC
};

const TENSORRT_LLM: Capabilities = Capabilities {
    name: "TensorRT-LLM",
    setting: Engine::TensorRtLlm,
    owned_by: Some("tensorrt_llm"),
    tokenize_route: Some(routes::TENSORRT_LLM_TOKENIZE),
    answers_to_any_name: true,
    options_imply_usage: true,
    options_imply_running_usage: true,
    running_usage_is_per_choice: true,
    ..GENERIC
};

/// Of several rows with one `setting`, the last is the one that the setting stands for.
pub(crate) static ENGINES: &[Capabilities] =
    &[VLLM_0_16, VLLM_RUST, VLLM, SGLANG, LLAMA_CPP, OLLAMA, DYNAMO, TENSORRT_LLM];

impl Default for Capabilities {
    fn default() -> Self {
        GENERIC
    }
}

impl Capabilities {
    /// The row of the engine whose models are `owned_by` this name. Without a version it is taken to be the newest.
    pub(crate) fn recognise(owned_by: &str, version: Option<(u32, u32)>) -> Self {
        let covers = |row: &Self| row.last_version.is_none_or(|last| version.is_some_and(|version| version <= last));
        ENGINES.iter().copied().find(|row| row.owned_by == Some(owned_by) && covers(row)).unwrap_or(GENERIC)
    }

    /// The row to work by, given the setting `engine` and the row that discovery found.
    pub(crate) fn choose(setting: Engine, found: Self) -> Self {
        match setting {
            Engine::Auto => found,
            // `generic` forbids our fields. The engine still has its quirks.
            Engine::Generic => Self { setting, extensions: &[], tokenize_route: None, ..found },
            _ if found.setting == setting => found,
            _ => ENGINES.iter().copied().rfind(|row| row.setting == setting).unwrap_or(GENERIC),
        }
    }

    /// Whether it can be asked for token ids, which makes the markers' ids worth looking up.
    pub(crate) fn gives_ids(&self) -> bool {
        [Extension::ReturnTokenIds, Extension::NvextIds].into_iter().any(|extension| self.accepts(extension))
    }

    pub(crate) fn accepts(&self, extension: Extension) -> bool {
        self.extensions.contains(&extension)
    }
}
