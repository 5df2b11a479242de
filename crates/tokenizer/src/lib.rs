//! The model's tokenizer, for engines and APIs that give no token ids.

// The print macros panic when the reader of a pipe has gone.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod hub;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use hub::FILE_NAME;

/// Encoding takes some hundred bytes of memory for each byte of text, so long text goes in pieces.
const PIECE_BYTES: usize = 64 * 1024;

/// The folder on this machine with the tokenizer of a model that an engine names by its path or its Hugging Face id.
///
/// Nothing is downloaded. A relative path is not followed, since it starts from the engine's folder and not ours.
pub fn local_folder(model: &str) -> Option<PathBuf> {
    let folder = if Path::new(model).is_absolute() { model.into() } else { hub::Model::parse(model)?.snapshot()? };
    folder.join(FILE_NAME).is_file().then_some(folder)
}

/// A loaded `tokenizer.json`. Loading and counting block, so a server calls them off the threads that carry traffic.
pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    /// From a `tokenizer.json`, a folder that holds one, or a model's id on Hugging Face.
    pub fn load(source: &str) -> anyhow::Result<Self> {
        let path = Path::new(source);
        let loaded = match hub::Model::parse(source).filter(|_| !path.exists()) {
            Some(model) => model.load(Self::from_json),
            None => Self::from_path(path),
        };
        loaded.with_context(|| {
            format!("tokenizer = {source:?}: expected a {FILE_NAME}, a model's folder or a Hugging Face id")
        })
    }

    pub fn from_path(path: &Path) -> anyhow::Result<Self> {
        let file = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
        let json = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Self::from_json(&json).with_context(|| format!("{} is not a tokenizer", file.display()))
    }

    fn from_json(json: &[u8]) -> anyhow::Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let mut tokenizer = tokenizers::Tokenizer::from_bytes(json).map_err(|error| anyhow!(error))?;
        // Some files ask for these, and either would change a count.
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        Ok(Self(tokenizer))
    }

    /// Text that the vocabulary cannot spell gives no ids.
    pub fn encode(&self, text: &str) -> Vec<u32> {
        self.0.encode_fast(text, false).map(|encoding| encoding.get_ids().to_vec()).unwrap_or_default()
    }

    /// How many tokens, such as BOS, the engine puts around a prompt. `encode` and `count` leave them out.
    pub fn special_tokens(&self) -> usize {
        self.0.encode_fast("", true).map_or(0, |encoding| encoding.len())
    }

    pub fn count(&self, mut text: &str) -> u64 {
        let mut tokens = 0;
        while !text.is_empty() {
            let (piece, rest) = text.split_at(piece_end(text));
            tokens += self.encode(piece).len() as u64;
            text = rest;
        }
        tokens
    }
}

/// Before a space that follows a word, if there is one, since no usual token spans such a place.
fn piece_end(text: &str) -> usize {
    if text.len() <= PIECE_BYTES {
        return text.len();
    }
    let word_end =
        text.as_bytes()[..PIECE_BYTES].windows(2).rposition(|it| it[1] == b' ' && it[0].is_ascii_alphabetic());
    word_end.map_or_else(|| text.floor_char_boundary(PIECE_BYTES), |at| at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_words_or_else_between_characters() {
        let words = "seven  cats ".repeat(PIECE_BYTES);
        let (piece, rest) = words.split_at(piece_end(&words));
        assert!(piece.len() > PIECE_BYTES - 12 && !piece.ends_with(' ') && rest.starts_with(' '));
        assert_eq!(piece_end(&"猫".repeat(PIECE_BYTES)), PIECE_BYTES / 3 * 3);
    }
}
