// How a call stands, in a word or two.

import { type CallEffect, type Schemas, stateOf, type Task } from "candor-client";
import type { Call } from "./model.js";
import { revealed, type Status, withoutMiddle } from "./words.js";

const TURN_ENDED = "The turn ended before an answer came.";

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
  if (call.question) return questionStatus(call);
  if (answer && !answer.approved) return { label: whyNotApproved(call), tone: "plain" };
  if (!result) {
    if (isAbandoned) return CALL_STATES.emitted;
    if (approval && !answer) return { label: "Needs approval", tone: "warn" };
    return toolKind ? { label: "Running", tone: "busy" } : { label: "Pending", tone: "plain" };
  }
  if (result.outcome === "not_run") {
    const isHooked = result.display_result.startsWith("Not run. A hook of the server's operator denied");
    // A check that could not run has failed.
    return { label: isHooked ? "Denied by a hook" : "Not run", tone: call.check ? "bad" : "plain" };
  }
  if (result.outcome === "running") return { label: "In background", tone: "busy" };
  if (result.outcome !== "completed") return CALL_STATES.unknown;
  const exitCode = result.result?.exit_code;
  if (result.is_error) return { label: exitCode ? `Exit ${exitCode}` : "Failed", tone: "bad" };
  return { label: call.check ? "Passed" : "Done", tone: "good" };
}

type QuestionOutcome = { kind: "answered" | "declined" | "timeout" | "turn_ended" | "other"; words?: string };

/** How a question was closed, and the person's own words. All but an answer is told only by the server's sentences. */
export function questionOutcome({ question, result }: Call): QuestionOutcome | undefined {
  if (!question || !result) return undefined;
  if (!result.is_error) return { kind: "answered", words: String(result.result?.answer ?? result.display_result) };
  const told = result.display_result;
  const declined = /^The question was declined\.(.*) Go on with your best judgement/s.exec(told);
  if (declined) return { kind: "declined", words: declined[1]?.trim() };
  if (told.startsWith("Nobody answered within")) return { kind: "timeout" };
  return { kind: told === TURN_ENDED ? "turn_ended" : "other" };
}

function questionStatus(call: Call): Status {
  const kind = questionOutcome(call)?.kind;
  if (!kind) return { label: "Needs an answer", tone: "warn" };
  if (kind === "answered") return { label: "Answered", tone: "good" };
  const labels = {
    declined: "Declined",
    timeout: "Question timed out",
    turn_ended: whyUnanswered(call),
    other: "Unanswered",
  };
  return { label: labels[kind], tone: "plain" };
}

/** Why the server kept a call from running: a hook, a rule or `read_only`. A person's denial and a turn's end say so elsewhere. */
export function refusalOf({ result, answer }: Call): string | undefined {
  if (result?.outcome !== "not_run" || answer?.approved === false) return undefined;
  return result.display_result.startsWith("Not run: the turn ended") ? undefined : result.display_result;
}

const CHECK_TIMES: Record<Schemas["CheckTime"], string> = {
  after_edit: "Check after edits",
  before_end: "Final check",
};

/** A check and a client's command are each a `bash_run` in the journal, but the model did not make them. */
export function nameOf(call: Call): string {
  if (call.check) return CHECK_TIMES[call.check] ?? "Check";
  if (!isClients(call)) return call.name;
  return taskOf(call)?.tty ? "Terminal" : "Client's command";
}

/** Whether a client started it, outside any turn. */
export const isClients = (call: Call) => !call.parent;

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
  if (answer.feedback === TURN_ENDED) return "turn_ended";
  return /^Nobody answered within \d+ s\.$/.test(answer.feedback ?? "") ? "timeout" : undefined;
}

function whyNotApproved(call: Call): string {
  const lapse = lapseOf(call);
  if (!lapse) return "Denied";
  return lapse === "timeout" ? "Approval timed out" : whyUnanswered(call);
}

function whyUnanswered(call: Call): string {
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

const SUBJECTS = ["command", "path", "pattern", "goal", "query", "question", "url", "task_id"];
const MAX_SUBJECT_CHARS = 200;

/** The argument that says most about a call. A long one keeps its end, which is often what tells two apart. */
export function subjectOf(call: Call | undefined): string {
  const subject = SUBJECTS.map((name) => call?.arguments?.[name]).find((value) => typeof value === "string");
  return revealed(withoutMiddle(subject ?? "", MAX_SUBJECT_CHARS));
}
