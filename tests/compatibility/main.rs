//! The built programs against every frozen release: what a release offered is still there, and what it stored opens.
//!
//! Each folder of `releases/` is one release. `freeze.rs` writes its files.

mod hosts;
mod names;
mod offered;
#[path = "releases/b3977e1/program.rs"]
mod rust_program_b3977e1;
mod stored;
mod traffic;

use std::path::Path;

use hosts::Subject;

/// Today's sidecar, with each release's files.
fn each_release() -> Vec<Subject> {
    let releases = toktally_testkit::workspace_root().join("tests/compatibility/releases").read_dir().unwrap();
    let binary = Path::new(env!("CARGO_BIN_EXE_toktally"));
    let subjects: Vec<_> =
        releases.map(|folder| Subject { binary: binary.into(), release: folder.unwrap().path() }).collect();
    assert!(!subjects.is_empty());
    subjects
}
