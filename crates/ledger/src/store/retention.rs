//! Deleting old records.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};

use super::{index, sinks};
use crate::Result;

/// Deletes one segment's records that are older than `limit` and that every sink has shipped. False if there were none.
pub(crate) fn delete_some(db: &mut Connection, limit: Duration, now_us: i64) -> Result<bool> {
    let change = super::write(db)?;
    let (before_us, shipped) = (now_us.saturating_sub(super::micros(limit)), sinks::shipped_by_all(&change, now_us)?);
    let oldest = "SELECT seq FROM records INDEXED BY records_by_time WHERE time_us < ? AND seq <= ? LIMIT 1";
    let oldest: Option<i64> = change.query_row(oldest, [before_us, shipped], |row| row.get(0)).optional()?;
    let Some(segment) = oldest.map(|seq| (seq - 1) / index::SEGMENT_RECORDS) else { return Ok(false) };
    let [first, last] = index::seq_range(segment);
    let delete = "DELETE FROM records NOT INDEXED WHERE seq BETWEEN ? AND ? AND time_us < ?";
    change.execute(delete, [first, last.min(shipped), before_us])?;
    index::refresh(&change, segment)?;
    change.commit()?;
    Ok(true)
}
