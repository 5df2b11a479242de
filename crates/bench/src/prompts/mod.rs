//! Where prompts come from.

mod args;
mod counter;
mod custom;
mod entries;
mod media;
mod random;
mod sample;
mod sharegpt;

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
            (Dataset::Random, Some(_)) => bail!("--dataset-name random reads no --dataset-path; leave one of them out"),
            (_, None) => bail!("this --dataset-name needs a --dataset-path"),
            (Dataset::Custom, Some(path)) => Items::Custom(self.shuffled(custom::read(path, backend)?)),
            (Dataset::Sharegpt, Some(path)) => Items::Sharegpt(path, self.shuffled(sharegpt::read(path, backend)?)),
            (Dataset::Audio, Some(path)) => Items::Audio(self.shuffled(media::audio_files(path)?)),
        };
        Ok(Source { args: self, backend, items })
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
    } else if sharegpt::is_likely(path) {
        Dataset::Sharegpt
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
}

impl Source<'_> {
    pub(crate) fn is_random(&self) -> bool {
        matches!(self.items, Items::Random)
    }

    /// Whether the counter decides what is sent, and not only what is reported for a response without usage.
    pub(crate) fn depends_on_counts(&self) -> bool {
        matches!(self.items, Items::Random | Items::Sharegpt(..))
    }

    /// How many requests `prompts` prompts make. As in vLLM, a random batch counts each of its texts.
    pub(crate) fn requests(&self, prompts: usize) -> usize {
        if self.is_random() { prompts.div_ceil(self.args.random_batch_size) } else { prompts }
    }

    /// At least one sample, and fewer than `requests(prompts)` only if a file has no more.
    pub(crate) fn draw(self, prompts: usize, counter: &TokenCounter<'_>, output: &OutputArgs) -> Result<Vec<Sample>> {
        let progress = output.progress("prompts", self.requests(prompts));
        let given_len = self.args.output_len;
        let samples: Box<dyn Iterator<Item = Result<Sample>>> = match self.items {
            Items::Random => Box::new(random::samples(self.args, self.backend, prompts, counter)?),
            Items::Custom(lines) => Box::new(lines.into_iter().map(|line| line.sample(given_len, counter))),
            Items::Sharegpt(path, turns) => Box::new(sharegpt::samples(path, turns, given_len, counter)),
            Items::Audio(files) => Box::new(files.into_iter().map(|file| {
                let input = Input::Audio(Audio::read(&file)?);
                Ok(Sample { input, prompt_len: 0, output_len: given_len.unwrap_or(DEFAULT_OUTPUT_LEN) })
            })),
        };
        let samples = samples.take(prompts).inspect(|_| progress.inc(1)).collect();
        progress.finish_and_clear();
        samples
    }
}
