//! `bench serve`: one load, and the full report.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use crate::flags;
use crate::load::{Job, Plan, Runner, arrivals};
use crate::output::{INTERRUPTED, OutputArgs, number_or_inf};
use crate::prompts::{PromptArgs, TokenCounter};
use crate::report::{Report, Setup};
use crate::request::{RequestArgs, RequestTemplate};
use crate::session::{ServerArgs, Session};

#[derive(clap::Args)]
pub struct Args {
    /// How many prompts to send; a dataset that has fewer is used again
    #[arg(long, value_name = "N", default_value = "1000", value_parser = flags::count)]
    num_prompts: usize,
    /// Requests a second; inf sends them all at once
    #[arg(long, value_name = "RATE", default_value = "inf", value_parser = flags::positive)]
    request_rate: f64,
    /// 1 makes arrivals a Poisson process; less is burstier, and more is more even
    #[arg(long, value_name = "SHAPE", default_value = "1", value_parser = flags::positive)]
    burstiness: f64,
    /// The most requests in flight [default: no limit]
    #[arg(long, value_name = "N", value_parser = flags::count)]
    max_concurrency: Option<usize>,
    /// Requests to send before the measured ones
    #[arg(long, value_name = "N", default_value = "0", value_parser = flags::count_or_zero)]
    num_warmups: usize,
    /// Generate up to each request's limit; always on for random prompts, as in vLLM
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
    /// Write the report, with plots, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the JSON result to a file
    #[arg(long)]
    save_result: bool,
    /// Add each request's lengths, times and error to the JSON result
    #[arg(long)]
    save_detailed: bool,
    /// The folder of the saved result; implies --save-result
    #[arg(long, value_name = "DIR")]
    result_dir: Option<PathBuf>,
    /// The name of the saved result; implies --save-result [default: <backend>-<rate>qps-<model>-<date>.json]
    #[arg(long, value_name = "FILE")]
    result_filename: Option<PathBuf>,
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
    if args.ignore_eos || source.is_random() {
        template.ignore_eos();
    }
    let session = Session::open(&args.server)?;
    let date = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
    let result_file = args.result_file(&template, &session.model, &date);
    for file in result_file.iter().chain(&args.html) {
        prepare_to_write(file)?;
    }

    let counter = TokenCounter::new(args.server.tokenizer.as_deref(), &session)?;
    let lengths = source.depends_on_counts().then(|| counter.lengths());
    let requests = source.requests(args.num_prompts);
    let samples = source.draw(args.num_prompts, &counter, &args.output)?;
    let jobs: Vec<Job> = samples.into_iter().map(|sample| template.job(&session.model, &sample)).collect();
    // Only the first prompt warms up, so that only it can be in the prefix cache afterwards.
    let warm_up = jobs.iter().take(1).cycle().take(args.num_warmups).cloned().collect();
    let plan = Plan {
        work: jobs.iter().cycle().take(requests).cloned().collect(),
        due: arrivals(requests, args.request_rate, args.burstiness, &mut args.prompts.rng()),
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
        lengths,
        unfinished: interrupted.then(|| requests - run.attempts.len()),
    };
    let report = Report::new(setup, &run);
    let mut result = report.json(args.save_detailed);
    result["date"] = json!(date);
    result["tokenizer_id"] = json!(args.server.tokenizer);
    result["num_prompts"] = json!(args.num_prompts);
    result["burstiness"] = number_or_inf(args.burstiness);
    args.output.print(&result, || report.text())?;
    if let Some(file) = &result_file {
        save(file, &format!("{result}\n"))?;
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

impl Args {
    fn result_file(&self, template: &RequestTemplate, model: &str, date: &str) -> Option<PathBuf> {
        let usual_name = || {
            let model = model.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let model: String =
                model.chars().take(100).map(|c| if c.is_alphanumeric() || c == '.' { c } else { '-' }).collect();
            let concurrency = self.max_concurrency.map(|limit| format!("-concurrency{limit}")).unwrap_or_default();
            format!("{}-{:?}qps{concurrency}-{model}-{date}.json", template.backend.name(), self.request_rate).into()
        };
        (self.save_result || self.result_dir.is_some() || self.result_filename.is_some()).then(|| {
            self.result_dir.clone().unwrap_or_default().join(self.result_filename.clone().unwrap_or_else(usual_name))
        })
    }
}

/// Finds out before a long run, not after it, that a file cannot be written. It leaves an older file as it is.
fn prepare_to_write(file: &Path) -> Result<()> {
    let check = || {
        ensure!(!file.is_dir(), "it is a folder");
        std::fs::create_dir_all(file.with_file_name(""))?;
        let existed = file.symlink_metadata().is_ok();
        std::fs::File::options().append(true).create(true).open(file)?;
        if !existed {
            std::fs::remove_file(file)?;
        }
        Ok(())
    };
    check().with_context(|| format!("cannot write {}", file.display()))
}

fn save(file: &Path, content: &str) -> Result<()> {
    std::fs::write(file, content).with_context(|| format!("cannot write {}", file.display()))?;
    eprintln!("Wrote {}", file.display());
    Ok(())
}
