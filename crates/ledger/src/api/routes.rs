//! What each route takes, and what it answers.

use std::io;
use std::path::Path;

use clap::Args;
use serde::Serialize;
use toktally_core::Settings;

use crate::Error;
use crate::budgets::{Budgets, Standings, StandingsFormat};
use crate::query::{
    CacheFormat, CacheOptions, CacheReport, Cursor, Page, PricedRecord, RecordFormat, RecordWriter, Report,
    ReportFormat, ReportOptions, SelectionOptions, Snapshot, parameters, parse_parameters,
};
use crate::text::count;

const DEFAULT_PAGE: u16 = 100;
/// A page is held in memory, at about 2 KiB a record.
pub(crate) const LARGEST_PAGE: u16 = 10_000;

const JSON: &str = "application/json";
const CSV: &str = "text/csv; charset=utf-8";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Report,
    Requests,
    Budgets,
    Cache,
}

/// What one caller may ask about. The admin port makes one for each request, and calls `answer`, which blocks.
pub struct Api<'a> {
    pub ledger: &'a Path,
    pub settings: &'a Settings,
    pub budgets: &'a Budgets,
    /// A viewer's tenant. None for the administrator, who sees all.
    pub tenant: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub content_type: &'static str,
    pub body: Vec<u8>,
    /// The query string of the next page, if there is one.
    pub next_query: Option<String>,
}

#[derive(Debug)]
pub enum ApiError {
    /// The caller's mistake, in words for the caller.
    BadQuery(String),
    /// A viewer asked for what tells of other tenants.
    AdminOnly,
    Ledger(Error),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DataFormat {
    Json,
    Csv,
}

#[derive(clap::Args)]
struct ReportQuery {
    #[command(flatten)]
    report: ReportOptions,
    /// How to write the report
    #[arg(long, value_enum, ignore_case = true, default_value = "json")]
    format: ReportFormat,
    #[command(flatten)]
    selection: SelectionOptions,
}

#[derive(clap::Args)]
struct RequestsQuery {
    /// The most records on a page, up to 10,000 [default: 100; in CSV, all of them]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(LARGEST_PAGE)))]
    limit: Option<u16>,
    /// The `next` of the page before
    #[arg(long, value_name = "CURSOR")]
    cursor: Option<Cursor>,
    /// How to write the records
    #[arg(long, value_enum, ignore_case = true, default_value = "json")]
    format: DataFormat,
    #[command(flatten)]
    selection: SelectionOptions,
}

#[derive(clap::Args)]
struct BudgetsQuery {
    /// How to write the result
    #[arg(long, value_enum, ignore_case = true, default_value = "json")]
    format: DataFormat,
}

#[derive(clap::Args)]
struct CacheQuery {
    #[command(flatten)]
    report: CacheOptions,
    /// How to write the report
    #[arg(long, value_enum, ignore_case = true, default_value = "json")]
    format: DataFormat,
    #[command(flatten)]
    selection: SelectionOptions,
}

impl Route {
    pub const ALL: [Self; 4] = [Self::Report, Self::Requests, Self::Budgets, Self::Cache];

    pub fn path(self) -> &'static str {
        match self {
            Self::Report => "/api/report",
            Self::Requests => "/api/requests",
            Self::Budgets => "/api/budgets",
            Self::Cache => "/api/cache",
        }
    }

    /// Its parameters, each under its name in a URL.
    pub(super) fn parameters(self) -> Vec<(String, clap::Arg)> {
        match self {
            Self::Report => parameters::<ReportQuery>(),
            Self::Requests => parameters::<RequestsQuery>(),
            Self::Budgets => parameters::<BudgetsQuery>(),
            Self::Cache => parameters::<CacheQuery>(),
        }
    }

    fn parse<Query: Args>(self, query: &str) -> Result<Query, String> {
        parse_parameters(self.path(), query)
    }
}

impl Api<'_> {
    /// `query` is the URL's query string, without the `?`.
    pub fn answer(&self, route: Route, query: &str) -> Result<Reply, ApiError> {
        match route {
            Route::Report => self.report(route.parse(query)?),
            Route::Requests => self.requests(route.parse(query)?, query),
            Route::Budgets => self.budgets(&route.parse(query)?),
            Route::Cache if self.tenant.is_some() => Err(ApiError::AdminOnly),
            Route::Cache => self.cache(route.parse(query)?),
        }
    }

    fn report(&self, query: ReportQuery) -> Result<Reply, ApiError> {
        let selection = query.selection.selection(self.settings)?;
        let report = Report::new(&self.snapshot()?, selection, &query.report, self.settings.pricing())?;
        if report.split.as_ref().is_some_and(|split| split.shares.is_none()) {
            return Err(String::from(
                "split: the selected requests have no cost and no tokens to divide the amount by",
            )
            .into());
        }
        let content_type = match query.format {
            ReportFormat::Json => JSON,
            ReportFormat::Csv => CSV,
            ReportFormat::Html => "text/html; charset=utf-8",
            ReportFormat::Table => "text/plain; charset=utf-8",
        };
        self.reply(content_type, |out| report.write(query.format, out))
    }

    fn requests(&self, query: RequestsQuery, query_string: &str) -> Result<Reply, ApiError> {
        #[derive(Serialize)]
        struct Document<'a> {
            requests: Vec<PricedRecord<'a>>,
            next: &'a Option<String>,
        }
        let selection = query.selection.selection(self.settings)?;
        // A file that stops early would pass for all there is, so CSV is paged only for a caller who asks for pages.
        let wants_all = query.format == DataFormat::Csv && query.limit.is_none();
        let limit = query.limit.unwrap_or(if wants_all { LARGEST_PAGE } else { DEFAULT_PAGE });
        let Page { records, next } = self.snapshot()?.page(&selection, query.cursor.as_ref(), limit.into())?;
        if wants_all && next.is_some() {
            let advice = "narrow the range, give `limit` and follow the Link header, or use `toktally export`";
            return Err(format!("more than {} requests match; {advice}", count(limit)).into());
        }
        let next = next.map(|cursor| cursor.to_string());
        let requests: Vec<_> =
            records.iter().map(|stored| PricedRecord::new(&stored.record, self.settings.pricing())).collect();
        let reply = match query.format {
            DataFormat::Json => {
                self.reply(JSON, |out| Ok(serde_json::to_writer(out, &Document { requests, next: &next })?))
            }
            DataFormat::Csv => self.reply(CSV, |out| {
                let mut csv = RecordWriter::new(RecordFormat::Csv, out)?;
                requests.iter().try_for_each(|record| csv.write(record))?;
                csv.finish()
            }),
        };
        Ok(Reply { next_query: next.map(|cursor| with_cursor(query_string, &cursor)), ..reply? })
    }

    fn budgets(&self, query: &BudgetsQuery) -> Result<Reply, ApiError> {
        let standings = self.standings()?;
        match query.format {
            DataFormat::Json => self.reply(JSON, |out| standings.write(StandingsFormat::Json, out)),
            DataFormat::Csv => self.reply(CSV, |out| standings.write(StandingsFormat::Csv, out)),
        }
    }

    fn cache(&self, query: CacheQuery) -> Result<Reply, ApiError> {
        let report = CacheReport::new(&self.snapshot()?, query.selection.selection(self.settings)?, &query.report)?;
        match query.format {
            DataFormat::Json => self.reply(JSON, |out| report.write(CacheFormat::Json, out)),
            DataFormat::Csv => self.reply(CSV, |out| report.write(CacheFormat::Csv, out)),
        }
    }

    /// Where the caller stands under the budgets that the caller may see.
    pub(crate) fn standings(&self) -> crate::Result<Standings> {
        let budgets = self.tenant.map_or_else(|| self.budgets.clone(), |tenant| self.budgets.of_tenant(tenant));
        Standings::read(&self.snapshot()?, &budgets, self.settings)
    }

    pub(crate) fn snapshot(&self) -> crate::Result<Snapshot> {
        Snapshot::open_for_caller(self.ledger, self.tenant)
    }

    fn reply(
        &self,
        content_type: &'static str,
        write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> Result<Reply, ApiError> {
        let mut body = Vec::new();
        write(&mut body).map_err(Error::at(self.ledger))?;
        Ok(Reply { content_type, body, next_query: None })
    }
}

fn with_cursor(query: &str, cursor: &str) -> String {
    let others = form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name != "cursor");
    form_urlencoded::Serializer::new(String::new()).extend_pairs(others).append_pair("cursor", cursor).finish()
}

impl From<String> for ApiError {
    fn from(mistake: String) -> Self {
        Self::BadQuery(mistake)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        if matches!(error, Error::TooManyRows) { Self::BadQuery(error.to_string()) } else { Self::Ledger(error) }
    }
}
