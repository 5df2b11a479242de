//! The engine as `doctor` talks to it: one request at a time, with errors that a person can act on.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::runtime::Runtime;
use toktally_core::{CheckResult, Findings, Meter, Monitor};

use crate::engine_client::{EngineClient, Response, reply};

/// `doctor` gives up where the sidecar would wait this long before it tries again.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const QUOTED_CHARS: usize = 200;

pub(super) struct BlockingClient {
    pub(super) client: EngineClient,
    pub(super) runtime: Runtime,
}

impl BlockingClient {
    pub(super) fn post(&self, path: &str, body: &str) -> Result<Response> {
        self.runtime.block_on(self.client.send(path, Some(body))).with_context(|| self.no_answer(path))
    }

    /// Runs the sidecar's discovery until it has findings.
    pub(super) fn discover(&self, meter: &Meter, model: Option<&str>) -> Result<Findings> {
        let (mut monitor, start) = (meter.monitor(model, Monitor::INTERVAL), Instant::now());
        loop {
            let (id, probe) = monitor.poll(start.elapsed()).context("discovery has nothing to ask")?;
            let outcome = self.runtime.block_on(self.client.send(probe.path, probe.body.as_deref()));
            let result = reply(&mut monitor, start.elapsed(), id, &outcome);
            if let Some(findings) = monitor.findings() {
                let is_denied = monitor.wants_key() && findings.lists("").is_none();
                ensure!(!is_denied, "the engine wants its key for /v1/models; give it with --upstream-api-key");
                return Ok(findings.clone());
            }
            let pause = monitor.next_check().unwrap_or_default().saturating_sub(start.elapsed());
            if matches!(result, Some(CheckResult::Failed(_))) && pause > LONGEST_PAUSE {
                let response = outcome.with_context(|| self.no_answer(probe.path))?;
                let advice =
                    if response.status < 500 { "try again when it is less busy" } else { "is it still starting?" };
                bail!("the engine answered {} with {}; {advice}", probe.path, refusal(&response));
            }
            std::thread::sleep(pause);
        }
    }

    fn no_answer(&self, path: &str) -> String {
        format!("no whole answer from {}{path}", self.client.upstream.url)
    }
}

/// The whole body as JSON, or else each of its events.
pub(super) fn documents(Response { body, .. }: &Response) -> Vec<Value> {
    serde_json::from_slice(body).map(|whole| vec![whole]).unwrap_or_else(|_| {
        let events = body.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
        events.filter_map(|data| serde_json::from_slice(data).ok()).collect()
    })
}

/// The status and the engine's reason, for a message.
pub(super) fn refusal(response: &Response) -> String {
    let places = ["/error/message", "/error", "/message", "/detail"];
    let message = |document: &Value| places.iter().find_map(|at| Some(document.pointer(at)?.as_str()?.to_owned()));
    let text = documents(response).iter().find_map(message);
    let text = text.unwrap_or_else(|| String::from_utf8_lossy(&response.body).into_owned());
    format!("{} ({})", response.status, printable(&text.trim().chars().take(QUOTED_CHARS).collect::<String>()))
}

/// An engine's text, which must not be able to steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
