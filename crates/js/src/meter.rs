//! The settings, and what is known of one engine.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use toktally_core::{CheckResult, Monitor, Settings, Start};
use wasm_bindgen::prelude::*;

use crate::clock::duration;
use crate::exchange::Exchange;
use crate::headers::HeaderSource;

/// A [`toktally_core::Meter`] together with the [`Monitor`] that keeps it up to date. `engines.ts` drives the monitor.
#[wasm_bindgen]
pub struct Meter {
    /// The meter that knows only the settings.
    configured: toktally_core::Meter,
    current: toktally_core::Meter,
    /// Shared with the exchanges, whose records may hint at a restart.
    monitor: Rc<RefCell<Monitor>>,
}

#[wasm_bindgen]
impl Meter {
    /// Reads the settings from JSON.
    #[wasm_bindgen(constructor)]
    pub fn new(settings: &str) -> Result<Meter, JsError> {
        let settings = Settings::from_json(settings)?;
        if settings.lacks_pseudonym_key() {
            return Err(JsError::new("user.hash_key: user.hash needs it, so that a user keeps one pseudonym"));
        }
        Ok(Self::without_findings(toktally_core::Meter::new(settings)))
    }

    /// A meter for another engine, with the same settings and memory budget.
    pub fn fork(&self) -> Meter {
        Self::without_findings(self.configured.without_experience())
    }

    fn without_findings(configured: toktally_core::Meter) -> Self {
        let monitor = Rc::new(configured.monitor(None, Monitor::INTERVAL).into());
        Self { current: configured.clone(), configured, monitor }
    }

    /// Whether the route is metered, which is needed before a request is touched or an engine is asked anything.
    pub fn covers(&self, method: &str, path: &str) -> bool {
        self.current.begin(Start::new(Duration::ZERO, Duration::ZERO, 0), method, path, |_| None).is_some()
    }

    /// Starts an exchange, also for a POST to a route that is not known. `random` is 16 bytes for the record's id.
    pub fn begin(
        &self,
        now_ms: f64,
        unix_ms: f64,
        random: &[u8],
        method: &str,
        path: &str,
        headers: &HeaderSource,
    ) -> Result<Option<Exchange>, JsError> {
        let start = Start::new(duration(now_ms), duration(unix_ms), u128::from_le_bytes(random.try_into()?));
        let exchange = self.current.begin_any(start, method, path, |name| headers.value(name));
        Ok(exchange.map(|exchange| Exchange::new(exchange, self.monitor.clone())))
    }

    /// How many milliseconds a new request should wait for the end of a check, if any.
    pub fn wait(&self, now_ms: f64) -> Option<f64> {
        Some(self.monitor.borrow_mut().wait_until(duration(now_ms))?.as_secs_f64() * 1e3 - now_ms)
    }

    /// A probe to send now, as JSON with `id`, `method`, `path`, `body` and `timeoutMs`.
    pub fn poll(&self, now_ms: f64) -> Option<String> {
        let (id, probe) = self.monitor.borrow_mut().poll(duration(now_ms))?;
        let (method, path, timeout) = (probe.method, probe.path, Monitor::PROBE_TIMEOUT.as_millis() as u64);
        Some(
            serde_json::json!({"id": id, "method": method, "path": path, "body": probe.body, "timeoutMs": timeout})
                .to_string(),
        )
    }

    /// Takes a probe's response, or with no status its failure. Tells whether that ends the check.
    pub fn reply(&mut self, now_ms: f64, id: u32, status: Option<u16>, body: &[u8]) -> bool {
        let mut monitor = self.monitor.borrow_mut();
        let result = monitor.reply(duration(now_ms), id, status, body);
        if let (Some(CheckResult::Learned), Some(findings)) = (result, monitor.findings()) {
            self.current = self.configured.with_findings(findings);
        }
        result.is_some()
    }
}
