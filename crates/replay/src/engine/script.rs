//! A reply that a test spells out write by write.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::sync::watch;

use super::Totals;

/// A status, headers, timed writes and an end. The body is chunked unless a `content-length` header is set.
#[derive(Clone, Debug)]
pub struct Script {
    pub(super) head: Head,
    pub(super) steps: Vec<Step>,
    pub(super) end: End,
}

#[derive(Clone, Debug)]
pub(super) enum Head {
    Http {
        delay: Duration,
        status: u16,
        headers: Vec<(String, String)>,
    },
    /// Bytes in place of an HTTP response.
    Raw(Bytes),
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Write(Bytes),
    /// Counted from when the previous pause should have ended, so that a paced stream does not drift.
    Pause(Duration),
    Wait(Gate),
    /// Adds to the engine's totals.
    Count(Totals),
}

pub(super) type Steps = Box<dyn Iterator<Item = Step> + Send>;

/// What follows the last write.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    #[default]
    Clean,
    /// Nothing more, until the peer leaves.
    Hang,
    /// The connection closes without the body's end. On HTTP/2 only the stream is reset.
    Cut,
    /// A TCP reset.
    Reset,
    /// A clean end with trailers. HTTP/1.1 sends them only if the request has `te: trailers`.
    Trailers(Vec<(String, String)>),
}

/// Holds a reply at [`Script::wait`] until the test opens it.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<watch::Sender<bool>>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(super) async fn opened(self) {
        self.0.subscribe().wait_for(|open| *open).await.ok();
    }
}

impl Script {
    /// A reply with no headers and no body yet.
    pub fn new(status: u16) -> Self {
        let head = Head::Http { delay: Duration::ZERO, status, headers: Vec::new() };
        Self { head, steps: Vec::new(), end: End::Clean }
    }

    /// The head of an event stream.
    pub fn events() -> Self {
        Self::new(200).header("content-type", "text/event-stream; charset=utf-8")
    }

    /// A whole JSON reply with its length.
    pub fn json(status: u16, body: impl Into<Bytes>) -> Self {
        let body = body.into();
        let head = Self::new(status).header("content-type", "application/json");
        head.header("content-length", &body.len().to_string()).write(body)
    }

    /// These bytes in place of a response, such as garbage, a wrong length or none at all. Then the connection
    /// closes, or does as [`End::Hang`] or [`End::Reset`] say. For HTTP/1.1.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        Self { head: Head::Raw(bytes.into()), steps: Vec::new(), end: End::Cut }
    }

    pub(super) fn not_found() -> Self {
        Self::json(404, r#"{"detail":"Not Found"}"#)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Head::Http { headers, .. } = &mut self.head {
            headers.push((name.into(), value.into()));
        }
        self
    }

    /// Waits before the status line.
    pub fn delay_head(mut self, by: Duration) -> Self {
        if let Head::Http { delay, .. } = &mut self.head {
            *delay = by;
        }
        self
    }

    /// Writes and flushes. Clones of one `Bytes` make a large body from little memory.
    pub fn write(self, bytes: impl Into<Bytes>) -> Self {
        self.then(Step::Write(bytes.into()))
    }

    pub fn pause(self, length: Duration) -> Self {
        self.then(Step::Pause(length))
    }

    pub fn wait(self, gate: &Gate) -> Self {
        self.then(Step::Wait(gate.clone()))
    }

    pub fn end(mut self, end: End) -> Self {
        if let End::Trailers(trailers) = &end {
            self = trailers.iter().fold(self, |script, (name, _)| script.header("trailer", name));
        }
        Self { end, ..self }
    }

    pub(super) fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}
