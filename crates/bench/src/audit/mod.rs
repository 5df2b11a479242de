//! `bench audit`: an endpoint's accounting, held against the token ids that it returns.

mod checks;
mod evidence;
mod outcome;
mod rule;
mod workload;

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Map, Value};

use crate::flags;
use crate::load::{Plan, Run, Runner};
use crate::output::{INTERRUPTED, OutputArgs};
use crate::request::overlay;
use crate::session::{ServerArgs, Session};
use checks::{Expected, Verdict};
use evidence::{Answer, Probe};
use outcome::{Outcome, Remark};
use rule::{Rule, RuleArgs};

/// The exit status of an audit that found nothing, but could not look at everything. 2 is for a wrong flag.
const UNDECIDED: u8 = 3;

const HELP: &str = "\
Checks:
  usage              It is there, its counts are whole numbers, and reasoning is at most completion
  prompt_tokens      It equals the number of ids, and so does completion_tokens
  total_tokens       It is prompt plus completion. Reasoning may be counted beside completion
  cached_tokens      It is at most the prompt
  reasoning_tokens   It is what the parser's rule gives for the ids. With a named parser, a thought needs a count
  running_usage      Each chunk's completion_tokens equals the ids so far
  timings            Counts equal usage's, rates are count over time within 1%, and times fit the exchange

Exit status:
  0  No contradiction. A request refused with 400, 404, 405, 422 or 501 contradicts nothing
  1  A contradiction, or the audit could not start
  3  Not decided: a request failed, all were refused, none had ids, or a named parser's count was never checked";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    rule: RuleArgs,
    /// How many requests to send [default: one of each kind]
    #[arg(long, value_name = "N", value_parser = flags::count)]
    num_prompts: Option<usize>,
    /// The most tokens that a request may generate
    #[arg(long, value_name = "TOKENS", default_value = "512", value_parser = flags::count)]
    max_tokens: usize,
    /// The most requests in flight
    #[arg(long, value_name = "N", default_value = "4", value_parser = flags::count)]
    max_concurrency: usize,
    /// A JSON object of fields to set in every request; null takes a field out
    #[arg(long, value_name = "JSON", value_parser = flags::json_object)]
    extra_body: Option<Map<String, Value>>,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let meter = args.rule.meter()?;
    let session = Session::open(&args.server)?;
    let rule = args.rule.learn(meter, &session, args.server.tokenizer.as_deref())?;
    let mut cases = workload::cases(&session.model, args.max_tokens);
    if let Some(fields) = &args.extra_body {
        cases.iter_mut().for_each(|(_, body)| overlay(body, fields));
    }
    let requests = args.num_prompts.unwrap_or(cases.len());
    let probes = cases.iter().cycle().take(requests).map(|(_, body)| Probe::new(body)).collect();

    let mut runner = Runner::new(&session, args.output.progress("requests", requests));
    let run = runner.run(Plan::at_once(probes, Some(args.max_concurrency)))?;
    let interrupted = runner.was_interrupted();
    drop(runner);

    let outcome = Outcome { model_id: session.model, interrupted, ..judge(run, &cases, rule) };
    let passed = outcome.findings.is_empty() && outcome.undecided_reason().is_none();
    let mut result = serde_json::to_value(&outcome)?;
    result["passed"] = passed.into();
    result["undecided"] = outcome.undecided_reason().filter(|_| outcome.findings.is_empty()).into();
    args.output.print(&result, || outcome.text())?;
    Ok(match outcome.findings.is_empty() {
        _ if passed => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
        true if interrupted => INTERRUPTED.into(),
        true => UNDECIDED.into(),
    })
}

fn judge(run: Run<Answer>, cases: &[(String, Value)], rule: Rule) -> Outcome {
    let mut outcome = Outcome::default();
    let mut uncounted_thoughts = 0;
    for attempt in run.attempts {
        let (case, request) = &cases[attempt.index % cases.len()];
        let about = Remark { request_id: attempt.request_id, case: case.clone(), check: None, message: String::new() };
        match attempt.outcome {
            Err(message) => outcome.failed.push(Remark { message, ..about }),
            Ok(Answer::Refused(message)) => outcome.refused.push(Remark { message, ..about }),
            Ok(Answer::Given(evidence)) => {
                let expected = Expected {
                    reasoning_tokens: rule.count(request, &evidence),
                    count_is_due: rule.named,
                    running_usage: request["stream_options"]["continuous_usage_stats"] == true
                        && evidence.output_ids.len() == 1,
                };
                let verdict = Verdict::on(&evidence, &expected);
                let uncounted = evidence.usage["completion_tokens_details"]["reasoning_tokens"].is_null();
                uncounted_thoughts += usize::from(uncounted && expected.reasoning_tokens > Some(0));
                outcome.add(&about, verdict);
            }
        }
    }
    if uncounted_thoughts > 0 && !rule.named {
        outcome.notes.push(format!(
            "{uncounted_thoughts} responses hold a thought and report no reasoning count; \
             with --reasoning-parser NAME that is a finding."
        ));
    }
    if !rule.counts && rule.parser != "none" {
        let note = "No thought markers are known, so no reasoning count was checked; \
                    if the model reasons, give --tokenizer or --token-id.";
        outcome.notes.push(note.into());
    }
    if !rule.named && outcome.findings.iter().any(|finding| finding.check == Some("reasoning_tokens")) {
        outcome
            .notes
            .push("Reasoning was counted between markers; --reasoning-parser names the model's own rule.".into());
    }
    Outcome { reasoning_parser: rule.parser, parser_is_named: rule.named, token_ids: rule.token_ids, ..outcome }
}
