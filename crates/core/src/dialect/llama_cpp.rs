//! llama.cpp's own text completions. Each event has the running counts of its choice, and no event ends the stream.

use super::definition::{Content, Dialect, Meaning, PLAIN};
use super::facts::Facts;
use super::fields::{self, Field};
use super::node::{self, Node};
use super::plan::Plan;
use crate::Api;
use crate::json::ELEMENT;

pub(super) static DIALECTS: &[Dialect] = &[Dialect {
    api: Api::Completions,
    paths: &["/completion", "/completions", "/infill"],
    in_request,
    plan: Plan::with_running_counts,
    in_event: in_response,
    in_body: in_response,
    meaning,
    ends_with_last_choice: true,
    ..PLAIN
}];

fn in_request(parent: Field, key: &[u8]) -> Option<Field> {
    match (parent, key) {
        (Field::Root, b"n" | b"n_cmpl") => Some(Field::Choices),
        (Field::Root, b"input_prefix" | b"input_suffix" | b"input_extra") => Some(Field::Text),
        _ => fields::common(parent, key),
    }
}

/// With several prompts or choices, a whole reply is a list of replies.
fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    Some(match (parent, key) {
        (Node::Root, ELEMENT) => Node::Item,
        (Node::Root, b"index") => Node::Index,
        (Node::Root, b"stop") => Node::Done,
        (Node::Root, b"prompt_progress") => Node::Progress,
        (Node::Root | Node::Item, b"content") => Node::Answer,
        (Node::Root | Node::Item, b"stop_type") => Node::Status,
        (Node::Root | Node::Item, b"tokens_evaluated") => Node::SummedPrompt,
        (Node::Root | Node::Item, b"tokens_predicted") => Node::SummedCompletion,
        (Node::Item, b"model") => Node::Model,
        (Node::Item, b"timings") => Node::Summand,
        (Node::Summand, b"cache_n") => Node::SummedCached,
        _ => return node::common(parent, key),
    })
}

fn meaning(facts: &Facts) -> Meaning {
    let is_generated = facts.has(Node::SummedCompletion) && !facts.has(Node::Progress);
    Meaning { content: Content::of(is_generated, false), terminal: false, failed: facts.is_error() }
}
