//! Where records go: the metrics, the ledger with its shippers, and `--records`.

use std::time::Duration;

use anyhow::Context;
use toktally_core::Record;
use toktally_ledger::Writer;
use toktally_ledger::fleet::Shippers;

use super::records::RecordsFile;
use super::settings::{Config, LedgerConfig};
use crate::admin;
use crate::metrics::Metrics;

/// Time at exit for the last records to be shipped. What is left waits in the ledger for the next start.
const SHIPPING_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Sinks {
    pub(super) metrics: Metrics,
    pub(super) ledger: Option<admin::Ledger>,
    records: Option<RecordsFile>,
}

impl Sinks {
    pub(super) fn open(config: &Config) -> anyhow::Result<Self> {
        Ok(Self {
            metrics: Metrics::new(config.accounting.label_values()),
            records: config.records.as_ref().map(RecordsFile::open).transpose()?,
            ledger: config.ledger.as_ref().map(open_ledger).transpose()?,
        })
    }

    /// Never waits for a sync, a database or a reader.
    pub(super) fn append(&self, record: &Record) {
        if let Some(ledger) = &self.ledger {
            ledger.writer.append(record);
        }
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

fn open_ledger(LedgerConfig { path, settings, pricing, fleet }: &LedgerConfig) -> anyhow::Result<admin::Ledger> {
    let writer = Writer::open(path, settings, &fleet.sink_names()).with_context(|| format!("ledger = {path:?}"))?;
    let shippers = Shippers::start(path, fleet, pricing).context("cannot start shipping records")?;
    Ok(admin::Ledger { path: path.clone(), pricing: pricing.clone(), writer: writer.into(), shippers: shippers.into() })
}
