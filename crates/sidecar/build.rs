//! Has the linker put the code that requests run through side by side.
//!
//! A request finds the processor's caches cold, and that code is spread over megabytes. Gathered, it takes half as
//! many pages.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn main() {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let is = |name, value| env::var(name).is_ok_and(|it| it == value);
    let script = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("hot-code.ld");
    let argument = format!("-T{}", script.display());
    if is("PROFILE", "release") && is("CARGO_CFG_TARGET_OS", "linux") && links_with(&argument) == Some(true) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

/// Whether an empty program links with this argument. Not every linker reads scripts.
fn links_with(argument: &str) -> Option<bool> {
    let source = Path::new(&env::var_os("OUT_DIR")?).join("empty.rs");
    std::fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.arg(&source).arg("-o").arg(source.with_extension("")).arg("--target").arg(env::var_os("TARGET")?);
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS").ok()?.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Some(rustc.arg(format!("-Clink-arg={argument}")).stderr(Stdio::null()).status().ok()?.success())
}
