//! The APIs. Each has a module with its routes, what its requests say and are sent, and what its responses mean.
//!
//! The other modules here are the vocabulary that those share: [`Field`] and [`Plan`] for a request, [`Node`] and
//! [`Facts`] for a response.

mod audio;
mod chat;
mod cohere;
mod definition;
mod facts;
mod fields;
mod invocations;
mod llama_cpp;
mod messages;
mod node;
mod ollama;
mod other;
mod plan;
mod pooling;
mod responses;
mod sglang;

pub(crate) use self::definition::{Assembly, Content, Dialect, Meaning, RequestFormat, UsageShape};
pub(crate) use self::facts::{Facts, FieldSpan};
pub(crate) use self::fields::{Field, FieldSchema, Flag, RequestFields, Value};
pub(crate) use self::node::{Node, NodeSet, Schema};
pub(crate) use self::other::UNKNOWN;
pub(crate) use self::plan::{Addition, Additions, AskedBy, Decide, Delivery, Plan, Request, UsageChunk};

/// Every dialect that has routes.
pub(crate) fn all() -> impl Iterator<Item = &'static Dialect> {
    [
        chat::DIALECTS,
        responses::DIALECTS,
        messages::DIALECTS,
        audio::DIALECTS,
        pooling::DIALECTS,
        invocations::DIALECTS,
        ollama::DIALECTS,
        llama_cpp::DIALECTS,
        sglang::DIALECTS,
        cohere::DIALECTS,
        other::DIALECTS,
    ]
    .into_iter()
    .flatten()
}
