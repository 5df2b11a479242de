use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use toktally_replay::Request;
use toktally_testkit::{Process, wait_for, wait_until};

use crate::{run, toktally};

/// The demo of a user whose own settings and files are all in `home`.
fn demo(args: &[&str], home: &Path) -> Command {
    let mut command = toktally(args);
    command.current_dir(home).env("HOME", home).env("XDG_DATA_HOME", home).env("TMPDIR", home);
    command.env("TOKTALLY_LEDGER", home.join("own.db")).env("TOKTALLY_REASONING_PARSER", "none");
    command
}

fn files_in(folder: &Path) -> Vec<String> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn the_demo_shows_the_true_count_beside_vllms_zero_and_leaves_no_file() {
    let home = tempfile::tempdir().unwrap();
    let text = run(&mut demo(&["demo"], home.path()), "").unwrap();
    assert!(text.contains("a recording of real vLLM"), "{text}");
    let row = |name: &str| -> Vec<&str> {
        let line = text.lines().find(|line| line.contains(name)).unwrap_or_else(|| panic!("no {name} in {text}"));
        line.split_whitespace().skip(1).collect()
    };
    // The recording's ids have `</think>` at position 12 of 18.
    assert_eq!(row(".reasoning_tokens"), ["0", "12"]);
    assert_eq!(row("timings.predicted_n"), ["-", "18"]);
    assert_eq!(row("Red."), ["Red."]);
    let record: Value = serde_json::from_str(&text[text.find("\n{").unwrap()..=text.rfind('}').unwrap()]).unwrap();
    assert_eq!((&record["reasoning_tokens"], &record["reasoning_source"]), (&12.into(), &"token_ids".into()));
    assert!(text.contains("The model agrees") && text.contains("Client synthetic-clock lost"), "{text}");
    assert!(files_in(home.path()).is_empty());
}

#[test]
fn the_served_demo_finds_free_ports_fills_the_dashboard_and_cleans_up() {
    // If another program has one of them, it is just as taken.
    let _taken = ["127.0.0.1:8080", "127.0.0.1:9464"].map(TcpListener::bind);
    let home = tempfile::tempdir().unwrap();
    let mut process = Process::spawn(&mut demo(&["demo", "--serve"], home.path()));
    let address = |label: &str| -> SocketAddr {
        let line = wait_for(label, || {
            process
                .log()
                .split_inclusive('\n')
                .find(|line| line.starts_with(label) && line.ends_with('\n'))
                .map(str::to_owned)
        });
        line.split_once("http://").unwrap().1.split(['/', '\n']).next().unwrap().parse().unwrap()
    };
    let (proxy, admin) = (address("Through toktally:"), address("Dashboard:"));

    let answer =
        Request::json("/v1/chat/completions", r#"{"model":"tiny-thinker","messages":[]}"#).send(proxy).unwrap();
    let body: Value = serde_json::from_slice(&answer.body).unwrap();
    assert_eq!(body["usage"]["completion_tokens_details"]["reasoning_tokens"], 12);
    assert_eq!(Request::json("/v1/embeddings", "{}").send(proxy).unwrap().status, 404);
    wait_until("the record is printed", || process.log().contains(r#""reasoning_tokens":12"#));
    wait_until("the dashboard has the history and the request", || {
        let page = Request::get("/").send(admin).unwrap().text();
        page.contains("synthetic-reasoner") && page.contains("synthetic-agents") && page.contains("tiny-thinker")
    });

    assert!(process.terminate().success(), "{}", process.log());
    assert!(files_in(home.path()).is_empty());
}
