//! Records as OpenTelemetry log events, in OTLP over HTTP with protobuf.

use anyhow::Result;
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use toktally_core::Api;

use super::endpoint::{Endpoint, Gzipped};
use super::settings::OtlpSettings;
use super::shipper::Sink;
use crate::Entry;

const PROTOBUF: &str = "application/x-protobuf";

pub(super) struct Otlp {
    endpoint: Endpoint,
    url: String,
    resource: Resource,
}

impl Otlp {
    pub(super) fn new(settings: &OtlpSettings) -> Self {
        let mut resource = settings.resource.clone();
        resource.entry("service.name".into()).or_insert_with(|| "toktally".into());
        let attributes =
            resource.iter().map(|(key, value)| attribute(key, Value::StringValue(value.clone()))).collect();
        Self {
            endpoint: Endpoint::new(settings.url.host(), settings.headers.0.clone()),
            url: settings.url.with("/v1/logs", ""),
            resource: Resource { attributes, ..Resource::default() },
        }
    }

    fn request(&self, entries: &[Entry]) -> Result<ExportLogsServiceRequest> {
        let observed = unix_nanos(jiff::Timestamp::now());
        let scope = InstrumentationScope {
            name: "toktally".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..InstrumentationScope::default()
        };
        let log_records = entries.iter().map(|entry| log_record(entry, observed)).collect::<Result<_>>()?;
        let scope_logs = vec![ScopeLogs { scope: Some(scope), log_records, ..ScopeLogs::default() }];
        let logs = ResourceLogs { resource: Some(self.resource.clone()), scope_logs, ..ResourceLogs::default() };
        Ok(ExportLogsServiceRequest { resource_logs: vec![logs] })
    }
}

impl Sink for Otlp {
    const NAME: &'static str = OtlpSettings::SINK;
    /// Half a megabyte as protobuf, and a few times that in the sidecar's memory.
    const MAX_BATCH: usize = 500;

    fn send(&self, entries: &[Entry]) -> Result<u64> {
        let message = self.request(entries)?.encode_to_vec();
        let reply = self.endpoint.post(&self.url, PROTOBUF, &Gzipped::of(&message)?)?;
        let is_otlp = reply.body.is_empty() || reply.content_type.as_deref() == Some(PROTOBUF);
        // OTLP lets a client drop a batch after a 4xx. We keep it: a wrong key or URL gets mended.
        let response = match ExportLogsServiceResponse::decode(reply.body.as_slice()) {
            Ok(response) if is_otlp && (200..300).contains(&reply.status) => response,
            _ => return Err(self.endpoint.refusal(&reply)),
        };
        // The answer does not say which were rejected, so sending again would only repeat the others.
        let partial = response.partial_success.unwrap_or_default();
        let rejected = u64::try_from(partial.rejected_log_records).unwrap_or(0);
        if rejected > 0 {
            tracing::warn!("the OTLP receiver rejected {rejected} records for good: {:?}", partial.error_message);
        }
        Ok(rejected)
    }
}

/// The body is the whole record, as `toktally import` reads it. The attributes repeat what backends index.
fn log_record(Entry { record, cost }: &Entry, observed_time_unix_nano: u64) -> Result<LogRecord> {
    let text = |text: &str| Value::StringValue(text.to_owned());
    let count = |count: Option<u64>| count.map(|count| Value::IntValue(count.try_into().unwrap_or(i64::MAX)));
    let attributes = [
        ("log.record.uid", Some(text(&record.id))),
        ("gen_ai.operation.name", Some(text(gen_ai_operation(record.api)))),
        ("gen_ai.request.model", record.model.as_deref().map(text)),
        ("gen_ai.request.stream", Some(Value::BoolValue(record.stream))),
        ("gen_ai.usage.input_tokens", count(record.prompt_tokens)),
        ("gen_ai.usage.cache_read.input_tokens", count(record.cached_tokens)),
        ("gen_ai.usage.output_tokens", count(record.completion_tokens)),
        ("gen_ai.usage.reasoning.output_tokens", count(record.reasoning_tokens)),
        ("gen_ai.response.time_to_first_chunk", record.ttft_ms.map(|ms| Value::DoubleValue(ms / 1000.0))),
        ("http.response.status_code", count(record.status.map(u64::from))),
        ("toktally.tenant", record.tenant.as_deref().map(text)),
        ("gen_ai.response.model", record.served_model.as_deref().map(text)),
        ("gen_ai.response.id", record.response_id.as_deref().map(text)),
        ("gen_ai.conversation.id", record.session.as_deref().map(text)),
        ("user.id", record.user.as_deref().map(text)),
        ("toktally.outcome", Some(text(record.outcome.as_str()))),
        ("toktally.usage_source", Some(text(record.usage_source.as_str()))),
        ("toktally.reasoning_source", Some(text(record.reasoning_source.as_str()))),
        ("toktally.cost", cost.map(|cost| Value::StringValue(cost.to_string()))),
    ];
    Ok(LogRecord {
        time_unix_nano: record.time.parse().map_or(0, unix_nanos),
        observed_time_unix_nano,
        severity_number: SeverityNumber::Info.into(),
        event_name: "toktally.usage".into(),
        body: Some(AnyValue { value: Some(Value::StringValue(serde_json::to_string(record)?)) }),
        attributes: attributes.into_iter().filter_map(|(key, value)| Some(attribute(key, value?))).collect(),
        ..LogRecord::default()
    })
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }) }
}

/// 0 is OTLP's unknown time.
fn unix_nanos(time: jiff::Timestamp) -> u64 {
    time.as_nanosecond().try_into().unwrap_or(0)
}

/// OpenTelemetry's `gen_ai.operation.name`, or the record's word where the conventions have none.
pub fn gen_ai_operation(api: Api) -> &'static str {
    if api == Api::Completions { "text_completion" } else { api.as_str() }
}
