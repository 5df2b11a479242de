//! `toktally report`.

mod data;
mod table;

use std::io::{self, Write};
use std::process::ExitCode;

use jiff::Timestamp;

use self::data::Report;
use super::options::{CommandSettings, SelectionOptions};
use crate::snapshot::Snapshot;
use crate::store::DAY_US;
use crate::totals::{By, Group, Groups, Table};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionOptions,
    /// One row for each of these, separated by commas. Days are UTC
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', default_value = "model")]
    by: Vec<Dimension>,
    /// How to write the report. CSV and JSON have every figure, and costs unrounded
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Dimension {
    Model,
    Tenant,
    Day,
    Api,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

pub(super) fn run(args: Args, settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let (selection, prices) = (args.selection.selection()?, &settings.prices);
    let mut by = Vec::new();
    for dimension in args.by {
        by.extend((!by.contains(&dimension)).then_some(dimension));
    }
    let grouping = By {
        period_us: by.contains(&Dimension::Day).then_some(DAY_US),
        model: by.contains(&Dimension::Model),
        tenant: by.contains(&Dimension::Tenant),
        api: by.contains(&Dimension::Api),
    };
    let mut groups = Groups::new(grouping, prices, usize::MAX);
    let snapshot = Snapshot::open(&settings.ledger_path()?)?;
    snapshot.totals(&selection, grouping.period_us, |key, totals| groups.add(key, totals))?;
    let Table { rows, total, .. } = groups.finish();
    let named = |(group, summary)| (by.iter().map(|dimension| dimension.value(&group)).collect(), summary);
    let mut rows: Vec<(Vec<_>, _)> = rows.into_iter().map(named).collect();
    rows.sort_by(|one, other| one.0.cmp(&other.0));
    let report = Report { selection, dimensions: by.iter().map(|dimension| dimension.name()).collect(), rows, total };
    let text = match args.format {
        Format::Table => table::render(&report, !prices.is_empty()).into_bytes(),
        Format::Csv => data::csv(&report)?,
        Format::Json => data::json(&report)?,
    };
    io::stdout().write_all(&text)?;
    Ok(ExitCode::SUCCESS)
}

impl Dimension {
    fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Tenant => "tenant",
            Self::Day => "day",
            Self::Api => "api",
        }
    }

    fn value(self, group: &Group) -> Option<String> {
        match self {
            Self::Model => group.model.clone(),
            Self::Tenant => group.tenant.clone(),
            Self::Day => Some(Timestamp::from_microsecond(group.period_start_us).ok()?.strftime("%F").to_string()),
            Self::Api => Some(group.api.as_str().to_owned()),
        }
    }
}
