//! The cache report for programs. Names and the order of columns are public: add to them, and never change one.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::advice;
use super::losses::Loss;
use super::report::CacheReport;
use crate::cache::{Totals, Verdict};
use crate::spreadsheet::{CsvWriter, field_text};
use crate::text;

pub(super) fn json(report: &CacheReport) -> Value {
    let object = |totals: &Totals| Map::from_iter(figures(totals).into_iter().map(|(name, it)| (name.to_owned(), it)));
    let rows = report.rows.iter().map(|(labels, totals)| {
        let mut row = object(totals);
        row.extend(report.keys.iter().zip(labels).map(|(key, label)| (key.to_string(), json!(label.text))));
        row
    });
    let losses = |key: &str, losses: &[Loss]| {
        let row = |it: &Loss| json!({key: it.name, "prompt_change": it.change, "requests": it.requests, "lost_tokens": it.tokens});
        Vec::from_iter(losses.iter().map(row))
    };
    json!({
        "rows": Vec::from_iter(rows),
        "total": object(&report.total),
        "clients": losses("client", &report.clients),
        "sessions": losses("session", &report.sessions),
        "advice": advice::advice(report),
        "trace_keys": report.traces.keys,
    })
}

pub(super) fn csv(report: &CacheReport, out: &mut dyn Write) -> io::Result<()> {
    let mut csv = CsvWriter::new(out);
    let names = figures(&report.total).map(|(name, _)| name.to_owned());
    csv.row(report.keys.iter().map(ToString::to_string).chain(names))?;
    for (labels, totals) in &report.rows {
        let cells = figures(totals).map(|(_, figure)| field_text(figure));
        csv.row(labels.iter().map(|label| label.text.clone().unwrap_or_default()).chain(cells))?;
    }
    csv.finish()
}

fn figures(totals: &Totals) -> [(&'static str, Value); 25] {
    let share = |part: u64, whole: u64| json!(text::share(part, whole));
    let (verdict, errors) = (totals.verdict(), totals.errors());
    let modelled = |tokens| share(tokens, if verdict == Verdict::Off { 0 } else { totals.modelled_prompt });
    let [half, today, twice, four_times, eight_times] = totals.curve.by_size.map(modelled);
    let verdict_word = match verdict {
        Verdict::Agrees => "agrees",
        Verdict::Off => "off",
        Verdict::Unchecked => "unchecked",
    };
    [
        ("requests", totals.requests.into()),
        ("prompt_tokens", totals.prompt.into()),
        ("cached_tokens", totals.cached.into()),
        ("missed_tokens", totals.missed.into()),
        ("lost_tokens", totals.lost.into()),
        ("new_tokens", totals.new.into()),
        ("unexplained_tokens", totals.unexplained.into()),
        ("estimated_cached_tokens", totals.estimated_cached.into()),
        ("uncounted_requests", totals.uncounted_requests.into()),
        ("hit_rate", share(totals.cached, totals.prompt)),
        ("hit_rate_half", half),
        ("hit_rate_1x", today),
        ("hit_rate_2x", twice),
        ("hit_rate_4x", four_times),
        ("hit_rate_8x", eight_times),
        ("hit_rate_unlimited", modelled(totals.curve.reusable)),
        ("model_check", verdict_word.into()),
        ("checked_requests", totals.checked_requests.into()),
        ("checked_engine_hit_rate", share(totals.checked_by_engine, totals.checked_prompt)),
        ("checked_model_hit_rate", share(totals.checked_by_model, totals.checked_prompt)),
        ("model_error", json!(errors.map(|[net, _]| net.abs()))),
        ("model_absolute_error", json!(errors.map(|[_, absolute]| absolute))),
        ("traced_prompt_tokens", totals.traced_prompt.into()),
        ("traced_reusable_tokens", totals.traced[0].into()),
        ("lost_to_routing_tokens", (totals.traced[0] - totals.traced[1]).into()),
    ]
}
