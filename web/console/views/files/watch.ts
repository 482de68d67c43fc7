// Keeps what was read from the workspace up to date.

import type { FileChanges, FilesClient } from "candor-client";
import { useEffect, useMemo, useState } from "preact/hooks";

/** The server's watch leaves out ignored files, so all that is shown is also read again this often. */
const REREAD_EVERY_MS = 5000;
/** The least time between two reads of one thing. */
const PAUSE_MS = 250;

type Listener = (changes: FileChanges) => void;

export class Watch {
  /** False once the stream is lost, until it is back. */
  isLive = true;
  /** Why the server refused the stream. */
  error?: unknown;
  readonly listeners = new Set<Listener>();

  announce(changes: FileChanges = { paths: [], overflow: true }): void {
    for (const listener of this.listeners) listener(changes);
  }

  async follow(files: FilesClient, signal: AbortSignal, onStatus: () => void): Promise<void> {
    const onConnection = (isOpen: boolean) => {
      [this.isLive, this.error] = [isOpen, undefined];
      onStatus();
    };
    const timer = setInterval(() => this.announce(), REREAD_EVERY_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
    try {
      for await (const changes of files.watch({ signal, onConnection, attempts: Number.POSITIVE_INFINITY })) {
        this.announce(changes);
      }
    } catch (error) {
      if (signal.aborted) return;
      [this.isLive, this.error] = [false, error];
      onStatus();
    }
  }
}

/** Watches while the tab is shown. A hidden one gives up the connection, of which a browser has only six. */
export function useWatch(files: FilesClient): Watch {
  const watch = useMemo(() => new Watch(), [files]);
  const [, setStatus] = useState({});
  useEffect(() => {
    let stop: AbortController | undefined;
    const followIfShown = () => {
      stop?.abort();
      stop = new AbortController();
      if (!document.hidden) watch.follow(files, stop.signal, () => setStatus({}));
    };
    followIfShown();
    document.addEventListener("visibilitychange", followIfShown);
    return () => {
      document.removeEventListener("visibilitychange", followIfShown);
      stop?.abort();
    };
  }, [watch]);
  return watch;
}

export interface Reading<Value> {
  value?: Value;
  /** Why the latest read failed. `value` is then that of an earlier one. */
  error?: unknown;
  /** Reads again. However often it is called, one read runs at a time, and the last begins after the last call. */
  refresh(): void;
}

export function useReading<Value>(read: (last?: Value) => Promise<Value>, key: unknown): Reading<Value> {
  const [, redraw] = useState({});
  const reading = useMemo(() => {
    const state = { isRunning: false, isStale: false, isClosed: false };
    const reading: Reading<Value> & { close(): void } = {
      close: () => Object.assign(state, { isClosed: true }),
      async refresh() {
        state.isStale = true;
        if (state.isRunning) return;
        state.isRunning = true;
        while (state.isStale && !state.isClosed) {
          state.isStale = false;
          try {
            [reading.value, reading.error] = [await read(reading.value), undefined];
          } catch (error) {
            reading.error = error;
          }
          redraw({});
          await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
        }
        state.isRunning = false;
      },
    };
    return reading;
  }, [key]);
  useEffect(() => reading.close, [reading]);
  return reading;
}

/** Reads a file or a folder, and again whenever it may have changed. */
export function useWatched<Value>(watch: Watch, path: string, read: (last?: Value) => Promise<Value>): Reading<Value> {
  const reading = useReading(read, path);
  useEffect(() => {
    const listener: Listener = ({ paths, overflow }) => {
      if (overflow || paths.some((changed) => isWithin(changed, path) || isWithin(path, changed))) reading.refresh();
    };
    watch.listeners.add(listener);
    reading.refresh();
    return () => watch.listeners.delete(listener);
  }, [watch, reading]);
  return reading;
}

export const ROOT = ".";

export const isWithin = (path: string, folder: string) =>
  folder === ROOT || path === folder || path.startsWith(`${folder}/`);
