//! The engines, one row each. Other code reads a row's columns, and never asks which engine it is.

use crate::Engine;

/// What one kind of engine can be asked for, and how it differs from OpenAI's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// The value of the setting `engine` that stands for this row.
    pub(crate) setting: Engine,
    /// What its list of models gives as `owned_by`.
    pub(crate) owned_by: Option<&'static str>,
    /// The row holds only up to this major and minor version. A later row has the newer ones.
    pub(crate) last_version: Option<(u32, u32)>,
    /// The fields that we may add to a request, besides `stream_options.include_usage`.
    pub(crate) extensions: &'static [Extension],
    /// Of a repeated JSON key it takes the last value, so a member that has been forwarded can still be overridden.
    pub(crate) takes_repeated_keys: bool,
    /// `stream_options` asks for usage even without `include_usage`.
    pub(crate) options_imply_usage: bool,
    /// A stream's final usage always has a chunk of its own, and is never on the finish chunk.
    pub(crate) always_sends_usage_chunk: bool,
    /// The usage on a token chunk covers only that chunk's choice.
    pub(crate) running_usage_is_per_choice: bool,
    /// It sends one final usage for each choice, and none for the whole request.
    pub(crate) final_usage_is_per_choice: bool,
    /// It sends no chunk for a step without text, even if the client asked for that step's logprobs.
    pub(crate) skips_logprobs_without_text: bool,
    /// Every reply has the engine's own times.
    pub(crate) reports_times: bool,
}

/// A request field beyond OpenAI's API that gets us better figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extension {
    /// `return_token_ids`: the ids of the prompt and the output, on chat and text completions.
    ReturnTokenIds,
    /// `enable_response_messages`: the same on Responses.
    ResponseMessages,
    /// `stream_include_usage`: the usage of a streamed transcription or translation.
    AudioUsage,
}

/// Any OpenAI-compatible server.
pub(crate) const GENERIC: Capabilities = Capabilities {
    setting: Engine::Generic,
    owned_by: None,
    last_version: None,
    extensions: &[],
    takes_repeated_keys: false,
    options_imply_usage: false,
    always_sends_usage_chunk: false,
    running_usage_is_per_choice: false,
    final_usage_is_per_choice: false,
    skips_logprobs_without_text: false,
    reports_times: false,
};

pub(crate) const VLLM: Capabilities = Capabilities {
    setting: Engine::Vllm,
    owned_by: Some("vllm"),
    extensions: &[Extension::ReturnTokenIds, Extension::ResponseMessages, Extension::AudioUsage],
    takes_repeated_keys: true,
    always_sends_usage_chunk: true,
    running_usage_is_per_choice: true,
    ..GENERIC
};

pub(crate) const VLLM_0_16: Capabilities =
    Capabilities { last_version: Some((0, 16)), options_imply_usage: true, skips_logprobs_without_text: true, ..VLLM };

static ENGINES: &[Capabilities] = &[
    VLLM_0_16,
    VLLM,
    Capabilities { owned_by: Some("llamacpp"), final_usage_is_per_choice: true, reports_times: true, ..GENERIC },
];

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
            Engine::Generic => Self { setting, extensions: &[], ..found },
            _ if found.setting == setting => found,
            _ => ENGINES.iter().copied().rfind(|row| row.setting == setting).unwrap_or(GENERIC),
        }
    }

    pub(crate) fn accepts(&self, extension: Extension) -> bool {
        self.extensions.contains(&extension)
    }
}
