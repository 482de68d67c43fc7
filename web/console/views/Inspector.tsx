import type { Schemas, Task } from "candor-client";
import { useAction, useLoad } from "../state/hooks.js";
import { type Panel, useScope } from "../state/live.js";
import { duration, exact, oneLine, plural, revealed, subjectOf, taskStatus } from "../state/words.js";
import { Badge, Button, Fold, Refused } from "../ui/controls.js";
import { Output } from "../ui/Output.js";
import { Patch } from "../ui/Patch.js";

export const TABS = [
  { tab: "changes", label: "Changes", icon: "diff" },
  { tab: "tasks", label: "Tasks", icon: "terminal" },
  { tab: "usage", label: "Usage", icon: "chart" },
] as const;

const TASKS_EVERY_MS = 1500;
const MAX_TASKS = 1000;

export function Inspector({ panel }: { panel: Panel }) {
  const { showPanel } = useScope();
  const label = TABS.find(({ tab }) => tab === panel.tab)?.label;
  return (
    <section class="inspector" aria-label={label}>
      <header>
        <h2>{label}</h2>
        <Button look="quiet" icon="close" label="Close the panel" onClick={() => showPanel(undefined)} />
      </header>
      {panel.tab === "changes" && <Changes turnId={panel.turnId} />}
      {panel.tab === "tasks" && <Tasks />}
      {panel.tab === "usage" && <UsageView />}
    </section>
  );
}

function Changes({ turnId }: { turnId?: string }) {
  const { live, showPanel } = useScope();
  const turns = [...live.transcript.turns.values()];
  return (
    <>
      <select
        aria-label="Changes made by"
        value={turnId ?? ""}
        onChange={(event) => showPanel({ tab: "changes", turnId: event.currentTarget.value || undefined })}
      >
        <option value="">The whole session</option>
        {turns.map(
          (turn, index) =>
            turn.mayHaveWritten && (
              <option key={turn.turnId} value={turn.turnId}>
                {`Turn ${index + 1}: ${oneLine(turn.prompt, 50) || "resumed"}`}
              </option>
            ),
        )}
      </select>
      <DiffView key={turnId} turnId={turnId} />
    </>
  );
}

function DiffView({ turnId }: { turnId?: string }) {
  const { api, transcript } = useScope().live;
  const { value: diff, error } = useLoad(() => api.diff(turnId), transcript.filesRevision);
  if (error || !diff) return <Refused error={error} />;
  return (
    <>
      {diff.files.length === 0 ? (
        <p class="empty">No file that snapshots hold has changed.</p>
      ) : (
        <Patch patch={diff.patch} />
      )}
      {diff.truncated && (
        <p class="remark">The patch is cut short here. In all, {plural(diff.files.length, "file")} changed.</p>
      )}
      <LeftOut paths={diff.left_out} />
    </>
  );
}

export function LeftOut({ paths }: { paths: Schemas["LeftOutPath"][] }) {
  const edited = paths.filter((each) => each.edited).map(({ path }) => revealed(path));
  return paths.length === 0 ? null : (
    <>
      {edited.length > 0 && (
        <p class="caution">Edited, but no diff shows it and no revert puts it back: {edited.join(", ")}</p>
      )}
      <Fold class="aside" title={`Not held by snapshots, so never shown or put back: ${plural(paths.length, "path")}`}>
        <Output text={paths.map(({ path, reason }) => `${path} (${reason.replaceAll("_", " ")})`).join("\n")} />
      </Fold>
    </>
  );
}

function Tasks() {
  const { api, transcript } = useScope().live;
  const running = transcript.background.size;
  const { value, error } = useLoad(
    () => api.tasks({ limit: MAX_TASKS }),
    transcript.filesRevision,
    running ? TASKS_EVERY_MS : undefined,
  );
  return (
    <>
      <Refused error={error} />
      {value?.tasks.length === 0 && <p class="empty">No command has run in the background.</p>}
      {value?.tasks.toReversed().map((task) => (
        <TaskView key={task.task_id} task={task} />
      ))}
    </>
  );
}

function TaskView({ task }: { task: Task }) {
  const { api, transcript } = useScope().live;
  const action = useAction();
  const call = [...transcript.calls.values()].find((call) => call.result?.result?.task_id === task.task_id);
  const isLive = task.status === "running";
  const logs = [
    { path: "stdout", tail: task.stdout },
    { path: "stderr", tail: task.stderr },
    ...(task.redirected ?? []),
    { path: "Processes", tail: task.processes?.map(({ pid, command }) => `${pid} ${command}`).join("\n") },
  ];
  return (
    <div class="card task">
      <header>
        <code class="subject">{subjectOf(call) || task.task_id}</code>
        <Badge {...taskStatus(task)} />
      </header>
      {logs.map(
        ({ path, tail }) =>
          tail && (
            <div key={path}>
              <small>{path}</small>
              <Output text={tail} isLive={isLive} />
            </div>
          ),
      )}
      <div class="actions">
        <small class="summary">
          {`${task.task_id} · ${duration(task.elapsed_ms)}`}
          {isLive && task.silent_ms != null && ` · silent for ${duration(task.silent_ms)}`}
        </small>
        {isLive && (
          <Button
            class="small"
            icon="stop"
            disabled={action.isBusy}
            onClick={() => action.run(() => api.stopTask(task.task_id))}
          >
            Stop task
          </Button>
        )}
      </div>
      <Refused error={action.error} />
    </div>
  );
}

/** From the server's ledger, which also counts the turns that failed. */
function UsageView() {
  const { candor, api, transcript } = useScope().live;
  const status = [...transcript.turns.values()].findLast((turn) => turn.status)?.status;
  const { value, error } = useLoad(
    async () => Promise.all([candor.usage({ session_id: api.id, limit: 1 }), candor.usage({ limit: 1 })]),
    transcript.running ? "running" : transcript.lastId,
    transcript.running ? 5000 : undefined,
  );
  return (
    <>
      <Refused error={error} />
      {status && (
        <div>
          <h3>
            Context window <small>{status.context_percent}% full</small>
          </h3>
          <progress aria-label="Context window" max={100} value={status.context_percent} />
        </div>
      )}
      {value && <Tokens title="This session" usage={value[0].total} />}
      {value && <Tokens title="All your sessions" usage={value[1].total} />}
      <small>Tokens as the provider reports them. Subagents, retries and summaries count.</small>
    </>
  );
}

function Tokens({ title, usage }: { title: string; usage: Schemas["Usage"] }) {
  const rows = {
    Input: usage.input_tokens,
    Output: usage.output_tokens,
    "Input read from cache": usage.cache_read_tokens,
    "Input written to cache": usage.cache_write_tokens,
  };
  return (
    <div>
      <h3>{title}</h3>
      <dl class="tokens">
        {Object.entries(rows).map(([name, count]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{exact(count)}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}
