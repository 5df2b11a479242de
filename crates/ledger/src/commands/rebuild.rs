//! `toktally rebuild`.

use std::process::ExitCode;

use super::options::CommandSettings;
use crate::store::{self, open, rollups};

pub(super) fn run(settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let path = settings.ledger_path()?;
    open::version(&path)?.ok_or_else(|| crate::Error::Missing(path.clone()))?;
    let mut db = open::for_writing(&path)?;
    let change = store::write(&mut db)?;
    rollups::rebuild(&change)?;
    change.commit()?;
    Ok(ExitCode::SUCCESS)
}
