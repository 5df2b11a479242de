//! The values of a response that matter to accounting.

use crate::json::ELEMENT;

/// Gives a value its role, from its parent's role and its key. `None` passes over the value and all that is inside it.
pub(crate) type Schema = fn(Node, &[u8]) -> Option<Node>;

/// The role of a value in a response. Each dialect maps its own keys to these, so readers need no API's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Node {
    Root,
    /// The response inside a lifecycle event.
    Envelope,
    Id,
    /// `type` or `object`.
    Label,
    Model,
    Fingerprint,
    Error,
    ErrorCode,
    /// The number of an event in its stream.
    Sequence,
    /// llama.cpp's report on a prompt that it is still reading.
    Progress,
    /// `prompt_text`, which vLLM sends only after 0.16.
    PromptText,

    Choices,
    /// A choice, or one part of an output.
    Choice,
    Index,
    Delta,
    Thought,
    /// `reasoning_content`, the older name.
    ThoughtAlias,
    Answer,
    ToolCall,
    FinishReason,
    StopReason,
    Logprobs,
    Output,
    OutputItem,

    OutputIds,
    PromptIds,
    TokenId,
    InputMessages,
    InputMessage,
    OutputMessages,
    OutputMessage,

    Usage,
    PromptTokens,
    CompletionTokens,
    TotalTokens,
    PromptDetails,
    CachedTokens,
    /// DeepSeek's `prompt_cache_hit_tokens`.
    CacheHits,
    /// Anthropic's cache counts, which its prompt count leaves out.
    CacheRead,
    CacheWritten,
    /// Cohere's `image_tokens`, which its prompt count leaves out.
    ImageTokens,
    CompletionDetails,
    ReasoningTokens,
    /// SGLang's `usage.reasoning_tokens`.
    FlatReasoningTokens,
    Seconds,

    Timings,
    PromptN,
    PredictedN,
    CacheN,
    PromptMs,
    PredictedMs,
    Metrics,
    QueueTime,
    FirstTokenTime,
    GenerationTime,
    Speculation,
    Drafted,
    DraftsAccepted,
}

/// The values that every generating API has in the same place.
pub(super) fn common(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root | Node::Envelope, b"usage") => Node::Usage,
        (Node::Root | Node::Envelope, b"model") => Node::Model,
        (Node::Root | Node::Envelope, b"metrics") => Node::Metrics,
        (Node::Root, b"timings") => Node::Timings,
        (Node::Root, b"error") => Node::Error,
        (Node::Error, b"code") => Node::ErrorCode,
        (Node::Usage, b"prompt_tokens" | b"input_tokens") => Node::PromptTokens,
        (Node::Usage, b"completion_tokens" | b"output_tokens") => Node::CompletionTokens,
        (Node::Usage, b"total_tokens") => Node::TotalTokens,
        (Node::Timings, b"prompt_n") => Node::PromptN,
        (Node::Timings, b"predicted_n") => Node::PredictedN,
        (Node::Timings, b"cache_n") => Node::CacheN,
        (Node::Timings, b"prompt_ms") => Node::PromptMs,
        (Node::Timings, b"predicted_ms") => Node::PredictedMs,
        (Node::Metrics, b"queue_time_ms") => Node::QueueTime,
        (Node::Metrics, b"time_to_first_token_ms") => Node::FirstTokenTime,
        (Node::Metrics, b"generation_time_ms") => Node::GenerationTime,
        (Node::Metrics, b"speculative_decoding") => Node::Speculation,
        (Node::Speculation, b"num_draft_tokens") => Node::Drafted,
        (Node::Speculation, b"num_accepted_draft_tokens") => Node::DraftsAccepted,
        (Node::OutputIds | Node::PromptIds, ELEMENT) => Node::TokenId,
        _ => return None,
    })
}

/// A set of nodes, one bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodeSet(u128);

impl NodeSet {
    pub(crate) fn insert(&mut self, node: Node) {
        self.0 |= 1 << node as u32;
    }

    pub(crate) fn contains(self, node: Node) -> bool {
        self.0 & 1 << node as u32 != 0
    }
}
