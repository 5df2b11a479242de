//! The cache report as tables of plain text.

use comfy_table::{CellAlignment, Table, presets};

use super::advice;
use super::losses::Loss;
use super::report::CacheReport;
use crate::cache::{SIZES, Totals, Verdict};
use crate::query::selection::NO_NAME;
use crate::text::{self, UNKNOWN, count, percent, printable};

pub(super) fn render(report: &CacheReport) -> String {
    let (total, described) = (&report.total, report.selection.describe());
    let selected = if described.is_empty() { String::new() } else { printable(&format!(" {}", described.join(", "))) };
    if report.rows.is_empty() {
        return format!("No requests{selected}.\n");
    }
    let mut sections = vec![parts(report, &selected)];
    sections.extend(losses("client", &report.clients));
    sections.extend(losses("session", &report.sessions));
    sections.extend((total.traced_prompt > 0).then(|| fleet(report)));
    if total.modelled_prompt > 0 {
        sections.extend((total.verdict() != Verdict::Off).then(|| curve(report)));
        sections.push(advice::check(total));
    }
    let advice = Vec::from_iter(advice::advice(report).iter().map(|line| format!("- {}", printable(line))));
    sections.extend((!advice.is_empty()).then(|| format!("What to do\n{}", advice.join("\n"))));
    sections.extend(advice::notes(report));
    sections.join("\n\n") + "\n"
}

fn parts(report: &CacheReport, selected: &str) -> String {
    let shown = if report.total.unexplained > 0 { 5 } else { 4 };
    let names = report.total.parts().into_iter().take(shown).flat_map(|(name, _)| [name, ""]);
    let header = ["requests", "prompt"].into_iter().chain(names).map(str::to_owned).collect();
    let title =
        format!("Prompt tokens{selected}: cached, reusable but missed, lost to a change of the prompt, and new");
    by_key(report, &title, header, |row| {
        let parts = row.parts().into_iter().take(shown).flat_map(|(_, part)| [count(part), share(part, row.prompt)]);
        [count(row.requests), count(row.prompt)].into_iter().chain(parts).collect()
    })
}

fn curve(report: &CacheReport) -> String {
    let header = SIZES.iter().map(|size| format!("{size}x")).chain(["no limit".to_owned()]).collect();
    by_key(report, "Modelled hit rate, by the size of the cache (1x is today's)", header, |row| {
        let is_off = row.verdict() == Verdict::Off;
        let rate = |tokens| if is_off { UNKNOWN.to_owned() } else { share(tokens, row.modelled_prompt) };
        row.curve.by_size.into_iter().chain([row.curve.reusable]).map(rate).collect()
    })
}

fn fleet(report: &CacheReport) -> String {
    let header = ["prompt", "on any instance", "on its own", "lost to routing"].map(str::to_owned).into();
    let title = format!("Reusable by the traces, in blocks of 512 tokens (instances: {})", report.traces.instances);
    by_key(report, &title, header, |row| {
        let [any, own] = row.traced;
        let shares = [any, own, any - own].map(|tokens| share(tokens, row.traced_prompt));
        [count(row.traced_prompt)].into_iter().chain(shares).collect()
    })
}

fn losses(key: &str, losses: &[Loss]) -> Option<String> {
    let row = |loss: &Loss| {
        let name = printable(loss.name.as_deref().unwrap_or(NO_NAME));
        vec![name, printable(&loss.change), count(loss.requests), count(loss.tokens)]
    };
    let header = [key, "changes", "requests", "lost"].map(str::to_owned).into();
    (!losses.is_empty()).then(|| table(&format!("The {key}s that lose the most"), header, 2, losses.iter().map(row)))
}

/// A table with a row for each of the report's, and one for the total.
fn by_key(report: &CacheReport, title: &str, header: Vec<String>, cells: impl Fn(&Totals) -> Vec<String>) -> String {
    let rows = report.rows.iter().map(|(labels, totals)| {
        let labels = labels.iter().map(|label| printable(label.text.as_deref().unwrap_or(NO_NAME)));
        labels.chain(cells(totals)).collect()
    });
    let total = (0..report.keys.len()).map(|place| if place == 0 { "total" } else { "" }.to_owned());
    let total = (report.rows.len() > 1).then(|| total.chain(cells(&report.total)).collect());
    let header = report.keys.iter().map(|key| printable(&key.to_string())).chain(header).collect();
    table(title, header, report.keys.len(), rows.chain(total))
}

fn table(title: &str, header: Vec<String>, text_columns: usize, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(text_columns).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    format!("{title}\n{}", table.trim_fmt())
}

fn share(part: u64, whole: u64) -> String {
    percent(text::share(part, whole))
}
