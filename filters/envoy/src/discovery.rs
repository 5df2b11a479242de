//! Carries the probes of the core's monitors, one monitor for each configured cluster.

use toktally_core::{CheckResult, Hint, Meter, Monitor, Record};

use crate::config::{API_KEY_VARIABLE, Target};
use crate::host;

/// One worker's discovery. The root context gives it each `tick` and each call's `response`, and a stream has its
/// record `observe`d. No request waits for it, because the filter never pauses a stream.
pub(crate) struct Discovery {
    /// The meter that knows only the settings.
    configured: Meter,
    /// The same with all findings.
    pub(crate) meter: Meter,
    clusters: Vec<Cluster>,
}

struct Cluster {
    target: Target,
    monitor: Monitor,
    /// For each call in flight, Envoy's token and the monitor's probe id.
    calls: Vec<(u32, u32)>,
}

impl Discovery {
    pub(crate) fn start(configured: Meter, targets: Vec<Target>) -> Self {
        let cluster = |target: Target| {
            let monitor = configured.monitor(target.model.as_deref(), target.interval);
            Cluster { target, monitor, calls: Vec::new() }
        };
        Self { clusters: targets.into_iter().map(cluster).collect(), meter: configured.clone(), configured }
    }

    pub(crate) fn tick(&mut self) {
        self.clusters.iter_mut().for_each(|cluster| cluster.send_probes(&self.configured));
    }

    /// `status` is `None` if the call got no response.
    pub(crate) fn response(&mut self, token: u32, status: Option<u16>, body: &[u8]) {
        for cluster in &mut self.clusters {
            if let Some(place) = cluster.calls.iter().position(|call| call.0 == token) {
                let (_, probe_id) = cluster.calls.swap_remove(place);
                if cluster.take_reply(probe_id, status, body, &self.configured) {
                    let all = self.clusters.iter().filter_map(|cluster| cluster.monitor.findings());
                    self.meter = all.fold(self.configured.clone(), |meter, findings| meter.with_findings(findings));
                    return;
                }
                cluster.send_probes(&self.configured);
            }
        }
    }

    /// Gives what a record tells to the monitor of its model's cluster.
    pub(crate) fn observe(&mut self, record: &Record) {
        let serves = |cluster: &&mut Cluster| cluster.target.model.is_none() || cluster.target.model == record.model;
        if let Some(Cluster { monitor, .. }) = self.clusters.iter_mut().rfind(serves)
            && let Some(hint) = Hint::of(record, monitor.findings())
        {
            monitor.hint(host::now(), hint);
        }
    }
}

impl Cluster {
    fn send_probes(&mut self, configured: &Meter) {
        while let Some((probe_id, probe)) = self.monitor.poll(host::now()) {
            let Target { cluster, authority, authorization, .. } = &self.target;
            let mut headers = vec![(":method", probe.method), (":path", probe.path), (":authority", authority)];
            headers.extend(probe.body.as_ref().map(|_| ("content-type", "application/json")));
            headers.extend(authorization.as_deref().map(|value| ("authorization", value)));
            match host::call(cluster, headers, probe.body.as_deref(), Monitor::PROBE_TIMEOUT) {
                Some(token) => self.calls.push((token, probe_id)),
                None => _ = self.take_reply(probe_id, None, b"", configured),
            }
        }
    }

    /// Logs what the reply leads to, and says whether that is new findings.
    fn take_reply(&mut self, probe_id: u32, status: Option<u16>, body: &[u8], configured: &Meter) -> bool {
        let (result, cluster) = (self.monitor.reply(host::now(), probe_id, status, body), &self.target.cluster);
        if result == Some(CheckResult::Failed(1)) {
            let reason = status.map_or("no response, healthy host or such cluster".into(), |it| format!("status {it}"));
            host::warn(&format!("cannot learn from cluster {cluster} ({reason}); trying again"));
        }
        let Some(findings) = self.monitor.findings().filter(|_| result == Some(CheckResult::Learned)) else {
            return false;
        };
        if self.monitor.wants_key() {
            host::warn(&format!("cluster {cluster} wants a key: set {API_KEY_VARIABLE}"));
        }
        let meter = configured.with_findings(findings);
        for model in findings.models().filter(|model| findings.lists(model) == Some(true)) {
            let profile = meter.profile(Some(model));
            let ids = if profile.counts_ids { "counted from token ids" } else { "not counted from token ids" };
            host::info(&format!("cluster {cluster} serves {model}: parser {}, reasoning {ids}", profile.parser));
        }
        true
    }
}
