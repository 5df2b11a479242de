//! OTLP over HTTP with protobuf: records as log events, or as spans.

mod attributes;
mod logs;
mod receiver;
mod spans;

pub use self::attributes::{gen_ai_operation, gen_ai_provider};
pub(super) use self::logs::Logs;
pub(super) use self::spans::Spans;
