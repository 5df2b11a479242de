import { Meter } from "../wasm/core.js";
import type { Call, Fetch } from "./call.js";

const MAX_ENGINES = 256;
const MAX_PREFIX_SEGMENTS = 16;
/** Headers that describe one request, as opposed to who sends it and where it goes. */
const PER_REQUEST_HEADER = /^(content-.*|accept|expect|transfer-encoding|idempotency-key|x-request-id)$/;

/** What is known of each server that one metered fetch talks to. */
export class Engines {
  readonly #fetch: Fetch;
  readonly #configured: Meter;
  /** Knows the routes with no prefix before them. */
  readonly #bare = new Meter("{}");
  /** By base URL, least recently used first. */
  readonly #known = new Map<string, Engine>();

  constructor(fetch: Fetch, configured: Meter) {
    this.#fetch = fetch;
    this.#configured = configured;
  }

  of(call: Call): Engine {
    const base = call.url.origin + this.#prefixOf(call);
    const engine = this.#known.get(base) ?? new Engine(this.#fetch, base, this.#configured.fork());
    this.#known.delete(base);
    this.#known.set(base, engine);
    for (const oldest of this.#known.keys()) {
      if (this.#known.size <= MAX_ENGINES) break;
      this.#known.delete(oldest);
    }
    return engine;
  }

  /** What stands before a metered route. Escapes are undone, or each spelling would be a new server. */
  #prefixOf({ method, path }: Call): string {
    if (this.#bare.covers(method, path)) return "";
    const segments = path.replace(/%[0-7][\da-f]/gi, decodeURIComponent).split("/");
    const rest = segments
      .slice(0, MAX_PREFIX_SEGMENTS)
      .findIndex((_, at) => this.#bare.covers(method, `/${segments.slice(at).join("/")}`));
    return segments.slice(0, Math.max(rest, 0)).join("/");
  }
}

interface Probe {
  id: number;
  method: string;
  path: string;
  body: string | null;
  timeoutMs: number;
}

/**
 * One server, whose probes this carries for the core's monitor. A request calls `awaitDiscovery` before it begins with
 * `meter`. Only requests start a check, so no timer keeps a process alive.
 */
class Engine {
  readonly #fetch: Fetch;
  readonly #base: string;
  /** Wakes the requests that wait for the end of a check. */
  readonly #waiting = new Set<() => void>();

  constructor(
    fetch: Fetch,
    base: string,
    readonly meter: Meter,
  ) {
    this.#fetch = fetch;
    this.#base = base;
  }

  /** Starts a check if one is due, and gives something to wait for if the request should. Never rejects. */
  awaitDiscovery(call: Call): Promise<void> | undefined {
    const waitMs = this.meter.wait(performance.now());
    this.sendProbes(call);
    if (waitMs === undefined) return undefined;
    return new Promise((resolve) => {
      const stop = (): void => {
        clearTimeout(timer);
        call.signal?.removeEventListener("abort", stop);
        this.#waiting.delete(stop);
        resolve();
      };
      const timer = setTimeout(stop, waitMs);
      call.signal?.addEventListener("abort", stop);
      this.#waiting.add(stop);
    });
  }

  /** Sends the probes that are due with the caller's credentials, to the server that the caller chose and to no other. */
  sendProbes(call: Call): void {
    for (let probe; (probe = this.meter.poll(performance.now()));) void this.#send(JSON.parse(probe) as Probe, call);
  }

  async #send({ id, method, path, body, timeoutMs }: Probe, call: Call): Promise<void> {
    const signal = AbortSignal.timeout(timeoutMs);
    let [status, bytes]: [number | undefined, Uint8Array] = [undefined, new Uint8Array()];
    try {
      const headers = new Headers([...call.copyHeaders()].filter(([name]) => !PER_REQUEST_HEADER.test(name)));
      if (body !== null) headers.set("content-type", "application/json");
      const init: RequestInit = { ...call.options, method, headers, body, signal, redirect: "manual" };
      const response = await this.#fetch(this.#base + path, init);
      [status, bytes] = [response.status, new Uint8Array(await response.arrayBuffer())];
    } catch {
      // The monitor takes our own timeout as it takes the server's.
      if (signal.aborted) status = 408;
    }
    if (this.meter.reply(performance.now(), id, status, bytes)) for (const stop of this.#waiting) stop();
    else this.sendProbes(call);
  }
}
