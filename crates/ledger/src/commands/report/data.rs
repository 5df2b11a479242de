//! The report for programs. Names are added here, and never changed or removed.

use serde::{Serialize, Serializer};

use crate::selection::Selection;
use crate::text;
use crate::totals::{Sum, Summary};

pub(super) struct Report {
    pub selection: Selection,
    pub dimensions: Vec<&'static str>,
    /// Each row's value for each dimension, and its figures.
    pub rows: Vec<(Vec<Option<String>>, Summary)>,
    pub total: Summary,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Count(u128),
    Number(Option<f64>),
    Text(Option<String>),
}

struct Row(Vec<(&'static str, Cell)>);

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, cell)| (name, cell)))
    }
}

pub(super) fn json(report: &Report) -> anyhow::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Document {
        since: Option<String>,
        until: Option<String>,
        rows: Vec<Row>,
        total: Row,
    }
    let mut json = serde_json::to_vec_pretty(&Document {
        since: report.selection.since.map(|time| time.to_string()),
        until: report.selection.until.map(|time| time.to_string()),
        rows: rows(report).collect(),
        total: Row(figures(&report.total)),
    })?;
    json.push(b'\n');
    Ok(json)
}

/// Without a row for the total, which a sum over a column would count twice.
pub(super) fn csv(report: &Report) -> anyhow::Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(report.dimensions.iter().copied().chain(figures(&report.total).iter().map(|(name, _)| *name)))?;
    for Row(cells) in rows(report) {
        csv.write_record(cells.into_iter().map(|(_, cell)| match cell {
            Cell::Count(count) => count.to_string(),
            Cell::Number(number) => number.map(|number| number.to_string()).unwrap_or_default(),
            Cell::Text(words) => text::inert(&words.unwrap_or_default()),
        }))?;
    }
    Ok(csv.into_inner()?)
}

fn rows(report: &Report) -> impl Iterator<Item = Row> {
    report.rows.iter().map(|(values, summary)| {
        let names = report.dimensions.iter().copied().zip(values.iter().cloned().map(Cell::Text));
        Row(names.chain(figures(summary)).collect())
    })
}

fn figures(summary: &Summary) -> Vec<(&'static str, Cell)> {
    let totals = &summary.totals;
    let sum = |sum| Cell::Count(totals[sum]);
    vec![
        ("requests", sum(Sum::Requests)),
        ("completed", sum(Sum::Completed)),
        ("aborted", sum(Sum::Aborted)),
        ("failed", sum(Sum::Failed)),
        ("prompt_tokens", Cell::Count(totals.exact().prompt())),
        ("cached_tokens", sum(Sum::CachedInput)),
        ("completion_tokens", sum(Sum::Output)),
        ("reasoning_tokens", sum(Sum::Reasoning)),
        ("audio_seconds", Cell::Number(Some(totals[Sum::AudioUs] as f64 / 1e6))),
        ("cache_hit_rate", Cell::Number(summary.cache_hit_rate())),
        ("reasoning_share", Cell::Number(summary.reasoning_share())),
        ("cost", Cell::Text(summary.cost.map(|cost| cost.to_string()))),
        ("ttft_p50_ms", Cell::Number(totals.ttft_ms.percentile(50))),
        ("ttft_p99_ms", Cell::Number(totals.ttft_ms.percentile(99))),
        ("tpot_p50_ms", Cell::Number(totals.tpot_ms.percentile(50))),
        ("tpot_p99_ms", Cell::Number(totals.tpot_ms.percentile(99))),
        ("estimated_requests", sum(Sum::Estimated)),
        ("estimated_prompt_tokens", Cell::Count(totals.estimated().prompt())),
        ("estimated_cached_tokens", sum(Sum::EstimatedCachedInput)),
        ("estimated_completion_tokens", sum(Sum::EstimatedOutput)),
        ("estimated_reasoning_tokens", sum(Sum::EstimatedReasoning)),
        ("estimated_cost", Cell::Text(summary.estimated_cost.map(|cost| cost.to_string()))),
        ("uncounted_requests", sum(Sum::Uncounted)),
        ("unpriced_requests", Cell::Count(summary.unpriced)),
    ]
}
