//! Where everyone stands, as a table, CSV or JSON.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::ops::Range;

use comfy_table::{CellAlignment, Table, presets};
use serde::Serializer;
use serde_json::{Map, Value};
use toktally_core::{Money, Settings};

use super::balances::{Balances, MAX_NAMES};
use super::rules::{Action, Budget, Budgets, NAMELESS, Unit};
use crate::Result;
use crate::query::{Key, NO_NAME, Snapshot};
use crate::spreadsheet::{CsvWriter, field_text};
use crate::store::now_us;
use crate::text::{count, money, percent, printable};

/// The names in CSV and JSON, with their JSON types. A new one goes at the end, and none is changed or removed.
pub(crate) const COLUMNS: [(&str, &str); 11] = [
    ("per", "string"),
    ("name", "string"),
    ("period", "string"),
    ("unit", "string"),
    ("limit", "string"),
    ("spent", "string"),
    ("used", "number"),
    ("action", "string"),
    ("exhausted", "boolean"),
    ("since", "string"),
    ("resets", "string"),
];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum StandingsFormat {
    Table,
    Csv,
    Json,
}

/// Made by `read`, and then written with `write`.
pub(crate) struct Standings(Balances);

/// One name under one budget.
#[derive(Clone, Copy)]
pub(crate) struct Standing<'a> {
    pub budget: &'a Budget,
    name: &'a str,
    pub spent: u128,
    /// The current period.
    pub range_us: &'a Range<i64>,
}

impl Standings {
    pub(crate) fn read(snapshot: &Snapshot, budgets: &Budgets, settings: &Settings) -> Result<Self> {
        Balances::new(budgets, settings, now_us()).read(snapshot).map(Self)
    }

    pub(crate) fn write(&self, format: StandingsFormat, out: &mut dyn Write) -> io::Result<()> {
        match format {
            StandingsFormat::Table => self.table(out),
            StandingsFormat::Csv => {
                let mut csv = CsvWriter::new(out);
                csv.row(COLUMNS.map(|(name, _)| name))?;
                self.rows().try_for_each(|row| csv.row(row.cells(&self.0).map(field_text)))?;
                csv.finish()
            }
            StandingsFormat::Json => self.json(out),
        }
    }

    /// Row by row, since a tree of all of them would take a hundred megabytes at the limit of names.
    fn json(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(serde::Serialize)]
        struct Document<'a> {
            #[serde(serialize_with = "each_row")]
            budgets: &'a Standings,
            currency: Option<&'a str>,
            truncated: bool,
        }
        fn each_row<S: Serializer>(standings: &Standings, serializer: S) -> Result<S::Ok, S::Error> {
            let names = || COLUMNS.iter().map(|(name, _)| (*name).to_owned());
            serializer.collect_seq(standings.rows().map(|row| Map::from_iter(names().zip(row.cells(&standings.0)))))
        }
        let document = Document { budgets: self, currency: self.0.pricing.currency(), truncated: self.0.is_full() };
        serde_json::to_writer_pretty(&mut *out, &document)?;
        out.write_all(b"\n")
    }

    /// How many names a budget follows, if some budget has more than that.
    pub(crate) fn cut_off_at(&self) -> Option<usize> {
        self.0.is_full().then_some(MAX_NAMES)
    }

    /// In the order of the budgets, and under each with the largest spending first.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Standing<'_>> {
        let accounts = self.0.accounts.iter();
        let mut entries: Vec<_> =
            accounts.flat_map(|account| account.entries().map(move |entry| (entry, &account.range_us))).collect();
        entries.sort_unstable_by_key(|&((place, name, spent), _)| (place, Reverse(spent), name));
        entries.into_iter().map(|((place, name, spent), range_us)| Standing {
            budget: &self.0.budgets[place],
            name,
            spent,
            range_us,
        })
    }

    fn table(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        table.set_header(["Per", "Name", "Period", "Spent", "Limit", "Unit", "Used", "State", "Resets"]);
        table.add_rows(self.rows().map(|row| row.for_people(&self.0)));
        if table.is_empty() {
            return writeln!(out, "Nothing has been spent under any budget in its current period.");
        }
        for (_, column) in table.column_iter_mut().enumerate().filter(|(place, _)| [3, 4, 6].contains(place)) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        writeln!(out, "{}\n\nSpending includes estimates.", table.trim_fmt())?;
        if self.0.is_full() {
            writeln!(out, "A budget follows only the {} names that have spent most.", count(MAX_NAMES as u64))?;
        }
        Ok(())
    }
}

impl Standing<'_> {
    /// None for the requests without one.
    pub(crate) fn name(&self) -> Option<&str> {
        Some(self.name).filter(|name| *name != NAMELESS)
    }

    pub(crate) fn state(&self) -> &'static str {
        match self.budget.action {
            _ if self.spent < self.budget.limit => "within",
            Action::Warn => "over",
            Action::Refuse => "refused",
        }
    }

    /// In the order of [`COLUMNS`]. Amounts are text, because most readers turn a JSON number into a float.
    fn cells(&self, balances: &Balances) -> [Value; COLUMNS.len()] {
        let Self { budget, spent, range_us, .. } = *self;
        let exact = |amount| {
            if budget.unit == Unit::Cost { Money::from_femtos(amount).to_string() } else { format!("{amount}") }
        };
        [
            budget.per.to_string().into(),
            self.name().into(),
            Key::Period(budget.period).to_string().into(),
            budget.unit.word().into(),
            exact(budget.limit).into(),
            exact(spent).into(),
            ((budget.share(spent) * 1e6).round() / 1e6).into(),
            budget.action.word().into(),
            (spent >= budget.limit).into(),
            balances.show(range_us.start).into(),
            balances.show(range_us.end).into(),
        ]
    }

    fn for_people(&self, balances: &Balances) -> [String; 9] {
        let (Self { budget, spent, range_us, .. }, currency) = (*self, balances.pricing.currency());
        let shown =
            |amount| if budget.unit == Unit::Cost { money(Some(Money::from_femtos(amount))) } else { count(amount) };
        [
            printable(&budget.per.to_string()),
            printable(self.name().unwrap_or(NO_NAME)),
            Key::Period(budget.period).to_string(),
            shown(spent),
            shown(budget.limit),
            currency.filter(|_| budget.unit == Unit::Cost).unwrap_or(budget.unit.word()).to_owned(),
            percent(Some(budget.share(spent))),
            self.state().to_owned(),
            balances.show(range_us.end),
        ]
    }
}
