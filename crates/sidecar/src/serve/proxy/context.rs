//! What every request needs from the running sidecar.

use std::sync::Arc;
use std::time::Duration;

use toktally_upstream::{Pool, Upstream};

use super::body_budget::BodyBudget;
use super::failure::Failure;
use crate::cache::CacheModel;
use crate::serve::discovery::SharedMonitor;
use crate::serve::logging::Throttle;
use crate::serve::sinks::Sinks;

/// What all workers have in common.
pub(crate) struct Shared {
    pub(crate) upstream: Arc<Upstream>,
    pub(crate) discovery: Arc<SharedMonitor>,
    pub(crate) cache: Option<Arc<CacheModel>>,
    pub(crate) sinks: Sinks,
    pub(crate) body_budget: Arc<BodyBudget>,
    pub(crate) request_timeout: Duration,
    pub(crate) max_header_bytes: usize,
}

/// What one worker's requests have in common. Each worker has its own connections to the engine.
pub(crate) struct Proxy {
    pub(crate) shared: Arc<Shared>,
    pub(crate) pool: Pool,
}

impl Shared {
    /// Logs a failure that is not the client's, and tells discovery if the engine may have restarted.
    pub(super) fn report(&self, failure: &Failure) {
        static LOG: Throttle = Throttle::new();
        let (Failure::Unreachable(error) | Failure::Broken(error)) = failure else { return };
        if let Failure::Unreachable(_) = failure {
            self.discovery.connect_failed(error);
        }
        if let Some(suppressed) = LOG.allow() {
            tracing::warn!(upstream = %self.upstream.url, %error, suppressed, "a request to the engine failed");
        }
    }
}
