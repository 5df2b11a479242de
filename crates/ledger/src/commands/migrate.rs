//! `toktally migrate` and `toktally rebuild`.

use std::process::ExitCode;

use anyhow::Context;
use rusqlite::Connection;

use super::console::{Progress, summary};
use super::options::CommandSettings;
use crate::store::{self, index, open};

const RESUMABLE: &str = "the work stopped part-way; no record is lost, and `toktally migrate` goes on from there";

pub(super) fn migrate(settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let mut db = open::existing(&settings.ledger_path()?)?;
    complete_index(&mut db)?;
    summary(format_args!("the ledger is at version {}, and its index is complete", open::MIGRATIONS.len()))?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn rebuild(settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let mut db = open::existing(&settings.ledger_path()?)?;
    let change = store::write(&mut db)?;
    index::clear(&change)?;
    change.commit()?;
    migrate(settings)
}

/// Builds all that the index lacks. It shows progress if that is much.
pub(super) fn complete_index(db: &mut Connection) -> anyhow::Result<()> {
    let whole = index::backlog(db)?;
    let mut progress = (whole > index::LONG_BACKLOG).then(|| Progress::new("indexing records", whole));
    while index::build_next(db).context(RESUMABLE)? {
        if let Some(progress) = &mut progress {
            progress.update(whole.saturating_sub(index::backlog(db)?));
        }
    }
    Ok(())
}
