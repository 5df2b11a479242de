//! Where prompts come from.

mod args;
mod counter;
mod custom;
mod entries;
mod media;
mod random;
mod sample;
mod sharegpt;
mod trace;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rand::seq::SliceRandom;

use crate::backend::Backend;
use crate::output::OutputArgs;

use args::Dataset;
pub(crate) use args::PromptArgs;
pub(crate) use counter::{LengthSource, TokenCounter};
pub(crate) use media::Audio;
pub(crate) use random::PromptWriter;
use sample::DEFAULT_OUTPUT_LEN;
pub(crate) use sample::{Input, Sample};
pub use trace::check_trace;
use trace::{Trace, Units};

impl PromptArgs {
    /// Reads and checks the dataset, which needs no server.
    pub(crate) fn open(&self, backend: Backend) -> Result<Source<'_>> {
        let path = self.dataset_path.as_deref();
        if let Some(path) = path {
            std::fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        let dataset = self.dataset_name.unwrap_or_else(|| path.map_or(Dataset::Random, guess_dataset));
        match (dataset == Dataset::Audio, backend == Backend::OpenaiAudio) {
            (true, false) => bail!("audio files need --backend openai-audio"),
            (false, true) => bail!("--backend openai-audio needs a folder of audio files as --dataset-path"),
            _ => {}
        }
        let batches = self.random_batch_size > 1;
        ensure!(!batches || backend.takes_lists(), "--backend {} takes no --random-batch-size", backend.name());
        let items = match (dataset, path) {
            (Dataset::Random, None) => Items::Random,
            (Dataset::PrefixRepetition | Dataset::Mooncake | Dataset::TimedTrace, _)
                if backend == Backend::VllmRerank =>
            {
                bail!("this dataset holds no documents to rerank; use --dataset-name random or custom")
            }
            (Dataset::PrefixRepetition, None) => Items::PrefixRepetition,
            (Dataset::Random | Dataset::PrefixRepetition, Some(_)) => {
                bail!("random prompts read no --dataset-path; leave out that or --dataset-name")
            }
            (_, None) => bail!("this --dataset-name needs a --dataset-path"),
            (Dataset::Custom, Some(path)) => Items::Custom(self.shuffled(custom::read(path, backend)?)),
            (Dataset::Sharegpt, Some(path)) => Items::Sharegpt(path, self.shuffled(sharegpt::read(path, backend)?)),
            (Dataset::Audio, Some(path)) => Items::Audio(self.shuffled(media::audio_files(path)?)),
            (Dataset::Mooncake, Some(path)) => Items::Trace(Trace::read(path, self.trace_units(Units::MOONCAKE))?),
            (Dataset::TimedTrace, Some(path)) => Items::Trace(Trace::read(path, self.trace_units(Units::TIMED_TRACE))?),
        };
        Ok(Source { args: self, backend, items })
    }

    fn trace_units(&self, usual: Units) -> Units {
        Units {
            block_tokens: self.timed_trace_chunk_hash_size.unwrap_or(usual.block_tokens),
            seconds_per_tick: self.timed_trace_sec_multiplier.unwrap_or(usual.seconds_per_tick),
        }
    }

    fn shuffled<T>(&self, mut items: Vec<T>) -> Vec<T> {
        if !self.disable_shuffle {
            items.shuffle(&mut self.rng());
        }
        items
    }
}

fn guess_dataset(path: &Path) -> Dataset {
    if path.is_dir() || media::is_audio(path) {
        Dataset::Audio
    } else if entries::starts_with_key(path, "conversations") {
        Dataset::Sharegpt
    } else if entries::starts_with_key(path, "hash_ids") && !entries::starts_with_key(path, "prompt") {
        Dataset::Mooncake
    } else {
        Dataset::Custom
    }
}

/// A dataset that [`PromptArgs::open`] has read. [`Source::draw`] makes samples of it, once tokens can be counted.
pub(crate) struct Source<'a> {
    args: &'a PromptArgs,
    backend: Backend,
    items: Items<'a>,
}

enum Items<'a> {
    Random,
    Custom(Vec<custom::Line>),
    Sharegpt(&'a Path, Vec<sharegpt::Turns>),
    Audio(Vec<PathBuf>),
    PrefixRepetition,
    Trace(Trace),
}

impl Source<'_> {
    pub(crate) fn is_random(&self) -> bool {
        matches!(self.items, Items::Random)
    }

    /// If this is a trace, when each of its requests came, in seconds after the first.
    pub(crate) fn trace_times(&self) -> Option<Vec<f64>> {
        if let Items::Trace(trace) = &self.items { Some(trace.times()) } else { None }
    }

    /// What a reader of the results must know about the dataset.
    pub(crate) fn caveat(&self) -> Option<String> {
        if let Items::Trace(trace) = &self.items { trace.caveat() } else { None }
    }

    /// Whether the counter decides what is sent, and not only what is reported for a response without usage.
    pub(crate) fn depends_on_counts(&self) -> bool {
        !matches!(self.items, Items::Custom(_) | Items::Audio(_))
    }

    /// How many requests `prompts` prompts make. As in vLLM, a random batch counts each of its texts.
    pub(crate) fn requests(&self, prompts: usize) -> usize {
        match &self.items {
            Items::Random => prompts.div_ceil(self.args.random_batch_size),
            Items::PrefixRepetition => prompts - prompts % self.args.prefix_repetition_num_prefixes,
            Items::Trace(trace) => prompts.min(trace.times().len()),
            Items::Custom(_) | Items::Sharegpt(..) | Items::Audio(_) => prompts,
        }
    }

    /// At least one sample, and fewer than `requests(prompts)` only if a file has no more.
    pub(crate) fn draw(self, prompts: usize, counter: &TokenCounter<'_>, output: &OutputArgs) -> Result<Vec<Sample>> {
        let progress = output.progress("prompts", self.requests(prompts));
        let (given_len, is_grouped) = (self.args.output_len, matches!(self.items, Items::PrefixRepetition));
        let samples: Box<dyn Iterator<Item = Result<Sample>>> = match self.items {
            Items::Random => Box::new(random::samples(self.args, self.backend, prompts, counter)?),
            Items::PrefixRepetition => Box::new(random::with_repeated_prefixes(self.args, prompts, counter)?),
            Items::Trace(trace) => Box::new(trace.samples(self.args.seed, given_len, counter)?.map(Ok)),
            Items::Custom(lines) => Box::new(lines.into_iter().map(|line| line.sample(given_len, counter))),
            Items::Sharegpt(path, turns) => Box::new(sharegpt::samples(path, turns, given_len, counter)),
            Items::Audio(files) => Box::new(files.into_iter().map(|file| {
                let input = Input::Audio(Audio::read(&file)?);
                Ok(Sample { input, prompt_len: 0, output_len: given_len.unwrap_or(DEFAULT_OUTPUT_LEN) })
            })),
        };
        let samples = samples.take(prompts).inspect(|_| progress.inc(1)).collect::<Result<_>>();
        progress.finish_and_clear();
        Ok(if is_grouped { self.args.shuffled(samples?) } else { samples? })
    }
}
