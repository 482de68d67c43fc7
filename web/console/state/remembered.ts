import { useReducer } from "preact/hooks";
import { recall, remember } from "./storage.js";

/** State that outlives its view and a reload. A name that starts with a session's id is forgotten with the session. */
export function useRemembered<Value>(name: string, initial: Value): [Value, (update: (last: Value) => Value) => void] {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  const current = () => recall<Value>(name) ?? initial;
  const change = (update: (last: Value) => Value) => {
    remember(name, update(current()));
    redraw(undefined);
  };
  return [current(), change];
}
