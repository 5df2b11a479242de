//! `tests/conformance/check.py`, which plays the recorded corpus through a built host.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{self, Profile};
use crate::tools;

pub(crate) fn sidecar() -> Result<()> {
    shell::run(&mut command(&shell::build_sidecar(Profile::Release)?)?)
}

pub(crate) fn filter() -> Result<()> {
    shell::run(command(&shell::build_filter()?)?.arg("--envoy").arg(tools::install("envoy")?))
}

pub(crate) fn command(program: &Path) -> Result<Command> {
    let mut check = tools::python_script("tests/conformance/check.py")?;
    check.arg(program);
    Ok(check)
}
