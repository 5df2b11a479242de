//! A Python wheel that holds only the program, which pip puts on the environment's `PATH`.

use std::fs;
use std::path::Path;

use anyhow::Result;
use toktally_testkit::workspace_root;

use crate::dist::Program;
use crate::shell::{self, command};
use crate::tools;
use crate::version::VERSION;

pub(super) fn write(program: &Program, out: &Path) -> Result<()> {
    let stage = tempfile::tempdir()?;
    let [scripts, about] =
        ["data/scripts", "dist-info"].map(|part| stage.path().join(format!("toktally-{VERSION}.{part}")));
    fs::create_dir_all(&scripts)?;
    fs::create_dir_all(about.join("licenses"))?;
    fs::copy(&program.path, scripts.join("toktally"))?;
    fs::copy(workspace_root().join("LICENSE"), about.join("licenses/LICENSE"))?;

    let metadata = [
        "Metadata-Version: 2.4",
        "Name: toktally",
        &format!("Version: {VERSION}"),
        "Summary: A reverse proxy that makes an LLM server's token accounting exact",
        concat!("License-Expression: ", env!("CARGO_PKG_LICENSE")),
        "License-File: LICENSE\n",
    ];
    fs::write(about.join("METADATA"), metadata.join("\n"))?;
    // A static program runs beside either C library.
    let tags = ["manylinux_2_17", "musllinux_1_1"].map(|libc| format!("Tag: py3-none-{libc}_{}\n", program.arch));
    fs::write(about.join("WHEEL"), format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\n{}", tags.concat()))?;
    shell::output(command(tools::install("wheel")?).arg("pack").arg(stage.path()).arg("--dest-dir").arg(out)).map(drop)
}
