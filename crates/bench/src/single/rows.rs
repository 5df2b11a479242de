//! A single measure's results, as a table and as JSON.

use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Value, json};

use crate::output::usage_caveat;
use crate::prompts::LengthSource;
use crate::stats::Spread;

/// What a command measures.
pub(super) struct Measure {
    pub(super) name: &'static str,
    /// The name of what differs between points.
    pub(super) parameter: &'static str,
    /// The names of the figures that each round gives.
    pub(super) figures: &'static [&'static str],
    pub(super) lengths: Option<LengthSource>,
}

/// What a point's measured rounds gave.
pub(super) struct Row {
    pub(super) value: Value,
    /// For each round, its figures.
    pub(super) rounds: Vec<Vec<Option<f64>>>,
    /// How many of their responses had no usage.
    pub(super) without_usage: usize,
    /// The first failure's reason. A round with a failure measures something else, so it ends its point.
    pub(super) error: Option<String>,
}

impl Row {
    pub(super) fn label(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned)
    }

    fn values(&self, figure: usize) -> impl Iterator<Item = f64> {
        self.rounds.iter().filter_map(move |round| round[figure])
    }

    pub(super) fn json(&self, measure: &Measure) -> Value {
        let mut point = json!({measure.parameter: self.value, "error": self.error});
        point["responses_without_usage"] = self.without_usage.into();
        for (index, name) in measure.figures.iter().enumerate() {
            point[name] = Spread::of(self.values(index)).map_or(Value::Null, |spread| {
                json!({
                    "mean": spread.mean(), "std": spread.std(), "median": spread.median(),
                    "min": spread.min(), "max": spread.max(), "values": self.values(index).collect::<Value>(),
                })
            });
        }
        point
    }
}

pub(super) fn text(measure: &Measure, rows: &[Row], interrupted: bool) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header([measure.parameter, "figure", "rounds", "mean", "std", "median", "min", "max"]);
    for row in rows {
        for (index, name) in measure.figures.iter().enumerate() {
            let Some(spread) = Spread::of(row.values(index)) else { continue };
            let numbers = [spread.mean(), spread.std(), spread.median(), spread.min(), spread.max()];
            let labels = [row.label(), (*name).to_owned(), row.rounds.len().to_string()];
            table.add_row(labels.into_iter().chain(numbers.map(|number| format!("{number:.2}"))));
        }
    }
    table.column_iter_mut().skip(2).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    let mut lines = vec![table.trim_fmt()];
    lines.extend(measure.lengths.and_then(LengthSource::caveat).map(str::to_owned));
    lines.extend(usage_caveat(rows.iter().map(|row| row.without_usage).sum()));
    lines.extend(interrupted.then(|| "Interrupted: only whole rounds count.".to_owned()));
    lines.join("\n") + "\n"
}
