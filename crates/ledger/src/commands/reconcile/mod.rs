//! `toktally reconcile`.

mod comparison;
mod engine;
mod mark;

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};

use self::comparison::{Comparison, Verdict};
use self::engine::{Counts, Engine};
use self::mark::Mark;
use super::console::{note, summary};
use super::options::CommandSettings;
use crate::query::Snapshot;

/// Apart from 1, an error, and 2, a mistake in the arguments.
const EXIT_DIFFERENT: u8 = 3;

const HELP: &str = "\
Without --for or --since-mark, the interval begins when the engine started. A restart within it is an error. Traffic may
go on. Run it on the sidecar's machine, or on one whose clock agrees.

Verdicts:
  equal       Both token counts agree
  consistent  The engine is ahead by no more than the requests in flight at the interval's ends
  different   The exit status is 3. The causes say where to look, and do not prove that nothing else is amiss:
              abandoned, broken, bypassed, in_flight, uncounted, other_engine or unknown";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// The vLLM server
    #[arg(long, env = "TOKTALLY_UPSTREAM", value_name = "URL")]
    upstream: toktally_upstream::UpstreamUrl,
    /// Compare over this long from now, such as 5m
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    watch: Option<Duration>,
    /// Compare from a saved mark until now
    #[arg(long, value_name = "FILE", conflicts_with = "watch")]
    since_mark: Option<PathBuf>,
    /// Save the engine's counters as a mark. Without --for or --since-mark, do only that
    #[arg(long, value_name = "FILE")]
    save_mark: Option<PathBuf>,
    /// How long to wait for a quiet moment, and failing that, for the requests in flight
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, default_value = "10s")]
    settle: Duration,
    /// Count only the records that name or were served by these models, where the ledger also has another engine's
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// How to write the result
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

pub(super) fn run(args: Args, settings: &CommandSettings) -> anyhow::Result<ExitCode> {
    let engine = Engine::new(&args.upstream);
    if let (Some(file), None, None) = (&args.save_mark, &args.since_mark, args.watch) {
        Mark::take(&engine, args.settle)?.save(file)?;
        note(format_args!("Saved. Compare later with --since-mark {}", file.display()));
        return Ok(ExitCode::SUCCESS);
    }
    let ledger = settings.ledger_path()?;
    // A mistaken path is better learned before the wait than after it.
    Snapshot::open(&ledger)?;
    let mut start = args.since_mark.as_deref().map(Mark::load).transpose()?;
    if let Some(duration) = args.watch {
        start = Some(Mark::take(&engine, args.settle)?);
        note(format_args!("Watching for {}", humantime::format_duration(duration)));
        thread::sleep(duration);
    }
    let end = Mark::take(&engine, args.settle)?;
    let start = start.map_or_else(|| end.engine_start(), Ok)?;
    start.check_precedes(&end)?;
    if !end.quiet {
        // A request has its record only when it ends.
        thread::sleep(args.settle);
    }
    let comparison = Comparison::new(&Snapshot::open(&ledger)?, &start, &end, &args.model)?;
    let text = match args.format {
        Format::Table => table(&comparison),
        Format::Json => serde_json::to_string_pretty(&comparison)?,
    };
    summary(text)?;
    if let Some(file) = &args.save_mark {
        end.save(file)?;
    }
    Ok(if comparison.verdict == Verdict::Different { EXIT_DIFFERENT.into() } else { ExitCode::SUCCESS })
}

fn table(comparison: &Comparison) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(["", "finished requests", "prompt tokens", "completion tokens"]);
    let in_flight = Some(("in flight at an end", comparison.in_flight)).filter(|row| row.1 != Counts::default());
    let rows = [("engine", comparison.engine), ("ledger", comparison.ledger), ("difference", comparison.difference)];
    for (name, counts) in rows.into_iter().chain(in_flight) {
        let figures = [counts.requests, counts.prompt_tokens, counts.completion_tokens].map(|count| count.to_string());
        table.add_row([name.to_owned()].into_iter().chain(figures));
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    let verdict = match comparison.verdict {
        Verdict::Equal => "No difference in tokens.",
        Verdict::Consistent => "No difference in tokens beyond the requests in flight at the interval's ends.",
        Verdict::Different => "The tokens differ.",
    };
    let causes: String = comparison.explanations.iter().map(|cause| format!("\n- {}", cause.detail)).collect();
    format!("From {} until {}\n{}\n\n{verdict}{causes}", comparison.since, comparison.until, table.trim_fmt())
}
