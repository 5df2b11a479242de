//! What logs and spans share of OTLP's transport.

use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::attributes::{known, text};
use crate::fleet::endpoint::{Endpoint, Gzipped};
use crate::fleet::settings::OtlpSettings;
use crate::fleet::sink::Failure;

const PROTOBUF: &str = "application/x-protobuf";

pub(super) struct Receiver {
    endpoint: Endpoint,
    url: String,
    pub(super) resource: Resource,
}

impl Receiver {
    pub(super) fn new(settings: &OtlpSettings, path: &str) -> Self {
        let mut resource = settings.resource.clone();
        resource.entry("service.name".into()).or_insert_with(|| "toktally".into());
        let attributes = known(resource.iter().map(|(key, value)| (key, Some(text(value)))));
        Self {
            endpoint: Endpoint::new(settings.url.host(), settings.headers.0.clone()),
            url: settings.url.with(path, ""),
            resource: Resource { attributes, ..Resource::default() },
        }
    }

    pub(super) fn export<Response: Message + Default>(&self, request: &impl Message) -> Result<Response, Failure> {
        let reply = self.endpoint.post(&self.url, PROTOBUF, &Gzipped::of(&request.encode_to_vec())?)?;
        let is_otlp = reply.body.is_empty() || reply.content_type.as_deref() == Some(PROTOBUF);
        // OTLP lets a client drop a batch after a 4xx. We keep it: a wrong key or URL gets mended.
        match Response::decode(reply.body.as_slice()) {
            Ok(response) if is_otlp && (200..300).contains(&reply.status) => Ok(response),
            _ => Err(self.endpoint.refusal(&reply)),
        }
    }
}

pub(super) fn scope() -> InstrumentationScope {
    InstrumentationScope { name: "toktally".into(), version: env!("CARGO_PKG_VERSION").into(), ..Default::default() }
}

/// Logs a partial success. It does not say which records were rejected, so sending again would only repeat the others.
pub(super) fn note_rejected(count: i64, reason: &str) -> u64 {
    if count > 0 {
        tracing::warn!("the OTLP receiver rejected {count} records for good: {reason:?}");
    }
    count.try_into().unwrap_or(0)
}
