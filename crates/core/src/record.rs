//! The one record that each request leaves. The ledger's columns, CSV, ClickHouse's table and the TypeScript type all
//! follow from this declaration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::field::{record, words};

record! {
    /// What one request used. `None` means unknown and 0 means none.
    ///
    /// A record never holds prompt or answer text, or a credential. Its JSON form is a stored format:
    /// later versions add fields and variants, and never change or remove one.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[non_exhaustive]
    pub struct Record {
        /// The format's version, which is 1.
        pub v: u32,
        /// Our own unique id, a UUID of version 7.
        pub id: String,
        /// When the request started, in RFC 3339 UTC.
        pub time: String,
        /// The request's `x-request-id` header.
        pub request_id: Option<String>,
        /// The API that was called.
        pub api: Api,
        /// The model that the request named, unless it named none or one that the engine does not list.
        pub model: Option<String>,
        /// The configured header's value, or a fingerprint of the API key, or the name given to either.
        pub tenant: Option<String>,
        /// Whether the client asked for a stream.
        #[serde(default)]
        pub stream: bool,
        /// The HTTP status, if the response began.
        pub status: Option<u16>,
        /// How the exchange ended.
        pub outcome: Outcome,
        /// Prompt tokens, cached ones included.
        pub prompt_tokens: Option<u64>,
        /// Prompt tokens that came from the prefix cache.
        pub cached_tokens: Option<u64>,
        /// Generated tokens of all choices, reasoning included.
        pub completion_tokens: Option<u64>,
        /// Generated tokens that were part of a thought.
        pub reasoning_tokens: Option<u64>,
        /// The length of the audio, where the engine reports one.
        pub audio_seconds: Option<f64>,
        /// Where the prompt and completion counts come from.
        #[serde(default)]
        pub usage_source: UsageSource,
        /// Where the reasoning count comes from.
        #[serde(default)]
        pub reasoning_source: ReasoningSource,
        /// Where `queue_ms`, `prompt_ms` and `predicted_ms` come from.
        #[serde(default)]
        pub timing_source: TimingSource,
        /// Time in the engine's queue.
        pub queue_ms: Option<f64>,
        /// From being scheduled to the first token.
        pub prompt_ms: Option<f64>,
        /// From the first token to the last.
        pub predicted_ms: Option<f64>,
        /// From the start of the request to the first token, as the client felt it.
        pub ttft_ms: Option<f64>,
        /// First to last token over (tokens - 1), as the client felt it.
        pub tpot_ms: Option<f64>,
        /// From the start of the request to its end.
        pub duration_ms: Option<f64>,
        /// Why accounting gave up on this request, if it did: one of a small set of `snake_case` words.
        pub skipped: Option<String>,
        /// The model that the response named.
        pub served_model: Option<String>,
        /// The person, as the request claims, or a pseudonym.
        pub user: Option<String>,
        /// The conversation, as the request claims.
        pub session: Option<String>,
        /// The first product name in `User-Agent`, without its version.
        pub client: Option<String>,
        /// The configured tags that the request has a value for.
        #[serde(default)]
        pub tags: BTreeMap<String, String>,
        /// The deployment that served the request.
        pub instance: Option<String>,
        /// The response's `id`.
        pub response_id: Option<String>,
        /// The trace id of a valid `traceparent` header.
        pub trace_id: Option<String>,
        /// The caller's span id in that header.
        pub parent_span_id: Option<String>,
        /// Why generation ended. Of several choices, the least complete.
        pub finish_reason: Option<FinishReason>,
        /// Whether the output ended inside a thought.
        pub cut_in_thought: Option<bool>,
        /// Where the cached count comes from.
        #[serde(default)]
        pub cached_source: CachedSource,
        /// Whether the request ended before a cached count that the engine would, or might, have reported.
        #[serde(default)]
        pub cached_missing: bool,
        /// Prompt tokens that a prefix cache which never evicts would have served, by the prompt's token ids.
        pub reusable_tokens: Option<u64>,
        /// The first part that differs from the session's previous request: `tools`, `system`, `message N`, `template` or `none`.
        pub prompt_change: Option<String>,
        /// Prompt tokens that would have been reusable without that change. An estimate.
        pub lost_tokens: Option<u64>,
        /// The modelled cached tokens at 1/2, 1, 2, 4 and 8 times the engine's cache and with no limit, between commas.
        pub cache_curve: Option<String>,
        /// Under `cache.trace`: an id of the key, a colon, and the keyed, chained hash of each 512 prompt tokens, between commas.
        pub prefix: Option<String>,
    }
}

impl Record {
    /// The version of the format that this crate writes.
    pub const VERSION: u32 = 1;

    /// Prompt plus completion tokens, if either is known.
    pub fn total_tokens(&self) -> Option<u64> {
        let known = self.prompt_tokens.or(self.completion_tokens);
        known.map(|_| self.prompt_tokens.unwrap_or(0).saturating_add(self.completion_tokens.unwrap_or(0)))
    }

    /// Whether the record has prompt or completion counts that are not known to be exact.
    pub fn usage_is_estimate(&self) -> bool {
        self.total_tokens().is_some() && !matches!(self.usage_source, UsageSource::Engine | UsageSource::TokenIds)
    }

    /// Whether a cost would rest on an estimate, or on a cached count that the engine did not get to report.
    pub fn cost_is_estimate(&self) -> bool {
        self.usage_is_estimate() || self.cached_source == CachedSource::Model || self.cached_missing
    }
}

words! {
    /// A metered API.
    Api {
        /// Chat completions, batch chat included.
        #[default]
        Chat = "chat",
        /// Text completions.
        Completions = "completions",
        /// OpenAI's Responses.
        Responses = "responses",
        /// Anthropic's Messages.
        Messages = "messages",
        /// Speech to text.
        Transcription = "transcription",
        /// Speech to English text.
        Translation = "translation",
        /// Embeddings.
        Embeddings = "embeddings",
        /// Raw pooled hidden states.
        Pooling = "pooling",
        /// Classification.
        Classify = "classify",
        /// Scores for pairs of texts.
        Score = "score",
        /// Documents ranked against a query.
        Rerank = "rerank",
        /// Any other route whose response has a usage.
        Other = "other",
    }

    /// How an exchange ended.
    Outcome {
        /// The whole answer went to the client.
        #[default]
        Completed = "completed",
        /// The client left.
        Aborted = "aborted",
        /// An error status, an error event or a broken stream.
        Failed = "failed",
    }

    /// Where a record's prompt and completion counts come from.
    UsageSource {
        /// The engine's last usage. Exact.
        Engine = "engine",
        /// The token ids seen in an unfinished stream. Exact for what was sent.
        TokenIds = "token_ids",
        /// The text or the events seen in an unfinished stream.
        Estimate = "estimate",
        /// There are no counts.
        #[default]
        None = "none",
    }

    /// Why generation ended, in the same words for every API.
    FinishReason {
        /// The model ended its answer, or met a stop sequence.
        #[default]
        Stop = "stop",
        /// A limit on tokens.
        Length = "length",
        /// The model called a tool.
        ToolCalls = "tool_calls",
        /// A filter or a refusal.
        ContentFilter = "content_filter",
        /// The engine gave the request up.
        Abort = "abort",
        /// A reason that has no word here.
        Other = "other",
    }

    /// Where a record's cached count comes from.
    CachedSource {
        /// The engine's own figure. Exact.
        Engine = "engine",
        /// Our estimate, where the engine gave none.
        Model = "model",
        /// There is no count.
        #[default]
        None = "none",
    }

    /// Where a record's reasoning count comes from.
    ReasoningSource {
        /// Our count of the output's token ids. Exact.
        TokenIds = "token_ids",
        /// The engine's own figure.
        Engine = "engine",
        /// The reasoning text, tokenised again. Close, but not exact.
        Tokenizer = "tokenizer",
        /// There is no count.
        #[default]
        None = "none",
    }

    /// Where a record's prompt and generation times come from.
    TimingSource {
        /// The engine's `timings` or `metrics`.
        Engine = "engine",
        /// Our clock, so the prompt's time includes queueing.
        Proxy = "proxy",
        /// There are no times.
        #[default]
        None = "none",
    }
}
