//! The calls into Envoy, apart from those for headers.
//!
//! The SDK panics on a status that it does not expect. So each function says when it may be called; called then, Envoy
//! has no other status to give.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use proxy_wasm::hostcalls;
use proxy_wasm::types::{BufferType, LogLevel, MetricType};

/// Monotonic time, which the wall clock's steps do not touch.
pub(crate) fn now() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed()
}

pub(crate) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(crate) fn info(message: &str) {
    let _ = hostcalls::log(LogLevel::Info, message);
}

pub(crate) fn warn(message: &str) {
    let _ = hostcalls::log(LogLevel::Warn, message);
}

pub(crate) fn error(message: &str) {
    let _ = hostcalls::log(LogLevel::Error, message);
}

/// All `size` bytes of the buffer that the current callback announces.
pub(crate) fn buffer(buffer: BufferType, size: usize) -> Vec<u8> {
    if size == 0 { Vec::new() } else { hostcalls::get_buffer(buffer, 0, size).ok().flatten().unwrap_or_default() }
}

/// Replaces the chunk of the current body callback, once. Envoy may end the stream, and so call back, from within.
pub(crate) fn replace_chunk(body: BufferType, size: usize, bytes: &[u8]) {
    let _ = hostcalls::set_buffer(body, 0, size, bytes);
}

/// Answers the request here. Envoy sends the reply after the callback, and forwards nothing more.
pub(crate) fn reply(status: u16, json: &str) {
    let headers = vec![("content-type", "application/json")];
    let _ = hostcalls::send_http_response(status.into(), headers, Some(json.as_bytes()));
}

/// Sets the filter state `wasm.<key>`. Only in a stream's callbacks.
pub(crate) fn set_state(key: &'static str, value: &[u8]) {
    let _ = hostcalls::set_property(vec![key], Some(value));
}

/// The bits behind the access log's `%RESPONSE_FLAGS%`.
pub(crate) fn response_flags() -> u64 {
    let bytes = hostcalls::get_property(vec!["response", "flags"]).ok().flatten().unwrap_or_default();
    bytes.try_into().map_or(0, u64::from_le_bytes)
}

/// Whether the router has given the request to a host.
pub(crate) fn has_upstream() -> bool {
    hostcalls::get_property(vec!["upstream", "address"]).ok().flatten().is_some_and(|address| !address.is_empty())
}

#[derive(Clone, Copy)]
pub(crate) struct Metric {
    id: u32,
    kind: MetricType,
}

impl Metric {
    pub(crate) fn define(kind: MetricType, name: &str) -> Option<Self> {
        hostcalls::define_metric(kind, name).ok().map(|id| Self { id, kind })
    }

    /// Adds to a counter, or gives a histogram one sample.
    pub(crate) fn add(self, value: u64) {
        let _ = match (self.kind, i64::try_from(value)) {
            (MetricType::Histogram, _) => hostcalls::record_metric(self.id, value),
            (_, Ok(amount @ 1..)) => hostcalls::increment_metric(self.id, amount),
            _ => Ok(()),
        };
    }
}

/// A text that all workers share, and the version that [`swap_shared`] needs. `None` if it was never written.
pub(crate) fn shared(key: &str) -> (String, Option<u32>) {
    let (bytes, version) = hostcalls::get_shared_data(key).unwrap_or_default();
    (String::from_utf8(bytes.unwrap_or_default()).unwrap_or_default(), version)
}

/// False if another worker wrote since `version` was read.
pub(crate) fn swap_shared(key: &str, text: &str, version: Option<u32>) -> bool {
    hostcalls::set_shared_data(key, Some(text.as_bytes()), version).is_ok()
}

pub(crate) fn tick_every(period: Duration) {
    let _ = hostcalls::set_tick_period(period);
}

/// Sends a request of our own, and gives the token of its response. `None` if the cluster is unknown or has no host.
pub(crate) fn call(cluster: &str, headers: Vec<(&str, &str)>, body: Option<&str>, timeout: Duration) -> Option<u32> {
    hostcalls::dispatch_http_call(cluster, headers, body.map(str::as_bytes), Vec::new(), timeout).ok()
}
