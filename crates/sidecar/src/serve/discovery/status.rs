//! What discovery knows, for the dashboard.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

use toktally_core::Findings;
use toktally_ledger::dashboard::{EngineStatus, Fixes, ModelStatus, SidecarStatus};

use super::shared::SharedMonitor;
use crate::doctor::advice;

/// Without the ledger's part, which the admin port adds.
pub(crate) fn status(monitor: &SharedMonitor, listen: SocketAddr, upstream: &str) -> SidecarStatus {
    let snapshot = monitor.current();
    let model = |name: &str| {
        let profile = snapshot.meter.profile(Some(name));
        ModelStatus { name: name.to_owned(), parser: profile.parser, counts_ids: profile.counts_ids }
    };
    let engine = |findings: &Findings| {
        let advice = advice::about(findings.engine(), findings.version());
        EngineStatus {
            name: Vec::from_iter([findings.engine_name()].into_iter().chain(findings.version())).join(" "),
            summary: advice.summary,
            wants_key: monitor.update(|monitor, _| monitor.wants_key()),
            models: snapshot.listed_models().map(model).collect(),
            fixes: Fixes { cached: advice.cache, reasoning: advice.ids, times: advice.times },
        }
    };
    SidecarStatus {
        listen: Some(listen),
        upstream: upstream.to_owned(),
        is_ready: monitor.ready.load(Relaxed),
        engine: snapshot.findings.as_ref().map(engine),
        ..SidecarStatus::default()
    }
}
