//! The sidecar's own health, read at each scrape.

use std::fmt;

use toktally_ledger::budgets::TrackerHealth;
use toktally_ledger::fleet::SinkHealth;

use super::budgets;
use super::exposition::{Family, Page};

pub(crate) struct Health {
    pub(crate) ready: bool,
    /// None without a ledger.
    pub(crate) ledger: Option<toktally_ledger::Health>,
    pub(crate) sinks: Vec<SinkHealth>,
    /// None without budgets.
    pub(crate) budgets: Option<TrackerHealth>,
}

impl Health {
    pub(super) fn write(&self, page: &mut Page) -> fmt::Result {
        page.gauge("toktally_build_info", "Always 1")?.value(&[("version", env!("CARGO_PKG_VERSION"))], 1.0)?;
        page.gauge("toktally_ready", "1 when /ready answers 200")?.value(&[], self.ready.into())?;
        if let Some(ledger) = &self.ledger {
            write_ledger(page, ledger)?;
        }
        if let Some(health) = &self.budgets {
            budgets::write(page, health)?;
        }
        if self.sinks.is_empty() { Ok(()) } else { write_sinks(page, &self.sinks) }
    }
}

fn write_ledger(page: &mut Page, ledger: &toktally_ledger::Health) -> fmt::Result {
    page.gauge("toktally_ledger_lag_seconds", "Wait of the oldest record that is not yet in the database")?
        .value(&[], ledger.lag.as_secs_f64())?;
    page.gauge("toktally_ledger_queued_records", "Records in memory because the disk takes no writes")?
        .value(&[], ledger.queued as f64)?;
    page.counter("toktally_ledger_write_errors_total", "Failed writes to the journal or the database")?
        .value(&[], ledger.write_errors as f64)?;
    page.counter("toktally_ledger_dropped_records_total", "Records lost because the queue in memory was full")?
        .value(&[], ledger.dropped as f64)
}

fn write_sinks(page: &mut Page, sinks: &[SinkHealth]) -> fmt::Result {
    let each = |mut family: Family, value: fn(&SinkHealth) -> f64| {
        sinks.iter().try_for_each(|sink| family.value(&[("sink", sink.name)], value(sink)))
    };
    let family = page.gauge("toktally_shipping_lag_seconds", "Age of the next record to ship")?;
    each(family, |sink| sink.lag.age.as_secs_f64())?;
    let family = page.gauge("toktally_shipping_backlog_records", "Records that wait in the ledger")?;
    each(family, |sink| sink.lag.records as f64)?;
    let family = page.counter("toktally_shipping_sent_records_total", "Records that the sink accepted")?;
    each(family, |sink| sink.shipped as f64)?;
    let family = page.counter("toktally_shipping_rejected_records_total", "Records that the sink refused for good")?;
    each(family, |sink| sink.rejected as f64)?;
    let family = page.counter("toktally_shipping_errors_total", "Attempts to ship that failed and are repeated")?;
    each(family, |sink| sink.errors as f64)?;
    let family = page.gauge("toktally_shipping_missing_columns", "Fields that the sink's table has no column for")?;
    each(family, |sink| sink.missing_columns as f64)
}
