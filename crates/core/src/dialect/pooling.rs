//! Embeddings, pooling, classification, scores and reranking: a prompt, and nothing generated.

use super::definition::{Dialect, PLAIN, UsageShape};
use super::fields::{self, Field};
use super::node::Node;
use super::plan::{Plan, Request};
use super::sglang;
use crate::Api;
use crate::skip::Skip;

pub(super) static DIALECTS: &[Dialect] = &[
    EMBEDDINGS,
    POOLING,
    Dialect { api: Api::Classify, paths: &["/classify", "/v1/classify"], takes_put: true, ..POOLING },
    Dialect { api: Api::Score, paths: &["/score", "/v1/score"], ..POOLING },
    Dialect {
        api: Api::Rerank,
        paths: &["/rerank", "/v1/rerank", "/v2/rerank", "/reranking", "/v1/reranking"],
        takes_put: true,
        ..POOLING
    },
    // SGLang's own route, and llama.cpp's, whose reply has no count.
    Dialect { paths: &["/encode"], takes_put: true, ..EMBEDDINGS },
    Dialect { paths: &["/embedding"], plan: |request| Plan::uncountable(request, Skip::NoUsage), ..EMBEDDINGS },
];

const EMBEDDINGS: Dialect =
    Dialect { api: Api::Embeddings, paths: &["/v1/embeddings", "/embeddings", "/v2/embed"], ..POOLING };

pub(super) const POOLING: Dialect = Dialect {
    api: Api::Pooling,
    paths: &["/pooling"],
    in_request,
    plan,
    in_event: in_response,
    in_body: in_response,
    usage: UsageShape::PromptOnly,
    ..PLAIN
};

pub(super) fn in_request(parent: Field, key: &[u8]) -> Option<Field> {
    match (parent, key) {
        (Field::Root, b"encoding_format") => Some(Field::Format),
        (Field::Root, b"content" | b"input_ids") => Some(Field::Prompt),
        _ => fields::common(parent, key),
    }
}

fn plan(request: &Request<'_>) -> Plan {
    let mut plan = Plan::new(request);
    plan.give_up_if(has_no_usage(request), Skip::NoUsage);
    plan
}

/// In the format `bytes_only`, the reply is the bare numbers.
pub(super) fn has_no_usage(request: &Request<'_>) -> bool {
    request.fields.text(Field::Format) == Some("bytes_only")
}

fn in_response(parent: Node, key: &[u8]) -> Option<Node> {
    match (parent, key) {
        // Cohere's shape, at `/v2/embed`.
        (Node::Root, b"meta") => Some(Node::Envelope),
        (Node::Envelope, b"billed_units") => Some(Node::Usage),
        (Node::Usage, b"image_tokens") => Some(Node::ImageTokens),
        _ => sglang::in_response(parent, key),
    }
}
