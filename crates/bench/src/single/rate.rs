//! `bench rate`: throughput at Poisson arrival rates.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{CommonArgs, Measure, Point, mean};
use crate::flags;
use crate::load::{Job, Plan, Reply, Run, arrivals};
use crate::output::number_or_inf;
use crate::prompts::{PromptArgs, Sample, TokenCounter};
use crate::session::Session;

/// A warm-up round need not be as long as a measured one.
const MAX_WARM_UP_REQUESTS: usize = 8;
const MAX_NATURAL_LEN: u16 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Mode {
    /// One prompt for every request, at one output length
    Fixed,
    /// The dataset's samples, each to its own output length
    Samples,
    /// The dataset's samples, each left to end by itself
    Natural,
}

#[derive(clap::Args)]
pub struct Args {
    /// The rates to measure, in requests a second; inf sends a round at once
    #[arg(long, value_name = "LIST", required = true, value_delimiter = ',', value_parser = flags::positive)]
    request_rate: Vec<f64>,
    /// What to send
    #[arg(long, value_enum, ignore_case = true, default_value = "samples")]
    mode: Mode,
    /// Requests in each round
    #[arg(long, value_name = "N", default_value = "100", value_parser = flags::count)]
    num_prompts: usize,
    /// The prompt of --mode fixed [default: the dataset's first sample]
    #[arg(long, value_name = "TEXT", conflicts_with = "dataset_path", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prompt: Option<String>,
    /// The most tokens that a request of --mode natural may generate [default: 4096]
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_NATURAL_LEN)))]
    max_tokens: Option<u16>,
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    prompts: PromptArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let common = &args.common;
    ensure!(args.prompt.is_none() || args.mode == Mode::Fixed, "--prompt is for --mode fixed");
    let mut template = common.template()?;
    if args.mode == Mode::Natural {
        ensure!(args.prompts.output_len.is_none(), "--mode natural has no --output-len; its limit is --max-tokens");
    } else {
        ensure!(args.max_tokens.is_none(), "--max-tokens is for --mode natural; give --output-len");
        template.ignore_eos();
    }
    let source = args.prompts.open(template.backend)?;
    let session = Session::open(&common.server)?;
    let counter = TokenCounter::new(common.server.tokenizer.as_deref(), &session)?;
    let lengths = (args.prompt.is_none() && source.depends_on_counts()).then(|| counter.lengths());

    let mut round_sizes = vec![args.num_prompts.min(MAX_WARM_UP_REQUESTS); common.warmup];
    round_sizes.resize(common.warmup + common.repeats, args.num_prompts);
    // Each round takes new samples while there are any, so that it does not find the last one's in the prefix cache.
    let wanted = if args.mode == Mode::Fixed { 1 } else { round_sizes.iter().sum::<usize>() * args.request_rate.len() };
    let mut samples = match &args.prompt {
        Some(text) => {
            let prompt_len = counter.count(text)? + counter.special_tokens;
            vec![Sample::text(text.clone(), prompt_len, args.prompts.plain_output_len())]
        }
        None => source.draw(wanted, &counter, &common.output)?,
    };
    if args.mode == Mode::Natural {
        samples.iter_mut().for_each(|sample| sample.output_len = args.max_tokens.unwrap_or(MAX_NATURAL_LEN).into());
    }
    let jobs: Vec<Job> = samples.into_iter().map(|sample| template.job(&session.model, &sample)).collect();

    let (mut jobs, mut rng) = (jobs.iter().cycle().cloned(), args.prompts.rng());
    let point = |&rate: &f64| {
        let round = |&size: &usize| Plan {
            work: jobs.by_ref().take(size).collect(),
            due: arrivals(size, rate, 1.0, &mut rng),
            max_concurrency: None,
        };
        Point { value: number_or_inf(rate), rounds: round_sizes.iter().map(round).collect() }
    };
    let points = args.request_rate.iter().map(point).collect();
    common.run(
        &session,
        &Measure { name: "rate", parameter: "request_rate", figures: FIGURES, lengths },
        points,
        figures,
    )
}

const FIGURES: &[&str] = &["output_throughput", "request_throughput", "output_tokens", "ttft_ms", "tpot_ms"];

fn figures(run: &Run<Reply>) -> Result<Vec<Option<f64>>> {
    let tokens: f64 = run.successes().map(|reply| reply.output_tokens as f64).sum();
    let seconds = run.elapsed.as_secs_f64();
    Ok(vec![
        Some(tokens / seconds),
        Some(run.attempts.len() as f64 / seconds),
        Some(tokens),
        mean(run, |reply| Some(reply.ttft_ms())),
        mean(run, Reply::tpot_ms),
    ])
}
