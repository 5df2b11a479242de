//! A ledger as it stands at one moment, journals included. Reading it holds up no writer.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::{Connection, Params};
use toktally_core::Api;

use crate::selection::Selection;
use crate::store::rows::{self, COLUMNS, Inserter, Stored};
use crate::store::{open, rollups};
use crate::totals::{Key, Totals};
use crate::{Error, Result, journal};

/// The condition that [`bind`] fills in.
const SELECTED: &str = "time_us >= ?1 AND time_us < ?2 AND (?3 IS NULL OR model = ?3) \
                        AND (?4 IS NULL OR tenant = ?4) AND (?5 IS NULL OR api = ?5)";

/// A command or a page opens one, runs its queries, and drops it.
/// It is a connection in a read transaction, with the records that are only in journals in the temporary table `pending`.
pub(crate) struct Snapshot(Connection);

pub(crate) enum Order {
    OldestFirst,
    Newest(u128),
}

impl Snapshot {
    pub(crate) fn open(path: &Path) -> Result<Self> {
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
        Ok(Self(db))
    }

    /// The time of the oldest record.
    pub(crate) fn start(&self) -> Result<Option<Timestamp>> {
        let query = "SELECT min(t) FROM (SELECT min(time_us) t FROM records UNION SELECT min(time_us) FROM pending)";
        let oldest: Option<i64> = self.0.query_row(query, [], |row| row.get(0))?;
        Ok(oldest.and_then(|time_us| Timestamp::from_microsecond(time_us).ok()))
    }

    pub(crate) fn records<E: From<Error>>(
        &self,
        selection: &Selection,
        order: Order,
        visit: impl FnMut(Stored) -> Result<(), E>,
    ) -> Result<(), E> {
        let order = match order {
            Order::OldestFirst => "time_us, id".to_owned(),
            Order::Newest(limit) => format!("time_us DESC, id DESC LIMIT {limit}"),
        };
        let both = format!(
            "records WHERE {SELECTED} UNION ALL SELECT {}, seq FROM pending WHERE {SELECTED} ORDER BY {order}",
            *COLUMNS
        );
        rows::each(&self.0, &both, bind(selection, selection.bounds_us()), visit)
    }

    /// Visits totals that together hold each selected record once. None of them straddles a multiple of `period_us`.
    pub(crate) fn totals(
        &self,
        selection: &Selection,
        period_us: Option<i64>,
        mut visit: impl FnMut(Key<'_>, &Totals),
    ) -> Result<()> {
        let mark = rollups::mark(&self.0)?;
        let mut gaps = vec![selection.bounds_us()];
        for span in rollups::SPANS_US.into_iter().filter(|span| period_us.is_none_or(|period| period % span == 0)) {
            for (since, until) in std::mem::take(&mut gaps) {
                let whole = (since + (-since).rem_euclid(span), until - until.rem_euclid(span));
                if whole.0 < whole.1 {
                    self.rollups(span, bind(selection, whole), &mut visit)?;
                    gaps.extend([(since, whole.0), (whole.1, until)]);
                } else {
                    gaps.push((since, until));
                }
            }
        }
        let edges = format!("records INDEXED BY records_by_time WHERE seq <= {mark} AND {SELECTED}");
        let latest = format!("records NOT INDEXED WHERE seq > {mark} AND {SELECTED}");
        let pending = format!("pending WHERE {SELECTED}");
        let rest = [(&latest, selection.bounds_us()), (&pending, selection.bounds_us())];
        for (source, bounds) in gaps.into_iter().map(|gap| (&edges, gap)).chain(rest) {
            rows::each_as_totals(&self.0, source, bind(selection, bounds), &mut visit)?;
        }
        Ok(())
    }

    fn rollups(&self, span_us: i64, selected: impl Params, mut visit: impl FnMut(Key<'_>, &Totals)) -> Result<()> {
        let mut query = self.0.prepare(&format!(
            "SELECT time_us, model, tenant, api, tally FROM rollups WHERE span_us = {span_us} AND {SELECTED}"
        ))?;
        let mut rows = query.query(selected)?;
        while let Some(row) = rows.next()? {
            visit(rows::key(row)?, &Totals::from_bytes(&row.get::<_, Vec<u8>>(4)?)?);
        }
        Ok(())
    }
}

fn bind(selection: &Selection, (since_us, until_us): (i64, i64)) -> impl Params {
    (since_us, until_us, &selection.model, &selection.tenant, selection.api.map(Api::as_str))
}
