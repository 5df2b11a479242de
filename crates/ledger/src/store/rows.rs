//! Records as table rows.

use std::sync::LazyLock;

use rusqlite::types::{FromSqlError, Null, ValueRef};
use rusqlite::{CachedStatement, Connection, Params, Row, Statement};
use toktally_core::internal::fields::{FIELDS, Field, Value};
use toktally_core::{Api, Record};

use crate::Result;
use crate::totals::{Key, Totals};

/// The columns that [`Inserter`] writes and [`each`] reads, in order.
pub(crate) static COLUMNS: LazyLock<String> =
    LazyLock::new(|| FIELDS.iter().fold("time_us".into(), |names, field| format!("{names}, {}", field.name)));

/// The fields that [`Totals::count`] looks at.
const SUMMED_FIELDS: &str = "outcome, prompt_tokens, cached_tokens, completion_tokens, reasoning_tokens, \
    audio_seconds, usage_source, reasoning_source, ttft_ms, tpot_ms";

/// One statement for this many rows takes SQLite about a third less time than one for each.
pub(crate) const ROWS_PER_INSERT: usize = 16;

/// SQLite's largest integer.
pub(crate) const MAX_COUNT: u64 = i64::MAX as u64;

pub(crate) struct Stored {
    pub seq: i64,
    pub time_us: i64,
    pub record: Record,
}

/// Adds the records whose ids are new. No value fails, or one record could hold up all the others.
pub(crate) struct Inserter<'db> {
    one: CachedStatement<'db>,
    many: CachedStatement<'db>,
}

impl<'db> Inserter<'db> {
    pub(crate) fn new(db: &'db Connection, table: &str) -> Result<Self> {
        let row = format!("({})", vec!["?"; COLUMNS.split(',').count()].join(","));
        let prepare = |rows: usize| {
            let values = vec![row.as_str(); rows].join(",");
            db.prepare_cached(&format!("INSERT OR IGNORE INTO {table} ({}) VALUES {values}", *COLUMNS))
        };
        Ok(Self { one: prepare(1)?, many: prepare(ROWS_PER_INSERT)? })
    }

    /// Gives the number of records that were new.
    pub(crate) fn insert(&mut self, records: &[Record]) -> Result<usize> {
        let (full, rest) = records.as_chunks::<ROWS_PER_INSERT>();
        let mut added = 0;
        for records in full {
            added += execute(&mut self.many, records)?;
        }
        for record in rest {
            added += execute(&mut self.one, std::slice::from_ref(record))?;
        }
        Ok(added)
    }
}

fn execute(insert: &mut Statement<'_>, records: &[Record]) -> Result<usize> {
    for (record, first) in records.iter().zip((1..).step_by(FIELDS.len() + 1)) {
        let time = record.time.parse::<jiff::Timestamp>();
        insert.raw_bind_parameter(first, time.map_or_else(|_| super::now_us(), |time| time.as_microsecond()))?;
        for (field, slot) in FIELDS.iter().zip(first + 1..) {
            match (field.get)(record) {
                Value::Null => insert.raw_bind_parameter(slot, Null),
                Value::Integer(count) => insert.raw_bind_parameter(slot, count.min(MAX_COUNT)),
                Value::Real(number) => insert.raw_bind_parameter(slot, number),
                Value::Text(text) => insert.raw_bind_parameter(slot, &*text),
            }?;
        }
    }
    Ok(insert.raw_execute()?)
}

/// Visits the rows of `SELECT ... FROM <source>`.
pub(crate) fn each<E: From<crate::Error>>(
    db: &Connection,
    source: &str,
    params: impl Params,
    mut visit: impl FnMut(Stored) -> Result<(), E>,
) -> Result<(), E> {
    let failed = crate::Error::from;
    let mut query = db.prepare_cached(&format!("SELECT {}, seq FROM {source}", *COLUMNS)).map_err(failed)?;
    for row in query.query_map(params, read).map_err(failed)? {
        visit(row.map_err(failed)?)?;
    }
    Ok(())
}

/// Visits each row of `source` as the totals of one record. It reads only the columns that those need.
pub(crate) fn each_as_totals(
    db: &Connection,
    source: &str,
    params: impl Params,
    mut visit: impl FnMut(Key<'_>, &Totals),
) -> Result<()> {
    let mut query = db.prepare_cached(&format!("SELECT time_us, model, tenant, api, {SUMMED_FIELDS} FROM {source}"))?;
    let mut rows = query.query(params)?;
    let named = |name| FIELDS.iter().find(|field| field.name == name);
    let (fields, mut totals) = (Vec::from_iter(SUMMED_FIELDS.split(", ").filter_map(named)), Totals::default());
    while let Some(row) = rows.next()? {
        totals.reset_to(&record(row, 4, fields.iter().copied())?);
        visit(key(row)?, &totals);
    }
    Ok(())
}

/// For a row that starts with `time_us, model, tenant, api`.
pub(crate) fn key<'row>(row: &'row Row<'_>) -> rusqlite::Result<Key<'row>> {
    Ok(Key {
        time_us: row.get(0)?,
        model: row.get_ref(1)?.as_str_or_null()?,
        tenant: row.get_ref(2)?.as_str_or_null()?,
        api: Api::from_word(row.get_ref(3)?.as_str()?).ok_or_else(|| unknown("api"))?,
    })
}

fn read(row: &Row<'_>) -> rusqlite::Result<Stored> {
    Ok(Stored { time_us: row.get(0)?, record: record(row, 1, FIELDS.iter())?, seq: row.get(FIELDS.len() + 1)? })
}

/// Reads `fields` from the columns that start at `first`. A null leaves its field at the default.
fn record<'a>(
    row: &Row<'_>,
    first: usize,
    fields: impl Iterator<Item = &'a Field<Record>>,
) -> rusqlite::Result<Record> {
    let mut record = Record::default();
    for (field, column) in fields.zip(first..) {
        let value = match row.get_ref(column)? {
            ValueRef::Null => continue,
            ValueRef::Integer(_) => Value::Integer(row.get(column)?),
            ValueRef::Real(number) => Value::Real(number),
            text => Value::Text(text.as_str()?.into()),
        };
        (field.set)(&mut record, value).ok_or_else(|| unknown(field.name))?;
    }
    Ok(record)
}

fn unknown(field: &str) -> FromSqlError {
    FromSqlError::Other(format!("a record's {field} has an unknown value; upgrade toktally").into())
}
