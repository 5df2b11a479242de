//! A run of records by column, read from the index or made from their rows.

use std::borrow::Cow;
use std::cell::OnceCell;

use rusqlite::{Connection, OptionalExtension, Row};

use super::column::{Column, ColumnBuilder};
use crate::{Error, Result, histogram};

/// Part of the stored format. Unit tests take a small one, to cross many edges with few records.
pub(crate) const SEGMENT_RECORDS: i64 = if cfg!(test) { 128 } else { 8192 };

/// Stands for every name that a request claimed, if the engine answered it with 401 or 403. Anyone can send those.
pub const UNAUTHORIZED: &str = "(unauthorized)";

/// How a field's values become a column's codes.
#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    /// The distance from the segment's first `seq`.
    Seq,
    /// The distance from the segment's earliest time.
    Time,
    Integer,
    /// 1 where there is a value, which is itself left in its row.
    Presence,
    /// The bits of a float.
    Real,
    /// The bucket of a [`histogram`].
    Latency,
    /// The name `true` or `false`.
    Flag,
    Name,
    /// A name that the client chose, and so [`UNAUTHORIZED`] where the engine refused the request.
    Claim,
}

/// The fields that queries filter by, group by or add up. A new one needs only its line here: it reads as null in the
/// segments that were built without it, as it does in their records.
const COLUMNS: [(&str, Encoding); 31] = [
    ("seq", Encoding::Seq),
    ("time_us", Encoding::Time),
    ("model", Encoding::Claim),
    ("tenant", Encoding::Claim),
    ("user", Encoding::Claim),
    ("session", Encoding::Claim),
    ("client", Encoding::Claim),
    ("tags", Encoding::Claim),
    ("served_model", Encoding::Name),
    ("instance", Encoding::Name),
    ("api", Encoding::Name),
    ("outcome", Encoding::Name),
    ("finish_reason", Encoding::Name),
    ("usage_source", Encoding::Name),
    ("reasoning_source", Encoding::Name),
    ("cached_source", Encoding::Name),
    ("timing_source", Encoding::Name),
    ("cut_in_thought", Encoding::Flag),
    ("cached_missing", Encoding::Integer),
    ("prompt_tokens", Encoding::Integer),
    ("cached_tokens", Encoding::Integer),
    ("completion_tokens", Encoding::Integer),
    ("reasoning_tokens", Encoding::Integer),
    ("audio_seconds", Encoding::Real),
    ("ttft_ms", Encoding::Latency),
    ("tpot_ms", Encoding::Latency),
    ("reusable_tokens", Encoding::Integer),
    ("lost_tokens", Encoding::Integer),
    ("prompt_change", Encoding::Name),
    ("cache_curve", Encoding::Name),
    ("prefix", Encoding::Presence),
];

/// Where a segment's records are, and which times they cover.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub table: &'static str,
    pub number: i64,
    /// False if the columns must be made from the rows.
    pub is_built: bool,
    pub records: usize,
    pub first_us: i64,
    pub last_us: i64,
}

impl Extent {
    /// Measures a segment by its rows. None if it has none.
    pub(super) fn of_rows(db: &Connection, table: &'static str, number: i64) -> Result<Option<Self>> {
        let query = format!("SELECT count(*), min(time_us), max(time_us) FROM {table} WHERE seq BETWEEN ? AND ?");
        let found = db.prepare_cached(&query)?.query_row(seq_range(number), |row| row.try_into())?;
        let (records, Some(first_us), Some(last_us)) = found else { return Ok(None) };
        Ok(Some(Self { table, number, is_built: false, records, first_us, last_us }))
    }
}

/// The first and last `seq` that a segment covers.
pub(crate) fn seq_range(number: i64) -> [i64; 2] {
    [number * SEGMENT_RECORDS + 1, (number + 1) * SEGMENT_RECORDS]
}

/// The segments that together hold each record of `table` once. Those below `built` are in the index.
pub(crate) fn extents(db: &Connection, table: &'static str, built: i64) -> Result<Vec<Extent>> {
    let mut extents = Vec::new();
    if built > 0 {
        let mut query = db.prepare("SELECT number, records, first_us, last_us FROM segments")?;
        for row in query.query_map([], |row| row.try_into())? {
            let (number, records, first_us, last_us) = row?;
            extents.push(Extent { table, number, is_built: true, records, first_us, last_us });
        }
    }
    let mut from = built;
    while let Some(number) = next_with_records(db, table, from)? {
        extents.extend(Extent::of_rows(db, table, number)?);
        from = number + 1;
    }
    Ok(extents)
}

/// The first segment, from the number `from` on, that has a record.
pub(super) fn next_with_records(db: &Connection, table: &str, from: i64) -> Result<Option<i64>> {
    let mut query = db.prepare_cached(&format!("SELECT seq FROM {table} WHERE seq >= ? ORDER BY seq LIMIT 1"))?;
    let seq: Option<i64> = query.query_row([seq_range(from)[0]], |row| row.get(0)).optional()?;
    Ok(seq.map(|seq| (seq - 1) / SEGMENT_RECORDS))
}

/// E-mail addresses match in any letter case.
pub(crate) fn normal_user(name: &str) -> Cow<'_, str> {
    let differs = name.contains('@') && name.bytes().any(|byte| byte.is_ascii_uppercase());
    if differs { name.to_ascii_lowercase().into() } else { name.into() }
}

/// A query opens each segment in turn, and asks for the columns that it needs. A built one reads only those.
pub(crate) struct Segment<'db> {
    db: &'db Connection,
    pub extent: Extent,
    /// In the order of [`COLUMNS`].
    columns: [OnceCell<Column>; COLUMNS.len()],
}

impl<'db> Segment<'db> {
    pub(crate) fn open(db: &'db Connection, extent: Extent) -> Result<Self> {
        if extent.is_built {
            return Ok(Self { db, extent, columns: std::array::from_fn(|_| OnceCell::new()) });
        }
        let (names, table) = (COLUMNS.map(|(name, _)| name).join(", "), extent.table);
        let query = format!("SELECT {names}, status IN (401, 403) FROM {table} WHERE seq BETWEEN ? AND ? ORDER BY seq");
        let mut query = db.prepare_cached(&query)?;
        let mut rows = query.query(seq_range(extent.number))?;
        let mut builders = COLUMNS.map(|_| ColumnBuilder::new(extent.records));
        while let Some(row) = rows.next()? {
            push_row(row, &extent, &mut builders)?;
        }
        Ok(Self { db, extent, columns: builders.map(|builder| builder.finish().into()) })
    }

    /// `name` must be one of [`COLUMNS`].
    pub(crate) fn column(&self, name: &str) -> Result<&Column> {
        let place = COLUMNS.iter().position(|column| column.0 == name).expect("a query names only indexed fields");
        if let Some(column) = self.columns[place].get() {
            return Ok(column);
        }
        let has_names = matches!(COLUMNS[place].1, Encoding::Flag | Encoding::Name | Encoding::Claim);
        let query = "SELECT codes, names FROM segment_columns WHERE segment = ? AND name = ?";
        let stored = self.db.prepare_cached(query)?.query_row((self.extent.number, name), |row| {
            Ok(Column::from_blobs(
                self.extent.records,
                has_names,
                row.get_ref(0)?.as_bytes()?,
                row.get_ref(1)?.as_bytes()?,
            ))
        });
        let column = stored.optional()?.unwrap_or_else(|| Some(Column::of_nulls(self.extent.records)));
        let column = column.ok_or(Error::DamagedIndex)?;
        Ok(self.columns[place].get_or_init(|| column))
    }

    /// Gives the time of a row.
    pub(crate) fn times_us(&self) -> Result<impl Fn(usize) -> i64> {
        let (column, first_us) = (self.column("time_us")?, self.extent.first_us);
        Ok(move |row| first_us.wrapping_add_unsigned(column.number(row).unwrap_or(0)))
    }

    /// Gives the `seq` of a row.
    pub(crate) fn seqs(&self) -> Result<impl Fn(usize) -> i64> {
        let (column, [first, _]) = (self.column("seq")?, seq_range(self.extent.number));
        Ok(move |row| first.wrapping_add_unsigned(column.number(row).unwrap_or(0)))
    }

    /// The columns that are in memory, which are all of them in a segment that was made from its rows.
    pub(super) fn into_columns(self) -> impl Iterator<Item = (&'static str, Column)> {
        COLUMNS.iter().zip(self.columns).filter_map(|((name, _), column)| Some((*name, column.into_inner()?)))
    }
}

fn push_row(row: &Row<'_>, extent: &Extent, builders: &mut [ColumnBuilder]) -> rusqlite::Result<()> {
    let is_unauthorized = row.get::<_, Option<bool>>(COLUMNS.len())? == Some(true);
    for (place, (&(name, encoding), builder)) in COLUMNS.iter().zip(builders).enumerate() {
        let value = row.get_ref(place)?;
        match encoding {
            Encoding::Seq => builder.push_number(Some(value.as_i64()?.abs_diff(seq_range(extent.number)[0]))),
            Encoding::Time => builder.push_number(Some(value.as_i64()?.abs_diff(extent.first_us))),
            Encoding::Integer => builder.push_number(value.as_i64_or_null()?.map(i64::cast_unsigned)),
            Encoding::Presence => builder.push_number(value.as_str_or_null()?.map(|_| 1)),
            Encoding::Real => builder.push_number(row.get::<_, Option<f64>>(place)?.map(f64::to_bits)),
            Encoding::Latency => {
                builder.push_number(row.get::<_, Option<f64>>(place)?.map(|ms| histogram::bucket(ms).into()))
            }
            Encoding::Flag => {
                builder.push_name(value.as_i64_or_null()?.map(|flag| if flag == 0 { "false" } else { "true" }))
            }
            Encoding::Claim if is_unauthorized => builder.push_name(Some(UNAUTHORIZED)),
            Encoding::Claim if name == "user" => builder.push_name(value.as_str_or_null()?.map(normal_user).as_deref()),
            Encoding::Name | Encoding::Claim => builder.push_name(value.as_str_or_null()?),
        }
    }
    Ok(())
}
