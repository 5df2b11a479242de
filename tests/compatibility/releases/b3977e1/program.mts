// A program against the release's npm package, which names each export with its type. Never edit it.
// Its argument is the replay engine's URL.
import { computeTimings, countReasoningTokens, makeUsage, meter } from "toktally";
import type { Counts, Generation, Settings, Timestamps, Timings, TimingsStyle } from "toktally";
import type { Usage, UsageOptions, UsageRecord } from "toktally";
import type * as web from "toktally/web";

declare const process: { argv: [string, string, string] };

function expect<T>(got: T, wanted: T): void {
  if (JSON.stringify(got) !== JSON.stringify(wanted)) throw new Error(`${JSON.stringify(got)} is not ${JSON.stringify(wanted)}`);
}

const generation: Generation = {
  parser: "qwen3",
  tokenIds: { "<think>": 8, "</think>": [9] },
  outputIds: new Uint32Array([5, 6, 9, 7]),
  promptIds: [1n, 8n],
  continueFinalMessage: false,
  thinking: null,
};
expect<number | null>(countReasoningTokens(generation), 2);

const counts: Counts = { promptTokens: 10, completionTokens: 4, cachedTokens: 8, reasoningTokens: 2 };
const options: UsageOptions = { stream: false, promptTokensDetails: true };
const usage: Usage = makeUsage(counts, options);
expect<number[]>([usage.prompt_tokens, usage.completion_tokens, usage.total_tokens], [10, 4, 14]);
const details = makeUsage(counts).completion_tokens_details;
expect<(number | undefined)[]>([usage.prompt_tokens_details?.cached_tokens, details?.reasoning_tokens], [8, 2]);
expect([details?.audio_tokens, details?.accepted_prediction_tokens, details?.rejected_prediction_tokens], [null, null, null]);

const timestamps: Timestamps = { scheduled: 0, firstToken: 100, lastToken: 300 };
const timings: Timings = computeTimings(timestamps, counts);
expect<number[]>([timings.prompt_n, timings.prompt_ms, timings.prompt_per_second, timings.cache_n], [10, 100, 100, 8]);
expect<number[]>([timings.predicted_n, timings.predicted_ms, timings.predicted_per_second], [4, 200, 20]);
expect(computeTimings(timestamps, counts, "llama.cpp").prompt_n, 2);
const styles: TimingsStyle[] = ["totals", "llama.cpp", "off"];
expect(styles.map((style) => computeTimings(timestamps, counts, style) === null), [false, false, true]);

const markers = { start: "[T]", end: "[/T]", tool_call: "[CALL]", starts_open: true, reopens: true };
const settings: Settings = {
  engine: "auto",
  reasoning: { parser: "qwen3", token_ids: { "</think>": 49153 } },
  models: { "tiny-thinker": { engine: "vllm" }, other: { engine: "generic", reasoning: { parser: "auto", markers } } },
  usage: { prompt_tokens_details: true },
  responses: { stored: false },
  timings: { style: "totals" },
  tenant: { header: "x-tenant", names: { "t-1": "acme" } },
  path_prefixes: ["/llm"],
  strict: true,
  limits: { held_bytes_per_request: 1 << 24, held_bytes_total: 1 << 28, choices: 4096, label_values: 100 },
};
export const withDefaults: typeof fetch = meter(fetch);
export const forBrowsers: typeof web.meter = meter;

const records: UsageRecord[] = [];
const response: Response = await meter(fetch, settings, (record) => records.push(record))(
  `${process.argv[2]}/v1/chat/completions`,
  {
    method: "POST",
    headers: { "x-request-id": "r-1", "x-tenant": "t-1" },
    body: JSON.stringify({ model: "tiny-thinker", messages: [] }),
  },
);
expect((await response.json()).usage.completion_tokens_details.reasoning_tokens, 5);

const [record] = records;
expect<[number, boolean, number | null]>([record.v, record.stream, record.status], [1, false, 200]);
expect<number[]>([record.id.length, record.time.indexOf("T")], [36, 10]);
expect<(string | null)[]>([record.request_id, record.model, record.tenant, record.skipped], ["r-1", "tiny-thinker", "acme", null]);
expect<(number | null)[]>(
  [record.prompt_tokens, record.cached_tokens, record.completion_tokens, record.reasoning_tokens, record.audio_seconds],
  [18, null, 10, 5, null],
);
const times: (number | null)[] = [record.queue_ms, record.prompt_ms, record.predicted_ms, record.ttft_ms, record.tpot_ms, record.duration_ms];
expect(times.some((time) => time === undefined), false);

// Each field's words, with this record's first.
const words: { [Field in "api" | "outcome" | "usage_source" | "reasoning_source" | "timing_source"]: UsageRecord[Field][] } = {
  api: ["chat", "completions", "responses", "messages", "transcription", "translation", "embeddings", "pooling", "classify", "score", "rerank"],
  outcome: ["completed", "aborted", "failed"],
  usage_source: ["engine", "token_ids", "estimate", "none"],
  reasoning_source: ["token_ids", "engine", "tokenizer", "none"],
  timing_source: ["none", "engine", "proxy"],
};
for (const field of Object.keys(words) as (keyof typeof words)[]) expect<string>(record[field], words[field][0]);
