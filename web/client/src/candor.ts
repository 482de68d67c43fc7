import { SessionClient } from "./session.js";
import { type ClientOptions, type KeyedOptions, keyed, type RequestDetails, Transport } from "./transport.js";
import type { Paging, Schemas, Session, SessionOptions, SessionQuery } from "./types.js";

/** A Candor server. */
export class Candor {
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
  }

  createSession(session: SessionOptions = {}, options: KeyedOptions = {}): Promise<Session> {
    return this.request("POST", "/sessions", { ...keyed(options), body: session });
  }

  /** Newest first, unless `order` says otherwise. */
  async sessions({ metadata = {}, ...query }: SessionQuery = {}): Promise<Schemas["SessionList"]> {
    const filters = Object.entries(metadata).map(([key, value]) => {
      // Leaving the filter out would give every user's sessions.
      if (value === undefined || value === null) throw new TypeError(`metadata.${key} has no value.`);
      return [`metadata.${key}`, value];
    });
    return this.request("GET", "/sessions", { query: { ...query, ...Object.fromEntries(filters) } });
  }

  /** The routes of one session. This sends no request. */
  session(id: string): SessionClient {
    return new SessionClient(this.#transport, id);
  }

  /** The known models that you are allowed, and have a key for. */
  models(): Promise<Schemas["ModelList"]> {
    return this.request("GET", "/models");
  }

  failure(traceId: string): Promise<Schemas["FailureRecord"]> {
    return this.request("GET", `/failures/${encodeURIComponent(traceId)}`);
  }

  usage(query: Paging & Partial<Record<"from" | "to" | "session_id" | "model", string>> = {}) {
    return this.request<Schemas["UsageReport"]>("GET", "/usage", { query });
  }

  /** Any other JSON route, with the same key, errors and retries. A reply with no body is `undefined`. */
  request<Reply>(method: string, path: string, details: RequestDetails = {}): Promise<Reply> {
    return this.#transport.json(method, path, details);
  }
}
