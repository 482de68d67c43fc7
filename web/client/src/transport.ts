import { Backoff, isTransient } from "./backoff.js";
import { ConnectionError, ProblemError } from "./errors.js";
import type { Schemas } from "./types.js";

export interface ClientOptions extends RetryOptions {
  /** The server, such as `http://127.0.0.1:4180`. A path prefix is kept. */
  url: string | URL;
  /** An API key, or a session token. */
  key?: string;
}

export interface RetryOptions {
  /** How many times in a row a repeatable request, or a stream, may fail. 10 by default. */
  attempts?: number;
  /** The first wait between attempts. It doubles, up to 10 s. 250 by default. */
  baseDelayMs?: number;
  /** A stream that is silent for this long is reopened. The server sends keep-alives. 45,000 by default. */
  idleTimeoutMs?: number;
  /** How long to wait for the server to come back, for a turn that outlives it. 300,000 by default. */
  restartTimeoutMs?: number;
  fetch?: typeof fetch;
}

export function withDefaults(options: RetryOptions): Required<Omit<RetryOptions, "fetch">> {
  const { attempts = 10, baseDelayMs = 250, idleTimeoutMs = 45_000, restartTimeoutMs = 300_000 } = options;
  return { attempts, baseDelayMs, idleTimeoutMs, restartTimeoutMs };
}

export interface RequestOptions {
  /** Stops the client's waiting. It never stops a turn: `cancel` does. */
  signal?: AbortSignal;
}

export interface KeyedOptions extends RequestOptions {
  /** By default a random one, which covers this call's own retries. Give yours to cover your program's restarts. */
  idempotencyKey?: string;
}

export type Query = Record<string, string | number | boolean | undefined>;

export interface RequestDetails extends KeyedOptions {
  query?: Query;
  headers?: Record<string, string>;
  /** A `Blob` is sent as it is, and anything else as JSON. */
  body?: unknown;
}

/** `crypto.randomUUID` is missing from pages served over plain HTTP. */
export function keyed<Options extends KeyedOptions>(options: Options): Options & { idempotencyKey: string } {
  const random = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (word) => word.toString(36)).join("-");
  return { ...options, idempotencyKey: options.idempotencyKey ?? random() };
}

/** Sends requests, and sorts their failures into refusals and doubts. */
export class Transport {
  readonly idleTimeoutMs: number;
  readonly restartTimeoutMs: number;
  readonly #options: ClientOptions & ReturnType<typeof withDefaults>;
  readonly #base: string;

  constructor(options: ClientOptions) {
    this.#options = { ...options, ...withDefaults(options) };
    this.#base = new URL(options.url).href.replace(/\/$/, "");
    this.idleTimeoutMs = this.#options.idleTimeoutMs;
    this.restartTimeoutMs = this.#options.restartTimeoutMs;
  }

  backoff(signal?: AbortSignal, attempts = this.#options.attempts): Backoff {
    return new Backoff(attempts, this.#options.baseDelayMs, signal);
  }

  get key(): string | undefined {
    return this.#options.key;
  }

  url(path: string, query: Query = {}): URL {
    const url = new URL(this.#base + path);
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    return url;
  }

  json<Reply>(method: string, path: string, details: RequestDetails = {}): Promise<Reply> {
    return this.request(method, path, details, async (reply) => (reply.status === 204 ? undefined : reply.json()));
  }

  /** Tries again only where a repeat can do no harm: a `GET`, or a request with an idempotency key. */
  async request<Reply>(
    method: string,
    path: string,
    details: RequestDetails,
    read: (response: Response) => Promise<Reply>,
  ): Promise<Reply> {
    const { signal, idempotencyKey } = details;
    const backoff = this.backoff(signal, method === "GET" || idempotencyKey ? undefined : 1);
    let inDoubt = false;
    try {
      for (;;) {
        try {
          const response = await this.send(method, path, details);
          return await read(response).catch((cause) => {
            throw new ConnectionError("The server's reply could not be read.", cause);
          });
        } catch (error) {
          inDoubt ||= method !== "GET" && error instanceof ConnectionError;
          if (!isTransient(error)) throw error;
          const isHandedOver = error instanceof ProblemError && error.code === "handed_over";
          if (isHandedOver && (method === "GET" || idempotencyKey)) backoff.patienceMs = this.restartTimeoutMs;
          await backoff.after(error);
        }
      }
    } catch (error) {
      signal?.throwIfAborted();
      // A refusal of a later attempt says nothing of an earlier one whose reply was lost.
      if (!inDoubt) throw error;
      const problem = error instanceof ConnectionError ? error.lastKnown.problem : undefined;
      const message = `${problem?.detail ?? "No reply came."} The request may have taken effect.`;
      throw new ConnectionError(message, error, { idempotencyKey, ...(problem && { problem }) });
    }
  }

  /** One attempt. It resolves only for a 2xx. */
  async send(method: string, path: string, details: RequestDetails): Promise<Response> {
    const { key, fetch: send = fetch } = this.#options;
    const url = this.url(path, details.query);
    const headers = new Headers(details.headers);
    const body =
      details.body === undefined || details.body instanceof Blob ? details.body : JSON.stringify(details.body);
    if (typeof body === "string") headers.set("Content-Type", "application/json");
    if (key) headers.set("Authorization", `Bearer ${key}`);
    if (details.idempotencyKey) headers.set("Idempotency-Key", details.idempotencyKey);

    const response = await send(url, { method, headers, body, signal: details.signal }).catch((cause) => {
      throw new ConnectionError(`The server at ${url.origin} cannot be reached.`, cause);
    });
    if (response.ok) return response;
    throw await failureOf(response);
  }
}

export async function failureOf(response: Response): Promise<Error> {
  const { status, headers } = response;
  const body: Partial<Schemas["Problem"]> | undefined = await response.json().catch(() => undefined);
  const isProblem = typeof body?.code === "string" && typeof body.detail === "string";
  const problem = { status, code: body?.code ?? "http_error", detail: body?.detail ?? `The reply was ${status}.` };
  // A proxy that gave up, or a server that hit a bug, may have done some of the work first. An erasure says what it did.
  if (status >= 500 && !(isProblem && (status === 503 || problem.code === "erasure_incomplete"))) {
    const message = body?.detail ?? `The server, or a proxy before it, answered ${status}.`;
    return new ConnectionError(message, undefined, isProblem ? { problem } : {});
  }
  return new ProblemError(problem, Number(headers.get("Retry-After")) || undefined);
}
