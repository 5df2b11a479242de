//! One configuration of the filter, on one worker.

use std::cell::{RefCell, RefMut};
use std::hash::{BuildHasher, RandomState};

use toktally_core::{Engine, Exchange, Finished, Meter, Pricing, ReasoningSource, Record, Start};

use crate::config::Config;
use crate::discovery::Discovery;
use crate::headers::Headers;
use crate::host;
use crate::metrics::Metrics;

/// What a configuration's streams share. Each calls `begin` with its request's headers, and `observe` at its end.
pub(crate) struct Plugin {
    discovery: RefCell<Discovery>,
    pub(crate) pricing: Pricing,
    metrics: RefCell<Metrics>,
    random: RefCell<fastrand::Rng>,
}

impl Plugin {
    pub(crate) fn new(Config { settings, discovery }: Config) -> Self {
        // The standard library seeds this hasher from the host's generator.
        let seed = RandomState::new().hash_one(0);
        Self {
            pricing: settings.pricing().clone(),
            metrics: Metrics::new(settings.label_values()).into(),
            discovery: Discovery::start(Meter::new(settings), discovery).into(),
            random: fastrand::Rng::with_seed(seed).into(),
        }
    }

    /// `None` if the request cannot have a record.
    pub(crate) fn begin(&self, headers: &Headers) -> Option<Exchange> {
        let (method, path) = (headers.get(":method")?, headers.get(":path")?);
        let start = Start::new(host::now(), host::unix_time(), self.random.try_borrow_mut().ok()?.u128(..));
        let exchange = self.discovery()?.meter.begin_any(start, &method, &path, |name| headers.get(name));
        if exchange.is_none() && method == "POST" {
            self.count_unmetered_post();
        }
        exchange
    }

    pub(crate) fn observe(&self, finished: &Finished, cost_micros: Option<u64>) {
        if let (Ok(mut metrics), Some(mut discovery)) = (self.metrics.try_borrow_mut(), self.discovery()) {
            metrics.observe(finished, cost_micros, lacks_markers(&discovery.meter, &finished.record));
            discovery.observe(&finished.record);
        }
    }

    pub(crate) fn tick(&self) {
        if let (Ok(mut metrics), Some(mut discovery)) = (self.metrics.try_borrow_mut(), self.discovery()) {
            metrics.count_uptime();
            discovery.tick();
        }
    }

    pub(crate) fn count_unmetered_post(&self) {
        if let Ok(mut metrics) = self.metrics.try_borrow_mut() {
            metrics.count_unmetered_post();
        }
    }

    pub(crate) fn discovery(&self) -> Option<RefMut<'_, Discovery>> {
        self.discovery.try_borrow_mut().ok()
    }
}

/// Whether a request's output went without a count from token ids because its engine or its markers are not known.
fn lacks_markers(meter: &Meter, record: &Record) -> bool {
    if record.reasoning_source == ReasoningSource::TokenIds || record.completion_tokens.unwrap_or(0) == 0 {
        return false;
    }
    let profile = meter.profile(record.model.as_deref());
    profile.parser != "none" && (!profile.counts_ids || profile.engine == Engine::Generic)
}
