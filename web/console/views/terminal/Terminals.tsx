// The panel of the session's terminals. They run on the server, so closing the panel or the page ends none.

import type { Task } from "candor-client";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useAction, useCreation } from "../../state/actions.js";
import { taskOf, taskStatus } from "../../state/calls.js";
import { useScope } from "../../state/live.js";
import { useRemembered } from "../../state/remembered.js";
import type { Status } from "../../state/words.js";
import { Badge, Button, Refused } from "../../ui/controls.js";
import { hasKeyboard } from "../../ui/focus.js";
import { Survivors } from "../Survivors.js";
import { LEAVE_KEY, openScreen, type Screen, type ScreenState } from "./screen.js";

const SHELL = { command: "bash", tty: true, quiet: true };

const CONNECTIONS: Record<ScreenState["connection"], Status> = {
  opening: { label: "Connecting", tone: "plain" },
  open: { label: "Connected", tone: "good" },
  lost: { label: "Not connected", tone: "warn" },
};

export function Terminals() {
  const { api, transcript } = useScope().live;
  const [chosenId, choose] = useRemembered(`${api.id}.terminal`, "");
  const [attempt, setAttempt] = useState(0);
  const creation = useCreation<typeof SHELL, Task>({
    name: `${api.id}.new-terminal`,
    send: (shell, keyed) => api.runTask(shell, {}, keyed),
    onMade: ({ task_id }) => choose(() => task_id),
  });

  const all = [...transcript.calls.values()].flatMap((call) => taskOf(call) ?? []).filter((task) => task.tty);
  const current = all.find((task) => task.task_id === chosenId) ?? (chosenId ? undefined : all.findLast(isRunning));
  // Once shown it stays, so that its ending is seen.
  useLayoutEffect(() => {
    if (current) choose(() => current.task_id);
  }, [current?.task_id]);
  // Whoever sees a new terminal may have found the one whose reply was lost. The next one is then a new one.
  useLayoutEffect(() => creation.abandon, [current?.task_id]);

  return (
    <>
      <div class="actions">
        {all.map(
          (task, index) =>
            (task === current || isRunning(task)) && (
              <Button
                key={task.task_id}
                look="quiet"
                class="small"
                icon="shell"
                aria-pressed={task === current}
                onClick={() => choose(() => task.task_id)}
              >
                {`Terminal ${index + 1}`}
              </Button>
            ),
        )}
        <Button class="small" icon="plus" disabled={creation.isBusy} onClick={() => creation.start(SHELL)}>
          New terminal
        </Button>
      </div>
      <Refused error={creation.error} />
      {current ? (
        <TerminalView key={`${current.task_id} ${attempt}`} task={current} onRetry={() => setAttempt(attempt + 1)} />
      ) : (
        <p class="blank">
          A terminal is a shell in the session's workspace, confined as the agent's commands are. The agent is not told
          of it. What it shows is stored.
        </p>
      )}
    </>
  );
}

const isRunning = (task: Task) => task.status === "running";

function TerminalView({ task, onRetry }: { task: Task; onRetry(): void }) {
  const { api } = useScope().live;
  const box = useRef<HTMLDivElement>(null);
  const exit = useRef<HTMLInputElement>(null);
  const screen = useRef<Screen>();
  const [state, setState] = useState<ScreenState>({ connection: "opening" });
  const [isSpoken, setSpoken] = useRemembered("terminal-spoken", false);
  useLayoutEffect(() => {
    if (!box.current) return undefined;
    screen.current = openScreen(box.current, {
      api,
      taskId: task.task_id,
      onChange: (change) => setState((last) => ({ ...last, ...change })),
      onLeave: () => exit.current?.focus(),
    });
    // A terminal that another client starts must not take the keys meant for the prompt.
    const isTyping = document.activeElement?.matches("input, textarea");
    if (hasKeyboard() && isRunning(task) && !isTyping) screen.current.focus();
    return screen.current.close;
  }, []);
  useLayoutEffect(() => screen.current?.setSpoken(isSpoken), [isSpoken]);

  const ended = state.ended ?? (isRunning(task) ? undefined : task);
  const action = useAction(Boolean(ended));
  return (
    <>
      <div class="screen">
        <div ref={box} />
      </div>
      <Trouble state={state} ended={ended} onRetry={onRetry} />
      <Survivors task={isRunning(task) ? ended : task} />
      <Refused error={action.error} />
      <div class="actions">
        <span role="status">
          <Badge {...(ended ? taskStatus(ended) : CONNECTIONS[state.error ? "lost" : state.connection])} />
        </span>
        <small class="apart">{hasKeyboard() && `${LEAVE_KEY} leaves the terminal`}</small>
        <label class="check">
          <input ref={exit} type="checkbox" checked={isSpoken} onChange={() => setSpoken((last) => !last)} />
          Screen reader
        </label>
        {!ended && (
          <Button
            class="small"
            icon="stop"
            disabled={action.isBusy}
            onClick={() => action.run(() => api.stopTask(task.task_id))}
          >
            End terminal
          </Button>
        )}
      </div>
    </>
  );
}

function Trouble({ state, ended, onRetry }: { state: ScreenState; ended?: Task; onRetry(): void }) {
  const { connection, error, refusal, hasSkipped } = state;
  return (
    <>
      {hasSkipped && <small>It printed more than is kept or can be drawn, so some earlier output is missing.</small>}
      {ended && (
        <p class="ended" role="status">
          {ended.status === "lost"
            ? "This terminal was lost, as when its server or runner goes down."
            : "This terminal has ended."}
        </p>
      )}
      {!ended && !error && connection === "lost" && (
        <p class="caution" role="alert">
          The connection is lost. Keys are not sent until it is back, and the last ones may not have arrived.
        </p>
      )}
      <Refused error={error ?? (ended ? undefined : refusal)} />
      {Boolean(error) && (
        <Button icon="retry" onClick={onRetry}>
          Connect again
        </Button>
      )}
    </>
  );
}
