//! Totals per hour and per day, so that a report need not read every record.
//!
//! They hold exactly the records up to a mark, and change in the same transaction as the mark or the records.
//! Records are rolled up thousands at a time, which keeps the cost per request small however many tenants there are.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Params, params};

use super::{DAY_US, HOUR_US, rows};
use crate::Result;
use crate::totals::{By, Group, Totals};

/// Longest first.
pub(crate) const SPANS_US: [i64; 2] = [DAY_US, HOUR_US];

/// The most records that one step takes, which bounds its memory, and about the most that a report reads one by one.
pub(crate) const STEP: i64 = 4096;

/// The `seq` of the last record that is rolled up.
pub(crate) fn mark(db: &Connection) -> Result<i64> {
    Ok(db.prepare_cached("SELECT seq FROM rolled_up")?.query_row([], |row| row.get(0))?)
}

/// Rolls up every full `step` of records. Call it inside a write transaction.
pub(crate) fn catch_up(db: &Connection, step: i64) -> Result<()> {
    let last: Option<i64> = db.prepare_cached("SELECT max(seq) FROM records")?.query_row([], |row| row.get(0))?;
    let mut mark = mark(db)?;
    while mark + step <= last.unwrap_or(0) {
        apply(db, "records WHERE seq > ?1 AND seq <= ?1 + ?2", [mark, step], Totals::add)?;
        mark += step;
        db.execute("UPDATE rolled_up SET seq = ?", [mark])?;
    }
    Ok(())
}

/// Computes the rollups again from the records. Call it inside a write transaction.
pub(crate) fn rebuild(db: &Connection) -> Result<()> {
    db.execute_batch("DELETE FROM rollups; UPDATE rolled_up SET seq = 0")?;
    catch_up(db, STEP)
}

/// Takes out the records whose `seq` the query `chosen` selects. Delete them in the same transaction.
pub(crate) fn remove(db: &Connection, chosen: &str, params: impl Params) -> Result<()> {
    let source = format!("records WHERE seq IN ({chosen}) AND seq <= (SELECT seq FROM rolled_up)");
    apply(db, &source, params, Totals::subtract)
}

fn apply(db: &Connection, source: &str, params: impl Params, change: fn(&mut Totals, &Totals)) -> Result<()> {
    let by = |span_us| By { period_us: Some(span_us), model: true, tenant: true, api: true };
    let mut hours = BTreeMap::<Group, Totals>::new();
    rows::each_as_totals(db, source, params, |key, totals| {
        hours.entry(by(HOUR_US).group(key)).or_default().add(totals)
    })?;
    let mut days = BTreeMap::<Group, Totals>::new();
    for (hour, difference) in hours {
        change_one(db, HOUR_US, &hour, |totals| change(totals, &difference))?;
        days.entry(by(DAY_US).group(hour.key())).or_default().add(&difference);
    }
    days.iter().try_for_each(|(day, difference)| change_one(db, DAY_US, day, |totals| change(totals, difference)))
}

fn change_one(db: &Connection, span_us: i64, group: &Group, change: impl FnOnce(&mut Totals)) -> Result<()> {
    let Group { period_start_us, model, tenant, api } = group;
    let find =
        "SELECT rowid, tally FROM rollups WHERE span_us = ? AND time_us = ? AND model IS ? AND tenant IS ? AND api = ?";
    let key = params![span_us, period_start_us, model, tenant, api.as_str()];
    let found: Option<(i64, Vec<u8>)> = db.prepare_cached(find)?.query_row(key, |row| row.try_into()).optional()?;
    let mut totals = found.as_ref().map_or(Ok(Totals::default()), |(_, bytes)| Totals::from_bytes(bytes))?;
    change(&mut totals);
    let bytes = totals.to_bytes()?;
    match found {
        Some((row, _)) if totals.is_empty() => db.prepare_cached("DELETE FROM rollups WHERE rowid = ?")?.execute([row]),
        Some((row, _)) => db.prepare_cached("UPDATE rollups SET tally = ? WHERE rowid = ?")?.execute((bytes, row)),
        None => {
            let row = (span_us, period_start_us, model, tenant, api.as_str(), bytes);
            db.prepare_cached("INSERT INTO rollups VALUES (?, ?, ?, ?, ?, ?)")?.execute(row)
        }
    }?;
    Ok(())
}
