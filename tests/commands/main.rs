//! Tests of the built program: `toktally demo`, `toktally rewrite`, and what the manual shows.

mod closed_pipes;
mod demo;
mod manual;
mod rewrite;

use std::io::Write;
use std::process::{Command, Stdio};

fn toktally(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_toktally"));
    command.args(args);
    command
}

/// Standard output if the command succeeds, or else standard error.
fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that fails early closes its input.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}
