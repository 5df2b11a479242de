import { type Exchange, Meter } from "../wasm/core.js";
import { Call, type Fetch } from "./call.js";
import { meteredResponse } from "./download.js";
import { Engines } from "./engines.js";
import { toJson } from "./json.js";
import type { UsageRecord } from "./record.js";
import type { ModelSettings, Settings } from "./settings.js";
import { MeteredRequest, notify, type OnRecord } from "./metered.js";
import { Upload } from "./upload.js";

/**
 * Wraps `fetch` so that an LLM server's responses carry exact reasoning-token counts and `timings`. Requests to other
 * routes are sent untouched. Make one and keep it: it remembers what it has learned of each server.
 *
 * @param fetch Sends the requests, and the few that ask a server for its kind and its marker ids.
 * @param onRecord Called once for each metered request, however it ends. What it throws is logged and fails nothing.
 * @param onUnmetered Called for each POST that passes without a record.
 * @throws If the settings are not valid. The message names the key.
 */
export function meter(
  fetch: typeof globalThis.fetch,
  settings: Settings = {},
  onRecord?: (record: UsageRecord) => unknown,
  onUnmetered?: (url: URL) => unknown,
): typeof globalThis.fetch {
  requireFunction("fetch", fetch);
  if (onRecord !== undefined) requireFunction("onRecord", onRecord);
  if (onUnmetered !== undefined) requireFunction("onUnmetered", onUnmetered);
  const configured = new Meter(toJson(settings, "settings"));
  // Browsers and Workers refuse a fetch that is called as another object's method.
  const send: Fetch = (input, init) => fetch(input, init);
  const engines = new Engines(send, configured);
  const discovers = !isAllGeneric(settings);
  const report: OnRecord = (record) => onRecord?.(record);

  return async (input, init) => {
    const call = Call.read(input, init);
    if (!call) return send(input, init);
    const [now, unixTime] = [performance.now(), Date.now()];
    const begin = (meter: Meter, headers: Headers): Exchange | undefined =>
      meter.begin(now, unixTime, crypto.getRandomValues(new Uint8Array(16)), call.method, call.path, headers);

    if (!configured.covers(call.method, call.path)) {
      if (call.method !== "POST") return send(input, init);
      const unmetered = (): void => {
        notify("onUnmetered", call.path, () => onUnmetered?.(call.url));
      };
      const exchange = begin(configured, call.copyHeaders());
      if (exchange) return observe(send, call, new MeteredRequest(exchange, report, unmetered));
      unmetered();
      return send(input, init);
    }

    const headers = call.copyHeaders();
    const upload = new Upload(call, headers);
    const engine = engines.of(call);
    const discovery = discovers && !call.signal?.aborted ? engine.awaitDiscovery(call) : undefined;
    if (discovery) await discovery;
    const exchange = begin(engine.meter, headers);
    if (!exchange) return send(input, init);
    const metered = new MeteredRequest(exchange, (record) => {
      // If the failure hints at a restart, a check is now due.
      if (discovers && record.outcome === "failed" && record.status !== null) engine.sendProbes(call);
      return report(record);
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
  headers.set("accept-encoding", "identity");
  if (metered.rewritesRequest) headers.delete("content-length");
  // fetch frames the body itself, and Node's refuses this header, which a gateway copies from its client.
  headers.delete("transfer-encoding");
  // The caller's signal reaches fetch only until the response begins. After that, `Download` decides when to hang up.
  const controller = new AbortController();
  const abort = (): void => {
    controller.abort(call.signal?.reason);
  };
  call.signal?.addEventListener("abort", abort);
  try {
    call.signal?.throwIfAborted();
    metered.throwIfRefused();
    const body = await upload.through(metered);
    const init = { ...call.options, method: call.method, headers, signal: controller.signal, ...body };
    return meteredResponse(await send(call.input, init), call, metered);
  } catch (error) {
    return recover(error, call, metered);
  } finally {
    call.signal?.removeEventListener("abort", abort);
  }
}

/** Sends a POST to a route that we do not know unchanged, and reads a reply that could have a usage. */
async function observe(send: Fetch, call: Call, metered: MeteredRequest): Promise<Response> {
  try {
    metered.throwIfRefused();
    const response = await send(call.input, await readOnTheWay(call, metered));
    const mayHaveUsage = response.ok && /json|event-stream/i.test(response.headers.get("content-type") ?? "");
    if (mayHaveUsage) return meteredResponse(response, call, metered);
    metered.finish("clean");
    return response;
  } catch (error) {
    return recover(error, call, metered);
  }
}

/** Shows the core a JSON body, which may name the model and the user, and gives the options to send it with. */
async function readOnTheWay(call: Call, metered: MeteredRequest): Promise<RequestInit | undefined> {
  const { method, signal, body } = call;
  const headers = call.copyHeaders();
  if (body !== null && typeof body !== "string" && /json/i.test(headers.get("content-type") ?? "")) {
    headers.delete("transfer-encoding");
    return { ...call.options, method, headers, signal, ...(await new Upload(call, headers).through(metered)) };
  }
  if (typeof body === "string") metered.requestBytes(body);
  metered.requestEnd();
  metered.requestSent();
  return call.init;
}

/** Ends a request that got no response. Gives our own refusal if that was the cause, and else throws. */
function recover(error: unknown, { signal }: Call, metered: MeteredRequest): Response {
  // A refusal in the middle of a streamed upload comes back as fetch's own network error.
  const refused = metered.refusal?.response;
  if (refused) metered.responseHead(refused);
  metered.finish(refused ? "clean" : signal?.aborted ? "left" : "broken");
  if (refused) return refused;
  throw signal?.aborted ? signal.reason : error;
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
