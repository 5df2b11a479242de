import { type Bytes, readerOf, release } from "./bytes.js";
import type { Call } from "./call.js";
import type { MeteredRequest } from "./metered.js";

/**
 * How far we read ahead of the caller. It keeps a slow reader out of the timings and gives an unread answer its record,
 * and beyond it the engine feels the caller's back-pressure.
 */
const READ_AHEAD_BYTES = 256 * 1024;

/** How long we read on for the usage of an answer that was complete when its caller left. */
const READ_ON_MS = 2_000;

/** Ends the downloads whose bodies nobody can read any more. Older Workers have no such registry. */
const unreachable =
  typeof FinalizationRegistry === "function"
    ? new FinalizationRegistry<Download>((download) => {
        download.leave(undefined);
      })
    : undefined;

/** The response that the caller sees: the engine's, with its body on its way through the core. */
export function meteredResponse(response: Response, call: Call, metered: MeteredRequest): Response {
  const rewrites = metered.responseHead(response);
  // No Response with a body can be made for these statuses, and none of them is an answer.
  if (!response.body || response.status < 200 || response.status > 599 || [204, 205, 304].includes(response.status)) {
    metered.responseEnd();
    metered.finish("clean");
    return response;
  }
  const headers = new Headers(response.headers);
  if (rewrites) headers.delete("content-length");
  const download = new Download(readerOf(response.body), call, metered);
  const body = new ReadableStream(new Source(download), { highWaterMark: 0 });
  // fetch accepts reason phrases that the constructor refuses.
  const statusText = /^[\t -~]*$/.test(response.statusText) ? response.statusText : "";
  const { url, redirected, type } = response;
  return withOrigin(new Response(body, { status: response.status, statusText, headers }), { url, redirected, type });
}

/** Gives a Response, and its clones, the properties that only fetch can set. */
function withOrigin(response: Response, origin: Pick<Response, "url" | "redirected" | "type">): Response {
  const clone = response.clone.bind(response);
  return Object.defineProperties(response, {
    url: { value: origin.url, configurable: true },
    redirected: { value: origin.redirected, configurable: true },
    type: { value: origin.type, configurable: true },
    clone: { value: () => withOrigin(clone(), origin), configurable: true, writable: true },
  });
}

/** Only the caller's stream holds this, so it is collected when the caller drops the body. */
class Source implements UnderlyingDefaultSource<Bytes> {
  readonly #download: Download;
  #cancelled = false;

  constructor(download: Download) {
    this.#download = download;
    unreachable?.register(this, download, download);
  }

  async pull(controller: ReadableStreamDefaultController<Bytes>): Promise<void> {
    const piece = await this.#download.next();
    if (this.#cancelled) return;
    if (piece) controller.enqueue(piece);
    else controller.close();
  }

  cancel(reason: unknown): void {
    this.#cancelled = true;
    this.#download.leave(reason);
  }
}

/** Reads the engine's body into a queue. A stream's own queue will not do: an error discards what it holds. */
class Download {
  readonly #reader: ReadableStreamDefaultReader<unknown>;
  readonly #call: Call;
  readonly #metered: MeteredRequest;
  #queue: Bytes[] = [];
  #queuedBytes = 0;
  #reading = false;
  /** Set once nothing more will be queued. */
  #end: "clean" | { error: unknown } | undefined;
  #wake: (() => void) | undefined;
  /** Set while we read on after the caller has left. */
  #readOnTimer: ReturnType<typeof setTimeout> | undefined;
  readonly #hangUp = (): void => {
    clearTimeout(this.#readOnTimer);
    this.#readOnTimer = undefined;
    release(this.#reader, typeof this.#end === "object" ? this.#end.error : undefined);
    this.#metered.finish("left");
  };
  readonly #abort = (): void => {
    this.leave(this.#call.signal?.reason);
  };

  constructor(reader: ReadableStreamDefaultReader<unknown>, call: Call, metered: MeteredRequest) {
    this.#reader = reader;
    this.#call = call;
    this.#metered = metered;
    call.signal?.addEventListener("abort", this.#abort);
    if (call.signal?.aborted) this.#abort();
    void this.#fill();
  }

  /** The next piece, or nothing at a clean end. A broken body throws after its last piece. */
  async next(): Promise<Bytes | undefined> {
    while (this.#queue.length === 0 && !this.#end) await new Promise<void>((wake) => (this.#wake = wake));
    const piece = this.#queue.shift();
    if (piece) {
      this.#call.signal?.throwIfAborted();
      this.#queuedBytes -= piece.length;
      void this.#fill();
    } else if (typeof this.#end === "object") {
      throw this.#end.error;
    }
    return piece;
  }

  /** The caller has left: close the engine's connection, at once unless only the usage is still to come. */
  leave(reason: unknown): void {
    if (this.#end) return;
    this.#queue = [];
    this.#queuedBytes = 0;
    this.#close({ error: reason });
    if (this.#metered.awaitsUsage) {
      this.#readOnTimer = setTimeout(this.#hangUp, READ_ON_MS);
      void this.#fill();
    } else {
      this.#hangUp();
    }
  }

  async #fill(): Promise<void> {
    if (this.#reading) return;
    this.#reading = true;
    try {
      while ((!this.#end || this.#readOnTimer !== undefined) && this.#queuedBytes < READ_AHEAD_BYTES) {
        const { done, value } = await this.#reader.read();
        if (done) this.#drain("clean");
        else this.#push(this.#metered.responseBytes(value));
      }
    } catch (error) {
      this.#drain({ error });
    }
    this.#reading = false;
  }

  /** The engine's body has ended. */
  #drain(end: "clean" | { error: unknown }): void {
    if (this.#end) {
      this.#hangUp();
      return;
    }
    this.#push(this.#metered.responseEnd());
    this.#close(end);
    if (end !== "clean") release(this.#reader, end.error);
    this.#metered.finish(end === "clean" ? "clean" : "broken");
  }

  #push(piece: Bytes): void {
    if (piece.length === 0 || this.#end) return;
    this.#queue.push(piece);
    this.#queuedBytes += piece.length;
    this.#notify();
  }

  #close(end: "clean" | { error: unknown }): void {
    this.#end = end;
    this.#call.signal?.removeEventListener("abort", this.#abort);
    unreachable?.unregister(this);
    this.#notify();
  }

  /** Forgets the waiter too, which would keep the caller's stream from being collected. */
  #notify(): void {
    this.#wake?.();
    this.#wake = undefined;
  }
}
