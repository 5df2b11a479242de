//! Writing the index. Each segment is one transaction, so a kill or a full disk costs at most the one in hand.

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::hashes::Hashes;
use super::segment::{Extent, SEGMENT_RECORDS, Segment, next_with_records, seq_range};
use crate::{Error, Result};

/// A [`backlog`] above this takes long enough to show its progress.
pub(crate) const LONG_BACKLOG: u64 = 2 * SEGMENT_RECORDS.cast_unsigned();

/// About how many records wait to be indexed, leaving out those of the segment that is still filling.
pub(crate) fn backlog(db: &Connection) -> Result<u64> {
    Ok(next_full(db)?.map_or(0, |(next, full)| (full - next) * SEGMENT_RECORDS).cast_unsigned())
}

/// Builds the next segment that is full. False if there is none.
pub(crate) fn build_next(db: &mut Connection) -> Result<bool> {
    // A deferred transaction leaves the write lock to others while the rows are read, but fails if one of them uses it.
    match build_in(db, TransactionBehavior::Deferred) {
        Err(Error::Database(cause)) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
            build_in(db, TransactionBehavior::Immediate)
        }
        outcome => outcome,
    }
}

/// Makes a segment agree with its records again. Call it in the transaction that has changed or deleted some of them.
pub(crate) fn refresh(db: &Connection, number: i64) -> Result<()> {
    if number < built(db)? {
        db.execute("DELETE FROM segments WHERE number = ?", [number])?;
        db.execute("DELETE FROM segment_columns WHERE segment = ?", [number])?;
        Hashes::delete(db, number)?;
        store(db, number)?;
    }
    Ok(())
}

/// Empties the index, so that [`build_next`] makes it again from the records. Call it inside a transaction.
pub(crate) fn clear(db: &Connection) -> Result<()> {
    let tables = "DELETE FROM segments; DELETE FROM segment_columns; DELETE FROM segment_hashes";
    Ok(db.execute_batch(&format!("{tables}; UPDATE indexed SET segments = 0"))?)
}

fn build_in(db: &mut Connection, behavior: TransactionBehavior) -> Result<bool> {
    let change = db.transaction_with_behavior(behavior)?;
    let Some((number, _)) = next_full(&change)? else { return Ok(false) };
    store(&change, number)?;
    change.execute("UPDATE indexed SET segments = ?", [number + 1])?;
    change.commit()?;
    Ok(true)
}

fn built(db: &Connection) -> Result<i64> {
    Ok(db.prepare_cached("SELECT segments FROM indexed")?.query_row([], |row| row.get(0))?)
}

/// The next segment to build, and the first that is not full.
fn next_full(db: &Connection) -> Result<Option<(i64, i64)>> {
    let last: Option<i64> = db.prepare_cached("SELECT max(seq) FROM records")?.query_row([], |row| row.get(0))?;
    let next = next_with_records(db, "records", built(db)?)?;
    let full = |(next, last): (i64, i64)| (seq_range(next)[1] <= last).then_some((next, last / SEGMENT_RECORDS));
    Ok(next.zip(last).and_then(full))
}

fn store(db: &Connection, number: i64) -> Result<()> {
    let Some(extent) = Extent::of_rows(db, "records", number)? else { return Ok(()) };
    let segment = Segment::open(db, extent)?;
    let hashes = Hashes::of_segment(db, number, segment.column("session")?)?;
    db.execute("INSERT INTO segments VALUES (?, ?, ?, ?)", (number, extent.records, extent.first_us, extent.last_us))?;
    for (name, column) in segment.into_columns() {
        if let Some((codes, names)) = column.to_blobs() {
            db.prepare_cached("INSERT INTO segment_columns VALUES (?, ?, ?, ?)")?
                .execute((number, name, codes, names))?;
        }
    }
    hashes.store(db, number)
}
