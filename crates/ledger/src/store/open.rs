//! Recognising, creating and migrating a ledger file.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::rows;
use crate::{Error, Result};

/// "tkty", in the file's header.
const APPLICATION_ID: i32 = 0x746b_7479;

/// Step N takes a file from version N to N + 1. Steps are added, never edited.
pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema_1.sql"), include_str!("schema_2.sql")];

const LOCK_WAIT: Duration = Duration::from_secs(10);

/// Opens a ledger, creating or migrating it if need be.
pub(crate) fn for_writing(path: &Path) -> Result<Connection> {
    let version = version(path)?;
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(Error::at(folder))?;
    }
    let mut db = connect(path, "mode=rwc")?;
    if version.is_none() {
        // A write of one page, so that a crash leaves a file that is empty or known as ours.
        db.pragma_update(None, "application_id", APPLICATION_ID)?;
    }
    use_wal(&db)?;
    // FULL, because a journal is deleted once its records are committed.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216")?;
    migrate(&mut db, path, MIGRATIONS)?;
    Ok(db)
}

/// Like [`for_writing`], for the commands that have nothing to do where there is no ledger.
pub(crate) fn existing(path: &Path) -> Result<Connection> {
    version(path)?.ok_or_else(|| Error::Missing(path.to_owned()))?;
    for_writing(path)
}

/// Opens a ledger of any version that we know, without writing to it. None if there is none yet.
pub(crate) fn for_reading(path: &Path) -> Result<Option<Connection>> {
    match version(path)? {
        None | Some(0) => Ok(None),
        Some(_) => {
            let db = connect(path, "mode=ro")?;
            match pragma(&db, "user_version") {
                Ok(_) => Ok(Some(db)),
                // Even a reader must create the write-ahead log. Where it cannot and there is none, do without.
                Err(_) if !beside(path, "-wal").exists() => Ok(Some(connect(path, "immutable=1")?)),
                Err(error) => Err(error.into()),
            }
        }
    }
}

/// `path` with a suffix added to its name. Links are followed as SQLite does, so that all names of a ledger agree.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()).into_os_string();
    name.push(suffix);
    name.into()
}

/// The schema version, or None for a file that is missing or empty. Changes nothing, and refuses what is not ours.
pub(crate) fn version(path: &Path) -> Result<Option<usize>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(Error::at(path)(error)),
        Ok(file) if !file.is_file() => return Err(Error::NotALedger(path.to_owned())),
        Ok(file) if file.len() == 0 => return Ok(None),
        Ok(_) => {}
    }
    // SQLite reads the header, not we: closing a descriptor of our own would drop every lock that this process holds
    // on the file. `immutable` creates no files beside it, but is blind to a log, which may hold a newer version.
    let db = connect(path, if beside(path, "-wal").exists() { "mode=ro" } else { "immutable=1" })?;
    match pragma(&db, "application_id") {
        Ok(APPLICATION_ID) => known_version(&db, path, MIGRATIONS).map(Some),
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => Err(error.into()),
        _ => Err(Error::NotALedger(path.to_owned())),
    }
}

/// Refuses a version that `migrations` do not reach.
pub(crate) fn known_version(db: &Connection, path: &Path, migrations: &[&str]) -> Result<usize> {
    let (found, known) = (pragma(db, "user_version")?.cast_unsigned() as usize, migrations.len());
    if found > known { Err(Error::Newer { path: path.to_owned(), found, known }) } else { Ok(found) }
}

/// Applies the missing steps and adds the missing columns, all or none.
pub(crate) fn migrate(db: &mut Connection, path: &Path, migrations: &[&str]) -> Result<()> {
    if known_version(db, path, migrations)? == migrations.len() && rows::missing_fields(db)?.is_empty() {
        return Ok(());
    }
    let change = super::write(db)?;
    // Asked again under the lock, since another process may have been first.
    for step in migrations.iter().skip(known_version(&change, path, migrations)?) {
        change.execute_batch(step)?;
    }
    rows::add_missing_columns(&change)?;
    change.pragma_update(None, "user_version", migrations.len())?;
    Ok(change.commit()?)
}

fn connect(path: &Path, options: &str) -> Result<Connection> {
    // Absolute and escaped, so that no file name, such as ":memory:", means anything to SQLite.
    let path = std::path::absolute(path).map_err(Error::at(path))?;
    let uri = format!("file:{}?{options}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
    let access = if options == "mode=rwc" { OpenFlags::default() } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
    let db = Connection::open_with_flags(uri, access | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX);
    let db = db.map_err(|_| Error::at(&path)(io::Error::other("cannot be opened; check its permissions")))?;
    db.busy_timeout(LOCK_WAIT)?;
    Ok(db)
}

/// SQLite does not wait for this lock by itself, and two sidecars may start together.
fn use_wal(db: &Connection) -> Result<()> {
    let start = Instant::now();
    loop {
        match db.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && start.elapsed() < LOCK_WAIT => {
                thread::sleep(Duration::from_millis(10));
            }
            outcome => return Ok(outcome?),
        }
    }
}

fn pragma(db: &Connection, name: &str) -> rusqlite::Result<i32> {
    db.pragma_query_value(None, name, |row| row.get(0))
}

/// Holds the page cache to 512 KiB, for the connections of a sidecar.
pub(crate) fn with_small_cache(db: Connection) -> Result<Connection> {
    db.pragma_update(None, "cache_size", -512)?;
    Ok(db)
}
