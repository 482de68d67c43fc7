import { useEffect, useRef, useState } from "preact/hooks";

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

export interface Action {
  isBusy: boolean;
  error?: string;
  /** Does nothing while an earlier call is still at work, so that a double click sends one request. */
  run(work: () => Promise<unknown>): Promise<void>;
}

/** Something that a person asks for, and that may be refused. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ isBusy: false });
  const isBusy = useRef(false);
  const run = async (work: () => Promise<unknown>) => {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ isBusy: true });
    const error = await work().then(() => undefined, messageOf);
    isBusy.current = false;
    setState({ isBusy: false, error });
  };
  return { ...state, run };
}

/** Loads again when `key` changes, and then every `everyMs`. The last value stays meanwhile. */
export function useLoad<Value>(load: () => Promise<Value>, key: unknown, everyMs?: number) {
  const [state, setState] = useState<{ value?: Value; error?: unknown }>({});
  useEffect(() => {
    let isCurrent = true;
    let timer: number | undefined;
    const refresh = async (isFirst: boolean) => {
      if (isFirst || !document.hidden) {
        const outcome = await load().then(
          (value) => ({ value, error: undefined }),
          (error) => ({ error }),
        );
        if (isCurrent) setState((last) => ({ ...last, ...outcome }));
      }
      if (isCurrent && everyMs) timer = window.setTimeout(refresh, everyMs, false);
    };
    refresh(true);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [key, everyMs]);
  return state;
}

/** The time, once a second. */
export function useNow(): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return now;
}

/** Single-key shortcuts. They rest while a field or a dialog has the focus. */
export function useShortcuts(shortcuts: Record<string, () => void>): void {
  useEffect(() => {
    const press = (event: KeyboardEvent) => {
      const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
      const shortcut = Object.hasOwn(shortcuts, event.key) ? shortcuts[event.key] : undefined;
      if (!shortcut || isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      shortcut();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, [shortcuts]);
}
