//! Prometheus metrics.
//!
//! A request takes one lock, once, when it ends, and allocates only for a series that is new. A stream keeps its
//! gaps to itself until then. A scrape copies the totals and formats them outside the lock.

mod budgets;
mod cache;
mod exposition;
mod health;
mod histogram;
mod labels;
mod report;
mod traffic;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use toktally_core::{Finished, Money};

pub(crate) use self::exposition::CONTENT_TYPE;
pub(crate) use self::health::Health;
use self::histogram::Gaps;
use self::traffic::Traffic;

/// The totals of every request since the start. Clones share them.
#[derive(Clone)]
pub(crate) struct Metrics(Arc<Shared>);

struct Shared {
    traffic: Mutex<Traffic>,
    streams_in_flight: AtomicU64,
    reload_failed: AtomicBool,
}

impl Metrics {
    /// `label_cap` is the number of models, and of tenants, that get a label value of their own.
    pub(crate) fn new(label_cap: usize) -> Self {
        Self(Arc::new(Shared {
            traffic: Mutex::new(Traffic::new(label_cap)),
            streams_in_flight: AtomicU64::new(0),
            reload_failed: AtomicBool::new(false),
        }))
    }

    /// Counts a request that has ended, with the gaps of its stream if it had one.
    pub(crate) fn observe(&self, finished: &Finished, cost: Option<Money>, stream: Option<Stream>) {
        self.traffic().add(&finished.record, cost, finished.disagreed, stream.as_ref().map(|stream| &stream.gaps));
    }

    /// Only a path that the engine `served` gets a label value of its own.
    pub(crate) fn observe_unrecorded_post(&self, path: &str, served: bool) {
        let traffic = &mut *self.traffic();
        *traffic.unrecorded.entry(traffic.paths.label(Some(path), served)).or_default() += 1;
    }

    pub(crate) fn set_currency(&self, currency: Option<&str>) {
        self.traffic().set_currency(currency.unwrap_or_default());
    }

    pub(crate) fn note_reload(&self, succeeded: bool) {
        self.0.reload_failed.store(!succeeded, Ordering::Relaxed);
    }

    /// Starts a stream, which is in flight until the handle is dropped.
    pub(crate) fn stream(&self) -> Stream {
        self.0.streams_in_flight.fetch_add(1, Ordering::Relaxed);
        Stream { metrics: self.clone(), gaps: Gaps::default() }
    }

    /// The body of `/metrics`.
    pub(crate) fn render(&self, health: Health) -> String {
        let traffic = self.traffic().clone();
        let streams_in_flight = self.0.streams_in_flight.load(Ordering::Relaxed);
        let reload_failed = self.0.reload_failed.load(Ordering::Relaxed);
        exposition::render(move |page| {
            report::write(page, &traffic)?;
            cache::write(page, &traffic)?;
            page.gauge("toktally_streams_in_flight", "Streamed responses that have begun and not ended")?
                .value(&[], streams_in_flight as f64)?;
            page.gauge(
                "toktally_settings_reload_failed",
                "1 while the settings file has an error, so that older settings apply",
            )?
            .value(&[], reload_failed.into())?;
            health.write(page)
        })
    }

    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        // Counters stay usable after a panic half-way through an update, and metrics must never fail a request.
        self.0.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One streamed response in flight. Its request calls `token_events` after each read, and ends it in `observe`.
pub(crate) struct Stream {
    metrics: Metrics,
    gaps: Gaps,
}

const _: () = assert!(size_of::<Stream>() < 100, "thousands of streams may be open");

impl Stream {
    /// Notes a read from the engine at `now`, after which the stream has had `total` token events.
    #[inline]
    pub(crate) fn token_events(&mut self, now: Duration, total: u64) {
        self.gaps.note(now, total);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.metrics.0.streams_in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}
