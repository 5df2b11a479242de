//! Disks and pipes that take no writes. The journal's writes are delayed by strace, attached to the test's own sidecar.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;

use toktally_replay::{Engine, Gate, Script, Synthetic};
use toktally_testkit::{Process, tool, wait_until};

use crate::rig::*;
use crate::wire::Wire;

/// Delays each write to the sidecar's present journal, until the process that this gives is dropped.
fn delay_journal(rig: &Rig, delay: &str) -> (Process, PathBuf) {
    let mut journals = fs::read_dir(rig.sidecar.folder().join("ledger.db.pending")).unwrap();
    let journal = journals.next().unwrap().unwrap().path();
    let mut strace = Command::new(tool("strace"));
    strace.args(["-f", "-o", "/dev/null", "-p", &rig.sidecar.pid().to_string(), "-P"]).arg(&journal);
    let tracer = Process::spawn(strace.args(["-e", "trace=write", "-e", &format!("inject=write:delay_enter={delay}")]));
    wait_until("strace to attach", || tracer.log().contains("attached"));
    (tracer, journal)
}

fn stored_records(rig: &Rig) -> usize {
    let mut export = Command::new(BINARY);
    let output = export.args(["export", "--format", "jsonl", "--ledger"]).arg(rig.sidecar.ledger_path()).output();
    output.unwrap().stdout.lines().count()
}

#[test]
fn an_answer_ends_only_once_a_slow_journal_has_its_record() {
    for (body, end) in [(chat_body(false), r#""predicted_n""#), (chat_body(true), "[DONE]")] {
        let rig = Rig::start(&[]);
        let (_tracer, journal) = delay_journal(&rig, "200ms");
        // The journal is deleted once it is stored, but stays readable through this.
        let journal = File::open(journal).unwrap();
        Wire::connect(rig.addr()).post_chat(&body).until(end);
        assert!(journal.metadata().unwrap().len() > 0, "{body}");
    }
}

#[test]
fn a_hung_journal_stops_no_stream_no_request_and_no_scrape_and_loses_no_record() {
    let mut rig = Rig::start(&["--workers", "1"]);
    let (gate, events) = (Gate::default(), Synthetic::default().chat_events());
    rig.engine.enqueue(Script::events().write(events[..2].concat()).wait(&gate).write(events[2..].concat()));
    let mut flowing = Wire::connect(rig.addr());
    flowing.post_chat(&chat_body(true)).until("data:");

    let (tracer, journal) = delay_journal(&rig, "1000s");
    for _ in 0..3 {
        assert_eq!(reasoning_of(&rig.send(chat())), Some(5));
    }
    gate.open();
    flowing.until("[DONE]");
    assert!(admin(&rig.sidecar, "/metrics").1.contains("\ntoktally_ledger_queued_records 4"));
    assert_eq!(fs::metadata(journal).unwrap().len(), 0);

    drop(tracer);
    assert_eq!((rig.final_records().len(), stored_records(&rig)), (4, 4));
}

#[test]
fn pipes_that_nobody_reads_for_records_and_the_log_stop_no_traffic() {
    // More lines of either kind than a pipe's 64 KiB hold.
    const REQUESTS: usize = 600;
    let folder = tempfile::tempdir().unwrap();
    let pipes = ["records", "log"].map(|name| folder.path().join(name));
    assert!(Command::new("mkfifo").args(&pipes).status().unwrap().success());
    let readers = pipes.each_ref().map(|pipe| File::options().read(true).write(true).open(pipe).unwrap());
    let redirect = format!(r#"exec "$0" "$@" >{:?} 2>{:?}"#, pipes[0], pipes[1]);
    let rig = Rig::build(Engine::start().unwrap(), |sidecar| {
        sidecar.wrapper(["sh", "-c", &redirect]).args(["--workers", "1", "--records", "-", "--log-level", "debug"])
    });
    let mut client = Wire::connect(rig.addr());
    for _ in 0..REQUESTS {
        client.post_chat(&chat_body(false)).until(r#""predicted_n""#);
    }
    assert_eq!(admin(&rig.sidecar, "/metrics").0, 200);
    for reader in readers {
        let lines = BufReader::new(reader).lines().map(Result::unwrap);
        let bytes: usize = lines.filter(|line| line.contains("completed")).take(REQUESTS).map(|line| line.len()).sum();
        assert!(bytes > 64 << 10, "the pipe was never full");
    }
}
