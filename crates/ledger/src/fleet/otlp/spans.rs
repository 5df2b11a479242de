//! Records as spans, for stores that take only traces.

use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use sha2::{Digest, Sha256};
use toktally_core::{Api, Outcome, Record};

use super::attributes::{self, gen_ai_operation, gen_ai_provider, integer, known, text, unix_nanos};
use super::receiver::{Receiver, note_rejected, scope};
use crate::Entry;
use crate::fleet::settings::OtlpSettings;
use crate::fleet::sink::{Failure, Sink};

const TRACE_ID_BYTES: usize = 16;
const SPAN_ID_BYTES: usize = 8;

pub(in crate::fleet) struct Spans(Receiver);

impl Spans {
    pub(in crate::fleet) fn new(settings: &OtlpSettings) -> Self {
        Self(Receiver::new(settings, "/v1/traces"))
    }
}

impl Sink for Spans {
    const NAME: &'static str = OtlpSettings::TRACES_SINK;
    /// Half a megabyte as protobuf, and a few times that in the sidecar's memory.
    const MAX_BATCH: usize = 500;

    fn send(&mut self, entries: &[&Entry]) -> Result<u64, Failure> {
        let spans = entries.iter().copied().map(span).collect();
        let scope_spans = vec![ScopeSpans { scope: Some(scope()), spans, ..ScopeSpans::default() }];
        let spans = ResourceSpans { resource: Some(self.0.resource.clone()), scope_spans, ..ResourceSpans::default() };
        let request = ExportTraceServiceRequest { resource_spans: vec![spans] };
        let partial = self.0.export::<ExportTraceServiceResponse>(&request)?.partial_success.unwrap_or_default();
        Ok(note_rejected(partial.rejected_spans, &partial.error_message))
    }
}

/// A child of the caller's span, or the root of a trace of its own.
fn span(entry: &Entry) -> Span {
    let record = &entry.record;
    // Ids that follow from the record's let a store see that a span which is sent again is the same span.
    let digest = Sha256::digest(&record.id);
    let (own_trace_id, rest) = digest.split_at(TRACE_ID_BYTES);
    let (trace_id, parent_span_id) = match decode_id(record.trace_id.as_deref(), TRACE_ID_BYTES) {
        Some(trace_id) => (trace_id, decode_id(record.parent_span_id.as_deref(), SPAN_ID_BYTES)),
        None => (own_trace_id.to_vec(), None),
    };
    let operation = operation(record.api);
    let start = record.time.parse().map_or(0, unix_nanos);
    Span {
        trace_id,
        span_id: rest[..SPAN_ID_BYTES].to_vec(),
        parent_span_id: parent_span_id.unwrap_or_default(),
        name: record.model.as_ref().map_or_else(|| operation.into(), |model| format!("{operation} {model}")),
        kind: SpanKind::Client.into(),
        start_time_unix_nano: start,
        end_time_unix_nano: start.saturating_add((record.duration_ms.unwrap_or(0.0) * 1e6) as u64),
        attributes: span_attributes(entry),
        status: error_type(record).map(|message| Status { code: StatusCode::Error.into(), message }),
        ..Span::default()
    }
}

fn span_attributes(entry: &Entry) -> Vec<KeyValue> {
    let Entry { record, cost } = entry;
    let list_of = |word| Value::ArrayValue(ArrayValue { values: vec![AnyValue { value: Some(text(word)) }] });
    let mut attributes = known([
        ("gen_ai.operation.name", Some(text(operation(record.api)))),
        ("gen_ai.provider.name", Some(text(gen_ai_provider(record.api)))),
        ("gen_ai.request.stream", record.stream.then_some(Value::BoolValue(true))),
        ("gen_ai.response.finish_reasons", record.finish_reason.map(|reason| list_of(reason.as_str()))),
        ("error.type", error_type(record).map(Value::StringValue)),
        ("session.id", record.session.as_deref().map(text)),
        // Langfuse's name for the cost, and Phoenix's for the reasoning count.
        ("gen_ai.usage.cost", cost.map(|cost| Value::DoubleValue(cost.femtos() as f64 / 1e15))),
        ("llm.token_count.completion_details.reasoning", record.reasoning_tokens.map(integer)),
        ("toktally.id", Some(text(&record.id))),
        ("toktally.api", Some(text(record.api.as_str()))),
        ("toktally.client", record.client.as_deref().map(text)),
        ("toktally.instance", record.instance.as_deref().map(text)),
        ("toktally.cut_in_thought", record.cut_in_thought.map(Value::BoolValue)),
    ]);
    attributes.extend(attributes::shared(entry));
    attributes.extend(known(record.tags.iter().map(|(key, value)| (format!("toktally.tag.{key}"), Some(text(value))))));
    attributes
}

/// Stores show a span as a model's call only if its operation is one of the conventions' own.
fn operation(api: Api) -> &'static str {
    if matches!(api, Api::Responses | Api::Messages) { "chat" } else { gen_ai_operation(api) }
}

/// The status of an error reply, or else the outcome of a request that did not complete.
fn error_type(record: &Record) -> Option<String> {
    let status = record.status.filter(|status| *status >= 400).map(|status| status.to_string());
    status.or_else(|| (record.outcome != Outcome::Completed).then(|| record.outcome.as_str().into()))
}

/// An imported record may hold any text as an id, and a receiver refuses a whole batch for one that is malformed.
fn decode_id(hex: Option<&str>, bytes: usize) -> Option<Vec<u8>> {
    let hex = hex.filter(|hex| hex.len() == bytes * 2)?;
    let number = u128::from_str_radix(hex, 16).ok().filter(|number| *number != 0)?;
    Some(number.to_be_bytes()[size_of::<u128>() - bytes..].to_vec())
}
