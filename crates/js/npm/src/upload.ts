import { type Bytes, join, readerOf, release } from "./bytes.js";
import type { Call } from "./call.js";
import type { MeteredRequest } from "./metered.js";

/**
 * A Request hides whether its body is a stream. Up to this size it is sent whole, which keeps its Content-Length, lets
 * it follow redirects, and works in browsers, which stream uploads only over HTTP/2.
 */
const WHOLE_REQUEST_BYTES = 16 * 1024 * 1024;

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

type Body = Pick<RequestInit, "body"> & { duplex?: "half" };

/** A request's body on its way through the core. */
export class Upload {
  readonly #call: Call;
  readonly #source: string | object | null;
  /** How much is collected before the request starts. */
  readonly #wholeBytes: number;

  /** Also sets the Content-Type that fetch would derive from the body: the core needs a form's boundary. */
  constructor(call: Call, headers: Headers) {
    const body = call.body;
    this.#call = call;
    this.#source = body;
    this.#wholeBytes = Infinity;
    if (body === null || typeof body === "string") return;
    if (typeof body === "object" && ("getReader" in body || Symbol.asyncIterator in body)) {
      this.#wholeBytes = body === call.request?.body ? WHOLE_REQUEST_BYTES : 0;
      return;
    }
    const encoded = new Response(body);
    const type = encoded.headers.get("content-type");
    if (type !== null && !headers.has("content-type")) headers.set("content-type", type);
    this.#source = encoded.body;
  }

  /** The body to send. A stream stays a stream, and a string a string. */
  async through(metered: MeteredRequest): Promise<Body> {
    const source = this.#source;
    if (source === null || typeof source === "string") {
      const bytes = join([metered.requestBytes(source ?? ""), metered.requestEnd()]);
      metered.requestSent();
      return { body: source === null ? null : decoder.decode(bytes) };
    }
    const reader = readerOf(source);
    const pieces: Bytes[] = [];
    const { signal } = this.#call;
    const abort = (): void => {
      release(reader, signal?.reason);
    };
    signal?.addEventListener("abort", abort);
    try {
      for (let size = 0; size < this.#wholeBytes;) {
        const { piece, last } = await nextPiece(reader, metered);
        signal?.throwIfAborted();
        pieces.push(piece);
        size += piece.length;
        // Node's fetch cannot send a byte array again after a redirect.
        if (last) return { body: new Blob(pieces) };
      }
    } finally {
      signal?.removeEventListener("abort", abort);
    }
    return { body: remainder(pieces, reader, metered), duplex: "half" };
  }
}

/** Reads until the core lets bytes go or the body ends. */
async function nextPiece(
  reader: ReadableStreamDefaultReader<unknown>,
  metered: MeteredRequest,
): Promise<{ piece: Bytes; last: boolean }> {
  try {
    for (;;) {
      const { done, value } = await reader.read();
      const piece = done ? metered.requestEnd() : metered.requestBytes(value);
      if (done) metered.requestSent();
      if (done || piece.length > 0) return { piece, last: done };
    }
  } catch (error) {
    release(reader, error);
    throw error;
  }
}

function remainder(
  pieces: Bytes[],
  reader: ReadableStreamDefaultReader<unknown>,
  metered: MeteredRequest,
): ReadableStream<Bytes> {
  const source: UnderlyingDefaultSource<Bytes> = {
    start(controller) {
      for (const piece of pieces.splice(0)) controller.enqueue(piece);
    },
    async pull(controller) {
      const { piece, last } = await nextPiece(reader, metered);
      if (piece.length > 0) controller.enqueue(piece);
      if (last) controller.close();
    },
    cancel(reason) {
      release(reader, reason);
    },
  };
  return new ReadableStream(source, { highWaterMark: 0 });
}
