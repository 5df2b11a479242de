//! What `doctor` and the dashboard say about each engine.

use toktally_core::Engine;

pub(crate) struct Advice {
    /// What toktally gets from this engine.
    pub(crate) summary: &'static str,
    /// How to make it report cached tokens, or its own times, if it can.
    pub(crate) cache: Option<&'static str>,
    pub(crate) times: Option<&'static str>,
    /// What to do when ids did not count a thought. `None` if the engine has no ids to give.
    pub(crate) ids: Option<&'static str>,
    /// Whether its requests take `chat_template_kwargs`.
    pub(super) has_thinking_switch: bool,
}

pub(super) const NAME_THE_PARSER: &str =
    "give toktally --reasoning-parser with the name that vLLM has, or set reasoning.markers";

/// The first minor version of vLLM 0 that is known to have `--enable-per-request-metrics`.
const PER_REQUEST_METRICS_SINCE: u32 = 27;

const GENERIC: Advice = Advice {
    summary: "It is asked only for usage. If it is an engine that toktally knows, name it with --engine.",
    cache: None,
    times: None,
    ids: None,
    has_thinking_switch: false,
};

pub(crate) fn about(engine: Engine, version: Option<&str>) -> Advice {
    let minor = version.and_then(|version| version.strip_prefix("0.")?.split('.').next()?.parse::<u32>().ok());
    match engine {
        Engine::Vllm => Advice {
            summary: "It is asked for usage and token ids, and its /tokenize gives the markers' ids.",
            cache: Some("start vLLM with --enable-prompt-tokens-details"),
            times: Some(match minor {
                Some(..PER_REQUEST_METRICS_SINCE) => {
                    "upgrade vLLM to 0.27.1 or later, for --enable-per-request-metrics"
                }
                _ => "start vLLM with --enable-per-request-metrics",
            }),
            ids: Some(NAME_THE_PARSER),
            has_thinking_switch: true,
        },
        Engine::Sglang => Advice {
            summary: "It is asked for running usage and token ids, and its /tokenize gives the markers' ids.",
            cache: Some("start SGLang with --enable-cache-report"),
            ids: Some("use SGLang 0.5.20 or later, which gives token ids, and name the model's --reasoning-parser"),
            has_thinking_switch: true,
            ..GENERIC
        },
        Engine::LlamaCpp => Advice {
            summary: "It is asked for running counts, and keeps its own timings. It gives no token ids.",
            has_thinking_switch: true,
            ..GENERIC
        },
        Engine::Ollama => Advice {
            summary: "It is asked only for usage. It gives no token ids, and has no route that tokenises.",
            times: Some("have clients use /api/chat, whose replies have Ollama's own durations"),
            ..GENERIC
        },
        Engine::Dynamo => Advice {
            summary: "It is asked for usage and the output's token ids. Without /tokenize, the markers' ids must be given.",
            ids: Some(
                "give toktally serve --tokenizer or set reasoning.token_ids, and leave DYN_ENABLE_FRONTEND_NVEXT on",
            ),
            ..GENERIC
        },
        Engine::TensorRtLlm => Advice {
            summary: "It is asked only for usage, in a way that keeps its defaults. It gives no token ids beside the text.",
            has_thinking_switch: true,
            ..GENERIC
        },
        _ => GENERIC,
    }
}
