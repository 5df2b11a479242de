//! An OCI image layout: a folder of blobs, with an index.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::version::VERSION;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// A file of an image, or a folder if its path ends with a slash.
pub(crate) struct Entry<'a> {
    pub(crate) path: &'a str,
    pub(crate) mode: u32,
    pub(crate) owner: u64,
    pub(crate) bytes: &'a [u8],
}

/// Writes a layout into a folder. Call `image` for each image, `index` if there are several, and then `tag`.
/// The same files give the same digests.
pub(crate) struct Layout<'a>(pub(crate) &'a Path);

impl Layout<'_> {
    /// Stores an image of one layer, and gives its descriptor. `process` says how a container of it runs.
    pub(crate) fn image(&self, title: &str, architecture: &str, process: &Value, files: &[Entry<'_>]) -> Result<Value> {
        let archive = archive(files)?;
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(&archive)?;
        let layer = self.store("application/vnd.oci.image.layer.v1.tar+gzip", &gzip.finish()?)?;

        let rootfs = json!({"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&archive))]});
        let config = json!({"architecture": architecture, "os": "linux", "config": process, "rootfs": rootfs});
        let config = self.store("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())?;

        let annotations = json!({
            "org.opencontainers.image.title": title,
            "org.opencontainers.image.version": VERSION,
            "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
        });
        let manifest = json!({
            "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer], "annotations": annotations,
        });
        let mut descriptor = self.store(MANIFEST, manifest.to_string().as_bytes())?;
        descriptor["platform"] = json!({"architecture": architecture, "os": "linux"});
        Ok(descriptor)
    }

    /// Stores a list of images, from which a client picks that of its platform.
    pub(crate) fn index(&self, images: &[Value]) -> Result<Value> {
        self.store(INDEX, json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": images}).to_string().as_bytes())
    }

    /// Completes the layout, with the version as the tag of this image or index.
    pub(crate) fn tag(self, mut descriptor: Value) -> Result<()> {
        descriptor["annotations"] = json!({"org.opencontainers.image.ref.name": VERSION});
        fs::write(self.0.join("index.json"), json!({"schemaVersion": 2, "manifests": [descriptor]}).to_string())?;
        Ok(fs::write(self.0.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?)
    }

    fn store(&self, media_type: &str, bytes: &[u8]) -> Result<Value> {
        let (blobs, hash) = (self.0.join("blobs/sha256"), sha256(bytes));
        fs::create_dir_all(&blobs)?;
        fs::write(blobs.join(&hash), bytes)?;
        Ok(json!({"mediaType": media_type, "digest": format!("sha256:{hash}"), "size": bytes.len()}))
    }
}

fn archive(files: &[Entry<'_>]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for file in files {
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(if file.path.ends_with('/') {
            tar::EntryType::Directory
        } else {
            tar::EntryType::Regular
        });
        header.set_size(file.bytes.len() as u64);
        header.set_mode(file.mode);
        header.set_uid(file.owner);
        header.set_gid(file.owner);
        header.set_mtime(0);
        archive.append_data(&mut header, file.path, file.bytes)?;
    }
    Ok(archive.into_inner()?)
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
