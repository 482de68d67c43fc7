import { AdminClient } from "./admin.js";
import { SessionClient } from "./session.js";
import { eventsOfSessions, type StreamOptions } from "./stream.js";
import { type ClientOptions, type KeyedOptions, keyed, type RequestDetails, Transport } from "./transport.js";
import type { Schemas, Session, SessionEvent, SessionOptions, SessionQuery, UsageQuery } from "./types.js";

/** A Candor server. */
export class Candor {
  readonly admin: AdminClient;
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
    this.admin = new AdminClient(this.#transport);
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

  /** Follows up to 64 sessions on one connection, until all are deleted. `after` has each one's id and its last event that you have. */
  events(after: Record<string, number>, options: StreamOptions = {}): AsyncGenerator<SessionEvent, void> {
    return eventsOfSessions(this.#transport, after, options);
  }

  /** The known models that you are allowed, and have a key for. */
  models(): Promise<Schemas["ModelList"]> {
    return this.request("GET", "/models");
  }

  failure(traceId: string): Promise<Schemas["FailureRecord"]> {
    return this.request("GET", `/failures/${encodeURIComponent(traceId)}`);
  }

  usage(query: UsageQuery = {}) {
    return this.request<Schemas["UsageReport"]>("GET", "/usage", { query });
  }

  /** The providers that you have stored a key of your own for. The keys cannot be read back. */
  providerKeys(): Promise<Schemas["ProviderKeyList"]> {
    return this.request("GET", "/provider-keys");
  }

  setProviderKey(provider: string, key: Schemas["ProviderKey"]): Promise<void> {
    return this.request("PUT", `/provider-keys/${encodeURIComponent(provider)}`, { body: key });
  }

  deleteProviderKey(provider: string): Promise<void> {
    return this.request("DELETE", `/provider-keys/${encodeURIComponent(provider)}`);
  }

  /** Any other JSON route, with the same key, errors and retries. A reply with no body is `undefined`. */
  request<Reply>(method: string, path: string, details: RequestDetails = {}): Promise<Reply> {
    return this.#transport.json(method, path, details);
  }
}
