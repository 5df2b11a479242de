//! A round trip of the image through a real registry on loopback.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toktally_testkit::{Process, free_port};

use crate::shell::{self, command};
use crate::tools::install;

/// Pushes with skopeo, and pulls with crane, which is built on the library that Istio and Envoy Gateway pull with.
pub(super) fn push_and_pull(layout: &Path, tag: &str, wasm: &Path) -> Result<()> {
    let (folder, port) = (tempfile::tempdir()?, free_port());
    let (settings_file, pulled) = (folder.path().join("registry.yaml"), folder.path().join("pulled.tar"));
    let settings = json!({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": folder.path()}},
        "http": {"addr": format!("127.0.0.1:{port}")},
    });
    fs::write(&settings_file, settings.to_string())?;
    let mut registry = Process::spawn(command(install("docker-registry")?).arg("serve").arg(settings_file));
    registry.wait_for_port(port);

    let image = format!("127.0.0.1:{port}/toktally-filter:{tag}");
    let mut push = command(install("skopeo")?);
    push.args(["copy", "--quiet", "--insecure-policy", "--dest-tls-verify=false"]);
    shell::run(push.arg(format!("oci:{}:{tag}", layout.display())).arg(format!("docker://{image}")))?;
    shell::run(command(install("crane")?).args(["export", &image]).arg(&pulled))?;

    let (mut files, mut module) = (tar::Archive::new(fs::File::open(pulled)?), Vec::new());
    let mut file = files.entries()?.next().context("the pulled image is empty")??;
    file.read_to_end(&mut module)?;
    ensure!(file.path()? == Path::new("plugin.wasm") && module == fs::read(wasm)?, "the pulled module differs");
    println!("Pushed to a registry on loopback, and pulled back the same {} bytes.", module.len());
    Ok(())
}
