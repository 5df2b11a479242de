//! The flags that choose the prompts.

use std::path::PathBuf;

use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::flags;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Dataset {
    /// Random words, of an exact length in tokens
    #[value(alias = "random-rerank")]
    Random,
    /// JSON Lines of prompt and, if wanted, output_len and image
    Custom,
    /// ShareGPT conversations: the first turn is the prompt, and the second gives the output's length
    Sharegpt,
    /// A folder of audio files
    Audio,
    /// Random prompts, each of which starts with one of a few long prefixes
    #[value(name = "prefix_repetition", alias = "prefix-repetition")]
    PrefixRepetition,
    /// A trace with times in milliseconds and a hash id for each 512 tokens
    Mooncake,
    /// The same format in vLLM's units: seconds, and a hash id for each 16 tokens
    #[value(name = "timed_trace", alias = "timed-trace")]
    TimedTrace,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Prompts")]
pub(crate) struct PromptArgs {
    /// The kind of prompts [default: told from --dataset-path, or else random]
    #[arg(long, value_enum, ignore_case = true)]
    pub(super) dataset_name: Option<Dataset>,
    /// The dataset's file or folder
    #[arg(long, value_name = "PATH")]
    pub(super) dataset_path: Option<PathBuf>,
    /// Tokens in a random prompt, with the tokenizer's special tokens and without a chat template
    #[arg(long, visible_alias = "input-len", value_name = "TOKENS", default_value = "1024", value_parser = flags::count)]
    pub(super) random_input_len: usize,
    /// Tokens to generate after a random prompt
    #[arg(long, value_name = "TOKENS", default_value = "128", value_parser = flags::count)]
    pub(super) random_output_len: usize,
    /// Draw both random lengths evenly from this fraction below them to this fraction above
    #[arg(long, value_name = "RATIO", default_value = "0", value_parser = flags::ratio)]
    pub(super) random_range_ratio: f64,
    /// Further tokens, the same each time, at the start of every random prompt
    #[arg(long, value_name = "TOKENS", default_value = "0", value_parser = flags::count_or_zero)]
    pub(super) random_prefix_len: usize,
    /// Random texts in one request, for embeddings, pooling and rerank
    #[arg(long, value_name = "TEXTS", default_value = "1", value_parser = flags::count)]
    pub(super) random_batch_size: usize,
    /// Tokens in each repeated prefix
    #[arg(long, value_name = "TOKENS", default_value = "256", value_parser = flags::count)]
    pub(super) prefix_repetition_prefix_len: usize,
    /// Tokens after the repeated prefix, different in each prompt
    #[arg(long, value_name = "TOKENS", default_value = "256", value_parser = flags::count_or_zero)]
    pub(super) prefix_repetition_suffix_len: usize,
    /// How many repeated prefixes there are; the number of prompts is rounded down to a multiple of it
    #[arg(long, value_name = "N", default_value = "10", value_parser = flags::count)]
    pub(super) prefix_repetition_num_prefixes: usize,
    /// Tokens to generate after a prompt with a repeated prefix
    #[arg(long, value_name = "TOKENS", default_value = "128", value_parser = flags::count)]
    pub(super) prefix_repetition_output_len: usize,
    /// Tokens for each of a trace's hash ids [default: 512, or 16 for timed_trace]
    #[arg(long, value_name = "TOKENS", value_parser = flags::count)]
    pub(super) timed_trace_chunk_hash_size: Option<usize>,
    /// Seconds in one unit of a trace's timestamps [default: 0.001, or 1 for timed_trace]
    #[arg(long, value_name = "SECONDS", value_parser = flags::positive_finite)]
    pub(super) timed_trace_sec_multiplier: Option<f64>,
    /// Tokens to generate, in place of any dataset's own lengths
    #[arg(long, aliases = ["custom-output-len", "sharegpt-output-len"], value_name = "TOKENS", value_parser = flags::count)]
    pub(crate) output_len: Option<usize>,
    /// Take a dataset's samples in the order in which they stand
    #[arg(long)]
    pub(super) disable_shuffle: bool,
    /// The seed for prompts, their order and their arrival times
    #[arg(long, default_value_t = 0)]
    pub(super) seed: u64,
}

impl PromptArgs {
    pub(crate) fn rng(&self) -> StdRng {
        StdRng::seed_from_u64(self.seed)
    }

    /// The output length of a prompt that comes from no dataset.
    pub(crate) fn plain_output_len(&self) -> usize {
        self.output_len.unwrap_or(self.random_output_len)
    }
}
