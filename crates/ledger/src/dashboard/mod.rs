//! The usage page: HTML and SVG from the server, with no script and nothing to load.

mod charts;
mod page;
mod query;
mod tables;
mod usage;

use std::path::Path;

use toktally_core::Pricing;

use self::query::Query;
use self::usage::Usage;
use crate::query::Snapshot;
use crate::{Error, Result};

/// Renders the page for a URL's query string, without the `?`. Blocks while it reads the ledger.
/// For a viewer, `tenant` is the only one that the page knows of.
///
/// A query that makes no sense and a ledger that does not exist yet each give a page that says so.
pub fn render(ledger: &Path, pricing: &Pricing, query: &str, tenant: Option<&str>) -> Result<String> {
    let query = Query::parse(query);
    let snapshot = match Snapshot::open_for_caller(ledger, tenant) {
        Err(Error::Missing(_)) => return Ok(page::first_steps()),
        snapshot => snapshot?,
    };
    let Some(oldest) = snapshot.start()? else { return Ok(page::first_steps()) };
    Ok(match query.selection(oldest) {
        Ok(selection) => page::usage(&query, &Usage::read(&snapshot, selection, oldest, pricing)?, pricing),
        Err(mistake) => page::mistake(&query, &mistake),
    })
}
