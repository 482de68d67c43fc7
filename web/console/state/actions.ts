// Every change that a person asks for goes through `useAction`, and takes effect once however often it is sent.
// A request is made safe to repeat in one of three ways:
//
// - It names what it acts on, as an answer names its approval and a Stop its turn.
// - It follows from one place in the journal, as a resume does. `keyFor` gives every tab the same `Idempotency-Key`.
// - It makes something new, as a prompt does. `useCreation` gives it a random key, and keeps that across a reload.
//
// `ui/gestures.ts` sees to it that the second half of a double click asks for nothing else.

import { ConnectionError, type KeyedOptions, ProblemError } from "candor-client";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { serverNow, useRecoveries } from "./connection.js";
import { recall, remember } from "./storage.js";

/** A request that a reload cut off is sent again by itself only while it is this fresh. */
const RESEND_WITHIN_MS = 60_000;

const SECRETS_NOT_KEPT =
  "The reload cut off a request with secrets, which this tab does not keep. It may still take effect. Entered again with the same values, it will not be done twice.";

export interface Action {
  isBusy: boolean;
  /** Why the last attempt failed, for as long as that can still be so. */
  error?: unknown;
  /** Does nothing while an earlier call is still at work. */
  run(work: () => Promise<unknown>): Promise<void>;
  clearError(): void;
}

/** An error goes when `situation` changes, or when the server is back after an outage. */
export function useAction(situation?: string | number | boolean): Action {
  const [state, setState] = useState<{ isBusy: boolean; error?: unknown }>({ isBusy: false });
  const isBusy = useRef(false);
  const clearError = () => setState((last) => (last.error ? { isBusy: last.isBusy } : last));
  useLayoutEffect(clearError, [situation, useRecoveries()]);
  const run = async (work: () => Promise<unknown>) => {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ isBusy: true });
    const error = await work().then(
      () => undefined,
      (error) => error,
    );
    isBusy.current = false;
    setState({ isBusy: false, error });
  };
  return { ...state, run, clearError };
}

/** The key of a request that follows from this turn, revert or event. The server counts it for one session and route. */
export const keyFor = (...place: (string | number)[]): KeyedOptions => ({
  idempotencyKey: ["console", ...place].join("-"),
});

/** A request that has had no answer yet. */
interface Unanswered<Input> {
  input: Input;
  key: string;
  /** Absent once its sender has been told that no reply came. */
  sentAt?: number;
  /** The `input` has had its secrets taken out, so it cannot be sent again as it is. */
  lacksSecrets?: boolean;
}

export interface Creation<Input> extends Omit<Action, "run"> {
  /** What is on its way. */
  sending?: Input;
  /** Since when, by the server's clock. */
  sentAt?: number;
  /** The same input as one that got no reply goes with the same key. */
  start(input: Input): void;
  /** The person has moved on from a request that got no reply, so the same input is a new request from now on. */
  abandon(): void;
}

interface CreationOptions<Input, Made> {
  /** Where the tab keeps the request. */
  name: string;
  send(input: Input, options: KeyedOptions): Promise<Made>;
  /** What makes two inputs the same request, if that is not all of them. */
  identity?(input: Input): unknown;
  /** A copy that the tab may store, for an input that has secrets. */
  withoutSecrets?(input: Input): Input | undefined;
  onMade?(made: Made): void;
  /** Hands back an input that was refused, or got no reply. */
  onFailed?(input: Input): void;
  situation?: string | number | boolean;
}

/** An action that makes something new. If a reload cuts it off, it is finished afterwards. `Input` must be JSON. */
export function useCreation<Input, Made>(options: CreationOptions<Input, Made>): Creation<Input> {
  const { run, ...action } = useAction(options.situation);
  const unanswered = () => recall<Unanswered<Input>>(options.name);
  /** Empty once the view is gone. A request that fails after that is taken up when the view comes back. */
  const view = useRef<typeof options>();
  view.current = options;

  const attempt = (request: Unanswered<Input>, send: () => Promise<Made>) =>
    run(async () => {
      remember(options.name, request);
      const settle = (next?: Unanswered<Input>) => unanswered()?.key === request.key && remember(options.name, next);
      try {
        const made = await send();
        settle();
        view.current?.onMade?.(made);
      } catch (error) {
        // A 503 may have taken effect too: the server can lose the answer of its database, or of another node.
        const isInDoubt = error instanceof ConnectionError || (error instanceof ProblemError && error.status === 503);
        if (view.current) settle(isInDoubt ? { ...request, sentAt: undefined } : undefined);
        view.current?.onFailed?.(request.input);
        throw error;
      }
    });

  useEffect(() => {
    const request = unanswered();
    if (request?.sentAt) {
      const { input, key: idempotencyKey, sentAt, lacksSecrets } = request;
      attempt(request, async () => {
        if (lacksSecrets) throw new ConnectionError(SECRETS_NOT_KEPT);
        if (serverNow() - sentAt > RESEND_WITHIN_MS)
          throw new ConnectionError("No reply came.", undefined, { idempotencyKey });
        return options.send(input, { idempotencyKey });
      });
    }
    return () => {
      view.current = undefined;
    };
  }, []);

  const start = (input: Input) => {
    const last = unanswered();
    const identify = (each: Input) => JSON.stringify(options.identity?.(each) ?? each);
    const storable = options.withoutSecrets?.(input);
    const fresh = { input: storable ?? input, key: randomKey(), lacksSecrets: storable !== undefined };
    const request = last && identify(last.input) === identify(fresh.input) ? last : fresh;
    const send = () => options.send(storable ? input : request.input, { idempotencyKey: request.key });
    attempt({ ...request, sentAt: serverNow() }, send);
  };
  const abandon = () => {
    if (!unanswered()?.sentAt) remember(options.name, undefined);
  };
  const request = unanswered();
  return { ...action, sending: request?.sentAt ? request.input : undefined, sentAt: request?.sentAt, start, abandon };
}

/** `crypto.randomUUID` is missing from pages served over plain HTTP. */
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
