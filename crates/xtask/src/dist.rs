//! The release files that the gate checks too: the archives, the filter, the npm package and the schema.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use toktally_testkit::workspace_root;

use crate::shell::{self, command};
use crate::version::VERSION;
use crate::{js, oci, tools};

pub(crate) const CHECKSUMS: &str = "SHA256SUMS";
pub(crate) const SCHEMA: &str = "toktally.schema.json";

/// Each shell, and where it looks for completions below a prefix such as `/usr/local`.
pub(crate) const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/toktally"),
    ("fish", "share/fish/vendor_completions.d/toktally.fish"),
    ("zsh", "share/zsh/site-functions/_toktally"),
];

/// A build of the `toktally` program for Linux.
pub(crate) struct Program {
    /// As Rust and `uname -m` spell it.
    pub(crate) arch: &'static str,
    pub(crate) path: PathBuf,
}

/// Writes to the folder `out`. The first program must run on this machine, since it writes its own manual.
pub(crate) fn write(programs: &[Program], out: &Path) -> Result<()> {
    let native = &programs[0].path;
    programs.iter().try_for_each(|program| write_binary_archive(program, native, out))?;
    fs::write(out.join(SCHEMA), shell::output(command(native).args(["generate", "schema"]))?)?;

    let filter = out.join(module_name());
    optimise(&shell::build_filter()?, &filter)?;
    let layout = tempfile::tempdir()?;
    oci::write(&filter, layout.path())?;
    archive(layout.path(), File::create(out.join(format!("toktally-filter-{VERSION}.oci.tar")))?)?;

    js::pack(out)?;
    Ok(())
}

pub(crate) fn write_checksums(out: &Path) -> Result<()> {
    let mut checksums = String::new();
    for file in files(out)? {
        checksums += &format!("{:x}  {}\n", Sha256::digest(fs::read(&file)?), file.strip_prefix(out)?.display());
    }
    Ok(fs::write(out.join(CHECKSUMS), checksums)?)
}

pub(crate) fn module_name() -> String {
    format!("toktally-filter-{VERSION}.wasm")
}

fn optimise(module: &Path, out: &Path) -> Result<()> {
    // What rustc uses. The module's own list of them is stripped, and more could be too new for the oldest Envoy.
    let features = ["bulk-memory", "multivalue", "nontrapping-float-to-int", "reference-types", "sign-ext", "simd"];
    let mut wasm_opt = command(tools::install("wasm-opt")?);
    wasm_opt.args(features.map(|feature| format!("--enable-{feature}")));
    shell::run(wasm_opt.arg("-O3").arg(module).arg("-o").arg(out))
}

/// The binary's archive without its `.tar.gz`, and the one folder inside it.
pub(crate) fn archive_stem(arch: &str) -> String {
    format!("toktally-{VERSION}-{arch}-linux")
}

/// Laid out like `/usr/local`, so that unpacking it there is the whole installation.
fn write_binary_archive(program: &Program, native: &Path, out: &Path) -> Result<()> {
    let stage = tempfile::tempdir()?;
    let prefix = stage.path().join(archive_stem(program.arch));
    let place = |path: &str| -> Result<PathBuf> {
        let file = prefix.join(path);
        fs::create_dir_all(file.parent().unwrap_or(&prefix))?;
        Ok(file)
    };
    fs::copy(&program.path, place("bin/toktally")?)?;
    fs::copy(workspace_root().join("LICENSE"), place("share/doc/toktally/LICENSE")?)?;
    fs::copy(workspace_root().join("deploy/toktally.service"), place("lib/systemd/system/toktally.service")?)?;
    for (name, path) in COMPLETIONS {
        fs::write(place(path)?, shell::output(command(native).args(["generate", "completions", name]))?)?;
    }
    shell::run(command(native).args(["generate", "man"]).arg(prefix.join("share/man/man1")))?;

    let file = File::create(out.join(archive_stem(program.arch) + ".tar.gz"))?;
    archive(stage.path(), GzEncoder::new(file, Compression::default()))?.finish()?;
    Ok(())
}

/// A tar of the files below `folder`, owned by root. It lists no folders: unpacking would reset the modes of existing ones.
pub(crate) fn archive<W: std::io::Write>(folder: &Path, writer: W) -> Result<W> {
    let mut tar = tar::Builder::new(writer);
    for path in files(folder)? {
        let metadata = path.metadata()?;
        let mut header = tar::Header::new_gnu();
        header.set_size(metadata.len());
        header.set_mode(if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 });
        header.set_mtime(metadata.modified()?.duration_since(UNIX_EPOCH)?.as_secs());
        header.set_uid(0);
        header.set_gid(0);
        tar.append_data(&mut header, path.strip_prefix(folder)?, File::open(&path)?)?;
    }
    Ok(tar.into_inner()?)
}

/// Every file below `folder`, sorted.
pub(crate) fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        found.extend(if path.is_dir() { files(&path)? } else { vec![path] });
    }
    found.sort();
    Ok(found)
}
