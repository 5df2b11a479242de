//! Following the records as they reach the database, from the point at which a snapshot was taken.

use std::collections::HashSet;
use std::path::Path;

use rusqlite::Connection;

use super::snapshot::Snapshot;
use crate::store::open;
use crate::store::rows::{self, Stored};
use crate::{Error, Result};

impl Snapshot {
    /// Every record that reaches the database after this snapshot has a larger `seq`.
    pub(crate) fn last_seq(&self) -> Result<i64> {
        last_seq(&self.db)
    }

    /// The ids of the records that the snapshot has from journals.
    pub(crate) fn pending_ids(&self) -> Result<HashSet<String>> {
        Ok(self.db.prepare("SELECT id FROM pending")?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Those of `ids` that the snapshot has from the database.
    pub(crate) fn stored_among(&self, ids: Vec<String>) -> Result<HashSet<String>> {
        let mut query = self.db.prepare("SELECT 1 FROM main.records WHERE id = ?")?;
        let found =
            ids.into_iter().filter_map(|id| query.exists([&id]).map(|is_there| is_there.then_some(id)).transpose());
        Ok(found.collect::<Result<_, _>>()?)
    }
}

/// Visits the records after `seq`, and gives the `seq` to go on from. None, with nothing visited, if there are more
/// than `most`, or if the file has been replaced by one that ends earlier.
pub(crate) fn stored_after(path: &Path, seq: i64, most: i64, mut visit: impl FnMut(Stored)) -> Result<Option<i64>> {
    let Some(db) = open::for_reading(path)? else { return Ok(None) };
    let last = last_seq(&db)?;
    if !(seq..=seq + most).contains(&last) {
        return Ok(None);
    }
    if last > seq {
        rows::each::<Error>(&db, "records WHERE seq > ? AND seq <= ?", [seq, last], |stored| {
            visit(stored);
            Ok(())
        })?;
    }
    Ok(Some(last))
}

/// Not `max(seq)`, which retention can lower.
fn last_seq(db: &Connection) -> Result<i64> {
    let query = "SELECT coalesce(max(seq), 0) FROM main.sqlite_sequence WHERE name = 'records'";
    Ok(db.query_row(query, [], |row| row.get(0))?)
}
