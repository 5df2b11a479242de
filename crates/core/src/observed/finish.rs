//! Every API's words for why an output ended.

use crate::FinishReason;

/// `None` is a word that says that the output has not ended.
pub(super) fn finish_reason(word: &[u8]) -> Option<FinishReason> {
    Some(match word.to_ascii_lowercase().as_slice() {
        b"" | b"none" | b"null" | b"queued" | b"in_progress" => return None,
        b"stop" | b"end_turn" | b"stop_sequence" | b"eos" | b"eos_token" | b"word" | b"complete" | b"completed" => {
            FinishReason::Stop
        }
        b"length" | b"limit" | b"max_tokens" | b"max_output_tokens" | b"model_length" => FinishReason::Length,
        b"model_context_window_exceeded" => FinishReason::Length,
        b"tool_calls" | b"tool_call" | b"tool_use" | b"function_call" => FinishReason::ToolCalls,
        b"content_filter" | b"refusal" => FinishReason::ContentFilter,
        b"abort" | b"aborted" | b"error" | b"failed" | b"cancelled" | b"server_interrupted" => FinishReason::Abort,
        _ => FinishReason::Other,
    })
}

/// Of two choices' reasons, the one that left its answer less complete.
pub(super) fn least_complete(one: FinishReason, other: FinishReason) -> FinishReason {
    use FinishReason::{Abort, ContentFilter, Length, Other, ToolCalls};
    [Abort, ContentFilter, Length, Other, ToolCalls]
        .into_iter()
        .find(|reason| [one, other].contains(reason))
        .unwrap_or(one)
}
