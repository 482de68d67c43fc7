import type { Task } from "candor-client";
import { logsOf, missingOutput } from "../state/output.js";
import { revealed } from "../state/words.js";
import { Output } from "../ui/Output.js";

/** What a command printed, each stream and each file apart, and which of its processes live. */
export function TaskLogs({ task, isLive = false }: { task: Task; isLive?: boolean }) {
  const processes = task.processes?.map(({ pid, command }) => `${pid} ${command}`).join("\n");
  const name = task.status === "running" ? "Processes" : "Processes that outlived it";
  const missing = missingOutput(task);
  return (
    <>
      {missing && <p class="remark">{missing}</p>}
      {[...logsOf(task), ...(processes ? [{ name, text: processes }] : [])].map(({ name, text }) => (
        <div key={name} class="log">
          <small>{revealed(name)}</small>
          {text ? <Output text={text} isLive={isLive} /> : <p class="remark">It is empty.</p>}
        </div>
      ))}
    </>
  );
}
