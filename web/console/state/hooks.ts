import { useEffect, useState } from "preact/hooks";
import { serverNow, useRecoveries } from "./connection.js";
import type { Wait } from "./model.js";
import { WAITS } from "./words.js";

const HIDDEN_EVERY_MS = 10_000;

/** Loads again when `key` changes, every `everyMs`, and after an outage. The last value stays meanwhile. */
export function useLoad<Value>(load: () => Promise<Value>, key: unknown, everyMs?: number) {
  const [state, setState] = useState<{ value?: Value; error?: unknown }>({});
  useEffect(() => {
    let isCurrent = true;
    let timer: number | undefined;
    const refresh = async () => {
      const outcome = await load().then(
        (value) => ({ value, error: undefined }),
        (error) => ({ error }),
      );
      if (!isCurrent) return;
      setState((last) => ({ ...last, ...outcome }));
      if (everyMs) timer = window.setTimeout(refresh, document.hidden ? Math.max(everyMs, HIDDEN_EVERY_MS) : everyMs);
    };
    refresh();
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [key, everyMs, useRecoveries()]);
  return state;
}

/** The server's time, once a second. */
export function useNow(): number {
  const [, setNow] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setNow(serverNow()), 1000);
    return () => clearInterval(timer);
  }, []);
  return serverNow();
}

/** False for the first `ms` of a view's life. */
export function useElapsed(ms: number): boolean {
  const [hasElapsed, setElapsed] = useState(false);
  useEffect(() => {
    const timer = setTimeout(setElapsed, ms, true);
    return () => clearTimeout(timer);
  }, []);
  return hasElapsed;
}

/** The tab's title, which is all that a hidden tab can show. */
export function useTitle(name: string | undefined, waits: { here?: Wait; elsewhere: boolean }): void {
  const call = waits.here ? WAITS[waits.here].title : waits.elsewhere && "Another session needs you";
  useEffect(() => {
    document.title = [call, name, "Candor"].filter(Boolean).join(" · ");
    return () => {
      document.title = "Candor";
    };
  }, [name, call]);
}

/** Single-key shortcuts. They rest while a field has the focus, or a dialog is open. */
export function useShortcuts(shortcuts: Record<string, () => void>): void {
  useEffect(() => {
    const press = (event: KeyboardEvent) => {
      const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select");
      if (isTyping || document.querySelector("dialog[open]")) return;
      const shortcut = Object.hasOwn(shortcuts, event.key) ? shortcuts[event.key] : undefined;
      if (!shortcut || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      shortcut();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, [shortcuts]);
}
