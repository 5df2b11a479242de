//! What can go wrong with a ledger.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is not a toktally ledger and is left untouched; name another file with --ledger", .0.display())]
    NotALedger(PathBuf),
    #[error(
        "{} has schema version {found} and is left untouched: this toktally knows versions up to {known}; \
         upgrade toktally, or name another file with --ledger",
        path.display()
    )]
    Newer { path: PathBuf, found: usize, known: usize },
    #[error("there is no ledger at {}; `toktally serve` and `toktally import` create one", .0.display())]
    Missing(PathBuf),
    #[error("neither XDG_DATA_HOME nor HOME is set, so the ledger has no default place; name one with --ledger")]
    NoDefaultPath,
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("ledger database: {0}")]
    Database(rusqlite::Error),
    #[error("the ledger's index is damaged; run `toktally rebuild`")]
    DamagedIndex,
    #[error("this report has too many rows for a sidecar to hold; narrow it, give a `top`, or use the command line")]
    TooManyRows,
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

// Not `#[from]`: the messages above hold the cause, and an error chain would print it again.
impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Database(cause)
    }
}
