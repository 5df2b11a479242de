//! Cohere's chat, as vLLM serves it.

use super::definition::{Content, Dialect, Meaning, PLAIN};
use super::facts::Facts;
use super::node::{self, Node};
use crate::Api;
use crate::json::ELEMENT;

pub(super) static DIALECTS: &[Dialect] = &[Dialect {
    api: Api::Chat,
    paths: &["/cohere/v2/chat", "/v2/chat"],
    in_event: in_response,
    in_body: in_response,
    meaning,
    counts_reasoning: true,
    ..PLAIN
}];

/// An event has in its `delta` what a whole reply has at its top.
fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root, b"type") => Node::Label,
        (Node::Root, b"delta") => Node::Envelope,
        (Node::Root | Node::Envelope, b"finish_reason") => Node::FinishReason,
        (Node::Root | Node::Envelope, b"message") => Node::Output,
        (Node::Output, b"content") | (Node::Delta, ELEMENT) => Node::Delta,
        (Node::Delta, b"thinking") | (Node::Output, b"tool_plan") => Node::Thought,
        (Node::Delta, b"text") => Node::Answer,
        (Node::Output, b"tool_calls") => Node::ToolCall,
        _ => return node::common(parent, key),
    })
}

fn meaning(facts: &Facts) -> Meaning {
    let terminal = facts.label == b"message-end";
    let content = Content::of(!terminal && !facts.label.is_empty(), terminal && facts.object(Node::Usage).is_some());
    Meaning { content, terminal, failed: facts.is_error() }
}
