use std::process::ExitCode;

use clap::Parser;
use toktally_ledger::dashboard;

use crate::{record, scratch, writer};

#[derive(Parser)]
enum Program {
    #[command(flatten)]
    Ledger(toktally_ledger::Command),
}

#[test]
fn damaged_totals_are_named_and_can_be_rebuilt_from_the_records() {
    let (_folder, path) = scratch();
    let ledger = writer(&path);
    (0..9000).for_each(|id| ledger.append(&record(id)));
    ledger.close();
    let page = || dashboard::render(&path, &Default::default(), "since=2026-01&until=2026-12");
    let before = page().unwrap();
    rusqlite::Connection::open(&path).unwrap().execute_batch("UPDATE rollups SET tally = x'ff'").unwrap();
    assert!(page().unwrap_err().to_string().contains("toktally rebuild"));

    let Program::Ledger(rebuild) = Program::parse_from(["toktally", "rebuild", "--ledger", path.to_str().unwrap()]);
    assert_eq!(toktally_ledger::run(rebuild, |_| Ok(Default::default())).unwrap(), ExitCode::SUCCESS);
    assert_eq!(page().unwrap(), before);
}
