// What the console learns from all of its requests: the server's clock, and when the server is back after an outage.

import { Candor } from "candor-client";
import { useEffect, useState } from "preact/hooks";

/** A `Date` header has whole seconds, so a smaller difference than this is noise. */
const CLOCK_NOISE_MS = 2000;
const GATEWAY_ERRORS = [502, 503, 504];

let clockOffsetMs = Date.now() - performance.now();
let isDown = false;
let recoveries = 0;
const listeners = new Set<(recoveries: number) => void>();

/** The API is wherever the page is, so the console works under a proxy's path prefix too. */
export const connect = (key: string) =>
  new Candor({ url: new URL(".", location.href), key, attempts: 4, fetch: observedFetch });

/** The time by the server's clock, which is the one in the journal. The browser's may be wrong. */
export const serverNow = () => performance.now() + clockOffsetMs;

/** Counts the times that the server has come back. */
export function useRecoveries(): number {
  const [, redraw] = useState(recoveries);
  useEffect(() => {
    listeners.add(redraw);
    return () => listeners.delete(redraw);
  }, []);
  return recoveries;
}

const observedFetch: typeof fetch = async (url, init) => {
  // Only reads tell of an outage. One lost reply to a change is no outage, and its warning must stay.
  const isRead = init?.method === "GET";
  try {
    const response = await fetch(url, init);
    if (isRead) setDown(GATEWAY_ERRORS.includes(response.status));
    setClock(response.headers);
    return response;
  } catch (error) {
    if (isRead && !init.signal?.aborted) setDown(true);
    throw error;
  }
};

/** For a stream that breaks, which `fetch` does not tell of. */
export const noteOutage = () => setDown(true);

function setDown(isDownNow: boolean): void {
  if (isDown && !isDownNow) {
    recoveries++;
    for (const listener of listeners) listener(recoveries);
  }
  isDown = isDownNow;
}

function setClock(headers: Headers): void {
  // An image may come from the browser's cache, with the date of its first load.
  if (headers.get("Content-Type")?.startsWith("image/")) return;
  const offset = Date.parse(headers.get("Date") ?? "") + 500 - performance.now();
  if (Math.abs(offset - clockOffsetMs) > CLOCK_NOISE_MS) clockOffsetMs = offset;
}
