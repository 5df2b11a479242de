//! Random prompts of an exact length in tokens.

use anyhow::{Result, bail, ensure};
use rand::Rng;
use rand::rngs::StdRng;

use super::{Input, PromptArgs, Sample, TokenCounter};
use crate::backend::Backend;

/// Common words, which most tokenizers keep whole, so that the first or second draft has the right length.
pub(super) const WORDS: &str = include_str!("words.txt");
const MAX_DRAFTS: usize = 200;

/// Writes texts by counting a draft and correcting it, which needs nothing of a tokenizer but counts.
pub(crate) struct PromptWriter<'a> {
    counter: &'a TokenCounter<'a>,
    rng: StdRng,
    words: Vec<&'static str>,
    /// As in the last long draft.
    tokens_per_word: f64,
}

impl<'a> PromptWriter<'a> {
    pub(crate) fn new(counter: &'a TokenCounter<'a>, rng: StdRng) -> Self {
        Self { counter, rng, words: WORDS.split_whitespace().collect(), tokens_per_word: 1.0 }
    }

    /// A prompt that the engine counts as `prompt_len` tokens, special ones included.
    pub(crate) fn sample(&mut self, prompt_len: usize, output_len: usize) -> Result<Sample> {
        let tokens = self.without_special(prompt_len)?;
        Ok(Sample::text(self.write("", tokens)?, prompt_len, output_len))
    }

    fn without_special(&self, prompt_len: usize) -> Result<usize> {
        let special = self.counter.special_tokens;
        ensure!(
            prompt_len > special,
            "a prompt of {prompt_len} tokens is too short: the tokenizer adds {special} itself"
        );
        Ok(prompt_len - special)
    }

    /// A text of `tokens` tokens in all that starts with `prefix`.
    fn write(&mut self, prefix: &str, tokens: usize) -> Result<String> {
        let mut draft: Vec<&str> = prefix.split_whitespace().collect();
        let fixed = draft.len();
        let mut wanted = (tokens as f64 / self.tokens_per_word).round() as usize;
        for _ in 0..MAX_DRAFTS {
            // Every word is at least one token, which also bounds the draft if a server's counts make no sense.
            wanted = wanted.min(tokens).max(fixed + 1);
            draft.resize_with(wanted, || self.words[self.rng.random_range(..self.words.len())]);
            let text = draft.join(" ");
            let count = self.counter.count(&text)?;
            if count == tokens {
                return Ok(text);
            }
            self.tokens_per_word = (count as f64 / wanted as f64).max(1.0);
            let correction = (tokens as f64 - count as f64) / self.tokens_per_word;
            wanted = wanted.saturating_add_signed(correction.round() as isize);
            // Where words are several tokens long, no number of them may fit; another last word can.
            draft.truncate(wanted.min(draft.len()).saturating_sub(1).max(fixed));
        }
        bail!("cannot write a prompt of exactly {tokens} tokens with this tokenizer; try another length")
    }

    fn around(&mut self, length: usize, ratio: f64) -> usize {
        let (low, high) = ((length as f64 * (1.0 - ratio)).floor(), (length as f64 * (1.0 + ratio)).ceil());
        self.rng.random_range((low as usize).max(1)..=high as usize)
    }
}

/// The requests for `prompts` random texts.
pub(super) fn samples<'a>(
    args: &'a PromptArgs,
    backend: Backend,
    prompts: usize,
    counter: &'a TokenCounter<'a>,
) -> Result<impl Iterator<Item = Result<Sample>> + 'a> {
    let mut writer = PromptWriter::new(counter, args.rng());
    let mut tokens = writer.without_special(args.random_input_len)?;
    let mut overhead = counter.special_tokens;
    let prefix = if args.random_prefix_len > 0 { writer.write("", args.random_prefix_len)? } else { String::new() };
    let mut query = None;
    if backend == Backend::VllmRerank {
        // The length is that of a pair: the query, a separator and one document.
        ensure!(tokens >= 3, "--random-input-len {} has no room for a query and a document", args.random_input_len);
        let query_tokens = (tokens - 1) / 2;
        query = Some(writer.write("", query_tokens)?);
        tokens -= query_tokens + 1;
        overhead += query_tokens + 1;
    }
    Ok((0..prompts).step_by(args.random_batch_size).map(move |done| {
        let mut texts = Vec::from_iter(query.clone());
        let mut prompt_len = 0;
        for _ in 0..args.random_batch_size.min(prompts - done) {
            let length = args.random_prefix_len + writer.around(tokens, args.random_range_ratio);
            texts.push(writer.write(&prefix, length)?);
            prompt_len += length + overhead;
        }
        let output_len = writer.around(args.plain_output_len(), args.random_range_ratio);
        Ok(match <[String; 1]>::try_from(texts) {
            Ok([text]) => Sample::text(text, prompt_len, output_len),
            Err(texts) => Sample { input: Input::List(texts), prompt_len, output_len },
        })
    }))
}

/// vLLM's `prefix_repetition`: an equal share of the prompts for each prefix, in the prefixes' order.
/// Unlike those of random prompts, its lengths leave special tokens out.
pub(super) fn with_repeated_prefixes<'a>(
    args: &'a PromptArgs,
    prompts: usize,
    counter: &'a TokenCounter<'a>,
) -> Result<impl Iterator<Item = Result<Sample>> + 'a> {
    let count = args.prefix_repetition_num_prefixes;
    ensure!(
        prompts >= count,
        "{prompts} prompts are too few for {count} prefixes; lower --prefix-repetition-num-prefixes"
    );
    let (prefix_len, suffix_len) = (args.prefix_repetition_prefix_len, args.prefix_repetition_suffix_len);
    let output_len = args.output_len.unwrap_or(args.prefix_repetition_output_len);
    let mut writer = PromptWriter::new(counter, args.rng());
    let prefixes = (0..count).map(|_| writer.write("", prefix_len)).collect::<Result<Vec<_>>>()?;
    Ok(prefixes.into_iter().flat_map(move |prefix| std::iter::repeat_n(prefix, prompts / count)).map(move |prefix| {
        let text = if suffix_len == 0 { prefix } else { writer.write(&prefix, prefix_len + suffix_len)? };
        Ok(Sample::text(text, prefix_len + suffix_len + counter.special_tokens, output_len))
    }))
}
