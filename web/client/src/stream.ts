// Streams that outlast their connections. Each stored event is yielded once, in order.

import { HEALTHY_MS, isTransient, mayReopen } from "./backoff.js";
import { isEnding, isProvisional } from "./effects.js";
import { ConnectionError, type LastKnown } from "./errors.js";
import { EventParser, readStream } from "./sse.js";
import { type KeyedOptions, keyed, type RequestOptions, type Transport } from "./transport.js";
import type { Ending, SessionEvent } from "./types.js";

export interface StreamOptions extends RequestOptions {
  /** In place of the client's. `Infinity` never gives up. */
  attempts?: number;
  /** Called as the stream is opened, and as it is lost. */
  onConnection?: (isOpen: boolean) => void;
}

export interface EventsOptions extends StreamOptions {
  /** The last event that you already have. By default 0, which replays the whole session. */
  after?: number;
}

export type TurnOptions = StreamOptions & KeyedOptions;

/** Opens a connection again whenever one ends, until the session closes or the consumer stops. */
async function* reconnecting(
  transport: Transport,
  options: EventsOptions,
  open: (cursor: number) => Promise<Response>,
): AsyncGenerator<SessionEvent, void> {
  const backoff = transport.backoff(options.signal, options.attempts);
  let cursor = options.after ?? 0;
  let hasOpened = false;
  for (;;) {
    let fault: unknown = new ConnectionError("The event stream closed early.");
    let openedAt = Number.POSITIVE_INFINITY;
    try {
      const response = await open(cursor);
      [hasOpened, openedAt] = [true, Date.now()];
      const continues = response.headers.get("Candor-On-Restart") === "continue";
      backoff.patienceMs = continues ? transport.restartTimeoutMs : 0;
      options.onConnection?.(true);
      for await (const event of readStream(response, transport.idleTimeoutMs, new EventParser())) {
        if (event.id !== undefined) {
          if (event.id <= cursor) continue;
          cursor = event.id;
          backoff.reset();
        }
        yield event;
        if (event.type === "SessionClosed") return;
      }
    } catch (error) {
      if (!(hasOpened ? mayReopen(error) : isTransient(error))) throw error;
      fault = error;
    }
    options.signal?.throwIfAborted();
    options.onConnection?.(false);
    if (Date.now() - openedAt > HEALTHY_MS) backoff.reset();
    await backoff.after(fault);
  }
}

function openEvents(transport: Transport, session: string, cursor: number, signal?: AbortSignal): Promise<Response> {
  return transport.send("GET", `${session}/events`, { headers: { "Last-Event-ID": String(cursor) }, signal });
}

export function sessionEvents(transport: Transport, session: string, options: EventsOptions) {
  return reconnecting(transport, options, (cursor) => openEvents(transport, session, cursor, options.signal));
}

/** Several sessions' events on one connection. Each has the `id` that it has in its own session. */
export async function* eventsOfSessions(
  transport: Transport,
  after: Record<string, number>,
  options: StreamOptions,
): AsyncGenerator<SessionEvent, void> {
  // This stream's own ids are lists, so the cursors are kept here, and the server is told them at each connection.
  const cursors = new Map(Object.entries(after));
  const open = () => {
    const query = { sessions: [...cursors.keys()].join(), after: [...cursors.values()].join() };
    return transport.send("GET", "/events", { query, signal: options.signal });
  };
  // `reconnecting` stops at a session's end, and the others then go on without it.
  while (cursors.size > 0) {
    for await (const each of reconnecting(transport, options, open)) {
      const { event_id: id, ...event } = each as SessionEvent & { event_id?: number };
      if (event.type === "SessionClosed") cursors.delete(event.session_id);
      else if (id) cursors.set(event.session_id, id);
      yield { ...event, id: id ?? undefined };
    }
  }
}

/**
 * Starts a turn and follows it to its stored ending. Until an event names the turn, a retry repeats the request
 * under the same idempotency key. After that it only reads.
 */
export async function* turnEvents(
  transport: Transport,
  session: string,
  request: { route: "prompt" | "resume"; body: object },
  options: TurnOptions,
): AsyncGenerator<SessionEvent, Ending> {
  const { signal, idempotencyKey } = keyed(options);
  const known: LastKnown = { idempotencyKey };
  let mayHaveBegun = false;
  const open = async (cursor: number) => {
    if (known.turnId) return openEvents(transport, session, cursor, signal);
    const wasInDoubt = mayHaveBegun;
    mayHaveBegun = true;
    try {
      return await transport.send("POST", `${session}/${request.route}`, {
        body: request.body,
        idempotencyKey,
        signal,
      });
    } catch (error) {
      mayHaveBegun = wasInDoubt || error instanceof ConnectionError;
      throw error;
    }
  };

  let cause: unknown;
  try {
    for await (const event of reconnecting(transport, options, open)) {
      if (isProvisional(event)) {
        const isNews = !known.provisional;
        known.provisional = event;
        if (isNews) yield event;
        continue;
      }
      known.turnId ??= event.turn_id ?? undefined;
      if (event.turn_id !== known.turnId) continue;
      yield event;
      if (isEnding(event)) return event;
    }
  } catch (error) {
    signal?.throwIfAborted();
    if (!mayHaveBegun) throw error;
    cause = error;
  }
  throw new ConnectionError("The turn's ending was not seen. It may have taken effect, and may still.", cause, known);
}

/** Reads a turn's stream to the end, and returns its stored ending. A failed turn is an ending, and does not throw. */
export async function endingOf(turn: AsyncGenerator<SessionEvent, Ending>): Promise<Ending> {
  for (;;) {
    const step = await turn.next();
    if (step.done) return step.value;
  }
}
