/**
 * What one request used. `null` means unknown and 0 means none. A record never holds prompt or answer text, or a
 * credential. Later versions add fields and words, and never change or remove one.
 */
export interface UsageRecord {
  /** The format's version, which is 1. */
  v: number;
  /** Our own unique id, a UUID of version 7. */
  id: string;
  /** When the request started, in RFC 3339 UTC. */
  time: string;
  /** The request's `x-request-id` header. */
  request_id: string | null;
  /** The API that was called. */
  api:
    | "chat"
    | "completions"
    | "responses"
    | "messages"
    | "transcription"
    | "translation"
    | "embeddings"
    | "pooling"
    | "classify"
    | "score"
    | "rerank"
    | "other";
  /** The model that the request named, unless it named none or one that the engine does not list. */
  model: string | null;
  /** The configured header's value, or a fingerprint of the API key, or the name given to either. */
  tenant: string | null;
  /** Whether the client asked for a stream. */
  stream: boolean;
  /** The HTTP status, if the response began. */
  status: number | null;
  /** How the exchange ended. */
  outcome: "completed" | "aborted" | "failed";
  /** Prompt tokens, cached ones included. */
  prompt_tokens: number | null;
  /** Prompt tokens that came from the prefix cache. */
  cached_tokens: number | null;
  /** Generated tokens of all choices, reasoning included. */
  completion_tokens: number | null;
  /** Generated tokens that were part of a thought. */
  reasoning_tokens: number | null;
  /** The length of the audio, where the engine reports one. */
  audio_seconds: number | null;
  /** Where the prompt and completion counts come from. */
  usage_source: "engine" | "token_ids" | "estimate" | "none";
  /** Where the reasoning count comes from. */
  reasoning_source: "token_ids" | "engine" | "tokenizer" | "none";
  /** Where `queue_ms`, `prompt_ms` and `predicted_ms` come from. */
  timing_source: "engine" | "proxy" | "none";
  /** Time in the engine's queue. */
  queue_ms: number | null;
  /** From being scheduled to the first token. */
  prompt_ms: number | null;
  /** From the first token to the last. */
  predicted_ms: number | null;
  /** From the start of the request to the first token, as the client felt it. */
  ttft_ms: number | null;
  /** First to last token over (tokens - 1), as the client felt it. */
  tpot_ms: number | null;
  /** From the start of the request to its end. */
  duration_ms: number | null;
  /** Why accounting gave up on this request, if it did: one of a small set of `snake_case` words. */
  skipped: string | null;
  /** The model that the response named. */
  served_model: string | null;
  /** The person, as the request claims, or a pseudonym. */
  user: string | null;
  /** The conversation, as the request claims. */
  session: string | null;
  /** The first product name in `User-Agent`, without its version. */
  client: string | null;
  /** The configured tags that the request has a value for. */
  tags: Record<string, string>;
  /** The deployment that served the request. */
  instance: string | null;
  /** The response's `id`. */
  response_id: string | null;
  /** The trace id of a valid `traceparent` header. */
  trace_id: string | null;
  /** The caller's span id in that header. */
  parent_span_id: string | null;
  /** Why generation ended. Of several choices, the least complete. */
  finish_reason: "stop" | "length" | "tool_calls" | "content_filter" | "abort" | "other" | null;
  /** Whether the output ended inside a thought. */
  cut_in_thought: boolean | null;
  /** Where the cached count comes from. */
  cached_source: "engine" | "model" | "none";
  /** Whether the request ended before a cached count that the engine would, or might, have reported. */
  cached_missing: boolean;
  /** Prompt tokens that a prefix cache which never evicts would have served, by the prompt's token ids. */
  reusable_tokens: number | null;
  /** The first part that differs from the session's previous request: `tools`, `system`, `message N`, `template` or `none`. */
  prompt_change: string | null;
  /** Prompt tokens that would have been reusable without that change. An estimate. */
  lost_tokens: number | null;
  /** The modelled cached tokens at 1/2, 1, 2, 4 and 8 times the engine's cache and with no limit, between commas. */
  cache_curve: string | null;
  /** Under `cache.trace`: an id of the key, a colon, and the keyed, chained hash of each 512 prompt tokens, between commas. */
  prefix: string | null;
}
