//! `bench ttft`: the time of a one-token completion.

use std::process::ExitCode;

use super::{CommonArgs, Measure, Shape, mean};
use crate::flags;

#[derive(clap::Args)]
pub struct Args {
    /// The prompt lengths to measure, in tokens
    #[arg(long, value_name = "LIST", default_value = "128,512,2048", value_delimiter = ',', value_parser = flags::count)]
    input_len: Vec<usize>,
    #[command(flatten)]
    common: CommonArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    // The engine's two counts show what a chat template added, and that the cache played no part.
    let figures = &["ttft_ms", "prompt_tokens", "cached_tokens"];
    let measure = Measure { name: "ttft", parameter: "input_len", figures, lengths: None };
    let shapes =
        args.input_len.iter().map(|&input_len| Shape { value: input_len, requests: 1, input_len, output_len: 1 });
    args.common.run_uncached(measure, shapes, |run| {
        Ok(vec![
            mean(run, |reply| Some(reply.latency_ms())),
            mean(run, |reply| Some(reply.prompt_tokens as f64)),
            mean(run, |reply| reply.cached_tokens.map(|tokens| tokens as f64)),
        ])
    })
}
