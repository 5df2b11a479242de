//! SageMaker's one route for chat, text completions and the pooling APIs. Only the bodies tell which it is.

use super::chat::{self, CHAT, COMPLETIONS};
use super::definition::Dialect;
use super::fields::{Field, RequestFields};
use super::plan::{Plan, Request};
use super::pooling::{self, POOLING};
use crate::Api;
use crate::skip::Skip;

pub(super) static DIALECTS: &[Dialect] =
    &[Dialect { paths: &["/invocations"], in_request, by_request: Some(by_request), ..AS_CHAT }];

const AS_CHAT: Dialect = Dialect { plan: plan_chat, assembly: None, api_of_reply, ..CHAT };
const AS_COMPLETIONS: Dialect = Dialect { assembly: None, api_of_reply, ..COMPLETIONS };
const AS_POOLING: Dialect = Dialect { api_of_reply, ..POOLING };

/// The field that marks each API's request, in the order in which vLLM tries them.
static MARKS: [(Field, Dialect); 6] = [
    (Field::Messages, AS_CHAT),
    (Field::Prompt, AS_COMPLETIONS),
    (Field::Embeds, AS_COMPLETIONS),
    (Field::ScoredPair, Dialect { api: Api::Score, ..AS_POOLING }),
    (Field::Documents, Dialect { api: Api::Rerank, ..AS_POOLING }),
    (Field::Input, Dialect { api: Api::Embeddings, ..AS_POOLING }),
];

fn in_request(parent: Field, key: &[u8]) -> Option<Field> {
    chat::in_request(parent, key).or_else(|| pooling::in_request(parent, key))
}

fn by_request(fields: &RequestFields) -> &'static Dialect {
    let [(_, chat), ..] = &MARKS;
    MARKS.iter().find(|(field, _)| fields.has(*field)).map_or(chat, |(_, dialect)| dialect)
}

/// An embedding model takes `messages` too.
fn plan_chat(request: &Request<'_>) -> Plan {
    let mut plan = (CHAT.plan)(request);
    plan.give_up_if(pooling::has_no_usage(request), Skip::NoUsage);
    plan
}

/// Several pooling APIs take the same body. vLLM starts a reply's id with the name of the one that answered.
fn api_of_reply(id: &[u8]) -> Option<Api> {
    match id.split(|&byte| byte == b'-').next()? {
        b"embd" => Some(Api::Embeddings),
        b"pool" | b"pooling" => Some(Api::Pooling),
        b"classify" => Some(Api::Classify),
        _ => None,
    }
}
