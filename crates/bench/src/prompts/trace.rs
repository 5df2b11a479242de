//! Traces of real traffic in Mooncake's format: each request's time, its lengths, and an id for each block of its prompt.
//!
//! A trace has no text. Each id is given random words of its own, so prompts share exactly the blocks that they did.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use super::entries::{self, Entry};
use super::random::WORDS;
use super::{Sample, TokenCounter};
use crate::flags::MAX_LENGTH;

/// What a trace's numbers mean.
#[derive(Clone, Copy)]
pub(super) struct Units {
    pub(super) block_tokens: usize,
    pub(super) seconds_per_tick: f64,
}

impl Units {
    pub(super) const MOONCAKE: Self = Self { block_tokens: 512, seconds_per_tick: 0.001 };
    /// The defaults of vLLM's `timed_trace`.
    pub(super) const TIMED_TRACE: Self = Self { block_tokens: 16, seconds_per_tick: 1.0 };
}

pub(super) struct Trace {
    /// In order of time, and never empty.
    requests: Vec<TracedRequest>,
    block_tokens: usize,
}

struct TracedRequest {
    seconds: f64,
    input_len: usize,
    output_len: usize,
    block_ids: Vec<u64>,
}

impl Trace {
    pub(super) fn read(path: &Path, units: Units) -> Result<Self> {
        let mut requests = entries::read(path, |entry| TracedRequest::new(&entry, units))?;
        ensure!(!requests.is_empty(), "{} holds no requests", path.display());
        requests.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(Self { requests, block_tokens: units.block_tokens })
    }

    /// When each request came, in seconds after the first.
    pub(super) fn times(&self) -> Vec<f64> {
        self.requests.iter().map(|request| request.seconds - self.requests[0].seconds).collect()
    }

    /// A warning if some prompts are longer than their ids account for, as they all are when the block size is too small.
    pub(super) fn caveat(&self) -> Option<String> {
        let lacks_ids = |request: &&TracedRequest| request.block_ids.len() < request.input_len / self.block_tokens;
        let count = self.requests.iter().filter(lacks_ids).count();
        (count > 0).then(|| {
            format!(
                "{count} of the trace's requests have fewer hash_ids than blocks of {} tokens, and share nothing past \
                 their last id. --timed-trace-chunk-hash-size gives another block size.",
                self.block_tokens
            )
        })
    }

    pub(super) fn samples(
        self,
        seed: u64,
        given_len: Option<usize>,
        counter: &TokenCounter<'_>,
    ) -> Result<impl Iterator<Item = Sample> + use<>> {
        let vocabulary = Vocabulary::measure(counter, self.block_tokens)?;
        let mut unshared = StdRng::seed_from_u64(seed);
        Ok(self.requests.into_iter().map(move |request| {
            let (mut text, mut prompt_len) = (String::new(), vocabulary.leading_tokens);
            for (block, start) in (0..request.input_len).step_by(self.block_tokens).enumerate() {
                let id = request.block_ids.get(block).copied().unwrap_or_else(|| unshared.random());
                let end = request.input_len.min(start + self.block_tokens);
                // The first block gives up room to the leading tokens, so that blocks end where the engine's do.
                prompt_len += vocabulary.write(end.saturating_sub(prompt_len), &mut block_rng(seed, id), &mut text);
            }
            if text.is_empty() {
                prompt_len += vocabulary.write(1, &mut unshared, &mut text);
            }
            Sample::text(text, prompt_len, given_len.unwrap_or(request.output_len))
        }))
    }
}

impl TracedRequest {
    fn new(entry: &Entry, units: Units) -> Result<Self> {
        let number = |key: &str| {
            let value = entry.get(key).with_context(|| format!("there is no {key:?}"))?;
            let number = entries::number(value).filter(|number| number.is_finite() && *number >= 0.0);
            number.with_context(|| format!("{key:?} is {value}, and must be a number from 0 up"))
        };
        // An abandoned request may have a length of 0, which cannot be asked for.
        let length = |key: &str| {
            let length = number(key)?;
            let is_whole = length.fract() == 0.0 && length <= MAX_LENGTH as f64;
            ensure!(is_whole, "{key:?} is {length}, and must be a whole number up to {MAX_LENGTH}");
            Ok((length as usize).max(1))
        };
        let id = |id: &Value| id.as_u64().or(id.as_i64().map(i64::cast_unsigned));
        let block_ids = entry.get("hash_ids").map_or(Some(Vec::new()), |ids| ids.as_array()?.iter().map(id).collect());
        let request = Self {
            seconds: number("timestamp")? * units.seconds_per_tick,
            input_len: length("input_length")?,
            output_len: length("output_length")?,
            block_ids: block_ids.context("\"hash_ids\" must be a list of whole numbers of up to 64 bits")?,
        };
        let (ids, Self { input_len, .. }, Units { block_tokens, .. }) = (request.block_ids.len(), &request, units);
        ensure!(
            ids <= input_len.div_ceil(block_tokens),
            "{ids} hash_ids are too many for {input_len} tokens in blocks of {block_tokens}; \
             give the trace's block size as --timed-trace-chunk-hash-size"
        );
        Ok(request)
    }
}

/// For `fuzz/`: any file is refused by its name, or else has times that can be waited for, in order.
pub fn check_trace(path: &Path) -> Result<()> {
    match Trace::read(path, Units::MOONCAKE) {
        Err(error) => ensure!(error.to_string().contains(&*path.to_string_lossy()), "no file is named in: {error:#}"),
        Ok(trace) => {
            let times = trace.times();
            ensure!(times[0] == 0.0 && times.is_sorted() && times.iter().all(|time| time.is_finite()), "{times:?}");
        }
    }
    Ok(())
}

/// The same words for the same id, whichever request has it. Another `--seed` gives other words.
fn block_rng(seed: u64, id: u64) -> StdRng {
    let mut bytes = [0; 32];
    bytes[..8].copy_from_slice(&seed.to_le_bytes());
    bytes[8..16].copy_from_slice(&id.to_le_bytes());
    StdRng::from_seed(bytes)
}

/// Words whose lengths in tokens are known, so that millions of tokens can be written without counting them.
///
/// This relies on a tokenizer that splits text before each space, as all usual ones do.
struct Vocabulary {
    /// Each word with the tokens that it takes after a space.
    words: Vec<(&'static str, usize)>,
    /// For each number of tokens up to a block, whether some words add up to it.
    can_fill: Vec<bool>,
    /// What the tokenizer puts before the first word, such as BOS.
    leading_tokens: usize,
}

impl Vocabulary {
    fn measure(counter: &TokenCounter<'_>, block_tokens: usize) -> Result<Self> {
        let first = counter.count(" the")?;
        let added = |word: &str| anyhow::Ok(counter.count(&format!(" the {word}"))?.saturating_sub(first).max(1));
        let words = WORDS.split_whitespace().map(|word| Ok((word, added(word)?))).collect::<Result<Vec<_>>>()?;
        let mut can_fill = vec![true];
        for tokens in 1..=block_tokens {
            can_fill.push(words.iter().any(|&(_, length)| length <= tokens && can_fill[tokens - length]));
        }
        Ok(Self { words, can_fill, leading_tokens: counter.special_tokens + first.saturating_sub(added("the")?) })
    }

    /// Appends words of `wanted` tokens, or a few more if no words add up to that. Gives how many it wrote.
    fn write(&self, wanted: usize, rng: &mut StdRng, text: &mut String) -> usize {
        let mut written = 0;
        while written < wanted {
            let (left, (word, length)) = (wanted - written, self.words[rng.random_range(..self.words.len())]);
            if !self.can_fill[left] || (length <= left && self.can_fill[left - length]) {
                text.extend([" ", word]);
                written += length;
            }
        }
        written
    }
}
