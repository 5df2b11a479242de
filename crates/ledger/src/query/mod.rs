//! Asking a ledger: the one layer under the commands, the dashboard and the admin port, so that all of them agree.
//!
//! Open a [`Snapshot`], say which records with a [`Selection`], and then either add them up with [`Snapshot::tables`]
//! or list them with [`Snapshot::records`] and [`Snapshot::page`]. [`SelectionOptions`] and [`ReportOptions`] are the
//! same as people give them, on a command line or, through [`parse_query`], in a URL. [`Report`] and [`RecordWriter`]
//! write the results. Every call blocks.

mod aggregate;
mod arrivals;
mod cache;
mod calendar;
mod figures;
mod group_index;
mod groups;
mod key;
mod name_set;
mod options;
mod output;
mod parameters;
mod per_name;
mod priced;
mod records;
mod report;
mod selection;
mod snapshot;
mod split;
#[cfg(test)]
mod tests;
mod totals;

pub(crate) use arrivals::stored_after;
pub use cache::{CacheFormat, CacheOptions, CacheReport};
pub(crate) use cache::{Loss, advice};
pub(crate) use calendar::show as show_time;
pub use calendar::{Period, Time, time_zone};
pub(crate) use figures::{Addend, COST, TOKENS};
pub use figures::{Cell, FIGURES, Figure, Sort};
pub use groups::{Grouping, Row, Search, Table};
pub(crate) use key::PERIODS;
pub use key::{Key, Label};
pub use options::{ReportOptions, RowOptions, SelectionOptions};
pub use output::{PricedRecord, RecordFormat, RecordWriter, ReportFormat};
pub use parameters::parse_query;
pub(crate) use parameters::{parameters, parse_parameters};
pub(crate) use per_name::{Counts, Sums};
pub use records::{Cursor, Order, Page};
pub use report::{Report, Split};
pub use selection::{Filter, NO_NAME, Selection};
pub use snapshot::Snapshot;
pub(crate) use totals::is_reasoning_exact;
pub use totals::{Sum, Totals};

pub use crate::histogram::Histogram;
pub use crate::store::index::UNAUTHORIZED;
pub use crate::store::rows::Stored;
