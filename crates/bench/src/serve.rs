//! `bench serve`: one load, and the full report.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use crate::flags;
use crate::load::{Job, Plan, Runner, arrivals, replayed};
use crate::output::{INTERRUPTED, OutputArgs, number_or_inf};
use crate::prompts::{PromptArgs, TokenCounter};
use crate::report::{Objective, Report, Setup};
use crate::request::{RequestArgs, RequestTemplate};
use crate::result_file::{ResultArgs, prepare_to_write, save};
use crate::session::{ServerArgs, Session};

/// vLLM's default.
const DEFAULT_NUM_PROMPTS: usize = 1000;

const HELP: &str = r#"Datasets:
  custom    JSON Lines or a JSON array, in UTF-8 or UTF-16. Prompts are sent as they stand, with no chat template:
              {"prompt": "Name a primary colour.", "output_len": 64}
              {"prompt": "What is in this picture?", "image": "photos/cat.png"}
              {"prompt": ["the query", "a document", "another document"]}
            output_len may be spelled output_tokens or max_tokens, and is 256 if missing. image is a URL, or a path
            from the dataset's folder. A list is a batch to embed, or a query and its documents.
  sharegpt  As in vLLM, a conversation is left out unless both turns have 4 tokens, the prompt at most 1,024 and
            the two at most 2,048.
  audio     flac, m4a, mp3, mp4, mpeg, mpga, ogg, opus, wav or webm. Each may generate 256 tokens.
  random    Lengths are exact with --tokenizer or the server's /tokenize. With neither, a word counts as a token.

vLLM's --trust-remote-code and --percentile-metrics are accepted and change nothing. For https, the system's
certificates are trusted, or those in SSL_CERT_FILE. Ctrl-C prints what has ended, and exits with 130.
The exit status is 1 only if every request failed."#;

#[derive(clap::Args)]
#[command(after_long_help = HELP)]
pub struct Args {
    /// How many prompts to send; a dataset that has fewer is used again, but not a trace [default: 1000, or all of a trace]
    #[arg(long, value_name = "N", value_parser = flags::count)]
    num_prompts: Option<usize>,
    /// Requests a second; inf sends them all at once
    #[arg(long, value_name = "RATE", default_value = "inf", value_parser = flags::positive)]
    request_rate: f64,
    /// 1 makes arrivals a Poisson process; less is burstier, and more is more even
    #[arg(long, value_name = "SHAPE", default_value = "1", value_parser = flags::positive)]
    burstiness: f64,
    /// Replay a trace this many times as fast as it was recorded; inf sends it all at once [default: 1]
    #[arg(long, value_name = "FACTOR", value_parser = flags::positive)]
    trace_speed: Option<f64>,
    /// The most requests in flight [default: no limit]
    #[arg(long, value_name = "N", value_parser = flags::count)]
    max_concurrency: Option<usize>,
    /// Requests to send before the measured ones
    #[arg(long, value_name = "N", default_value = "0", value_parser = flags::count_or_zero)]
    num_warmups: usize,
    /// Generate up to each request's limit; always on for random prompts and traces, as in vLLM
    #[arg(long)]
    ignore_eos: bool,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    prompts: PromptArgs,
    #[command(flatten)]
    output: OutputArgs,
    /// The percentiles to report beside the mean and the median
    #[arg(long, value_name = "LIST", default_value = "99", value_delimiter = ',', value_parser = flags::percentile)]
    metric_percentiles: Vec<f64>,
    /// Also report the requests a second that meet all of these limits. The keys are ttft, tpot and e2el
    #[arg(long, value_name = "KEY:MS", num_args = 1..)]
    goodput: Vec<Objective>,
    /// Write the report, with plots, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Add each request's lengths, times and error to the JSON result
    #[arg(long)]
    save_detailed: bool,
    #[command(flatten)]
    result: ResultArgs,
    /// Most vLLM command lines have it. No model's code is ever run here.
    #[arg(long, hide = true)]
    trust_remote_code: bool,
    /// vLLM reports only the latencies that this lists. All of them are reported here.
    #[arg(long, hide = true, value_delimiter = ',', value_parser = ["ttft", "tpot", "itl", "e2el"])]
    percentile_metrics: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let mut template = RequestTemplate::new(&args.request, &args.server)?;
    let source = args.prompts.open(template.backend)?;
    let trace_times = source.trace_times();
    let is_trace = trace_times.is_some();
    ensure!(is_trace || args.trace_speed.is_none(), "--trace-speed is for a trace; give one as --dataset-path");
    ensure!(
        !is_trace || args.request_rate.is_infinite(),
        "a trace has its own times; give --trace-speed, not --request-rate"
    );
    let trace_speed = args.trace_speed.unwrap_or(1.0);
    let num_prompts = args.num_prompts.or(trace_times.as_ref().map(Vec::len)).unwrap_or(DEFAULT_NUM_PROMPTS);
    if args.ignore_eos || source.is_random() || is_trace {
        template.ignore_eos();
    }
    let session = Session::open(&args.server)?;
    let date = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
    let concurrency = args.max_concurrency.map(|limit| format!("-concurrency{limit}")).unwrap_or_default();
    let load = format!("{:?}qps{concurrency}", args.request_rate);
    let result_file = args.result.file(&template.backend.name(), &load, &session.model, &date);
    for file in result_file.iter().chain(&args.html) {
        prepare_to_write(file)?;
    }

    let counter = TokenCounter::new(args.server.tokenizer.as_deref(), &session)?;
    let lengths = source.depends_on_counts().then(|| counter.lengths());
    let (requests, dataset_caveat) = (source.requests(num_prompts), source.caveat());
    let samples = source.draw(num_prompts, &counter, &args.output)?;
    let jobs: Vec<Job> = samples.into_iter().map(|sample| template.job(&session.model, &sample)).collect();
    // Only the first prompt warms up, so that only it can be in the prefix cache afterwards.
    let warm_up = jobs.iter().take(1).cycle().take(args.num_warmups).cloned().collect();
    let plan = Plan {
        work: jobs.iter().cycle().take(requests).cloned().collect(),
        due: match trace_times {
            Some(times) => replayed(&times, trace_speed),
            None => arrivals(requests, args.request_rate, args.burstiness, &mut args.prompts.rng()),
        },
        max_concurrency: args.max_concurrency,
    };

    let mut runner = Runner::new(&session, args.output.progress("requests", args.num_warmups + requests));
    let warm_up = runner.run(Plan::at_once(warm_up, args.max_concurrency))?;
    if let (None, Some(reason)) = (warm_up.successes().next(), warm_up.failures().next()) {
        bail!("every warm-up request failed: {reason}");
    }
    let run = runner.run(plan)?;
    let interrupted = runner.was_interrupted();
    drop(runner);

    let setup = Setup {
        backend: template.backend,
        model: &session.model,
        request_rate: args.request_rate,
        max_concurrency: args.max_concurrency,
        percentiles: &args.metric_percentiles,
        objectives: &args.goodput,
        lengths,
        dataset_caveat,
        unfinished: interrupted.then(|| requests - run.attempts.len()),
    };
    let report = Report::new(setup, &run);
    let mut result = report.json(args.save_detailed);
    result["date"] = json!(date);
    result["tokenizer_id"] = json!(args.server.tokenizer);
    result["num_prompts"] = json!(num_prompts);
    result["burstiness"] = number_or_inf(args.burstiness);
    result["trace_speed"] = json!(is_trace.then(|| number_or_inf(trace_speed)));
    args.result.describe(&mut result);
    args.output.print(&result, || report.text())?;
    if let Some(file) = &result_file {
        args.result.save(file, &result)?;
    }
    if let Some(file) = &args.html {
        save(file, &report.html()?)?;
    }
    match run.failures().next() {
        _ if interrupted => Ok(INTERRUPTED.into()),
        Some(reason) if run.successes().next().is_none() => bail!("every request failed; the first: {reason}"),
        _ => Ok(ExitCode::SUCCESS),
    }
}
