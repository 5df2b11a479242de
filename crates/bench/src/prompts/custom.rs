//! JSON Lines of `prompt`, `output_len` and `image`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::entries::{self, Entry};
use super::media::Image;
use super::{DEFAULT_OUTPUT_LEN, Input, Sample, TokenCounter};
use crate::backend::Backend;
use crate::flags::MAX_LENGTH;

pub(super) struct Line {
    /// Never empty, and longer than one only for a back end that takes lists.
    texts: Vec<String>,
    image: Option<Image>,
    output_len: Option<usize>,
}

pub(super) fn read(path: &Path, backend: Backend) -> Result<Vec<Line>> {
    let lines = entries::read(path, |entry| Line::new(entry, path, backend))?;
    ensure!(!lines.is_empty(), "{} holds no prompts", path.display());
    Ok(lines)
}

impl Line {
    fn new(mut entry: Entry, file: &Path, backend: Backend) -> Result<Self> {
        let image = Image::of(&entry, file, backend)?;
        let texts: Vec<String> = match entry.remove("prompt") {
            Some(Value::String(text)) => vec![text],
            Some(list) => {
                serde_json::from_value(list).ok().context("\"prompt\" must be a string or a list of strings")?
            }
            None if image.is_some() => vec![String::new()],
            None => bail!("there is no \"prompt\""),
        };
        ensure!(image.is_some() || texts.iter().all(|text| !text.is_empty()), "\"prompt\" is empty");
        match texts.len() {
            0 => bail!("\"prompt\" is empty"),
            1 if backend == Backend::VllmRerank => {
                bail!("for rerank, \"prompt\" must list a query and then its documents")
            }
            2.. if !backend.takes_lists() => bail!("--backend {} takes one prompt, not a list", backend.name()),
            2.. if image.is_some() => bail!("a list of prompts cannot have an \"image\""),
            _ => Ok(Self { texts, image, output_len: output_len(&entry)? }),
        }
    }

    pub(super) fn sample(self, given_len: Option<usize>, counter: &TokenCounter<'_>) -> Result<Sample> {
        let counts = self.texts.iter().map(|text| Ok(counter.count(text)? + counter.special_tokens));
        let prompt_len = counts.sum::<Result<usize>>()?;
        let input = match <[String; 1]>::try_from(self.texts) {
            Ok([text]) => Input::Text { text, image: self.image.map(Image::url).transpose()? },
            Err(texts) => Input::List(texts),
        };
        Ok(Sample { input, prompt_len, output_len: given_len.or(self.output_len).unwrap_or(DEFAULT_OUTPUT_LEN) })
    }
}

/// vLLM's files call it `output_tokens`, and requests `max_tokens`.
fn output_len(entry: &Entry) -> Result<Option<usize>> {
    let names = ["outputlen", "outputtokens", "maxtokens"];
    let mut lengths = entry.iter().filter(|(key, _)| names.contains(&key.replace(['_', '-', ' '], "").as_str()));
    let Some((key, value)) = lengths.next() else { return Ok(None) };
    if let Some((other, _)) = lengths.find(|(_, other)| *other != value) {
        bail!("{key:?} and {other:?} differ; keep one of them");
    }
    match entries::number(value) {
        Some(length) if length.fract() == 0.0 && (1.0..=MAX_LENGTH as f64).contains(&length) => {
            Ok(Some(length as usize))
        }
        _ => bail!("{key:?} is {value}, and must be a whole number from 1 to {MAX_LENGTH}"),
    }
}
