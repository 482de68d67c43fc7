// How a call stands, in a word or two.

import { type CallEffect, type Schemas, stateOf, type Task } from "candor-client";
import type { Call } from "./model.js";
import { revealed, type Status, withoutMiddle } from "./words.js";

const CALL_STATES: Record<Schemas["CallState"], Status> = {
  emitted: { label: "Never started", tone: "plain" },
  started: { label: "Left running", tone: "warn" },
  completed: { label: "Ran to its end", tone: "plain" },
  unknown: { label: "Outcome unknown", tone: "bad" },
};

export function taskStatus(task: Task): Status {
  if (task.status === "running") return { label: "Running", tone: "busy" };
  if (task.status === "timed_out") return { label: "Timed out", tone: "bad" };
  if (task.status === "stopped") return { label: "Stopped", tone: "warn" };
  if (task.status !== "exited") return CALL_STATES.unknown;
  if (task.exit_code === 0) return { label: "Done", tone: "good" };
  return { label: task.signal ? `Signal ${task.signal}` : `Exit ${task.exit_code}`, tone: "bad" };
}

export function callStatus(call: Call): Status {
  const { result, task, child, approval, answer, toolKind, isAbandoned } = call;
  if (task) return taskStatus(task);
  if (child?.ending) {
    if (child.ending.type !== "TurnEnd") return { label: "Failed", tone: "bad" };
    return child.ending.reason ? { label: "Blocked", tone: "warn" } : { label: "Done", tone: "good" };
  }
  if (answer && !answer.approved) return { label: whyNotApproved(call), tone: "plain" };
  if (!result) {
    if (isAbandoned) return CALL_STATES.emitted;
    if (approval && !answer) return { label: "Needs approval", tone: "warn" };
    return toolKind ? { label: "Running", tone: "busy" } : { label: "Pending", tone: "plain" };
  }
  if (result.outcome === "not_run") return { label: "Not run", tone: "plain" };
  if (result.outcome === "running") return { label: "In background", tone: "busy" };
  if (result.outcome !== "completed") return CALL_STATES.unknown;
  const exitCode = result.result?.exit_code;
  if (result.is_error) return { label: exitCode ? `Exit ${exitCode}` : "Failed", tone: "bad" };
  return { label: "Done", tone: "good" };
}

/** A call in a list of effects. The list says how far it had got; the `call` says how it went, then or since. */
export function effectStatus(effect: CallEffect, call: Call | undefined): Status {
  const state = stateOf(effect);
  const isKnown = state === "completed" ? call?.result : state === "started" && (call?.task ?? call?.child?.ending);
  return call && isKnown ? callStatus(call) : CALL_STATES[state];
}

/** Whether the server itself closed the approval. An `ApprovalResponse` tells that only by the server's two sentences. */
export function lapseOf({ answer, result }: Call): "timeout" | "turn_ended" | undefined {
  // A person may have typed the same words.
  if (answer?.approved !== false || result?.display_result.startsWith("Not run: the user denied")) return undefined;
  if (answer.feedback === "The turn ended before an answer came.") return "turn_ended";
  return /^Nobody answered within \d+ s\.$/.test(answer.feedback ?? "") ? "timeout" : undefined;
}

function whyNotApproved(call: Call): string {
  const lapse = lapseOf(call);
  if (!lapse) return "Denied";
  if (lapse === "timeout") return "Approval timed out";
  if (call.cutOffBy === "cancelled") return "Unanswered: turn stopped";
  return call.cutOffBy === "interrupted" ? "Unanswered: server went down" : "Unanswered: turn ended";
}

/** What a scope would allow from then on. Null if nothing, and undefined for a request that an older version stored. */
export function coverageOf(approval: Call["approval"], scope: "session" | "subcommand"): string | null | undefined {
  if (approval?.covers) return approval.covers[scope] ?? null;
  const tool = approval?.tool_call.tool_name;
  return tool === "bash_run" ? undefined : `Every call of ${tool}`;
}

/** What an approving answer granted. */
export function whatWasApproved({ approval, answer }: Call): string {
  if (!answer || answer.scope === "once") return "Approved once";
  const coverage = coverageOf(approval, answer.scope);
  if (coverage) return `Approved for this session: ${revealed(coverage)}`;
  return coverage === null
    ? "Approved once. Nothing could be granted for later calls."
    : "Approved. The journal does not say whether that covers later commands.";
}

/** The command behind a `bash_run` call, as the journal last told of it. */
export function taskOf({ name, task, result }: Call): Task | undefined {
  return (
    task ?? (name === "bash_run" && typeof result?.result?.stdout === "string" ? (result.result as Task) : undefined)
  );
}

const SUBJECTS = ["command", "path", "pattern", "goal", "query", "task_id"];
const MAX_SUBJECT_CHARS = 200;

/** The argument that says most about a call. A long one keeps its end, which is often what tells two apart. */
export function subjectOf(call: Call | undefined): string {
  const subject = SUBJECTS.map((name) => call?.arguments?.[name]).find((value) => typeof value === "string");
  return revealed(withoutMiddle(subject ?? "", MAX_SUBJECT_CHARS));
}
