/** `totals` counts cached tokens in `prompt_n`, `llama.cpp` follows that server, and `off` adds no timings. */
export type TimingsStyle = "totals" | "llama.cpp" | "off";

/** The id, or the sequence of ids, of each marker's text: `{ "<think>": 49152, "</think>": 49153 }`. */
export type TokenIds = Record<string, number | readonly number[]>;

/** Where to look for a name, the first that is there: `header:NAME` or `body:KEY.KEY`. */
export type Sources = string | readonly string[];

/** Rates for a million tokens, a minute of audio and a request. A string keeps every decimal. */
export interface Rates {
  input?: number | string;
  cached_input?: number | string;
  output?: number | string;
  audio_minute?: number | string;
  /** A charge for each request. */
  request?: number | string;
}

export interface Price extends Rates {
  /** The date or time from which it is in force. */
  from?: string;
  /** The rates of a whole request whose prompt is longer than this. */
  above?: Rates & { prompt_tokens: number };
}

/** What can be set for all models or for one. */
export interface ModelSettings {
  /** `auto`, the default, asks the server. A `generic` engine is only asked for `include_usage`. */
  engine?: "auto" | "vllm" | "sglang" | "llama.cpp" | "ollama" | "dynamo" | "tensorrt-llm" | "generic";
  reasoning?: {
    /** `auto`, `none`, or the name of one of vLLM's reasoning parsers. */
    parser?: string;
    /** Without these, the engine's `/tokenize` is asked. */
    token_ids?: TokenIds;
    /** The markers of a model that no parser describes. */
    markers?: { start?: string; end?: string; tool_call?: string; starts_open?: boolean; reopens?: boolean };
  };
}

/** The settings that the sidecar's TOML file and the Envoy filter's JSON also take. */
export interface Settings extends ModelSettings {
  /** Once this is set, a model that is not listed inherits no marker ids. */
  models?: Record<string, ModelSettings>;
  /** `cost` adds `usage.cost` to responses. */
  usage?: { prompt_tokens_details?: boolean; cost?: boolean };
  /** By model, and `*` for all others. */
  prices?: Record<string, Price | readonly Price[]>;
  currency?: string;
  time_zone?: string;
  /** Whether the engine stores Responses, which then get no additions. */
  responses?: { stored?: boolean };
  /** `trace` records `prefix`, and needs the secret `key`. */
  cache?: { trace?: boolean; key?: string };
  timings?: { style?: TimingsStyle };
  /** The header that names the tenant, and names for its values or for API keys' fingerprints. */
  tenant?: { header?: string; names?: Record<string, string>; from?: Sources };
  /** `hash` records a pseudonym, and needs the secret `hash_key`. An empty `from` records no user. */
  user?: { from?: Sources; hash?: boolean; hash_key?: string };
  session?: { from?: Sources };
  tags?: Record<string, Sources>;
  /** What records give as `instance`. */
  instance?: string;
  /** False sends every request as it was written. */
  add_fields?: boolean;
  /** Refuse POSTs to routes that toktally does not know, except these paths. A last `*` stands for any ending. */
  unknown_routes?: { refuse?: boolean; allow?: string | readonly string[] };
  /** What stands before the engine's own routes, such as `/llm` in `/llm/v1/chat/completions`. */
  path_prefixes?: readonly string[];
  /** Refuse a request that cannot be metered. */
  strict?: boolean;
  limits?: { held_bytes_per_request?: number; held_bytes_total?: number; choices?: number; label_values?: number };
}
