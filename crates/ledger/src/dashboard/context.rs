//! What a page is made from.

use std::net::SocketAddr;

use jiff::Timestamp;
use toktally_core::Pricing;

use crate::Health;
use crate::api::Api;
use crate::fleet::SinkHealth;

/// The dashboard of one caller. The admin port makes one for each request, and calls `render`, which blocks.
pub struct Dashboard<'a> {
    pub(super) api: Api<'a>,
    pub(super) sidecar: &'a SidecarStatus,
    /// Where ranges such as the last 24 hours end.
    pub(crate) now: Timestamp,
}

/// What only the running sidecar knows. A viewer is shown none of it but `is_ready`.
#[derive(Default)]
pub struct SidecarStatus {
    /// Where clients connect.
    pub listen: Option<SocketAddr>,
    /// The engine's URL.
    pub upstream: String,
    /// What `/ready` says.
    pub is_ready: bool,
    /// None until the engine has answered.
    pub engine: Option<EngineStatus>,
    pub ledger: Health,
    pub sinks: Vec<SinkHealth>,
}

pub struct EngineStatus {
    /// With its version, if it tells.
    pub name: String,
    /// What toktally gets from such an engine.
    pub summary: &'static str,
    /// Whether it refused a probe for want of a key.
    pub wants_key: bool,
    pub models: Vec<ModelStatus>,
    pub fixes: Fixes,
}

pub struct ModelStatus {
    pub name: String,
    pub parser: String,
    /// Whether its reasoning can be counted from token ids.
    pub counts_ids: bool,
}

/// What `doctor` advises for each figure that this engine does not give exactly.
#[derive(Clone, Copy, Default)]
pub struct Fixes {
    pub cached: Option<&'static str>,
    pub reasoning: Option<&'static str>,
    pub times: Option<&'static str>,
}

impl<'a> Dashboard<'a> {
    pub fn new(api: Api<'a>, sidecar: &'a SidecarStatus) -> Self {
        // The next whole second, which keeps links short and leaves out no request that has started.
        let now = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap_or(Timestamp::MAX);
        Self { api, sidecar, now }
    }

    pub(super) fn pricing(&self) -> &Pricing {
        self.api.settings.pricing()
    }

    pub(super) fn is_admin(&self) -> bool {
        self.api.tenant.is_none()
    }
}
