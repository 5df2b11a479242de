use std::process::ExitCode;

use clap::Parser;

use crate::{record, scratch, usage_page, writer};

#[derive(Parser)]
enum Program {
    #[command(flatten)]
    Ledger(toktally_ledger::Command),
}

#[test]
fn a_damaged_index_is_named_and_can_be_rebuilt_from_the_records() {
    let (_folder, path) = scratch();
    let ledger = writer(&path);
    (0..9000).for_each(|id| ledger.append(&record(id)));
    ledger.close();
    let run = |command| {
        let Program::Ledger(command) = Program::parse_from(["toktally", command, "--ledger", path.to_str().unwrap()]);
        assert_eq!(toktally_ledger::run(command, |_| Ok(Default::default())).unwrap(), ExitCode::SUCCESS);
    };
    run("migrate");
    let page = || usage_page(&path, "since=2026-01&until=2026-12");
    let before = page().unwrap();
    rusqlite::Connection::open(&path).unwrap().execute_batch("UPDATE segment_columns SET codes = x'ff'").unwrap();
    assert!(page().unwrap_err().to_string().contains("toktally rebuild"));

    run("rebuild");
    assert_eq!(page().unwrap(), before);
}
