//! Anthropic's Messages API. Its usage is cumulative, and each event gives only the fields that it knows.

use super::definition::{Content, Dialect, Meaning, PLAIN, UsageShape};
use super::facts::Facts;
use super::node::{self, Node};
use crate::Api;
use crate::json::ELEMENT;

pub(super) static DIALECTS: &[Dialect] = &[Dialect {
    api: Api::Messages,
    paths: &["/v1/messages"],
    in_event: in_response,
    in_body: in_response,
    meaning,
    usage: UsageShape::CacheApart,
    counts_reasoning: true,
    is_edited: true,
    reasoning_keys: Some(("output_tokens_details", "thinking_tokens")),
    ..PLAIN
}];

fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root, b"type") => Node::Label,
        (Node::Root, b"message") => Node::Envelope,
        (Node::Root, b"delta" | b"content_block") | (Node::Output, ELEMENT) => Node::Delta,
        (Node::Root, b"content") => Node::Output,
        (Node::Delta, b"thinking") => Node::Thought,
        (Node::Delta, b"text" | b"partial_json") => Node::Answer,
        (Node::Root | Node::Delta, b"stop_reason") => Node::FinishReason,
        _ => return node::common(parent, key),
    })
}

fn meaning(facts: &Facts) -> Meaning {
    let label = facts.label.as_slice();
    // vLLM and llama.cpp send `message_start` with their first result, as they do a chat's role chunk.
    let is_generated = label == b"message_start" || label.starts_with(b"content_block_");
    Meaning {
        content: Content::of(is_generated, label == b"message_delta" && facts.object(Node::Usage).is_some()),
        terminal: label == b"message_stop" || facts.is_error(),
        failed: facts.is_error(),
    }
}
