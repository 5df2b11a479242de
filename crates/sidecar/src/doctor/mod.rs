//! `toktally doctor`: asks an engine what the sidecar would ask, and says what the accounting makes of the answers.

pub(crate) mod advice;
mod diagnosis;
mod engine;
mod print;
mod probe;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toktally_core::{Engine, Findings, Meter, Settings};
use toktally_upstream::{Upstream, UpstreamUrl};

use self::diagnosis::Subject;
use self::engine::{BlockingClient, printable};
use crate::engine_client::EngineClient;

/// An engine with many adapters lists them all, and each probe costs it a few requests.
const MAX_PROBED_MODELS: usize = 4;
const MAX_HEAD_BYTES: usize = 1 << 20;

const HELP: &str = "\
Point it at the engine itself. Each of the first four models gets two chat requests of at most 64 tokens, and perhaps
two of 400 prompt tokens to try the cache. One that refuses chat is tried on completions, and then on embeddings. The
verdicts are for a sidecar with no other settings than these flags. Print settings again when a model changes, because
ids belong to one vocabulary.

Verdicts:
  exact      From token ids, or from the engine's usage or clock
  reported   The engine's reasoning count, which could not be checked
  estimated  Close, and labelled as such in each record
  missing    Null in each record
  none       The model did not think
  wrong      The markers do not fit the model, or the engine's own count is wrong

The exit status is 1 only if the engine cannot be reached or a model cannot be examined.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Args {
    /// The engine's URL
    #[arg(long, env = "TOKTALLY_UPSTREAM", value_name = "URL")]
    upstream: UpstreamUrl,
    /// The engine's API key, if it wants one
    #[arg(long, env = "TOKTALLY_UPSTREAM_API_KEY", value_name = "KEY", hide_env_values = true)]
    upstream_api_key: Option<String>,
    /// A PEM file of the certificates to trust, in place of the system's
    #[arg(long, env = "TOKTALLY_UPSTREAM_CA", value_name = "FILE")]
    upstream_ca: Option<PathBuf>,
    /// A model to examine; may be repeated [default: those that the engine lists]
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// The engine's kind: auto, vllm, sglang, llama.cpp, ollama, dynamo, tensorrt-llm or generic
    #[arg(long, env = "TOKTALLY_ENGINE", value_name = "KIND", default_value = "auto")]
    engine: String,
    /// auto, none, or the name that vLLM was given
    #[arg(long, env = "TOKTALLY_REASONING_PARSER", value_name = "NAME", default_value = "auto")]
    reasoning_parser: String,
    /// A question that makes the model think
    #[arg(long, value_name = "TEXT", default_value = "What is 17 times 3?")]
    prompt: String,
    /// How long each request may take
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Write ready settings with the marker ids filled in, and generate nothing
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    print: Option<print::Format>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let settings = json!({"engine": args.engine, "reasoning": {"parser": args.reasoning_parser}});
    let meter = Meter::new(Settings::from_json(&settings.to_string())?);
    let client = connect(&args)?;
    let findings = client.discover(&meter, None)?;
    let mut meter = meter.with_findings(&findings);
    let listed: Vec<String> = findings.models().map(str::to_owned).collect();
    for model in args.model.iter().filter(|model| !listed.contains(model)) {
        meter = meter.with_findings(&client.discover(&meter, Some(model))?);
    }
    let models = if args.model.is_empty() { &listed } else { &args.model };
    ensure!(!models.is_empty(), "{}/v1/models lists no model; check the URL, or name one with --model", args.upstream);

    match args.print {
        Some(format) => print::write(format, &args.upstream, args.upstream_ca.as_deref(), &meter, models),
        None => report(&args, &client, &meter, &findings, models),
    }
}

fn connect(args: &Args) -> Result<BlockingClient> {
    let timeout = Duration::from_secs(args.timeout.into());
    let upstream = Upstream::new(args.upstream.clone(), args.upstream_ca.as_deref(), timeout, MAX_HEAD_BYTES)?.into();
    let key = args.upstream_api_key.as_deref().map(str::trim).filter(|key| !key.is_empty());
    let authorization = key.map(|key| format!("Bearer {key}").try_into()).transpose();
    let authorization = authorization.context("--upstream-api-key has a character that no header can carry")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(BlockingClient { client: EngineClient { upstream, authorization, timeout }, runtime })
}

fn report(
    args: &Args,
    client: &BlockingClient,
    meter: &Meter,
    findings: &Findings,
    models: &[String],
) -> Result<ExitCode> {
    let mut out = std::io::stdout().lock();
    let version = findings.version().filter(|_| findings.engine() != Engine::Generic);
    let version = version.map(|version| format!(" {}", printable(version))).unwrap_or_default();
    writeln!(out, "{} is {}{version}.", args.upstream, findings.engine_name())?;
    writeln!(out, "{}", advice::about(meter.profile(None).engine, None).summary)?;

    let limit = if args.model.is_empty() { MAX_PROBED_MODELS } else { models.len() };
    let mut code = ExitCode::SUCCESS;
    for model in models.iter().take(limit) {
        writeln!(out, "\nModel {}", printable(model))?;
        let profile = meter.profile(Some(model));
        let advice = advice::about(profile.engine, findings.version());
        let evidence = probe::examine(client, meter, model, &args.prompt, advice.has_thinking_switch);
        let subject = Subject { profile, advice, root: findings.model_root(model) };
        match evidence.context("cannot be examined") {
            Ok(evidence) => diagnosis::of(&subject, &evidence).iter().try_for_each(|line| write!(out, "{line}"))?,
            Err(error) => {
                writeln!(out, "  {error:#}")?;
                code = ExitCode::FAILURE;
            }
        }
    }
    if models.len() > limit {
        writeln!(out, "\nNot examined: {} more of the listed models. Name them with --model.", models.len() - limit)?;
    }
    Ok(code)
}
