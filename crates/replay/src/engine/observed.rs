//! What a test can ask the engine afterwards: the requests that came, and the tokens that went out.

use std::{
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, Version};

const PATIENCE: Duration = Duration::from_secs(30);

/// A request as it reached the engine.
#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    /// The path and the query.
    pub path: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
    /// Which connection brought it, counted from 1.
    pub connection: u64,
    /// Set when the reply is over: whether the peer left first.
    pub(super) abandoned: Arc<OnceLock<bool>>,
}

/// What the engine has handed to its sockets. Only [`Synthetic`](super::Synthetic) answers add tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Totals {
    /// Requests, discovery excluded.
    pub requests: u64,
    /// Replies that are still being written.
    pub open: u64,
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
    pub reasoning_tokens: u64,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Waits up to 30 seconds for the reply to be over, and says whether the peer left before its end.
    pub fn was_abandoned(&self) -> bool {
        wait_for(|| self.abandoned.get().copied()).unwrap_or(false)
    }
}

pub(super) fn wait_for<T>(found: impl Fn() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match found() {
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
            outcome => return outcome,
        }
    }
}
