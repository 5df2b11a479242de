//! The sidecar's image for both architectures. It runs as the Dockerfile's does, and has no base image.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use toktally_testkit::workspace_root;

use crate::dist::{self, Program};
use crate::oci::{Entry, Layout};
use crate::tools;
use crate::version::VERSION;

pub(super) const PROGRAM: &str = "/usr/local/bin/toktally";
/// A number, so that Kubernetes can verify `runAsNonRoot`.
const USER: u64 = 65532;

pub(super) fn file_name() -> String {
    format!("toktally-{VERSION}.oci.tar")
}

/// OCI uses Go's names.
pub(super) fn architecture(arch: &str) -> &'static str {
    if arch == "aarch64" { "arm64" } else { "amd64" }
}

pub(super) fn write(programs: &[Program], out: &Path) -> Result<()> {
    let process = json!({
        "Entrypoint": [PROGRAM],
        "Cmd": ["serve"],
        "User": format!("{USER}:{USER}"),
        "Env": [
            "PATH=/usr/local/bin",
            "TOKTALLY_LISTEN=0.0.0.0:8080",
            "TOKTALLY_ADMIN_LISTEN=0.0.0.0:9464",
            "XDG_DATA_HOME=/data",
            "XDG_CACHE_HOME=/data/cache",
        ],
        "Volumes": {"/data": {}},
        "ExposedPorts": {"8080/tcp": {}, "9464/tcp": {}},
    });
    // Mozilla's list, and not this machine's, which may trust a private authority.
    let certificates = fs::read(tools::install("ca-bundle")?)?;
    let license = fs::read(workspace_root().join("LICENSE"))?;

    let folder = tempfile::tempdir()?;
    let (layout, mut images) = (Layout(folder.path()), Vec::new());
    for program in programs {
        let files = [
            Entry { path: "data/", mode: 0o755, owner: USER, bytes: &[] },
            Entry { path: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, owner: 0, bytes: &certificates },
            Entry { path: "tmp/", mode: 0o1777, owner: 0, bytes: &[] },
            Entry { path: &PROGRAM[1..], mode: 0o755, owner: 0, bytes: &fs::read(&program.path)? },
            Entry { path: "usr/share/doc/toktally/LICENSE", mode: 0o644, owner: 0, bytes: &license },
        ];
        images.push(layout.image("toktally", architecture(program.arch), &process, &files)?);
    }
    let index = layout.index(&images)?;
    layout.tag(index)?;
    dist::archive(folder.path(), File::create(out.join(file_name()))?).map(drop)
}
