//! Builds for other targets. Zig is the C compiler and the linker, and brings each target's C library.

use std::process::Command;

use anyhow::Result;

use crate::dist::Program;
use crate::shell::{self, command};
use crate::tools;

/// With musl, since a static glibc still loads the system's own libraries to resolve names.
pub(super) fn build_static(arch: &'static str) -> Result<Program> {
    let target = format!("{arch}-unknown-linux-musl");
    shell::run(with_zig("zigbuild", &target)?.args(["--release", "--package", "toktally"]))?;
    Ok(Program { arch, path: shell::target_folder().join(target).join("release/toktally") })
}

/// Compiles the Rust and the C. Linking would need Apple's frameworks.
pub(super) fn check_macos() -> Result<()> {
    shell::run(with_zig("check", "aarch64-apple-darwin")?.args(["--quiet", "--workspace"]))
}

fn with_zig(subcommand: &str, target: &str) -> Result<Command> {
    shell::add_to_toolchain(&[&format!("rust-std-{target}")])?;
    let program = tools::install("cargo-zigbuild")?;
    let mut cargo = command(&program);
    cargo.env("CARGO_ZIGBUILD_PYTHON_PATH", program.with_file_name("python"));
    cargo.args([subcommand, "--locked", "--target", target]);
    Ok(cargo)
}
