//! Single measures: each warms up, repeats, and reports the spread.

pub(crate) mod batch;
pub(crate) mod rate;
mod rows;
pub(crate) mod tpot;
pub(crate) mod ttft;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use crate::flags;
use crate::load::{Job, Plan, Reply, Run, Runner};
use crate::output::{INTERRUPTED, OutputArgs};
use crate::prompts::{PromptWriter, TokenCounter};
use crate::request::{RequestArgs, RequestTemplate};
use crate::session::{ServerArgs, Session};
use crate::stats::Spread;
use rows::{Measure, Row, text};

#[derive(clap::Args)]
struct CommonArgs {
    /// Rounds to run before the measured ones
    #[arg(long, value_name = "ROUNDS", default_value = "1", value_parser = flags::count_or_zero)]
    warmup: usize,
    /// Rounds to measure
    #[arg(long, value_name = "ROUNDS", default_value = "5", value_parser = flags::count)]
    repeats: usize,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// One value of the parameter, and its rounds, warm-up first.
struct Point {
    value: Value,
    rounds: Vec<Plan<Job>>,
}

/// A point whose rounds are random prompts of one length.
struct Shape {
    value: usize,
    requests: usize,
    input_len: usize,
    output_len: usize,
}

impl CommonArgs {
    fn template(&self) -> Result<RequestTemplate> {
        let template = RequestTemplate::new(&self.request, &self.server)?;
        ensure!(
            template.backend.continues_text(),
            "this measure needs --backend openai, openai-chat or openai-responses"
        );
        Ok(template)
    }

    /// Measures rounds of requests that are sent at once.
    ///
    /// No prompt was ever sent before, in this run or another, so none is in a prefix cache.
    fn run_uncached(
        &self,
        mut measure: Measure,
        shapes: impl Iterator<Item = Shape>,
        figures: impl Fn(&Run<Reply>) -> Result<Vec<Option<f64>>>,
    ) -> Result<ExitCode> {
        let mut template = self.template()?;
        template.ignore_eos();
        let session = Session::open(&self.server)?;
        let counter = TokenCounter::new(self.server.tokenizer.as_deref(), &session)?;
        let mut writer = PromptWriter::new(&counter, StdRng::from_os_rng());
        let mut points = Vec::new();
        for Shape { value, requests, input_len, output_len } in shapes {
            let mut job = || Ok(template.job(&session.model, &writer.sample(input_len, output_len)?));
            let round = |_| Ok(Plan::at_once((0..requests).map(|_| job()).collect::<Result<_>>()?, None));
            points.push(Point {
                value: value.into(),
                rounds: (0..self.warmup + self.repeats).map(round).collect::<Result<_>>()?,
            });
        }
        measure.lengths = Some(counter.lengths());
        self.run(&session, &measure, points, figures)
    }

    fn run(
        &self,
        session: &Session,
        measure: &Measure,
        points: Vec<Point>,
        figures: impl Fn(&Run<Reply>) -> Result<Vec<Option<f64>>>,
    ) -> Result<ExitCode> {
        let requests = points.iter().flat_map(|point| &point.rounds).map(|round| round.work.len()).sum();
        let mut runner = Runner::new(session, self.output.progress("requests", requests));
        let mut rows = Vec::new();
        for point in points {
            let mut row = Row { value: point.value, rounds: Vec::new(), without_usage: 0, error: None };
            for (index, round) in point.rounds.into_iter().enumerate() {
                let run = runner.run(round)?;
                if runner.was_interrupted() {
                    break;
                }
                match require_success(&run).and_then(|()| figures(&run)) {
                    Ok(_) if index < self.warmup => {}
                    Ok(round) => {
                        row.rounds.push(round);
                        row.without_usage += run.without_usage();
                    }
                    Err(error) => {
                        row.error = Some(error.to_string());
                        break;
                    }
                }
            }
            rows.push(row);
        }
        let interrupted = runner.was_interrupted();
        drop(runner);

        let result = json!({
            "measure": measure.name, "model_id": session.model, "warmup": self.warmup, "repeats": self.repeats,
            "prompt_lengths": measure.lengths, "interrupted": interrupted,
            "points": rows.iter().map(|row| row.json(measure)).collect::<Value>(),
        });
        self.output.print(&result, || text(measure, &rows, interrupted))?;
        let errors: Vec<_> = (rows.iter())
            .filter_map(|row| Some(format!("at {} {}: {}", measure.parameter, row.label(), row.error.as_ref()?)))
            .collect();
        match errors.is_empty() {
            _ if interrupted => Ok(INTERRUPTED.into()),
            true => Ok(ExitCode::SUCCESS),
            false => bail!(errors.join("\n")),
        }
    }
}

/// The mean of a figure over a round's responses.
fn mean(run: &Run<Reply>, figure: impl Fn(&Reply) -> Option<f64>) -> Option<f64> {
    Spread::of(run.successes().filter_map(figure)).map(|spread| spread.mean())
}

fn require_success(run: &Run<Reply>) -> Result<()> {
    match run.failures().next() {
        Some(reason) => bail!("{} of {} requests failed: {reason}", run.failures().count(), run.attempts.len()),
        None => Ok(()),
    }
}

/// A measure at a fixed output length means nothing if the engine stopped early.
fn require_length(run: &Run<Reply>, output_len: usize) -> Result<()> {
    match run.successes().find(|reply| reply.has_usage && reply.output_tokens != output_len as u64) {
        Some(reply) => {
            bail!("the server generated {} tokens, not {output_len}; it must honour ignore_eos", reply.output_tokens)
        }
        None => Ok(()),
    }
}
