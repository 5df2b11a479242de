import type { Exchange } from "../wasm/core.js";
import { type Bytes, inSlices } from "./bytes.js";
import type { UsageRecord } from "./record.js";

export type Ending = Parameters<Exchange["finish"]>[1];
export type OnRecord = (record: UsageRecord) => unknown;

/** Thrown when strict mode answers in the engine's place. */
export class Refusal extends Error {
  constructor(readonly response: Response) {
    super("toktally refuses a request that it cannot meter");
  }
}

/**
 * Owns one exchange of the core: reads the clock for it, frees it once and reports its record once. `Upload` gives it
 * the request's bytes, then `Download` gives it the response's and calls `finish`.
 */
export class MeteredRequest {
  /** Unset once freed. */
  #exchange: Exchange | undefined;
  #refusal: Refusal | undefined;
  #hasRecord = false;
  readonly #onRecord: OnRecord;
  readonly #onUnmetered: (() => void) | undefined;
  readonly rewritesRequest: boolean;

  constructor(exchange: Exchange, onRecord: OnRecord, onUnmetered?: () => void) {
    this.#exchange = exchange;
    this.#onRecord = onRecord;
    this.#onUnmetered = onUnmetered;
    this.rewritesRequest = exchange.rewritesRequest();
  }

  /** Whether reading on for a moment would make the record exact, at no cost to the engine. */
  get awaitsUsage(): boolean {
    return this.#exchange?.awaitsUsage() ?? false;
  }

  get refusal(): Refusal | undefined {
    return this.#refusal;
  }

  /** @throws {Refusal} */
  requestBytes(chunk: unknown): Bytes {
    const out = inSlices(chunk, (slice) => this.#running().requestBytes(slice));
    this.throwIfRefused();
    return out;
  }

  /** @throws {Refusal} */
  requestEnd(): Bytes {
    const out = this.#running().requestEnd();
    this.throwIfRefused();
    return out as Bytes;
  }

  requestSent(): void {
    this.#exchange?.requestSent(performance.now());
  }

  throwIfRefused(): void {
    const refusal = this.#exchange?.refusal();
    if (refusal === undefined) return;
    const { status, body } = JSON.parse(refusal) as { status: number; body: string };
    this.#refusal = new Refusal(new Response(body, { status, headers: { "content-type": "application/json" } }));
    throw this.#refusal;
  }

  /** Tells whether the body may change length. */
  responseHead(response: Response): boolean {
    return this.#exchange?.responseHead(performance.now(), response.status, response.headers) ?? false;
  }

  /** Reports the record as soon as the answer is complete, so that it is there before the caller sees the end. */
  responseBytes(chunk: unknown): Bytes {
    const exchange = this.#exchange;
    if (!exchange) return new Uint8Array();
    const now = performance.now();
    const out = inSlices(chunk, (slice) => exchange.responseBytes(now, slice));
    this.#report(exchange.finishEarly(now));
    return out;
  }

  responseEnd(): Bytes {
    return (this.#exchange?.responseEnd(performance.now()) ?? new Uint8Array()) as Bytes;
  }

  finish(ending: Ending): void {
    const exchange = this.#exchange;
    this.#exchange = undefined;
    this.#report(exchange?.finish(performance.now(), ending));
    if (exchange && !this.#hasRecord) this.#onUnmetered?.();
  }

  /** An upload that outlives its response is stopped, so that a part of it never passes for the whole. */
  #running(): Exchange {
    if (!this.#exchange) throw new TypeError("the response ended before the request's body did");
    return this.#exchange;
  }

  #report(record: string | undefined): void {
    if (record === undefined) return;
    this.#hasRecord = true;
    notify("onRecord", record, () => this.#onRecord(JSON.parse(record) as UsageRecord));
  }
}

/** Runs a user's callback. A fault in it must neither fail the request nor end the process, and must lose no record. */
export function notify(name: string, subject: string, callback: () => unknown): void {
  new Promise((resolve) => {
    resolve(callback());
  }).catch((error: unknown) => {
    console.error(`toktally: ${name} failed for`, subject, error);
  });
}
