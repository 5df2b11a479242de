//! Journals: files of JSON lines in `<ledger>.pending/`, where records wait for the database.
//!
//! A writer holds a lock on the journal that it appends to. Once that lock is free, because the writer has moved on
//! or has died, anyone may store the journal's records and then delete it. So recovery after a crash is the path that
//! every record takes, and ids make it harmless to store a journal twice.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use crate::store::rows::{Inserter, ROWS_PER_INSERT};
use crate::store::{now_us, open};
use crate::{Error, Result};

const EXTENSION: &str = "jsonl";

pub(crate) fn folder(ledger: &Path) -> PathBuf {
    open::beside(ledger, ".pending")
}

/// A journal, locked for as long as this lives.
pub(crate) struct Journal {
    file: File,
    path: PathBuf,
    /// A write failed, perhaps in the middle of a line.
    torn: bool,
}

impl Journal {
    pub(crate) fn create(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).map_err(Error::at(folder))?;
        loop {
            let path = folder.join(format!("{}-{:016x}.{EXTENSION}", now_us(), fastrand::u64(..)));
            let file = File::options().read(true).append(true).create_new(true).open(&path);
            // Until it is locked, another process may take it for an orphan.
            if let Some(journal) = Self::lock(file.map_err(Error::at(folder))?, path)? {
                return Ok(journal);
            }
        }
    }

    /// None if someone else holds the journal, or has finished with it.
    pub(crate) fn claim(path: PathBuf) -> Result<Option<Self>> {
        open_if_there(&path)?.map_or(Ok(None), |file| Self::lock(file, path))
    }

    fn lock(file: File, path: PathBuf) -> Result<Option<Self>> {
        Ok((try_lock(&file, &path)? && path.exists()).then_some(Self { file, path, torn: false }))
    }

    /// Appends whole lines, without a sync.
    pub(crate) fn append(&mut self, lines: &[u8]) -> Result<()> {
        let ended = if self.torn { self.file.write_all(b"\n") } else { Ok(()) };
        let written = ended.and_then(|()| self.file.write_all(lines));
        self.torn = written.is_err();
        written.map_err(|cause| Error::at(&self.path)(cause))
    }

    /// Lets go of the journal so that it gets stored. If someone has deleted it, its lines get a new one.
    pub(crate) fn release(mut self, folder: &Path) -> Result<()> {
        if !self.path.exists() {
            let mut copy = Self::create(folder)?;
            self.file.rewind().and_then(|()| io::copy(&mut self.file, &mut copy.file)).map_err(Error::at(folder))?;
        }
        Ok(())
    }

    /// Inserts the records. The result counts the whole lines that are not records.
    pub(crate) fn copy_to(&self, table: &mut Inserter<'_>) -> Result<u64> {
        copy(&self.file, &self.path, table)
    }

    pub(crate) fn delete(self) -> Result<()> {
        fs::remove_file(&self.path).map_err(Error::at(&self.path))
    }

    /// Keeps the file under a name that is not read again.
    pub(crate) fn set_aside(self) -> Result<PathBuf> {
        let kept = self.path.with_extension("unread");
        fs::rename(&self.path, &kept).map_err(Error::at(&self.path))?;
        Ok(kept)
    }
}

/// The journals in a folder, oldest first.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(Error::at(folder))?,
    };
    let mut paths =
        entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>().map_err(Error::at(folder))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    paths.sort();
    Ok(paths)
}

/// Inserts a journal's records without claiming it. One that is gone has been stored.
pub(crate) fn peek(path: &Path, table: &mut Inserter<'_>) -> Result<()> {
    open_if_there(path)?.map_or(Ok(()), |file| copy(&file, path, table).map(drop))
}

/// False if someone else holds the lock.
pub(crate) fn try_lock(file: &File, path: &Path) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(Error::at(path)(cause)),
    }
}

fn open_if_there(path: &Path) -> Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(Some).map_err(Error::at(path)),
    }
}

fn copy(file: &File, path: &Path, table: &mut Inserter<'_>) -> Result<u64> {
    let mut reader = BufReader::with_capacity(64 << 10, file);
    let (mut line, mut records, mut unreadable) = (Vec::new(), Vec::new(), 0);
    while reader.read_until(b'\n', &mut line).map_err(Error::at(path))? > 0 {
        // One check of the whole line spares the parser one for each key and value.
        let parsed = match str::from_utf8(line.trim_ascii_end()) {
            Ok(text) => serde_json::from_str(text),
            Err(_) => serde_json::from_slice(line.trim_ascii_end()),
        };
        match parsed {
            Ok(record) => records.push(record),
            // A truncated line is from a write that failed or was killed, before its client got the whole answer.
            Err(error) if error.is_eof() => {}
            Err(_) => unreadable += 1,
        }
        if records.len() == ROWS_PER_INSERT {
            table.insert(&records)?;
            records.clear();
        }
        line.clear();
    }
    table.insert(&records)?;
    Ok(unreadable)
}
