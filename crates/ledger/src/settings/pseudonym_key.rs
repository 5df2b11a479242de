//! The key of users' pseudonyms, for settings that have `user.hash` without `user.hash_key`.
//!
//! It is a file beside the ledger and not a row in it, so that a copy of the ledger does not let anyone try out names.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::store::open::beside;
use crate::{Error, Result};

/// Reads `<ledger>.key`, after making a random one if there is none.
pub fn pseudonym_key(ledger: &Path) -> Result<String> {
    if let Some(key) = existing(ledger)? {
        return Ok(key);
    }
    let path = beside(ledger, ".key");
    create(&path).map_err(Error::at(&path))?;
    existing(ledger)?.ok_or_else(|| Error::at(&path)(io::ErrorKind::NotFound.into()))
}

pub(crate) fn existing(ledger: &Path) -> Result<Option<String>> {
    let path = beside(ledger, ".key");
    match fs::read_to_string(&path) {
        Ok(key) if key.trim().is_empty() => {
            Err(Error::at(&path)(io::Error::other("the key of the pseudonyms is empty")))
        }
        Ok(key) => Ok(Some(key.trim().to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::at(&path)(error)),
    }
}

/// The file gets its name only when it is whole, and only if it has no rival, since two sidecars may start together.
fn create(path: &Path) -> io::Result<()> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    let key: String = random.iter().map(|byte| format!("{byte:02x}")).collect();
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = path.with_extension(format!("key-{:08x}", fastrand::u32(..)));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let linked = writeln!(file, "{key}").and_then(|()| file.sync_all()).and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft)?;
    linked.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}
