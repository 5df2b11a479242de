export type Fetch = (input: RequestInfo | URL, init?: RequestInit) => Promise<Response>;

/** The two arguments of a call of fetch, read as one request without consuming its body. */
export class Call {
  readonly method: string;
  readonly url: URL;
  /** The Request among the arguments. Holding it matters: in Node, a collected Request's signal never fires. */
  readonly request: Request | undefined;

  private constructor(
    readonly input: RequestInfo | URL,
    readonly init: RequestInit | undefined,
  ) {
    const target = isRequest(input) ? input.url : input;
    // `fetch(url, request)` is how a gateway forwards a request to another address.
    this.request = isRequest(init) ? init : isRequest(input) ? input : undefined;
    this.method = (init?.method ?? this.request?.method ?? "GET").toUpperCase();
    this.url = new URL(target, baseUrl());
  }

  /** Gives nothing for arguments that fetch itself will reject. */
  static read(input: RequestInfo | URL, init: RequestInit | undefined): Call | undefined {
    try {
      const call = new Call(input, init);
      return call.body === call.request?.body && call.request.bodyUsed ? undefined : call;
    } catch {
      return undefined;
    }
  }

  get path(): string {
    return this.url.pathname;
  }

  get body(): BodyInit | null {
    return this.init?.body ?? this.request?.body ?? null;
  }

  get signal(): AbortSignal | null {
    return this.init?.signal === undefined ? (this.request?.signal ?? null) : this.init.signal;
  }

  /** The caller's other options, those of one runtime included, such as Node's `dispatcher`. */
  get options(): RequestInit {
    return isRequest(this.init)
      ? { redirect: this.init.redirect, credentials: this.init.credentials }
      : { ...this.init };
  }

  copyHeaders(): Headers {
    return new Headers(this.init?.headers ?? this.request?.headers);
  }
}

/** Not `instanceof`: frameworks and fetch libraries bring Request classes of their own. */
function isRequest(value: unknown): value is Request {
  return typeof value === "object" && value !== null && "url" in value && "bodyUsed" in value;
}

function baseUrl(): string | undefined {
  const scope = globalThis as { document?: Document; location?: Location };
  return scope.document?.baseURI ?? scope.location?.href;
}
