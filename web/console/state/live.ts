import { type Candor, ProblemError, type Session, type SessionClient } from "candor-client";
import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect, useMemo, useReducer } from "preact/hooks";
import { noteOutage } from "./connection.js";
import type { Wait } from "./model.js";
import { waitOf } from "./sessions.js";
import { Transcript } from "./transcript.js";

/** Events that come closer together than this are drawn together. */
const DRAW_EVERY_MS = 33;
/** How often a hidden tab asks whether a call waits for a person. */
const POLL_EVERY_MS = 3000;

const pause = () => new Promise((resolve) => setTimeout(resolve, POLL_EVERY_MS));

/** A session, kept up to date by its stream. */
export class LiveSession {
  readonly transcript = new Transcript();
  isConnected = true;
  /** Why the stream stopped for good. */
  error?: unknown;
  #described?: Session;
  /** Read again after a `SessionUpdated`, which lacks most options, such as `read_only`. */
  #updated?: Session;
  /** The last answer to a hidden tab's question, which is newer than the transcript until that catches up. */
  #polled?: Session;

  constructor(
    readonly candor: Candor,
    readonly api: SessionClient,
  ) {}

  /** Nothing until the replay has caught up, so that the past never flickers by. */
  get session(): Session | undefined {
    const described = this.#described;
    if (!described || this.transcript.lastId < described.last_event_id) return undefined;
    const { model, title, approval_policy } = this.transcript.settings ?? described;
    return { ...(this.#updated ?? described), model, title, approval_policy };
  }

  get waitsFor(): Wait | undefined {
    const polled = this.#polled;
    return polled && polled.last_event_id > this.transcript.lastId ? waitOf(polled) : this.transcript.waitsFor;
  }

  /** In place of `follow`, for a tab that holds no connection. */
  async poll(signal: AbortSignal, onChange: () => void): Promise<void> {
    while (!signal.aborted) {
      this.#polled = await this.api.get({ signal }).catch(() => this.#polled);
      onChange();
      await pause();
    }
  }

  async follow(signal: AbortSignal, onChange: () => void): Promise<void> {
    const onConnection = (isOpen: boolean) => {
      this.isConnected = isOpen;
      if (!isOpen) noteOutage();
      onChange();
    };
    try {
      this.#described ??= await this.api.get({ signal });
      onChange();
      const options = { after: this.transcript.lastId, signal, onConnection, attempts: Number.POSITIVE_INFINITY };
      for await (const event of this.api.events(options)) {
        const known = this.#updated ?? this.#described;
        if (event.type === "SessionUpdated" && (event.id ?? 0) > known.last_event_id) {
          this.#updated = await this.#describe(signal, onConnection);
        }
        this.transcript.apply(event);
        onChange();
      }
    } catch (error) {
      if (signal.aborted) return;
      this.error = error;
      onChange();
    }
  }

  /** Keeps trying through an outage, as the stream does. */
  async #describe(signal: AbortSignal, onConnection: (isOpen: boolean) => void): Promise<Session> {
    for (;;) {
      try {
        const session = await this.api.get({ signal });
        onConnection(true);
        return session;
      } catch (error) {
        if (signal.aborted || (error instanceof ProblemError && error.status < 429)) throw error;
        onConnection(false);
        await pause();
      }
    }
  }
}

export function useLiveSession(candor: Candor, id: string): LiveSession {
  const live = useMemo(() => new LiveSession(candor, candor.session(id)), [candor, id]);
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    let stop: AbortController | undefined;
    let timer: number | undefined;
    const drawSoon = () => {
      timer ??= window.setTimeout(() => {
        timer = undefined;
        redraw(undefined);
      }, DRAW_EVERY_MS);
    };
    // A browser has six connections to a host for all its tabs. If streams held them all, Stop would never be sent.
    const followIfShown = () => {
      stop?.abort();
      stop = new AbortController();
      if (live.transcript.isClosed || live.error) return;
      if (document.hidden) live.poll(stop.signal, drawSoon);
      else live.follow(stop.signal, drawSoon);
    };
    followIfShown();
    document.addEventListener("visibilitychange", followIfShown);
    return () => {
      document.removeEventListener("visibilitychange", followIfShown);
      stop?.abort();
      clearTimeout(timer);
    };
  }, [live]);
  return live;
}

/** The open panel: a `tab` of `views/panels/index.ts`, and what it is to show. */
export type Panel = { tab: string; turnId?: string };

/** What every view inside a session can reach. It never changes, so reading it causes no drawing. */
export interface Scope {
  live: LiveSession;
  showPanel(panel: Panel | undefined): void;
  /** A dialog is drawn with the session, so it keeps up with the journal and outlives the button that opened it. */
  showDialog(draw: (() => ComponentChildren) | undefined): void;
  goToLatest(): void;
}

export const ScopeContext = createContext<Scope | undefined>(undefined);

export function useScope(): Scope {
  const scope = useContext(ScopeContext);
  if (!scope) throw new Error("This view belongs inside a session.");
  return scope;
}
