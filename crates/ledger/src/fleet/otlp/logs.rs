//! Records as log events.

use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};

use super::attributes::{self, gen_ai_operation, known, text, unix_nanos};
use super::receiver::{Receiver, note_rejected, scope};
use crate::Entry;
use crate::fleet::settings::OtlpSettings;
use crate::fleet::sink::{Failure, Sink};

pub(in crate::fleet) struct Logs(Receiver);

impl Logs {
    pub(in crate::fleet) fn new(settings: &OtlpSettings) -> Self {
        Self(Receiver::new(settings, "/v1/logs"))
    }
}

impl Sink for Logs {
    const NAME: &'static str = OtlpSettings::LOGS_SINK;
    /// Half a megabyte as protobuf, and a few times that in the sidecar's memory.
    const MAX_BATCH: usize = 500;

    fn send(&mut self, entries: &[&Entry]) -> Result<u64, Failure> {
        let now = unix_nanos(jiff::Timestamp::now());
        let log_records = entries.iter().map(|entry| log_record(entry, now)).collect::<Result<_, _>>()?;
        let scope_logs = vec![ScopeLogs { scope: Some(scope()), log_records, ..ScopeLogs::default() }];
        let logs = ResourceLogs { resource: Some(self.0.resource.clone()), scope_logs, ..ResourceLogs::default() };
        let request = ExportLogsServiceRequest { resource_logs: vec![logs] };
        let partial = self.0.export::<ExportLogsServiceResponse>(&request)?.partial_success.unwrap_or_default();
        Ok(note_rejected(partial.rejected_log_records, &partial.error_message))
    }
}

/// The body is the whole record, as `toktally import` reads it. The attributes repeat what backends index.
fn log_record(entry: &Entry, observed_time_unix_nano: u64) -> serde_json::Result<LogRecord> {
    let record = &entry.record;
    let mut attributes = known([
        ("log.record.uid", Some(text(&record.id))),
        ("gen_ai.operation.name", Some(text(gen_ai_operation(record.api)))),
        ("gen_ai.request.stream", Some(Value::BoolValue(record.stream))),
    ]);
    attributes.extend(attributes::shared(entry));
    Ok(LogRecord {
        time_unix_nano: record.time.parse().map_or(0, unix_nanos),
        observed_time_unix_nano,
        severity_number: SeverityNumber::Info.into(),
        event_name: "toktally.usage".into(),
        body: Some(AnyValue { value: Some(Value::StringValue(serde_json::to_string(record)?)) }),
        attributes,
        ..LogRecord::default()
    })
}
