//! Shipping records to ClickHouse and to receivers of OpenTelemetry's logs and spans.
//!
//! Each sink has a thread and a cursor in the ledger, which moves only after the sink has accepted a batch. So every
//! record arrives at least once, and one sink's outage holds up neither another sink nor a request.

mod clickhouse;
mod endpoint;
mod otlp;
mod settings;
mod shipper;
mod sink;
mod values;

use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use toktally_core::Pricing;

pub use self::otlp::{gen_ai_operation, gen_ai_provider};
pub use self::settings::{ClickHouseSettings, FleetSettings, OtlpSettings};
use self::shipper::Shipper;
pub use self::shipper::SinkHealth;
use self::sink::Sink;
use crate::mutex::lock;

/// The threads that ship one ledger. The sidecar calls `start`, and at exit `stop`; dropping it does not wait.
#[derive(Default)]
pub struct Shippers {
    pricing: Arc<Mutex<Pricing>>,
    health: Vec<Arc<Mutex<SinkHealth>>>,
    threads: Mutex<Vec<Thread>>,
}

/// Nothing is sent on either channel: each side signals by dropping its end.
struct Thread {
    stop: Sender<()>,
    ended: Receiver<()>,
}

impl Shippers {
    /// Starts a thread for each configured sink. Neither the ledger nor a sink needs to work yet.
    pub fn start(ledger: &Path, settings: &FleetSettings, pricing: &Pricing) -> io::Result<Self> {
        let mut shippers = Self::default();
        shippers.set_pricing(pricing);
        if let Some(settings) = &settings.clickhouse {
            shippers.spawn(clickhouse::ClickHouse::new(settings), settings.interval.0, ledger)?;
        }
        if let Some(settings) = &settings.otlp {
            shippers.spawn(otlp::Logs::new(settings), settings.interval.0, ledger)?;
        }
        if let Some(settings) = &settings.otlp_traces {
            shippers.spawn(otlp::Spans::new(settings), settings.interval.0, ledger)?;
        }
        Ok(shippers)
    }

    /// Prices every batch from now on.
    pub fn set_pricing(&self, pricing: &Pricing) {
        lock(&self.pricing).clone_from(pricing);
    }

    pub fn health(&self) -> Vec<SinkHealth> {
        self.health.iter().map(|health| *lock(health)).collect()
    }

    /// Ships what is in the ledger, blocking for at most `timeout`; close the writer first. The rest waits in the
    /// ledger for the next start.
    pub fn stop(&self, timeout: Duration) {
        let start = Instant::now();
        let tell = |Thread { stop, ended }| {
            drop(stop);
            ended
        };
        let endings: Vec<_> = lock(&self.threads).drain(..).map(tell).collect();
        for ended in endings {
            // The thread's end and the timeout are both errors, and both mean that the wait is over.
            let _ = ended.recv_timeout(timeout.saturating_sub(start.elapsed()));
        }
    }

    fn spawn<S: Sink>(&mut self, sink: S, interval: Duration, ledger: &Path) -> io::Result<()> {
        let health = Arc::new(Mutex::new(SinkHealth { name: S::NAME, ..SinkHealth::default() }));
        let shipper = Shipper::new(sink, ledger, Arc::clone(&self.pricing), Arc::clone(&health));
        let ((stop, stopped), (end, ended)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new().name(S::NAME.into()).spawn(move || {
            shipper.run(interval, &stopped);
            drop(end);
        })?;
        self.health.push(health);
        lock(&self.threads).push(Thread { stop, ended });
        Ok(())
    }
}
