//! Routes whose replies we know only to have a usage. Nothing is added to them or rewritten.

use super::chat;
use super::definition::{Content, Dialect, Meaning, PLAIN};
use super::facts::Facts;
use super::node::Node;
use crate::Api;

pub(super) static DIALECTS: &[Dialect] = &[
    // vLLM's and SGLang's answers to structured questions.
    Dialect { paths: &["/v1/decisions", "/v1/systemone"], ..UNKNOWN },
    Dialect { api: Api::Score, paths: &["/generative_scoring"], counts_reasoning: false, ..UNKNOWN },
];

/// Any POST to a route that is not in a dialect.
pub(crate) const UNKNOWN: Dialect = Dialect {
    api: Api::Other,
    in_event: in_response,
    in_body: in_response,
    meaning,
    counts_reasoning: true,
    has_text_replies: true,
    ..PLAIN
};

/// Looks for the usage wherever one of the known APIs has it.
fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    match (parent, key) {
        (Node::Root, b"response" | b"message" | b"delta") => Some(Node::Envelope),
        _ => chat::in_response(parent, key),
    }
}

/// We do not know how its stream ends, so any usage may be the final one.
fn meaning(facts: &Facts) -> Meaning {
    let has_usage = facts.object(Node::Usage).is_some();
    Meaning { content: Content::of(facts.choices > 0, has_usage), terminal: false, failed: facts.is_error() }
}
