import type { Task } from "candor-client";
import { useAction } from "../../state/actions.js";
import { subjectOf, taskStatus } from "../../state/calls.js";
import { useLoad } from "../../state/hooks.js";
import { useScope } from "../../state/live.js";
import { duration } from "../../state/words.js";
import { Badge, Button, Refused } from "../../ui/controls.js";
import { Survivors } from "../Survivors.js";
import { TaskLogs } from "../TaskLogs.js";

const TASKS_EVERY_MS = 1500;
const MAX_TASKS = 1000;

export function Tasks() {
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
  const isLive = task.status === "running";
  const action = useAction(isLive);
  const call = [...transcript.calls.values()].find((call) => call.result?.result?.task_id === task.task_id);
  return (
    <div class="card task">
      <header>
        <code class="subject">{subjectOf(call) || task.task_id}</code>
        <Badge {...taskStatus(task)} />
      </header>
      <Survivors task={task} />
      <TaskLogs task={task} isLive={isLive} />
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
