//! `envoy/envoy.yaml` in real Envoy, in front of a recording of vLLM.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use toktally_replay::{Engine, MODEL, Request, Response};
use toktally_testkit::Envoy;

use crate::{shell, tools};

const RECORDING: &str = include_str!("../../../tests/corpus/vllm-0.32-minimax_m2_append_think/basic-stream.json");
const PARSER: &str = "minimax_m2_append_think";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Stay up for curl, until Ctrl-C
    #[arg(long)]
    serve: bool,
}

#[derive(Deserialize)]
struct Recording {
    path: String,
    plain: Value,
    with_ids: Value,
    expect: Value,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let recording: Recording = serde_json::from_str(RECORDING)?;
    let engine = Engine::start()?;
    let script = |exchange| Response::recorded(exchange).map(|response| response.script(Duration::MAX));
    let (plain, with_ids) = (script(&recording.plain)?, script(&recording.with_ids)?);
    engine.respond_with(move |seen| {
        if seen.json()["return_token_ids"] == true { &with_ids } else { &plain }.clone().into()
    });

    let edits = [("Qwen/Qwen3-8B", MODEL), ("qwen3", PARSER)];
    let envoy = Envoy::shipped(&tools::install("envoy")?, "envoy.yaml", &shell::build_filter()?, engine.port(), &edits);
    envoy.wait_for_discovery(MODEL);

    let body = recording.plain["request"].to_string();
    let request = Request::json(&recording.path, body.clone()).header("x-request-id", "demo");
    println!("Real Envoy runs envoy/envoy.yaml. The engine is a recording of vLLM 0.32 with the parser {PARSER}.");
    println!("\nThe request\n{body}");
    println!("\nThe stream's last chunk, straight from the engine\n{:#}", accounting(&request, engine.addr())?);
    println!("\nThe same chunk through Envoy\n{:#}", accounting(&request, envoy.addr())?);
    let record = envoy.record("demo");
    println!("\nThe record in Envoy's access log\n{record}");
    println!("\nEnvoy's metrics");
    envoy.metrics().lines().filter(|line| line.contains("_total{")).for_each(|line| println!("{line}"));
    let counted = &recording.expect["counted_reasoning_tokens"];
    ensure!(record["reasoning_tokens"] == *counted, "the recording's thought has {counted} tokens");

    if args.serve {
        engine.forget_requests();
        println!("\nEvery request gets the same recorded answer. Stop with Ctrl-C.");
        println!("curl -N http://{}{} -H 'content-type: application/json' -d '{body}'", envoy.addr(), recording.path);
        println!("curl '{}/stats/prometheus?filter=toktally_'", envoy.admin_url());
        loop {
            std::thread::park();
        }
    }
    Ok(())
}

fn accounting(request: &Request, to: SocketAddr) -> Result<Value> {
    let text = request.send(to)?.text();
    let last = text.lines().rev().find_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let last = last.context("the stream has no chunk")?;
    Ok(json!({"usage": last["usage"], "timings": last["timings"]}))
}
