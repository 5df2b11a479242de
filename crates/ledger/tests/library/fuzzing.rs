//! What must hold for any imported file, any query and any damage to the index. `fuzz/` searches for a breach, from the files of `fuzz/seeds`.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use serde_json::{Value, json};
use tempfile::TempDir;
use toktally_core::Settings;
use toktally_ledger::api::{Api, ApiError, Route};
use toktally_ledger::budgets::Budgets;
use toktally_ledger::dashboard::{Dashboard, Page, SidecarStatus};
use toktally_ledger::{Command, CommandSettings, exposition};

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let json = r#"{"time_zone": "Europe/Berlin", "prices": {"*": {"input": 1, "output": 4, "audio_minute": 1}}}"#;
    Settings::from_json(json).expect("valid settings")
});

#[derive(Parser)]
struct Program {
    #[command(subcommand)]
    command: Command,
}

/// The input is a file for `toktally import`. Whatever it adds can be reported, and is exported as a file that adds as much.
pub(crate) fn import(input: &[u8]) -> Result<()> {
    let first = ledger_of(input)?;
    let requests = |folder: &TempDir| -> Result<Value> {
        let report = answer(folder.path(), &Budgets::default(), Route::Report, "by=user,tag:team,day")?;
        Ok(serde_json::from_slice::<Value>(&report.unwrap_or_default())?["total"]["requests"].take())
    };
    if requests(&first)? == 0 {
        return Ok(());
    }
    answer(first.path(), &Budgets::default(), Route::Cache, "")?;
    let csv = answer(first.path(), &Budgets::default(), Route::Requests, "format=csv")?.unwrap_or_default();
    let (had, has) = (requests(&first)?, requests(&ledger_of(&csv)?)?);
    ensure!(had == has, "{had} records became {has} in CSV:\n{}", csv.escape_ascii());
    Ok(())
}

/// The input is a query string, a line feed and budgets as JSON. Each route answers, or names the caller's mistake.
pub(crate) fn query(input: &[u8]) -> Result<()> {
    static LEDGER: LazyLock<TempDir> = LazyLock::new(|| {
        ledger_of(include_bytes!("../../../../fuzz/seeds/import/records.jsonl")).expect("the seed can be imported")
    });
    let text = String::from_utf8_lossy(input);
    let (query, budgets) = text.split_once('\n').unwrap_or((&text, ""));
    let budgets =
        Budgets::read(Some(&serde_json::from_str(budgets).unwrap_or(json!([]))), &SETTINGS).unwrap_or_default();
    for route in Route::ALL {
        answer(LEDGER.path(), &budgets, route, if route == Route::Budgets { "" } else { query })?;
    }
    let (ledger, status) = (LEDGER.path().join("ledger.db"), SidecarStatus::default());
    let dashboard =
        Dashboard::new(Api { ledger: &ledger, settings: &SETTINGS, budgets: &budgets, tenant: None }, &status);
    for page in Page::ALL {
        dashboard.render(page, query)?;
    }
    Ok(())
}

/// The input replaces a column of the index: a byte each for which column, for the width of its codes and for the length
/// of a pattern of codes, then that pattern, and then its names. Each route answers, or says that it cannot read the ledger.
pub(crate) fn index(input: &[u8]) -> Result<()> {
    const SEGMENT_RECORDS: usize = 8192;
    static LEDGER: LazyLock<TempDir> = LazyLock::new(|| {
        let seed = include_str!("../../../../fuzz/seeds/import/records.jsonl");
        let mut records = serde_json::Deserializer::from_str(seed).into_iter::<Value>().flatten().collect::<Vec<_>>();
        // Each trace would be read from its row, which takes the search's time.
        records.iter_mut().for_each(|record| record["prefix"] = Value::Null);
        let line = |(number, mut record): (usize, Value)| {
            record["id"] = number.to_string().into();
            record.to_string() + "\n"
        };
        let file = String::from_iter(records.into_iter().cycle().take(SEGMENT_RECORDS).enumerate().map(line));
        ledger_of(file.as_bytes()).expect("the seed can be imported")
    });
    let [column, width, length, rest @ ..] = input else { return Ok(()) };
    let (pattern, names) = rest.split_at(rest.len().min((*length).into()));
    let codes = Vec::from_iter(pattern.iter().copied().cycle().take(SEGMENT_RECORDS << (width % 4)));

    let ledger = LEDGER.path().join("ledger.db");
    let db = rusqlite::Connection::open(&ledger)?;
    db.pragma_update(None, "synchronous", "OFF")?;
    let pick =
        "SELECT name, codes, names FROM segment_columns LIMIT 1 OFFSET ? % (SELECT count(*) FROM segment_columns)";
    let (name, good_codes, good_names): (String, Vec<u8>, Vec<u8>) =
        db.query_row(pick, [column], |row| row.try_into())?;
    let store = "UPDATE segment_columns SET codes = ?, names = ? WHERE name = ?";
    db.execute(store, (codes, names, &name))?;
    let api = Api { ledger: &ledger, settings: &SETTINGS, budgets: &Budgets::default(), tenant: None };
    let queries = [
        (Route::Report, "by=user,tag:team,day&top=3"),
        (Route::Requests, "limit=3&model=m"),
        (Route::Cache, "by=hour"),
    ];
    let answers = queries.map(|(route, query)| api.answer(route, query));
    db.execute(store, (good_codes, good_names, &name))?;
    for error in answers.into_iter().filter_map(Result::err) {
        ensure!(matches!(error, ApiError::Ledger(_)), "damage to {name} is blamed on the caller: {error:?}");
    }
    Ok(())
}

/// The input is an engine's `/metrics`. What is read of a line is a part of it.
pub(crate) fn metrics(input: &[u8]) -> Result<()> {
    for line in String::from_utf8_lossy(input).lines() {
        let Some((name, labels, _)) = exposition::sample(line) else { continue };
        let size = exposition::label(labels, "block_size").map(|size| format!("block_size=\"{size}"));
        ensure!(line.starts_with(name) && line.contains(&size.unwrap_or_default()), "{line} is misread");
    }
    Ok(())
}

/// A folder whose `ledger.db` has the file's good lines.
fn ledger_of(file: &[u8]) -> Result<TempDir> {
    let folder = TempDir::new()?;
    let [input, ledger] = ["input", "ledger.db"].map(|name| folder.path().join(name));
    std::fs::write(&input, file)?;
    let words = [Path::new("toktally"), "import".as_ref(), &input, "--ledger".as_ref(), &ledger];
    toktally_ledger::run(Program::try_parse_from(words)?.command, |_| Ok(CommandSettings::default()))?;
    Ok(folder)
}

/// `None` for the caller's mistake.
fn answer(folder: &Path, budgets: &Budgets, route: Route, query: &str) -> Result<Option<Vec<u8>>> {
    match (Api { ledger: &folder.join("ledger.db"), settings: &SETTINGS, budgets, tenant: None }).answer(route, query) {
        Ok(reply) => Ok(Some(reply.body)),
        Err(ApiError::BadQuery(_)) => Ok(None),
        Err(error) => bail!("{}?{query}: {error:?}", route.path()),
    }
}

#[test]
fn the_fuzz_targets_hold_for_their_seeds() {
    for (name, check) in
        [("import", import as fn(&[u8]) -> _), ("query", query), ("index", index), ("metrics", metrics)]
    {
        let seeds = toktally_testkit::workspace_root().join("fuzz/seeds").join(name);
        for file in std::fs::read_dir(seeds).unwrap().map(|file| file.unwrap().path()) {
            check(&std::fs::read(&file).unwrap()).unwrap_or_else(|error| panic!("{}: {error:#}", file.display()));
        }
    }
}
