//! Commands whose output nobody reads any more, as after `2>&1 | head`.

use std::process::Command;

use toktally_replay::Engine;

use crate::toktally;

fn exit_code(command: &mut Command) -> Option<i32> {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code()
}

#[test]
fn no_command_panics() {
    let engine = Engine::start().unwrap();
    let url = engine.url();
    let golden = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/golden/streams/unknown-encoding.json");
    let cases: [(&[&str], i32); 8] = [
        (&["--help"], 0),
        (&["--no-such-flag"], 2),
        (&["serve", "--upstream", &url, "--config", "no-such-file"], 1),
        (&["demo"], 0),
        (&["rewrite", golden], 0),
        (&["generate", "schema"], 0),
        (&["generate", "completions", "bash"], 0),
        // With no parser, this also writes a note to standard error. It fails because its settings were not written.
        (&["doctor", "--upstream", &url, "--reasoning-parser", "none", "--print", "toml"], 1),
    ];
    for (args, expected) in cases {
        assert_eq!(exit_code(&mut toktally(args)), Some(expected), "{args:?}");
    }
}
