//! `toktally rewrite`: a saved exchange through the core, with no engine.

use std::io::{self, Read as _, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use toktally_core::{Meter, Settings};
use toktally_replay::{Cuts, Ending, Golden, Need, Offline, Read, Relayed, Request, Response};
use toktally_tokenizer::Tokenizer;

use crate::serve;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An exchange in the form of a golden file, with its own settings, or - for standard input
    #[arg(required_unless_present = "request", conflicts_with_all = ["request", "path", "config", "set", "engine", "reasoning_parser"])]
    file: Option<PathBuf>,
    /// The client's JSON request, or -
    #[arg(long, value_name = "FILE", requires = "response")]
    request: Option<PathBuf>,
    /// The engine's response, as `curl` or `curl -i` saves it, or -
    #[arg(long, value_name = "FILE", requires = "request")]
    response: Option<PathBuf>,
    /// The request's route
    #[arg(long, default_value = "/v1/chat/completions")]
    path: String,
    /// The sidecar's TOML file
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// Any key of that file, such as timings.style=llama.cpp
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The engine's kind, such as vllm. There is no engine to ask, so auto is generic
    #[arg(long, value_name = "KIND")]
    engine: Option<String>,
    /// auto, none, or the name given to vLLM's flag of the same name
    #[arg(long, value_name = "NAME")]
    reasoning_parser: Option<String>,
    /// A tokenizer.json, a model's folder or a Hugging Face id, for the markers' ids and to count text
    #[arg(long, value_name = "PATH|HUB_ID")]
    tokenizer: Option<String>,
    /// Print one JSON object, whose keys are those of a golden file
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let tokenizer = args.tokenizer.as_deref().map(Tokenizer::load).transpose()?;
    let count_tokens = |text: &str| tokenizer.as_ref().map_or(0, |tokenizer| tokenizer.count(text));
    let (mut host, request, response, ending) = match (&args.file, args.request.as_ref().zip(args.response.as_ref())) {
        (Some(file), _) => {
            let mut golden = Golden::parse(&String::from_utf8_lossy(&read(file)?), file)?;
            golden.needs.retain(|need| *need != Need::Tokenizer || tokenizer.is_none());
            (Offline::for_golden(&golden)?, golden.request, golden.response, golden.ending)
        }
        (None, Some((request, response))) if request != response || request != Path::new("-") => {
            let host =
                Offline { meter: Meter::new(args.settings()?), count_tokens: &count_tokens, unix_time: Duration::ZERO };
            (host, Request::json(&args.path, read(request)?), saved_response(&read(response)?)?, Ending::Clean)
        }
        _ => bail!("only one of --request and --response can be standard input"),
    };
    if let Some(tokenizer) = &tokenizer {
        host.meter = host.meter.with_tokenizer(None, &|text| tokenizer.encode(text));
        host.count_tokens = &count_tokens;
    }
    host.unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    match print(&host.relay(&request, &response, ending, Cuts::Whole)?, args.json) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write the result"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

impl Args {
    /// Read as `toktally serve` reads them, so that one file serves both.
    fn settings(&self) -> anyhow::Result<Settings> {
        let single = [("config", &self.config), ("engine", &self.engine), ("reasoning-parser", &self.reasoning_parser)];
        let single = single.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)));
        let flags: Vec<_> = single.chain(self.set.iter().map(|line| format!("--set={line}"))).collect();
        serve::Args::parse(flags.iter().map(String::as_str))?.accounting()
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    if path != Path::new("-") {
        return std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(bytes)
}

/// A body, after any heads that `curl -i` wrote. It has no times, so all of it arrives at once.
fn saved_response(saved: &[u8]) -> anyhow::Result<Response> {
    let mut response = Response { status: 200, ..Response::default() };
    let mut body = saved.strip_prefix("\u{feff}".as_bytes()).unwrap_or(saved);
    while body.starts_with(b"HTTP/") {
        let mut lines = body.split_inclusive(|&byte| byte == b'\n');
        let head: Vec<_> =
            lines.by_ref().take_while(|line| !line.trim_ascii().is_empty()).map(String::from_utf8_lossy).collect();
        body = &body[body.len() - lines.map(<[u8]>::len).sum::<usize>()..];
        let status = head[0].split_whitespace().nth(1).and_then(|code| code.parse().ok());
        response.status =
            status.with_context(|| format!("the response's status line has no status: {}", head[0].trim()))?;
        let fields = head[1..].iter().filter_map(|line| line.split_once(':'));
        response.headers = fields.map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned())).collect();
    }
    let streams = [&b"data:"[..], b"event:", b":"].iter().any(|start| body.trim_ascii_start().starts_with(start));
    // The head may no longer fit its body: people edit saved bodies, and `curl --compressed` decodes them.
    response.headers.remove("content-length");
    if streams || body.trim_ascii_start().starts_with(b"{") {
        response.headers.remove("content-encoding");
    }
    let content_type = if streams { "text/event-stream" } else { "application/json" };
    response.headers.entry("content-type".into()).or_insert_with(|| content_type.into());
    response.reads.push(Read { at: Duration::ZERO, bytes: body.to_vec().into() });
    Ok(response)
}

fn print(relayed: &Relayed, as_json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if as_json {
        return writeln!(out, "{:#}", relayed.to_json());
    }
    let record = relayed.record.as_ref().map(serde_json::to_string_pretty).transpose()?;
    let sections = [
        ("The engine gets".to_owned(), relayed.engine_gets.as_deref().unwrap_or(b"nothing: the request is refused")),
        (format!("The client gets, with status {}", relayed.status), &relayed.client_gets),
        ("The record".to_owned(), record.as_deref().unwrap_or("none: this route is not metered").as_bytes()),
    ];
    for (title, bytes) in sections {
        writeln!(out, "--- {title}")?;
        out.write_all(bytes.trim_ascii_end())?;
        writeln!(out, "\n")?;
    }
    Ok(())
}
