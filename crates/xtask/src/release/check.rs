//! Installs the static programs from each kind of release file, outside the checkout, and has them meter a request.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use toktally_replay::{Clock, Engine, Golden};
use toktally_testkit::{Process, free_port, json_lines, wait_for};

use super::image;
use crate::install::{self, smoke_test};
use crate::shell::{self, command};
use crate::tools;

pub(super) fn run(dist: &Path) -> Result<()> {
    install::check_files(dist)?;
    let qemu = tools::install("qemu-aarch64")?;
    for (arch, emulator) in [("x86_64", None), ("aarch64", Some(qemu.as_path()))] {
        let prefix = tempfile::tempdir()?;
        install::unpack_archive(dist, arch, prefix.path())?;
        install::installed_binary(prefix.path(), emulator)
            .with_context(|| format!("the {arch} archive does not work"))?;
        let binary = prefix.path().join("bin/toktally");
        let goldens = Golden::all()?;
        for golden in &goldens {
            rewrite(golden, &binary, emulator).with_context(|| format!("{} fails on {arch}", golden.name))?;
        }
        wheel(dist, arch, emulator).with_context(|| format!("the {arch} wheel does not work"))?;

        let root = tempfile::tempdir()?;
        unpack_image(dist, arch, root.path())?;
        let has_program = fs::read(root.path().join(&image::PROGRAM[1..]))? == fs::read(binary)?;
        ensure!(has_program, "the image for {arch} has another program than the archive");
        // The emulator is not static, so it cannot run inside the image.
        if emulator.is_none() {
            run_in_image(root.path()).context("the image does not work")?;
        }
        println!("ok: the archive, {} golden files, the wheel and the image for {arch}", goldens.len());
    }
    Ok(())
}

fn rewrite(golden: &Golden, binary: &Path, emulator: Option<&Path>) -> Result<()> {
    let file = Golden::folder().join(format!("{}.json", golden.name));
    let got = shell::output(shell::emulated(binary, emulator).args(["rewrite", "--json"]).arg(file))?;
    let got: Value = serde_json::from_str(&got)?;
    golden.check_engine_body(body(&got["engine_gets"])?.as_deref())?;
    golden.check_client_body(&body(&got["client_gets"])?.unwrap_or_default(), Clock::Virtual)?;
    golden.check_record(Some(&got["record"]).filter(|record| !record.is_null()), Clock::Virtual)
}

/// `rewrite --json` gives a body as text if it is UTF-8.
fn body(json: &Value) -> Result<Option<Vec<u8>>> {
    Ok(match json["base64"].as_str() {
        Some(encoded) => Some(STANDARD.decode(encoded)?),
        None => json.as_str().map(Vec::from),
    })
}

fn wheel(dist: &Path, arch: &str, emulator: Option<&Path>) -> Result<()> {
    let environment = tempfile::tempdir()?;
    let mut install = tools::environment(environment.path())?;
    install.args(["--no-index", "--no-cache", "--python-platform", &format!("{arch}-unknown-linux-gnu")]);
    shell::run(install.arg("--find-links").arg(dist).arg("toktally"))?;
    install::installed_binary(environment.path(), emulator)
}

/// skopeo picks the architecture, as a container engine would, and checks the digests.
fn unpack_image(dist: &Path, arch: &str, root: &Path) -> Result<()> {
    let blobs = tempfile::tempdir()?;
    let mut skopeo = command(tools::install("skopeo")?);
    skopeo.args(["copy", "--quiet", "--insecure-policy", "--override-arch", image::architecture(arch)]);
    skopeo.arg(format!("oci-archive:{}", dist.join(image::file_name()).display()));
    shell::run(skopeo.arg(format!("dir:{}", blobs.path().display())))?;
    let manifest: Value = serde_json::from_slice(&fs::read(blobs.path().join("manifest.json"))?)?;
    let layer = manifest["layers"][0]["digest"].as_str().context("the image has no layer")?;
    let layer = blobs.path().join(layer.trim_start_matches("sha256:"));
    shell::run(command("tar").args(["--no-same-owner", "-xzf"]).arg(layer).current_dir(root))
}

/// With nothing but the image's files and an `/etc/hosts`, the program finds its engine by name and knows time zones.
fn run_in_image(root: &Path) -> Result<()> {
    fs::write(root.join("etc/hosts"), "127.0.0.1 engine.test\n")?;
    let unshare = tools::install("unshare")?;
    let toktally = |args: &str| {
        let mut toktally = command(&unshare);
        toktally.env_clear().env("XDG_DATA_HOME", "/data").args(["--map-root-user", "--root"]).arg(root);
        toktally.arg(image::PROGRAM).args(args.split(' '));
        toktally
    };
    let (engine, port, admin_port) = (Engine::start()?, free_port(), free_port());
    let addresses = format!("--listen 127.0.0.1:{port} --admin-listen 127.0.0.1:{admin_port}");
    let serve = format!("serve --upstream http://engine.test:{} {addresses} --records /tmp/records", engine.port());
    let mut sidecar = Process::spawn(&mut toktally(&serve));
    sidecar.wait_for_url(&format!("http://127.0.0.1:{admin_port}/ready"));
    let answer = smoke_test::ask(&format!("http://127.0.0.1:{port}"))?;
    let mut record = wait_for("the record", || json_lines(&root.join("tmp/records")).pop());
    smoke_test::judge(&answer, &record)?;

    // Kathmandu is five and three quarter hours ahead.
    (record["id"], record["time"]) = (json!("evening"), json!("2026-03-01T18:20:00.000Z"));
    fs::write(root.join("tmp/evening"), record.to_string())?;
    shell::output(&mut toktally("import /tmp/evening"))?;
    let report =
        shell::output(&mut toktally("report --since 2026-03 --by day --time-zone Asia/Kathmandu --format csv"))?;
    ensure!(report.contains("\n2026-03-02,1,"), "the report has the wrong day:\n{report}");
    Ok(())
}
