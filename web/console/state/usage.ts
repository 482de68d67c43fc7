import type { Candor, Usage } from "candor-client";

const ROWS_PER_PAGE = 1000;
const MAX_PAGES = 5;

export interface Spent {
  reported: Usage;
  /** The server's guess for requests whose usage the provider did not report. */
  unreported: number;
  /** The ledger has more rows than were read, so `unreported` is a lower bound. */
  hasMore: boolean;
}

/** Reads the ledger of one session, or of all. The server totals only what was reported, so this adds up the rest. */
export async function loadSpent(candor: Candor, session_id?: string): Promise<Spent> {
  let [unreported, cursor] = [0, undefined as string | undefined];
  for (let pages = 1; ; pages++) {
    const { attempts, total, next_cursor } = await candor.usage({ session_id, cursor, limit: ROWS_PER_PAGE });
    for (const attempt of attempts) unreported += attempt.unreported_tokens;
    if (!next_cursor || pages === MAX_PAGES) return { reported: total, unreported, hasMore: Boolean(next_cursor) };
    cursor = next_cursor;
  }
}
