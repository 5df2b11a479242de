//! Taking a person's name out of the records.

use rusqlite::Connection;

use super::index::{self, SEGMENT_RECORDS};
use crate::Result;

/// Whether `value` is the name `?1`. E-mail addresses match in any letter case.
fn is_name(value: &str) -> String {
    format!("({value} = ?1 OR (instr(?1, '@') AND {value} = ?1 COLLATE NOCASE))")
}

/// The segments with a record of this user.
pub(crate) fn segments_of(db: &Connection, user: &str) -> Result<Vec<i64>> {
    let query = format!("SELECT DISTINCT (seq - 1) / {SEGMENT_RECORDS} FROM records WHERE {}", is_name("user"));
    Ok(db.prepare(&query)?.query_map([user], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Clears `user` in one segment, and gives the number of records. Where their tenant, session or a tag is `name`, that
/// goes too. The two differ if `user` is a pseudonym.
pub(crate) fn clear_name(db: &mut Connection, segment: i64, user: &str, name: &str) -> Result<usize> {
    let [tenant, session, tag] = ["tenant", "session", "value"].map(is_name);
    let update = format!(
        "UPDATE records SET user = NULL, tenant = iif({tenant}, NULL, tenant), session = iif({session}, NULL, session), \
         tags = (SELECT nullif(json_group_object(key, value), '{{}}') FROM json_each(tags) WHERE NOT {tag}) \
         WHERE seq BETWEEN ?3 AND ?4 AND {}",
        is_name("user").replace("?1", "?2")
    );
    let (change, [first, last]) = (super::write(db)?, index::seq_range(segment));
    let records = change.execute(&update, (name, user, first, last))?;
    index::refresh(&change, segment)?;
    change.commit()?;
    Ok(records)
}

/// Rewrites the file and empties its log, since both keep old bytes in unused space. False if a reader kept the log busy.
pub(crate) fn erase_old_bytes(db: &Connection) -> Result<bool> {
    db.execute_batch("VACUUM")?;
    Ok(!db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))?)
}
