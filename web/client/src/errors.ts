import type { EventOf, Schemas } from "./types.js";

/** The server refused the request. A 4xx has changed nothing. After a 5xx, such as `erasure_incomplete`, part may be done. */
export class ProblemError extends Error {
  override readonly name = "ProblemError";
  readonly status: number;
  /** For programs, such as `turn_in_progress`. The `message` is for people. */
  readonly code: string;
  readonly retryAfterSeconds: number | undefined;

  constructor(problem: Schemas["Problem"], retryAfterSeconds?: number) {
    super(problem.detail);
    this.status = problem.status;
    this.code = problem.code;
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

/** What a caller needs in order to find out what became of a request. */
export interface LastKnown {
  /** Send the same request with this key: it gets the first one's result, and never runs twice. */
  idempotencyKey?: string;
  turnId?: string;
  /** The server's last word, if that was a 500, which does not say how much was done. */
  problem?: Schemas["Problem"];
  /** The provisional `Error`, if the server's last word was that it could not write its journal. */
  provisional?: EventOf<"Error">;
}

/** The client lost sight of a request or a turn. It may have taken effect, and may still be running. */
export class ConnectionError extends Error {
  override readonly name = "ConnectionError";
  readonly lastKnown: LastKnown;

  constructor(message: string, cause?: unknown, lastKnown: LastKnown = {}) {
    super(message, { cause });
    this.lastKnown = lastKnown;
  }
}
