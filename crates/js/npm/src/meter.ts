import { Meter } from "../wasm/core.js";
import { Call, type Fetch } from "./call.js";
import { meteredResponse } from "./download.js";
import { Engines } from "./engines.js";
import { toJson } from "./json.js";
import type { UsageRecord } from "./record.js";
import type { ModelSettings, Settings } from "./settings.js";
import { MeteredRequest } from "./metered.js";
import { Upload } from "./upload.js";

/**
 * Wraps `fetch` so that an LLM server's responses carry exact reasoning-token counts and `timings`. Requests to other
 * routes pass untouched. Make one and keep it: it remembers what it has learned of each server.
 *
 * @param fetch Sends the requests, and the few that ask a server for its kind and its marker ids.
 * @param onRecord Called once for each metered request, however it ends. What it throws is logged and fails nothing.
 * @throws If the settings are not valid. The message names the key.
 */
export function meter(
  fetch: typeof globalThis.fetch,
  settings: Settings = {},
  onRecord?: (record: UsageRecord) => unknown,
): typeof globalThis.fetch {
  requireFunction("fetch", fetch);
  if (onRecord !== undefined) requireFunction("onRecord", onRecord);
  const configured = new Meter(toJson(settings, "settings"));
  // Browsers and Workers refuse a fetch that is called as another object's method.
  const send: Fetch = (input, init) => fetch(input, init);
  const engines = new Engines(send, configured);
  const discovers = !isAllGeneric(settings);

  return async (input, init) => {
    const call = Call.read(input, init);
    if (!call || !configured.covers(call.method, call.path)) return send(input, init);

    const [now, unixTime] = [performance.now(), Date.now()];
    const headers = call.copyHeaders();
    const upload = new Upload(call, headers);
    const engine = engines.of(call);
    const discovery = discovers && !call.signal?.aborted ? engine.awaitDiscovery(call) : undefined;
    if (discovery) await discovery;

    const random = crypto.getRandomValues(new Uint8Array(16));
    const exchange = engine.meter.begin(now, unixTime, random, call.method, call.path, headers);
    if (!exchange) return send(input, init);
    const metered = new MeteredRequest(exchange, (record) => {
      // If the failure hints at a restart, a check is now due.
      if (discovers && record.outcome === "failed" && record.status !== null) engine.sendProbes(call);
      return onRecord?.(record);
    });
    return forward(send, call, headers, upload, metered);
  };
}

async function forward(
  send: Fetch,
  call: Call,
  headers: Headers,
  upload: Upload,
  metered: MeteredRequest,
): Promise<Response> {
  const { method, signal } = call;
  headers.set("accept-encoding", "identity");
  if (metered.rewritesRequest) headers.delete("content-length");
  // fetch frames the body itself, and Node's refuses this header, which a gateway copies from its client.
  headers.delete("transfer-encoding");
  try {
    signal?.throwIfAborted();
    metered.throwIfRefused();
    const body = await upload.through(metered);
    return meteredResponse(
      await send(call.input, { ...call.options, method, headers, signal, ...body }),
      call,
      metered,
    );
  } catch (error) {
    // A refusal in the middle of a streamed upload comes back as fetch's own network error.
    const refused = metered.refusal?.response;
    if (refused) metered.responseHead(refused);
    metered.finish(refused ? "clean" : signal?.aborted ? "left" : "broken");
    if (refused) return refused;
    throw signal?.aborted ? signal.reason : error;
  }
}

/** Such an engine has nothing to tell, and may be a service that should get no request but the caller's. */
function isAllGeneric(settings: Settings | null): boolean {
  const isGeneric = (engine: string | undefined): boolean => engine?.trim().toLowerCase() === "generic";
  const overrides = Object.values<ModelSettings | null>(settings?.models ?? {});
  return isGeneric(settings?.engine) && overrides.every((model) => isGeneric(model?.engine ?? "generic"));
}

function requireFunction(name: string, value: unknown): void {
  if (typeof value !== "function") {
    throw new TypeError(`meter(fetch, settings, onRecord): ${name} must be a function, not ${typeof value}`);
  }
}
