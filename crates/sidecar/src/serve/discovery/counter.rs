//! Counting the tokens of a text that came without ids.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::task::JoinHandle;
use toktally_core::{Meter, Probe, TextToCount};
use toktally_tokenizer::Tokenizer;

use crate::engine_client::EngineClient;

/// How long a stream's closing events, or a whole reply, wait for the engine's count.
const ENGINE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) enum TextCounter {
    Local(Arc<Tokenizer>),
    /// The engine's tokenising route.
    Engine(EngineClient),
}

#[derive(Deserialize)]
struct Tokenized {
    tokens: Vec<IgnoredAny>,
}

impl TextCounter {
    /// Starts a job that gives the reasoning and the answer tokens. If it fails both are 0, which the core takes as unknown.
    pub(crate) fn start(&self, meter: &Meter, model: Option<&str>, text: TextToCount) -> JoinHandle<(u64, u64)> {
        match self.clone() {
            Self::Local(tokenizer) => {
                tokio::task::spawn_blocking(move || (tokenizer.count(&text.reasoning), tokenizer.count(&text.answer)))
            }
            Self::Engine(client) => {
                let client = EngineClient { timeout: ENGINE_TIMEOUT, ..client };
                let probe = |text: &str| meter.tokenize_probe(model, text).filter(|_| !text.is_empty());
                let (reasoning, answer) = (probe(&text.reasoning), probe(&text.answer));
                tokio::spawn(async move {
                    let (reasoning, answer) = tokio::join!(count(&client, reasoning), count(&client, answer));
                    reasoning.zip(answer).unwrap_or_default()
                })
            }
        }
    }
}

async fn count(client: &EngineClient, probe: Option<Probe>) -> Option<u64> {
    let Some(probe) = probe else { return Some(0) };
    let response = client.send(probe.path, probe.body.as_deref()).await.ok().filter(|it| it.status == 200)?;
    Some(serde_json::from_slice::<Tokenized>(&response.body).ok()?.tokens.len() as u64)
}
