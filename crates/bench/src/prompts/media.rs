//! Audio and image files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::entries::Entry;
use crate::backend::Backend;

type MediaTypes = [(&'static str, &'static str)];

const AUDIO_TYPES: &MediaTypes = &[
    ("flac", "audio/flac"),
    ("m4a", "audio/mp4"),
    ("mp3", "audio/mpeg"),
    ("mp4", "audio/mp4"),
    ("mpeg", "audio/mpeg"),
    ("mpga", "audio/mpeg"),
    ("ogg", "audio/ogg"),
    ("opus", "audio/ogg"),
    ("wav", "audio/wav"),
    ("webm", "audio/webm"),
];
const IMAGE_TYPES: &MediaTypes = &[
    ("bmp", "image/bmp"),
    ("gif", "image/gif"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("png", "image/png"),
    ("webp", "image/webp"),
];

pub(crate) struct Audio {
    pub(crate) name: String,
    pub(crate) media_type: &'static str,
    pub(crate) bytes: Vec<u8>,
}

impl Audio {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, media_type: media_type(path, AUDIO_TYPES)?, bytes: content(path)? })
    }
}

pub(super) fn is_audio(path: &Path) -> bool {
    media_type(path, AUDIO_TYPES).is_ok()
}

/// One file, or those in and below a folder, in the order of their names.
pub(super) fn audio_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut files, mut folders) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
            let entry = entry?;
            // macOS leaves a hidden ._name.wav, which is no audio, beside each file that it copies.
            if entry.file_name().to_string_lossy().starts_with('.') {
                continue;
            }
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if is_audio(&entry.path()) {
                files.push(entry.path());
            }
        }
    }
    ensure!(!files.is_empty(), "{} holds no audio files ({})", path.display(), extensions(AUDIO_TYPES));
    files.sort();
    Ok(files)
}

/// A dataset entry's image. A file is read only if its sample is drawn.
pub(super) enum Image {
    Url(String),
    File(PathBuf, &'static str),
}

impl Image {
    /// A relative path starts at the folder of `dataset`.
    pub(super) fn of(entry: &Entry, dataset: &Path, backend: Backend) -> Result<Option<Self>> {
        let Some(value) = entry.get("image") else { return Ok(None) };
        let place = value.as_str().context("\"image\" must be a path or a URL")?.trim();
        if place.is_empty() {
            return Ok(None);
        }
        ensure!(backend.takes_images(), "--backend {} takes no \"image\"", backend.name());
        if place.starts_with("data:") || place.contains("://") {
            return Ok(Some(Self::Url(place.to_owned())));
        }
        let path = dataset.with_file_name("").join(place);
        ensure!(path.is_file(), "there is no image at {}", path.display());
        let media_type = media_type(&path, IMAGE_TYPES)?;
        Ok(Some(Self::File(path, media_type)))
    }

    pub(super) fn url(self) -> Result<String> {
        match self {
            Self::Url(url) => Ok(url),
            Self::File(path, media_type) => {
                Ok(format!("data:{media_type};base64,{}", STANDARD.encode(content(&path)?)))
            }
        }
    }
}

fn content(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!bytes.is_empty(), "{} is empty", path.display());
    Ok(bytes)
}

fn media_type(path: &Path, types: &MediaTypes) -> Result<&'static str> {
    let extension = path.extension().unwrap_or_default();
    match types.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known)) {
        Some((_, media_type)) => Ok(media_type),
        None => bail!("{} is none of these kinds of file: {}", path.display(), extensions(types)),
    }
}

fn extensions(types: &MediaTypes) -> String {
    types.iter().map(|(extension, _)| *extension).collect::<Vec<_>>().join(", ")
}
