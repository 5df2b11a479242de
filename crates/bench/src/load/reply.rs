//! Reading and timing one response.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use toktally_core::Api;
use toktally_core::internal::{Events, Summarizer, Summary};

use super::thought::InlineThought;
use super::{Run, Work};
use crate::backend::Backend;
use crate::http::{Call, Client, Response, error_message, quote};

/// How long the end of a body may follow its terminal event and still leave a connection to reuse.
const END_GRACE: Duration = Duration::from_millis(250);

/// A request to time.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) call: Call,
    pub(crate) backend: Backend,
    /// Our own count, for a response that has no usage.
    pub(crate) prompt_len: u64,
    /// How many texts the engine is to embed or score.
    pub(crate) inputs: usize,
}

/// A response that succeeded. Times are in milliseconds from just before the request was sent.
#[derive(Default)]
pub(crate) struct Reply {
    /// When each token chunk came, or the one time at which a whole body ended. Never empty.
    pub(crate) chunk_times: Vec<f64>,
    pub(crate) first_answer_ms: Option<f64>,
    /// Whether it had reasoning, in a field of its own or between markers in the text.
    pub(crate) thought: bool,
    pub(crate) prompt_tokens: u64,
    pub(crate) output_tokens: u64,
    /// Whether the two counts are the server's. If not, they are our prompt length and the chunks that held text.
    pub(crate) has_usage: bool,
    pub(crate) cached_tokens: Option<u64>,
    pub(crate) reasoning_tokens: Option<u64>,
    pub(crate) server_prompt_ms: Option<f64>,
    pub(crate) server_predicted_ms: Option<f64>,
    pub(crate) inputs: usize,
}

impl Reply {
    pub(crate) fn ttft_ms(&self) -> f64 {
        self.chunk_times.first().copied().unwrap_or_default()
    }

    pub(crate) fn latency_ms(&self) -> f64 {
        self.chunk_times.last().copied().unwrap_or_default()
    }

    /// From the first token to the last.
    pub(crate) fn generation_ms(&self) -> f64 {
        self.latency_ms() - self.ttft_ms()
    }

    pub(crate) fn tpot_ms(&self) -> Option<f64> {
        (self.output_tokens > 1).then(|| self.generation_ms() / (self.output_tokens - 1) as f64)
    }

    pub(crate) fn gaps_ms(&self) -> impl Iterator<Item = f64> {
        self.chunk_times.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// The last figure counts: running usage is a total so far.
    fn take_figures(&mut self, summary: &Summary) {
        self.prompt_tokens = summary.prompt_tokens.unwrap_or(self.prompt_tokens);
        if let Some(tokens) = summary.completion_tokens {
            self.output_tokens = tokens;
            self.has_usage = true;
        }
        self.cached_tokens = summary.cached_tokens.or(self.cached_tokens);
        self.reasoning_tokens = summary.reasoning_tokens.or(self.reasoning_tokens);
        // In `timings`, 0 stands for an interval that was not measured.
        self.server_prompt_ms = summary.prompt_ms.filter(|ms| *ms > 0.0).or(self.server_prompt_ms);
        self.server_predicted_ms = summary.predicted_ms.filter(|ms| *ms > 0.0).or(self.server_predicted_ms);
    }
}

impl Run<Reply> {
    pub(crate) fn without_usage(&self) -> usize {
        self.successes().filter(|reply| !reply.has_usage).count()
    }
}

impl Work for Job {
    type Output = Reply;

    async fn perform(self, client: &Client, request_id: &str) -> Result<Reply> {
        let reply = Reply { prompt_tokens: self.prompt_len, inputs: self.inputs, ..Reply::default() };
        let start = Instant::now();
        let mut response = client.send(&self.call, request_id).await?;
        ensure!(response.status.is_success(), response.describe_failure().await);
        if self.backend.generates() {
            read_stream(&mut response, self.backend.api(), start, reply).await
        } else {
            read_whole(&mut response, self.backend.api(), start, reply).await
        }
    }
}

async fn read_whole(response: &mut Response<'_>, api: Api, start: Instant, mut reply: Reply) -> Result<Reply> {
    let document = if response.has_type("application/octet-stream") {
        while response.read(|_| ()).await? {}
        // `bytes` puts its JSON in a header, and `bytes_only` has none.
        response.headers.get("metadata").map(|value| value.as_bytes().to_vec())
    } else {
        Some(response.whole().await?)
    };
    reply.chunk_times.push(milliseconds(start.elapsed()));
    if let Some(document) = document {
        let summary = summarize(&mut Summarizer::new(api), &document)?;
        reply.take_figures(&summary);
        reply.has_usage = summary.prompt_tokens.is_some();
    }
    Ok(reply)
}

async fn read_stream(response: &mut Response<'_>, api: Api, start: Instant, mut reply: Reply) -> Result<Reply> {
    let mut text_chunks = 0;
    let mut inline_thought = InlineThought::Possible;
    let on_event = |arrived: Instant, data: &[u8], summary: &Summary| {
        reply.take_figures(summary);
        if !summary.token {
            return;
        }
        let time = milliseconds(arrived - start);
        reply.chunk_times.push(time);
        text_chunks += u64::from(summary.reasoning_text || summary.answer_text);
        reply.thought |= summary.reasoning_text;
        if summary.answer_text && reply.first_answer_ms.is_none() {
            if inline_thought.covers(data) {
                reply.thought = true;
            } else {
                reply.first_answer_ms = Some(time);
            }
        }
    };
    read_events(response, api, on_event).await?;
    ensure!(!reply.chunk_times.is_empty(), "the stream held no token");
    if !reply.has_usage {
        reply.output_tokens = text_chunks;
    }
    Ok(reply)
}

/// Hands over each event up to the terminal one, with the time of the read that completed it.
///
/// An error event, an event that is not JSON and a stream without a terminal event are errors.
pub(crate) async fn read_events(
    response: &mut Response<'_>,
    api: Api,
    mut on_event: impl FnMut(Instant, &[u8], &Summary),
) -> Result<()> {
    if response.has_type("application/json") || response.has_type("text/html") {
        bail!("the response is not an event stream ({})", response.describe_failure().await);
    }
    let (mut events, mut summarizer) = (Events::default(), Summarizer::new(api));
    let mut ending: Option<Result<()>> = None;
    let mut is_open = true;
    while is_open && ending.is_none() {
        let mut each = |arrived: Instant, data: &[u8]| {
            if ending.is_some() || data.trim_ascii().is_empty() {
                return;
            }
            match summarize(&mut summarizer, data) {
                Ok(summary) => {
                    on_event(arrived, data, &summary);
                    ending = summary.terminal.then_some(Ok(()));
                }
                Err(error) => ending = Some(Err(error)),
            }
        };
        let feed = |piece: &[u8]| {
            let arrived = Instant::now();
            events.feed(piece, &mut |data| each(arrived, data));
        };
        match response.read(feed).await {
            Ok(true) => {}
            Ok(false) => {
                events.end(&mut |data| each(Instant::now(), data));
                is_open = false;
            }
            Err(broken) => ending = ending.or(Some(Err(broken))),
        }
    }
    ending.unwrap_or_else(|| bail!("the stream ended without a terminal event"))?;
    // The answer is complete, so whatever happens to the connection now is no failure.
    let _ = tokio::time::timeout(END_GRACE, response.whole()).await;
    Ok(())
}

fn summarize(summarizer: &mut Summarizer, document: &[u8]) -> Result<Summary> {
    let summary = summarizer.read(document);
    if let Some(error) = &summary.error {
        bail!("the server sent an error: {}", error_message(error.as_bytes()));
    }
    ensure!(summary.valid, "the server sent something that is not JSON: {}", quote(document));
    Ok(summary)
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
