//! Requests that between them fill every field of a record and touch every metric.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;
use toktally_replay::{End, Engine, Golden, MODEL, Reply, Request, Script, Synthetic};

/// One exchange of each API that the replay engine cannot make up.
const GOLDEN_FILES: [&str; 9] = [
    "apis/messages-cumulative",
    "apis/responses-incomplete",
    "vllm-0.32-audio/transcription-whole",
    "vllm-0.32-audio/translation-stream",
    "vllm-0.32-pooling/classify",
    "vllm-0.32-pooling/embeddings-float",
    "vllm-0.32-pooling/pooling",
    "vllm-0.32-pooling/rerank",
    "vllm-0.32-pooling/score",
];

/// Sends the requests to a host in front of `engine`, and gives how many records they must leave.
pub(crate) fn send(engine: &Engine, host: SocketAddr) -> usize {
    let ask = |path: &str, model: &str, stream: bool| {
        Request::json(path, json!({"model": model, "messages": [], "stream": stream}).to_string())
    };
    let chat = |model: &str, stream: bool| ask("/v1/chat/completions", model, stream);
    let paced = Synthetic { cached_tokens: Some(16), gap_ms: 3.0, ..Synthetic::default() };
    let timed_and_miscounted = Synthetic { metrics: true, claimed_reasoning_tokens: Some(2), ..paced.clone() };
    let mut exchanges: Vec<(Request, Reply)> = vec![
        (chat(MODEL, true), paced.into()),
        (chat(MODEL, false), timed_and_miscounted.into()),
        (ask("/v1/completions", MODEL, false), Synthetic::default().into()),
        (chat(MODEL, false), Script::json(500, r#"{"error":{"message":"out of memory"}}"#).into()),
        (chat(MODEL, false), Script::json(200, r#"{"choices":[]}"#).into()),
    ];
    let goldens = GOLDEN_FILES.map(|name| Golden::named(name).unwrap());
    exchanges.extend(goldens.map(|mut golden| {
        // A busy host would read the recorded tokens together, and then have no metric of the time per token.
        golden.response.reads.iter_mut().for_each(|read| read.at *= 20);
        (golden.request, golden.response.script(Duration::from_millis(200)).into())
    }));

    let count = exchanges.len();
    for (number, (request, reply)) in exchanges.into_iter().enumerate() {
        engine.enqueue(reply);
        let request = request.header("x-request-id", &format!("request-{number}"));
        // More tenants than the settings' `limits.label_values`.
        request.header("x-tenant", ["t-1", "t-2", "search", "=1+1"][number % 4]).send(host).unwrap();
    }
    engine.enqueue(Synthetic { stop_after: Some(4), end: End::Hang, ..Synthetic::default() });
    let has_a_token = |body: &[u8]| String::from_utf8_lossy(body).contains(" quick");
    chat("unpriced", true).header("x-tenant", "t-1").send_until(host, has_a_token).unwrap();
    count + 1
}
