//! Where records go: the metrics, the ledger with its shippers, and `--records`.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Context as _;
use tokio::sync::{oneshot, watch};
use tokio::time::Sleep;
use toktally_core::{Finished, Record, Settings};
use toktally_ledger::Writer;
use toktally_ledger::budgets::{Budgets, Tracker};
use toktally_ledger::fleet::Shippers;

use super::records::RecordsFile;
use super::settings::{Config, LedgerConfig};
use crate::admin;
use crate::metrics::{Metrics, Stream};

/// Time at exit for the last records to be shipped. What is left waits in the ledger for the next start.
const SHIPPING_TIMEOUT: Duration = Duration::from_secs(3);

/// Each request calls `record` once. A reload calls `set_settings`, and the sidecar calls `close` last of all.
pub(super) struct Sinks {
    pub(super) metrics: Metrics,
    pub(super) ledger: Option<admin::Ledger>,
    records: Option<RecordsFile>,
    /// The settings and the viewers in force.
    pub(super) settings: watch::Sender<Arc<Settings>>,
    pub(super) viewers: watch::Sender<admin::Viewers>,
    /// For a record that the setting `instance` has not given one.
    default_instance: String,
}

impl Sinks {
    pub(super) fn open(config: &Config) -> anyhow::Result<Self> {
        let (settings, host) = (&config.accounting, rustix::system::uname());
        let metrics = Metrics::new(settings.label_values());
        metrics.set_currency(settings.pricing().currency());
        Ok(Self {
            metrics,
            records: config.records.as_ref().map(RecordsFile::open).transpose()?,
            ledger: config.ledger.as_ref().map(|ledger| open_ledger(ledger, config)).transpose()?,
            settings: watch::Sender::new(Arc::new(settings.clone())),
            viewers: watch::Sender::new(config.viewers.clone()),
            default_instance: format!("{}:{}", host.nodename().to_string_lossy(), config.upstream.port()),
        })
    }

    /// Blocks while the ledger is read for the budgets.
    pub(super) fn set_settings(&self, settings: Settings, budgets: Budgets) {
        // Together, and before the wait, so that no cost at the old prices is counted in the new currency.
        self.metrics.set_currency(settings.pricing().currency());
        self.settings.send_replace(Arc::new(settings.clone()));
        if let Some(ledger) = &self.ledger {
            ledger.shippers.set_pricing(settings.pricing());
            ledger.budgets.set(budgets, &settings);
        }
    }

    /// Never blocks. With a ledger, the end of the response should wait for the result.
    pub(super) fn record(&self, mut finished: Finished, stream: Option<Stream>) -> Option<JournalWrite> {
        finished.record.instance.get_or_insert_with(|| self.default_instance.clone());
        let record = &finished.record;
        let cost = self.settings.borrow().pricing().cost(record);
        self.metrics.observe(&finished, cost, stream);
        let write = self.ledger.as_ref().map(|ledger| {
            ledger.budgets.add(record);
            JournalWrite::start(&ledger.writer, record)
        });
        if let Some(records) = &self.records {
            records.append(record);
        }
        tracing::debug!(
            id = record.id,
            api = record.api.as_str(),
            status = record.status,
            outcome = record.outcome.as_str(),
            skipped = record.skipped,
            "recorded a request"
        );
        write
    }

    pub(super) fn close(&self) {
        if let Some(ledger) = &self.ledger {
            ledger.writer.close();
            ledger.shippers.stop(SHIPPING_TIMEOUT);
        }
        if let Some(records) = &self.records {
            records.close();
        }
    }
}

/// A record on its way to the journal. Once it is there, it survives `kill -9`.
pub(super) struct JournalWrite {
    written: oneshot::Receiver<()>,
    /// Made at the first wait, because a record can be made while the runtime shuts down, which forbids timers.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl JournalWrite {
    fn start(writer: &Writer, record: &Record) -> Self {
        let (done, written) = oneshot::channel();
        writer.submit(record, move || _ = done.send(()));
        Self { written, deadline: None }
    }

    /// Ready once the write has returned, or the disk has been waited for long enough.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if Pin::new(&mut self.written).poll(cx).is_ready() {
            return Poll::Ready(());
        }
        self.deadline.get_or_insert_with(|| Box::pin(tokio::time::sleep(Writer::STALLED_AFTER))).as_mut().poll(cx)
    }
}

fn open_ledger(
    LedgerConfig { path, settings, fleet }: &LedgerConfig,
    config: &Config,
) -> anyhow::Result<admin::Ledger> {
    let writer = Writer::open(path, settings, &fleet.sink_names()).with_context(|| format!("ledger = {path:?}"))?;
    let shippers =
        Shippers::start(path, fleet, config.accounting.pricing()).context("cannot start shipping records")?;
    let budgets = Tracker::start(path)?;
    budgets.set(config.budgets.clone(), &config.accounting);
    Ok(admin::Ledger { path: path.clone(), writer: writer.into(), shippers: shippers.into(), budgets: budgets.into() })
}
