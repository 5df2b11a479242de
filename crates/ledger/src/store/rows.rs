//! Records as table rows.

use std::sync::LazyLock;

use rusqlite::types::{FromSqlError, Null, ValueRef};
use rusqlite::{CachedStatement, Connection, Params, Row, Statement};
use toktally_core::internal::fields::{FIELDS, Field, Kind, Value};
use toktally_core::{CachedSource, Record};

use crate::Result;

/// The columns that [`Inserter`] writes and [`each`] reads, in order.
pub(crate) static COLUMNS: LazyLock<String> =
    LazyLock::new(|| FIELDS.iter().fold("time_us".into(), |names, field| format!("{names}, {}", field.name)));

/// One statement for this many rows takes SQLite about a third less time than one for each.
pub(crate) const ROWS_PER_INSERT: usize = 16;

/// SQLite's largest integer.
pub(crate) const MAX_COUNT: u64 = i64::MAX as u64;

/// A record in the ledger.
pub struct Stored {
    pub(crate) seq: i64,
    pub time_us: i64,
    pub record: Record,
}

/// The record's fields that the table `records` has no column for.
pub(crate) fn missing_fields(db: &Connection) -> Result<Vec<&'static Field<Record>>> {
    let mut query = db.prepare("SELECT name FROM pragma_table_info('records', 'main')")?;
    let columns = query.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
    Ok(FIELDS.iter().filter(|field| !columns.iter().any(|name| name == field.name)).collect())
}

/// Gives each new field of the record its column, which is null in the rows that exist. SQLite rewrites none of them.
pub(crate) fn add_missing_columns(db: &Connection) -> Result<()> {
    for field in missing_fields(db)? {
        let column_type = match field.kind {
            Kind::Flag | Kind::Integer(_) => "INTEGER",
            Kind::Real => "REAL",
            Kind::Text | Kind::Word(_) | Kind::Object => "TEXT",
        };
        db.execute_batch(&format!("ALTER TABLE records ADD COLUMN {} {column_type}", field.name))?;
    }
    Ok(())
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

pub(crate) fn at(db: &Connection, table: &str, seq: i64) -> Result<Stored> {
    Ok(db.prepare_cached(&format!("SELECT {}, seq FROM {table} WHERE seq = ?", *COLUMNS))?.query_row([seq], read)?)
}

/// A null leaves its field at the default.
fn read(row: &Row<'_>) -> rusqlite::Result<Stored> {
    let mut record = Record::default();
    for (field, column) in FIELDS.iter().zip(1..) {
        let value = match row.get_ref(column)? {
            ValueRef::Null => continue,
            ValueRef::Integer(_) => Value::Integer(row.get(column)?),
            ValueRef::Real(number) => Value::Real(number),
            text => Value::Text(text.as_str()?.into()),
        };
        (field.set)(&mut record, value).ok_or_else(|| unknown(field.name))?;
    }
    // Before records said where a cached count comes from, only the engine gave one.
    if record.cached_tokens.is_some() && record.cached_source == CachedSource::None {
        record.cached_source = CachedSource::Engine;
    }
    Ok(Stored { time_us: row.get(0)?, record, seq: row.get(FIELDS.len() + 1)? })
}

fn unknown(field: &str) -> FromSqlError {
    FromSqlError::Other(format!("a record's {field} has an unknown value; upgrade toktally").into())
}
