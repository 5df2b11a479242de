//! `bench batch`: the throughput of a static batch.

use std::process::ExitCode;

use super::{CommonArgs, Measure, Shape, require_length};
use crate::flags;

#[derive(clap::Args)]
pub struct Args {
    /// The batch sizes to measure
    #[arg(long, value_name = "LIST", default_value = "1,8,32", value_delimiter = ',', value_parser = flags::count)]
    batch_size: Vec<usize>,
    /// Tokens in each prompt
    #[arg(long, value_name = "TOKENS", default_value = "128", value_parser = flags::count)]
    input_len: usize,
    /// Tokens to generate for each prompt
    #[arg(long, value_name = "TOKENS", default_value = "128", value_parser = flags::count)]
    output_len: usize,
    #[command(flatten)]
    common: CommonArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let Args { input_len, output_len, .. } = *args;
    let figures = &["output_throughput", "elapsed_ms"];
    let measure = Measure { name: "batch", parameter: "batch_size", figures, lengths: None };
    let shapes = args.batch_size.iter().map(|&requests| Shape { value: requests, requests, input_len, output_len });
    args.common.run_uncached(measure, shapes, |run| {
        require_length(run, output_len)?;
        let seconds = run.elapsed.as_secs_f64();
        Ok(vec![Some((run.attempts.len() * output_len) as f64 / seconds), Some(seconds * 1e3)])
    })
}
