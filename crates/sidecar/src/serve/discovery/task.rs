//! The background task that carries the monitor's probes and keeps its timer.

use std::future::{pending, poll_fn};
use std::io;
use std::sync::Arc;

use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep_until;
use toktally_core::{CheckResult, Engine, Hint, Monitor};
use toktally_upstream::Connection;

use super::shared::SharedMonitor;
use super::snapshot::EngineSnapshot;
use crate::cache::CacheModel;
use crate::engine_client::{EngineClient, Response, reply};

/// After this many sentinels were closed with no outage, a proxy in between is taken to close idle connections.
const MAX_FALSE_ALARMS: u32 = 3;

/// Runs on the control thread for as long as the sidecar does.
pub(crate) struct DiscoveryTask {
    shared: Arc<SharedMonitor>,
    cache: Option<Arc<CacheModel>>,
    /// The cache model's last refresh. Only one runs at a time, so readings come in order and none pile up.
    refresh: Option<JoinHandle<()>>,
    client: EngineClient,
    look_for_tokenizer: bool,
    /// A connection that carries nothing. vLLM closes such a one only when it exits, which tells us so at once.
    sentinel: Option<Connection>,
    false_alarms: u32,
    /// Whether "waiting for the engine" has been logged since the last check that succeeded.
    has_warned: bool,
}

impl DiscoveryTask {
    pub(crate) fn new(
        shared: Arc<SharedMonitor>,
        cache: Option<Arc<CacheModel>>,
        client: EngineClient,
        look_for_tokenizer: bool,
    ) -> Self {
        Self {
            shared,
            cache,
            refresh: None,
            client,
            look_for_tokenizer,
            sentinel: None,
            false_alarms: 0,
            has_warned: false,
        }
    }

    pub(crate) async fn run(mut self) {
        let mut in_flight = JoinSet::new();
        loop {
            while let Some((id, probe)) = self.shared.update(Monitor::poll) {
                let client = self.client.clone();
                in_flight.spawn(async move { (id, client.send(probe.path, probe.body.as_deref()).await) });
            }
            let next_check = self.shared.update(|monitor, _| monitor.next_check());
            tokio::select! {
                Some(Ok((id, outcome))) = in_flight.join_next() => self.take_reply(id, outcome).await,
                () = sleep_until(self.shared.origin + next_check.unwrap_or_default()), if next_check.is_some() => {}
                () = self.shared.wake.notified() => {}
                () = closed(&mut self.sentinel) => {
                    (self.sentinel, self.false_alarms) = (None, self.false_alarms + 1);
                    self.shared.hint(Hint::Exited);
                }
            }
        }
    }

    async fn take_reply(&mut self, id: u32, outcome: io::Result<Response>) {
        // Under the lock, so that no request finds the monitor current while the snapshot is still the old one.
        let Some((result, wants_key)) = self.shared.update(|monitor, now| {
            let result = reply(monitor, now, id, &outcome)?;
            self.shared.snapshot.send_replace(match monitor.findings().filter(|_| result == CheckResult::Learned) {
                Some(findings) => {
                    let from_settings = self.shared.from_settings.borrow();
                    Arc::new(from_settings.with_findings(findings, self.look_for_tokenizer, &self.client))
                }
                None => self.shared.current(),
            });
            Some((result, monitor.wants_key()))
        }) else {
            return;
        };
        if let CheckResult::Failed(_) = result {
            if !std::mem::replace(&mut self.has_warned, true) {
                let error = outcome.map_or_else(|error| error.to_string(), |it| format!("status {}", it.status));
                tracing::warn!(upstream = %self.client.upstream.url, error, "waiting for the engine");
            }
            return self.false_alarms = 0;
        }
        let snapshot = self.shared.current();
        if std::mem::take(&mut self.has_warned) || result == CheckResult::Learned {
            log_ready(&snapshot, wants_key);
        }
        if let Some(outdated) = self.refresh.take_if(|last| last.is_finished() || result == CheckResult::Learned) {
            outdated.abort();
        }
        if let Some((cache, findings)) = self.cache.clone().zip(snapshot.findings.clone()) {
            self.refresh.get_or_insert_with(|| tokio::spawn(cache.refresh(self.client.clone(), findings)));
        }
        // Other servers may spend a thread on each open connection.
        let is_vllm = snapshot.findings.as_ref().is_some_and(|findings| findings.engine() == Engine::Vllm);
        let is_watchable = is_vllm && outcome.is_ok_and(|it| it.keeps_alive) && self.false_alarms < MAX_FALSE_ALARMS;
        if is_watchable && self.sentinel.is_none() {
            self.sentinel = self.client.upstream.connect().await.inspect_err(|it| self.shared.connect_failed(it)).ok();
        }
    }
}

async fn closed(sentinel: &mut Option<Connection>) {
    let Some(connection) = sentinel else { return pending().await };
    poll_fn(|cx| connection.poll_lost(cx)).await;
}

fn log_ready(snapshot: &EngineSnapshot, wants_key: bool) {
    let Some(findings) = &snapshot.findings else { return };
    let model = snapshot.listed_models().next();
    let profile = snapshot.meter.profile(model);
    tracing::info!(
        engine = profile.engine.as_str(),
        version = findings.version(),
        model,
        models = snapshot.listed_models().count(),
        parser = %profile.parser,
        counts_ids = profile.counts_ids,
        "the engine is ready"
    );
    if wants_key {
        tracing::warn!("the engine wants a key for some of its discovery routes; set TOKTALLY_UPSTREAM_API_KEY");
    }
}
