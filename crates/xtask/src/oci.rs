//! The filter as an OCI image, written without a container engine.
//!
//! Istio and Envoy Gateway both take an image whose last layer is a gzipped tar that holds `plugin.wasm`.

mod layout;
mod registry;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

pub(crate) use self::layout::{Entry, Layout};
use crate::shell;
use crate::version::VERSION;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The module [default: a new release build]
    #[arg(long, value_name = "FILE")]
    wasm: Option<PathBuf>,
    /// The folder for the image layout [default: target/oci]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also push the image to a registry on loopback, and pull it back
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let wasm = args.wasm.map_or_else(shell::build_filter, Ok)?;
    let out = args.out.unwrap_or_else(|| shell::target_folder().join("oci"));
    write(&wasm, &out)?;
    if args.check {
        registry::push_and_pull(&out, VERSION, &wasm)?;
    }
    println!("skopeo copy oci:{}:{VERSION} docker://REGISTRY/toktally-filter:{VERSION}", out.display());
    Ok(())
}

/// Makes `folder` an OCI image layout with one image, tagged with the version. The same module gives the same digest.
pub(crate) fn write(wasm: &Path, folder: &Path) -> Result<()> {
    let module = fs::read(wasm).with_context(|| format!("cannot read {}", wasm.display()))?;
    ensure!(module.starts_with(b"\0asm"), "{} is not a WebAssembly module", wasm.display());
    write_layout(&module, folder).with_context(|| format!("cannot write the image to {}", folder.display()))
}

fn write_layout(module: &[u8], folder: &Path) -> Result<()> {
    let (layout, file) = (Layout(folder), Entry { path: "plugin.wasm", mode: 0o644, owner: 0, bytes: module });
    // Nothing runs this image. The platform is the one that registry clients ask for by default.
    let image = layout.image("toktally-filter", "amd64", &json!({}), &[file])?;
    layout.tag(image)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use serde_json::Value;

    use super::layout::sha256;
    use super::*;

    const MODULE: &[u8] = b"\0asm\x01\0\0\0";

    fn image_of(module: &[u8]) -> Result<tempfile::TempDir> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("filter.wasm"), module)?;
        write(&folder.path().join("filter.wasm"), folder.path())?;
        Ok(folder)
    }

    fn blob(folder: &Path, descriptor: &Value) -> Vec<u8> {
        let hash = descriptor["digest"].as_str().unwrap().strip_prefix("sha256:").unwrap();
        let bytes = fs::read(folder.join("blobs/sha256").join(hash)).unwrap();
        assert_eq!((sha256(&bytes).as_str(), json!(bytes.len())), (hash, descriptor["size"].clone()));
        bytes
    }

    #[test]
    fn the_only_layer_holds_the_module_as_plugin_wasm() {
        let image = image_of(MODULE).unwrap();
        let index: Value = serde_json::from_slice(&fs::read(image.path().join("index.json")).unwrap()).unwrap();
        let manifest: Value = serde_json::from_slice(&blob(image.path(), &index["manifests"][0])).unwrap();
        let [layer] = manifest["layers"].as_array().unwrap().as_slice() else { panic!("{manifest}") };
        let layer = blob(image.path(), layer);
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(layer.as_slice()));
        let mut entry = archive.entries().unwrap().next().unwrap().unwrap();
        let mut module = Vec::new();
        entry.read_to_end(&mut module).unwrap();
        assert_eq!((entry.path().unwrap().as_ref(), module.as_slice()), (Path::new("plugin.wasm"), MODULE));
    }

    #[test]
    fn a_file_that_is_no_module_is_refused() {
        assert!(image_of(b"#!/bin/sh").unwrap_err().to_string().contains("not a WebAssembly module"));
    }
}
