//! Finding the segments that hold an id or a session.
//!
//! An SQL index on random ids would rewrite a page of its own for each record. These lists are written once, a segment
//! at a time, and a search reads one bucket of each segment.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::column::Column;
use super::segment::seq_range;
use crate::Result;

const BUCKETS: usize = 128;
const BUCKET_SHIFT: u32 = 40;

/// Each bucket's hashes, end to end.
pub(super) struct Hashes(Vec<Vec<u8>>);

impl Hashes {
    pub(super) fn of_segment(db: &Connection, number: i64, sessions: &Column) -> Result<Self> {
        let mut buckets = vec![Vec::new(); BUCKETS];
        let mut add = |text: &str| {
            let (bucket, hash) = hash(text);
            buckets[bucket].extend(hash);
        };
        sessions.names().flatten().for_each(&mut add);
        let query = "SELECT id, request_id, response_id, trace_id FROM records WHERE seq BETWEEN ? AND ?";
        let mut query = db.prepare_cached(query)?;
        let mut rows = query.query(seq_range(number))?;
        while let Some(row) = rows.next()? {
            for place in 0..4 {
                row.get_ref(place)?.as_str().into_iter().for_each(&mut add);
            }
        }
        Ok(Self(buckets))
    }

    pub(super) fn store(&self, db: &Connection, number: i64) -> Result<()> {
        let mut insert = db.prepare_cached("INSERT INTO segment_hashes VALUES (?, ?)")?;
        for (bucket, hashes) in self.0.iter().enumerate().filter(|(_, hashes)| !hashes.is_empty()) {
            insert.execute((key(bucket, number), hashes))?;
        }
        Ok(())
    }

    pub(super) fn delete(db: &Connection, number: i64) -> Result<()> {
        let mut delete = db.prepare_cached("DELETE FROM segment_hashes WHERE key = ?")?;
        Ok((0..BUCKETS).try_for_each(|bucket| delete.execute([key(bucket, number)]).map(drop))?)
    }
}

/// The built segments that may have `text` as an id or a session, in any letter case. No other has.
pub(crate) fn segments_with(db: &Connection, text: &str) -> Result<BTreeSet<i64>> {
    let (bucket, hash) = hash(text);
    let mut query = db.prepare_cached("SELECT key - ?1, hashes FROM segment_hashes WHERE key >= ?1 AND key < ?2")?;
    let found = query.query_map([key(bucket, 0), key(bucket + 1, 0)], |row| {
        row.get_ref(1)?.as_bytes()?.as_chunks().0.contains(&hash).then(|| row.get(0)).transpose()
    })?;
    Ok(found.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

fn key(bucket: usize, segment: i64) -> i64 {
    ((bucket as i64) << BUCKET_SHIFT) + segment
}

/// The bucket, and the hash that is kept in it. This is 64-bit FNV-1a, since a stored hash must never change.
fn hash(text: &str) -> (usize, [u8; 4]) {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte.to_ascii_lowercase())).wrapping_mul(0x0100_0000_01b3);
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    ((hash >> 32) as usize % BUCKETS, (hash as u32).to_le_bytes())
}
