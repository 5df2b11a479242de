//! A ledger as it stands at one moment, journals included. Reading it holds up no writer, and changes nothing.

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::Connection;

use super::key::Key;
use super::selection::{Filter, Selection};
use crate::store::index::{self, Extent, Segment};
use crate::store::open;
use crate::store::rows::{self, COLUMNS, Inserter};
use crate::{Error, Result, journal};

/// A command or a page opens one, runs its queries, and drops it.
pub struct Snapshot {
    /// In a read transaction. The records that are only in journals are in its temporary table `pending`.
    pub(super) db: Connection,
    /// Together they hold each record once.
    extents: Vec<Extent>,
    /// Set for a viewer. Every query goes through `select`, which applies it.
    pub(super) only_tenant: Option<Filter>,
    /// Whether a query is refused before it takes much memory.
    pub(super) is_bounded: bool,
}

impl Snapshot {
    pub fn open(path: &Path) -> Result<Self> {
        let db = open::for_reading(path)?;
        let journals = journal::list(&journal::folder(path))?;
        let db = match db {
            Some(db) => db,
            None if journals.is_empty() && !path.exists() => return Err(Error::Missing(path.to_owned())),
            None => {
                let mut empty = Connection::open_in_memory()?;
                open::migrate(&mut empty, path, open::MIGRATIONS)?;
                empty
            }
        };
        db.execute_batch(&format!(
            "CREATE TEMP TABLE pending (seq INTEGER PRIMARY KEY, {}, UNIQUE (id)); BEGIN",
            *COLUMNS
        ))?;
        let mut pending = Inserter::new(&db, "pending")?;
        for path in journals {
            journal::peek(&path, &mut pending)?;
        }
        drop(pending);
        // The journals first and the database after, so that a record on its way between them is not missed.
        db.execute_batch(
            "COMMIT; BEGIN; DELETE FROM pending WHERE EXISTS (SELECT 1 FROM records WHERE records.id = pending.id)",
        )?;
        let built = match open::known_version(&db, path, open::MIGRATIONS)? {
            1 => 0,
            _ => db.query_row("SELECT segments FROM indexed", [], |row| row.get(0))?,
        };
        // The view hides the table of its name, so that a file that is not migrated yet reads like one that is.
        let nulls: String =
            rows::missing_fields(&db)?.iter().map(|field| format!(", NULL AS {}", field.name)).collect();
        db.execute_batch(&format!("CREATE TEMP VIEW records AS SELECT *{nulls} FROM main.records"))?;
        let extents = [index::extents(&db, "records", built)?, index::extents(&db, "pending", 0)?].concat();
        Ok(Self { db, extents, only_tenant: None, is_bounded: false })
    }

    /// For a caller of the admin port, whose queries run in the process that carries the traffic. With a `tenant`, the
    /// snapshot has that tenant's records and no others, whatever is asked of it.
    pub(crate) fn open_for_caller(path: &Path, tenant: Option<&str>) -> Result<Self> {
        let only = |name: &str| Filter { key: Key::Field("tenant"), values: vec![Some(name.into())], excludes: false };
        Ok(Self { only_tenant: tenant.map(only), is_bounded: true, ..Self::open(path)? })
    }

    /// How many records the index does not cover. A query reads those some twenty times slower.
    pub fn unindexed(&self) -> usize {
        self.extents.iter().filter(|extent| !extent.is_built).map(|extent| extent.records).sum()
    }

    /// The segments that may have selected records.
    pub(super) fn candidates(&self, selection: &Selection) -> Result<Vec<Extent>> {
        let range = selection.range_us();
        let mut extents = self.extents.clone();
        extents.retain(|extent| extent.first_us < range.end && extent.last_us >= range.start);
        let sessions =
            selection.filters.iter().filter(|filter| filter.key == Key::Field("session") && !filter.excludes);
        let sessions =
            sessions.filter_map(|filter| filter.values.iter().map(Option::as_deref).collect::<Option<Vec<_>>>());
        for alternatives in sessions.chain(selection.id.as_deref().map(|id| vec![id])) {
            if extents.iter().any(|extent| extent.is_built) {
                let mut found = BTreeSet::new();
                for text in alternatives {
                    found.extend(index::segments_with(&self.db, text)?);
                }
                extents.retain(|extent| !extent.is_built || found.contains(&extent.number));
            }
        }
        Ok(extents)
    }

    /// Opens a segment, and gives it with its selected rows if there are any.
    pub(super) fn select(&self, selection: &Selection, extent: Extent) -> Result<Option<(Segment<'_>, Vec<usize>)>> {
        let with_id = selection.id.as_deref().map(|id| self.seqs_with_id(&extent, id)).transpose()?;
        if with_id.as_ref().is_some_and(BTreeSet::is_empty) {
            return Ok(None);
        }
        let segment = Segment::open(&self.db, extent)?;
        let mut rows = selection.rows(&segment, self.only_tenant.as_ref())?;
        if let Some(with_id) = with_id {
            let seq = segment.seqs()?;
            rows.retain(|&row| with_id.contains(&seq(row)));
        }
        Ok((!rows.is_empty()).then_some((segment, rows)))
    }

    /// Our ids and those of traces are hexadecimal, and tools show that in either case.
    fn seqs_with_id(&self, extent: &Extent, id: &str) -> Result<BTreeSet<i64>> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT seq FROM {} WHERE seq BETWEEN ?1 AND ?2 \
             AND (?3 IN (id, request_id, response_id, trace_id) OR ?4 IN (id, trace_id))",
            extent.table
        ))?;
        let [first, last] = index::seq_range(extent.number);
        Ok(query.query_map((first, last, id, id.to_ascii_lowercase()), |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}
