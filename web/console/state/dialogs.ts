// The request of a dialog, which may be closed before the reply comes.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Action, useAction } from "./actions.js";

export interface LateFailure {
  /** What was asked for, such as "Saving the settings". */
  what: string;
  error: unknown;
}

let report: ((failure: LateFailure) => void) | undefined;

/**
 * An action that calls `close` once it has succeeded. If its dialog is gone by then it does not, since another may be
 * open, and a failure goes to `useLateFailures`.
 */
export function useDialogAction(what: string, close: () => void, situation?: string | boolean): Action {
  const action = useAction(situation);
  const isOpen = useRef(true);
  useLayoutEffect(
    () => () => {
      isOpen.current = false;
    },
    [],
  );
  const run: Action["run"] = (work) => {
    // Whoever is signed in now. After a sign-out, the next person is not told.
    const tell = report;
    return action.run(async () => {
      try {
        await work();
        if (isOpen.current) close();
      } catch (error) {
        if (!isOpen.current) tell?.({ what, error });
        throw error;
      }
    });
  };
  return { ...action, run };
}

/** The oldest failure that came after its dialog was closed, and a way to dismiss it. For one view at a time. */
export function useLateFailures(): [LateFailure | undefined, () => void] {
  const [failures, setFailures] = useState<LateFailure[]>([]);
  useLayoutEffect(() => {
    report = (failure) => setFailures((last) => [...last, failure]);
  }, []);
  return [failures[0], () => setFailures((last) => last.slice(1))];
}
