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
    /// llama.cpp's report on a prompt that it is still reading.
    Progress,
    /// `prompt_text`, which vLLM sends only after 0.16.
    PromptText,

    /// A top-level member that we do not know. It is looked into only for a usage.
    Vendor,
    /// A member that an engine has for its extensions, in which it sends the ids that we ask for.
    IdCarrier,
    /// Anything else in an `IdCarrier`.
    Unrelated,
    /// One reply of a list of them.
    Item,

    Choices,
    Choice,
    /// One part of the only output.
    Part,
    Parts,
    Index,
    Delta,
    Thought,
    /// `reasoning_content`, the older name.
    ThoughtAlias,
    Answer,
    ToolCall,
    /// Shows that a tool was called, in an API that has no finish reason for that.
    CallId,
    Caller,
    /// Shows that a tool was called by a program that the model wrote earlier, and not by the model.
    CallingProgram,
    /// Ends its choice, and says why.
    FinishReason,
    /// Says why the output ended, but may also say that it has not.
    Status,
    /// Ends its choice if it is true.
    Done,
    /// An object around a `FinishReason` or a `Status`.
    Ending,
    StopReason,
    Logprobs,
    Output,
    OutputItem,

    OutputIds,
    /// The `OutputIds` of each choice, in order.
    OutputIdLists,
    PromptIds,
    TokenId,
    InputMessages,
    InputMessage,
    OutputMessages,
    OutputMessage,

    // The nodes from here on are the engine's figures: see `is_figure`.
    Usage,
    /// A usage in a `Choice` or a `Vendor`. It is read if the document has no `Usage`, and is never edited.
    ChoiceUsage,
    VendorUsage,
    /// An object in a usage that has the counts in it.
    Units,
    PromptDetails,
    CompletionDetails,
    /// A list of `Summand`s.
    Summands,
    /// The usage of one part of the work, whose counts add up with those of the other parts.
    Summand,
    Timings,
    Metrics,
    Speculation,

    // The nodes from here on are numbers: see `is_number`.
    PromptTokens,
    CompletionTokens,
    TotalTokens,
    CachedTokens,
    /// A cached count under any other name.
    CacheHits,
    /// Anthropic's cache counts, which its prompt count leaves out.
    CacheRead,
    CacheWritten,
    /// Cohere's `image_tokens`, which its prompt count leaves out.
    ImageTokens,
    ReasoningTokens,
    /// SGLang's `usage.reasoning_tokens`.
    FlatReasoningTokens,
    Cost,
    Seconds,
    PromptN,
    PredictedN,
    CacheN,
    PromptMs,
    PredictedMs,
    PromptNs,
    PredictedNs,
    QueueTime,
    FirstTokenTime,
    GenerationTime,
    Drafted,
    DraftsAccepted,

    // The nodes from here on add up within a document: see `is_summed`.
    SummedPrompt,
    SummedCompletion,
    SummedCached,
    SummedCacheRead,
    SummedCacheWritten,
    SummedReasoning,
}

impl Node {
    pub(crate) const COUNT: usize = Self::SummedReasoning as usize + 1;

    /// Whether it is a count or a time, or holds such.
    pub(crate) fn is_figure(self) -> bool {
        self as u8 >= Self::Usage as u8
    }

    /// Whether a string in this place is read as the number that it spells.
    pub(crate) fn is_number(self) -> bool {
        self as u8 >= Self::PromptTokens as u8
    }

    /// Whether a repeat of this node adds to its value, where for other nodes it replaces it.
    pub(crate) fn is_summed(self) -> bool {
        self as u8 >= Self::SummedPrompt as u8
    }
}

/// The values that the APIs have in the same place.
pub(super) fn common(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root | Node::Envelope, b"usage") => Node::Usage,
        (Node::Root | Node::Envelope, b"id") => Node::Id,
        (Node::Root | Node::Envelope, b"model") => Node::Model,
        (Node::Root | Node::Envelope, b"metrics") => Node::Metrics,
        (Node::Root, b"timings") => Node::Timings,
        (Node::Root, b"error") => Node::Error,
        (Node::Error, b"code") => Node::ErrorCode,
        (Node::Usage | Node::ChoiceUsage | Node::VendorUsage | Node::Units, _) => return in_usage(key),
        (Node::PromptDetails, _) if is_cached_count(key) => Node::CachedTokens,
        (Node::CompletionDetails, b"reasoning_tokens" | b"thinking_tokens") => Node::ReasoningTokens,
        (Node::Summands, ELEMENT) => Node::Summand,
        (Node::Summand, _) => return summed(in_usage(key)?),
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
        (Node::OutputIdLists, ELEMENT) => Node::OutputIds,
        (Node::OutputIds | Node::PromptIds, ELEMENT) => Node::TokenId,
        _ => return None,
    })
}

/// Servers and gateways mix the APIs' names for the counts, so every name is read in every API.
fn in_usage(key: &[u8]) -> Option<Node> {
    Some(match key {
        b"prompt_tokens" | b"input_tokens" => Node::PromptTokens,
        b"completion_tokens" | b"output_tokens" => Node::CompletionTokens,
        b"total_tokens" => Node::TotalTokens,
        b"prompt_tokens_details" | b"prompt_token_details" | b"input_tokens_details" | b"input_token_details" => {
            Node::PromptDetails
        }
        b"completion_tokens_details" | b"output_tokens_details" | b"output_token_details" => Node::CompletionDetails,
        b"cache_read_input_tokens" => Node::CacheRead,
        b"cache_creation_input_tokens" => Node::CacheWritten,
        b"reasoning_tokens" => Node::FlatReasoningTokens,
        b"cost" => Node::Cost,
        b"billed_units" | b"tokens" => Node::Units,
        // Anthropic's, when it compacts the conversation before it answers.
        b"iterations" => Node::Summands,
        _ if is_cached_count(key) => Node::CacheHits,
        _ => return None,
    })
}

fn is_cached_count(key: &[u8]) -> bool {
    matches!(
        key,
        b"cached_tokens"
            | b"num_cached_tokens"
            | b"cached_prompt_tokens"
            | b"prompt_cached_tokens"
            | b"cached_input_tokens"
            | b"input_cached_tokens"
            | b"cache_read_tokens"
            | b"cache_hit_tokens"
            | b"prompt_cache_hit_tokens"
            | b"cached_content_token_count"
            | b"cachedContentTokenCount"
    )
}

fn summed(count: Node) -> Option<Node> {
    Some(match count {
        Node::PromptTokens => Node::SummedPrompt,
        Node::CompletionTokens => Node::SummedCompletion,
        Node::CacheHits => Node::SummedCached,
        Node::CacheRead => Node::SummedCacheRead,
        Node::CacheWritten => Node::SummedCacheWritten,
        Node::FlatReasoningTokens => Node::SummedReasoning,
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
