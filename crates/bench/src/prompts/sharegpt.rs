//! ShareGPT conversations.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::entries::{self, Entry};
use super::media::Image;
use super::{Input, Sample, TokenCounter};
use crate::backend::Backend;

// vLLM's limits, in tokens, so that both tools draw from the same conversations.
const MIN_LEN: usize = 4;
const MAX_PROMPT_LEN: usize = 1024;
const MAX_TOTAL_LEN: usize = 2048;

/// The first two turns of a conversation.
pub(super) struct Turns {
    prompt: String,
    answer: String,
    image: Option<Image>,
}

pub(super) fn read(path: &Path, backend: Backend) -> Result<Vec<Turns>> {
    ensure!(backend != Backend::VllmRerank, "ShareGPT files hold no documents to rerank; use --dataset-name custom");
    Ok(entries::read(path, |entry| turns(entry, path, backend))?.into_iter().flatten().collect())
}

/// `None` for a conversation of under two turns, of which the public files have many.
fn turns(mut entry: Entry, file: &Path, backend: Backend) -> Result<Option<Turns>> {
    let Some(Value::Array(turns)) = entry.remove("conversations") else { bail!("there is no \"conversations\" list") };
    let mut texts = turns.into_iter().map(|turn| match entries::entry(turn)?.remove("value") {
        Some(Value::String(text)) => Ok(text),
        _ => bail!("a turn of this conversation has no \"value\" text"),
    });
    let (Some(prompt), Some(answer)) = (texts.next(), texts.next()) else { return Ok(None) };
    Ok(Some(Turns { prompt: prompt?, answer: answer?, image: Image::of(&entry, file, backend)? }))
}

/// The conversations of a usable length, or one error if there is none.
pub(super) fn samples<'a>(
    path: &'a Path,
    turns: Vec<Turns>,
    given_len: Option<usize>,
    counter: &'a TokenCounter<'a>,
) -> impl Iterator<Item = Result<Sample>> + 'a {
    let mut usable = turns.into_iter().filter_map(move |turns| turns.sample(given_len, counter).transpose());
    let first = usable.next().unwrap_or_else(|| {
        Err(anyhow!(
            "{} has no conversation with a prompt of {MIN_LEN} to {MAX_PROMPT_LEN} tokens, \
             an answer of at least {MIN_LEN}, and at most {MAX_TOTAL_LEN} in all",
            path.display()
        ))
    });
    std::iter::once(first).chain(usable)
}

impl Turns {
    fn sample(self, given_len: Option<usize>, counter: &TokenCounter<'_>) -> Result<Option<Sample>> {
        let prompt_len = counter.count(&self.prompt)? + counter.special_tokens;
        if !(MIN_LEN..=MAX_PROMPT_LEN).contains(&prompt_len) {
            return Ok(None);
        }
        let output_len = match given_len {
            Some(length) => length,
            None => counter.count(&self.answer)? + counter.special_tokens,
        };
        if (given_len.is_none() && output_len < MIN_LEN) || prompt_len + output_len > MAX_TOTAL_LEN {
            return Ok(None);
        }
        let input = Input::Text { text: self.prompt, image: self.image.map(Image::url).transpose()? };
        Ok(Some(Sample { input, prompt_len, output_len }))
    }
}
