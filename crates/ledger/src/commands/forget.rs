//! `toktally forget`.

use std::path::Path;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rusqlite::Connection;

use super::console::{Progress, note, summary};
use super::options::CommandSettings;
use crate::store::{forget, open};
use crate::text::count;
use crate::{journal, writer};

/// A sidecar lets go of its journal every second.
const JOURNAL_WAIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The person, by their name or the pseudonym that reports show
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    user: String,
}

pub(super) fn run(args: Args, settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let (path, name) = (settings.ledger_path()?, args.user.trim());
    let mut db = open::existing(&path)?;
    store_journals(&mut db, &path)?;
    let mut records = 0;
    let recorded = settings.for_users(true)?.recorded_user(name).filter(|recorded| recorded != name);
    for user in recorded.into_iter().chain([name.to_owned()]) {
        let segments = forget::segments_of(&db, &user)?;
        let mut progress = (segments.len() > 1).then(|| Progress::new("parts of the ledger", segments.len() as u64));
        for (segment, done) in segments.into_iter().zip(1..) {
            records += forget::clear_name(&mut db, segment, &user, name)?;
            progress.iter_mut().for_each(|progress| progress.update(done));
        }
    }
    if records == 0 {
        note("no record names that user; if they have pseudonyms, give the sidecar's settings with --config");
    }
    // Even if nothing was found, since an earlier run may have stopped here.
    note("rewriting the file");
    let left = "the name is out of the records, but may be left in unused parts of the file; run this again";
    ensure!(forget::erase_old_bytes(&db).context(left)?, "another process is reading the ledger, so {left}");
    summary(format_args!("records that no longer name the user: {}", count(records as u64)))?;
    Ok(ExitCode::SUCCESS)
}

/// Moves all that is in journals now into the database, where it can be changed.
fn store_journals(db: &mut Connection, ledger: &Path) -> anyhow::Result<()> {
    let start = Instant::now();
    for path in journal::list(&journal::folder(ledger))? {
        while path.metadata().is_ok_and(|file| file.len() > 0) {
            if start.elapsed() > JOURNAL_WAIT {
                bail!("{} is still in use, and may name the user; nothing is changed, so try again", path.display());
            }
            writer::store_journal(db, path.clone())?;
            thread::sleep(Duration::from_millis(20));
        }
    }
    Ok(())
}
