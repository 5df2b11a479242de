//! A record in the terms of OpenTelemetry's conventions for generative AI.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use toktally_core::Api;

use crate::Entry;

/// OpenTelemetry's `gen_ai.operation.name`, or the record's word where the conventions have none.
pub fn gen_ai_operation(api: Api) -> &'static str {
    if api == Api::Completions { "text_completion" } else { api.as_str() }
}

/// OpenTelemetry's `gen_ai.provider.name`, which names the API that is spoken, whoever serves it.
pub fn gen_ai_provider(api: Api) -> &'static str {
    if api == Api::Messages { "anthropic" } else { "openai" }
}

/// The attributes that a log event and a span both have.
pub(super) fn shared(Entry { record, cost }: &Entry) -> Vec<KeyValue> {
    known([
        ("gen_ai.request.model", record.model.as_deref().map(text)),
        ("gen_ai.response.model", record.served_model.as_deref().map(text)),
        ("gen_ai.response.id", record.response_id.as_deref().map(text)),
        ("gen_ai.response.time_to_first_chunk", record.ttft_ms.map(|ms| Value::DoubleValue(ms / 1000.0))),
        ("gen_ai.usage.input_tokens", record.prompt_tokens.map(integer)),
        ("gen_ai.usage.cache_read.input_tokens", record.cached_tokens.map(integer)),
        ("gen_ai.usage.output_tokens", record.completion_tokens.map(integer)),
        ("gen_ai.usage.reasoning.output_tokens", record.reasoning_tokens.map(integer)),
        ("gen_ai.conversation.id", record.session.as_deref().map(text)),
        ("user.id", record.user.as_deref().map(text)),
        ("http.response.status_code", record.status.map(u64::from).map(integer)),
        ("toktally.tenant", record.tenant.as_deref().map(text)),
        ("toktally.outcome", Some(text(record.outcome.as_str()))),
        ("toktally.usage_source", Some(text(record.usage_source.as_str()))),
        ("toktally.reasoning_source", Some(text(record.reasoning_source.as_str()))),
        ("toktally.cost", cost.map(|cost| Value::StringValue(cost.to_string()))),
        ("toktally.cost_is_estimate", cost.map(|_| Value::BoolValue(record.cost_is_estimate()))),
    ])
}

/// Makes attributes of the pairs that have a value.
pub(super) fn known(pairs: impl IntoIterator<Item = (impl Into<String>, Option<Value>)>) -> Vec<KeyValue> {
    let pairs = pairs.into_iter().filter(|(_, value)| value.is_some());
    pairs.map(|(key, value)| KeyValue { key: key.into(), value: Some(AnyValue { value }) }).collect()
}

pub(super) fn text(text: &str) -> Value {
    Value::StringValue(text.to_owned())
}

pub(super) fn integer(number: u64) -> Value {
    Value::IntValue(number.try_into().unwrap_or(i64::MAX))
}

/// 0 is OTLP's unknown time.
pub(super) fn unix_nanos(time: jiff::Timestamp) -> u64 {
    time.as_nanosecond().try_into().unwrap_or(0)
}
