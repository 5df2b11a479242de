//! `bench tpot`: first to last token, over the tokens after the first.

use std::process::ExitCode;

use super::{CommonArgs, Measure, Shape, mean, require_length};
use crate::flags;
use crate::load::Reply;

#[derive(clap::Args)]
pub struct Args {
    /// The prompt lengths to measure at, in tokens
    #[arg(long, value_name = "LIST", default_value = "128", value_delimiter = ',', value_parser = flags::count)]
    input_len: Vec<usize>,
    /// Tokens to generate
    #[arg(long, value_name = "TOKENS", default_value = "128", value_parser = flags::count)]
    output_len: usize,
    #[command(flatten)]
    common: CommonArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let output_len = args.output_len;
    anyhow::ensure!(output_len >= 2, "--output-len must be at least 2: one token has no time per token");
    let measure = Measure { name: "tpot", parameter: "input_len", figures: &["tpot_ms"], lengths: None };
    let shapes = args.input_len.iter().map(|&input_len| Shape { value: input_len, requests: 1, input_len, output_len });
    args.common.run_uncached(measure, shapes, |run| {
        require_length(run, output_len)?;
        Ok(vec![mean(run, Reply::tpot_ms)])
    })
}
