//! The commands that read and fill a ledger.

mod budgets;
mod cache;
mod console;
mod export;
mod forget;
mod import;
mod migrate;
mod mooncake;
mod options;
mod reconcile;
mod report;

use std::io;
use std::path::Path;
use std::process::ExitCode;

pub use self::options::CommandSettings;
use self::options::LedgerOptions;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show who used how much, how fast it was and what it cost
    Report(OnLedger<report::Args>),
    /// Show how much of each budget is spent, and when it resets
    Budgets(OnLedger<budgets::Args>),
    /// Show what the prefix cache reused, what it missed and why
    Cache(OnLedger<cache::Args>),
    /// Write the ledger's records as JSON lines, CSV or a trace to replay
    Export(OnLedger<export::Args>),
    /// Add records from --records files or Envoy's access logs to the ledger
    Import(OnLedger<import::Args>),
    /// Compare the ledger with vLLM's own token counters
    Reconcile(OnLedger<reconcile::Args>),
    /// Take a person's name out of the ledger, and keep the totals
    Forget(OnLedger<forget::Args>),
    /// Bring an older ledger up to date now, which a sidecar otherwise does in the background
    Migrate(LedgerOptions),
    /// Make the index that reports read again, from the ledger's records
    Rebuild(LedgerOptions),
}

#[derive(clap::Args)]
pub struct OnLedger<Args: clap::Args> {
    #[command(flatten)]
    options: LedgerOptions,
    #[command(flatten)]
    args: Args,
}

/// Runs a command. `read_settings` is the program's one reader of the settings file, which knows all of its keys.
pub fn run(command: Command, read_settings: fn(&Path) -> anyhow::Result<CommandSettings>) -> anyhow::Result<ExitCode> {
    let settings = |options: LedgerOptions| {
        let file = options.config.as_deref().map(read_settings).transpose()?.unwrap_or_default();
        anyhow::Ok(CommandSettings { ledger: options.ledger.or(file.ledger), ..file })
    };
    let outcome = match command {
        Command::Report(OnLedger { options, args }) => report::run(args, &settings(options)?),
        Command::Budgets(OnLedger { options, args }) => budgets::run(args, &settings(options)?),
        Command::Cache(OnLedger { options, args }) => cache::run(args, &settings(options)?),
        Command::Export(OnLedger { options, args }) => export::run(args, &settings(options)?),
        Command::Import(OnLedger { options, args }) => import::run(args, &settings(options)?),
        Command::Reconcile(OnLedger { options, args }) => reconcile::run(args, &settings(options)?),
        Command::Forget(OnLedger { options, args }) => forget::run(args, &settings(options)?),
        Command::Migrate(options) => migrate::migrate(&settings(options)?),
        Command::Rebuild(options) => migrate::rebuild(&settings(options)?),
    };
    match outcome {
        // `toktally export | head` has had all that it wants.
        Err(error) if is_broken_pipe(&error) => Ok(ExitCode::SUCCESS),
        outcome => outcome,
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
