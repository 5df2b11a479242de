//! The routes on which an engine tells about itself. The rows of `engine.rs` name them.

/// A GET whose JSON answer has the engine's version under `key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct VersionRoute {
    pub(crate) path: &'static str,
    pub(crate) key: &'static str,
}

/// A POST of JSON whose answer has a text's ids under `tokens`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TokenizeRoute {
    pub(crate) path: &'static str,
    pub(crate) takes_model: bool,
    pub(crate) text_key: &'static str,
    /// The members that follow the text, each after a comma. They keep special tokens from being added.
    pub(crate) options: &'static str,
}

pub(crate) const VLLM_VERSION: VersionRoute = VersionRoute { path: "/version", key: "version" };
pub(crate) const SGLANG_VERSION: VersionRoute = VersionRoute { path: "/server_info", key: "version" };
pub(crate) const LLAMA_CPP_VERSION: VersionRoute = VersionRoute { path: "/props", key: "build_info" };
pub(crate) const OLLAMA_VERSION: VersionRoute = VersionRoute { path: "/api/version", key: "version" };

pub(crate) const VLLM_TOKENIZE: TokenizeRoute = TokenizeRoute {
    path: "/tokenize",
    takes_model: true,
    text_key: "prompt",
    options: r#","add_special_tokens":false,"return_token_strs":true"#,
};
pub(crate) const SGLANG_TOKENIZE: TokenizeRoute =
    TokenizeRoute { options: r#","add_special_tokens":false"#, ..VLLM_TOKENIZE };
pub(crate) const LLAMA_CPP_TOKENIZE: TokenizeRoute =
    TokenizeRoute { text_key: "content", options: r#","add_special":false"#, ..VLLM_TOKENIZE };
/// It has no option, so a model whose tokenizer adds a BOS token counts one too many.
pub(crate) const TENSORRT_LLM_TOKENIZE: TokenizeRoute =
    TokenizeRoute { path: "/_internal/tokenize", takes_model: false, text_key: "prompt", options: "" };
