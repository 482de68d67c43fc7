// One task: the model's attempt at it, and the verdict of its hidden tests.

import { rmSync } from "node:fs";
import type { EventOf, Turn } from "candor-client";
import type { Server } from "./server.js";
import { type Files, type Task, writeFiles } from "./tasks.js";

const TEST_SECONDS = 60;

export interface Limits {
  steps: number;
  seconds: number;
}

export interface Verdict {
  solved: boolean;
  testOutput: string;
}

export interface Result extends Verdict {
  task: string;
  /** `completed`, or else why the turn was blocked or failed. */
  ending: string;
  steps: number;
  calls: number;
  tokensIn: number;
  tokensOut: number;
  seconds: number;
  toolErrors: { kind: string; arguments: unknown; message: string }[];
}

/** Gives the model one turn, and judges the files that it leaves, however the turn ended. */
export async function attempt(server: Server, task: Task, limits: Limits): Promise<Result> {
  resetWorkspace(server, task.workspace);
  const { id } = await server.candor.createSession({
    repo_path: server.workspace,
    approval_policy: "yolo",
    max_steps: limits.steps,
    budget: { seconds: limits.seconds },
  });
  const session = server.candor.session(id);

  const began = performance.now();
  const calls = new Map<string, EventOf<"ToolCallDelta">>();
  const results: EventOf<"ToolResultDelta">[] = [];
  let [steps, turnId] = [0, ""];
  for await (const event of session.prompt(task.prompt)) {
    turnId = event.turn_id ?? turnId;
    if (event.type === "TurnStatusDelta" && event.phase === "replied") steps++;
    if (event.type === "ToolCallDelta") calls.set(event.call_id, event);
    if (event.type === "ToolResultDelta") results.push(event);
  }
  const seconds = Math.round((performance.now() - began) / 1000);
  const turn = await session.turn(turnId);
  // This kills whatever the model left running, before the tests appear.
  await session.delete();

  const toolErrors = results.flatMap((result) => {
    const call = calls.get(result.call_id);
    const kind = errorKind(turn, call, result);
    return kind ? [{ kind, arguments: call?.raw_arguments ?? call?.arguments, message: result.display_result }] : [];
  });
  return {
    task: task.name,
    ending: turn.failure?.code ?? turn.reason ?? turn.status,
    steps,
    calls: calls.size,
    tokensIn: turn.usage.input_tokens,
    tokensOut: turn.usage.output_tokens,
    seconds,
    toolErrors,
    ...(await runTests(server, task)),
  };
}

/** Judges a task with no model: its starting files, with `changes` laid over them. */
export function judge(server: Server, task: Task, changes: Files): Promise<Verdict> {
  resetWorkspace(server, { ...task.workspace, ...changes });
  return runTests(server, task);
}

function resetWorkspace(server: Server, files: Files): void {
  rmSync(server.workspace, { recursive: true, force: true });
  writeFiles(server.workspace, files);
}

/** The tests run the model's code, so they too run in a sandbox: that of a new session. */
async function runTests(server: Server, { language, tests }: Task): Promise<Verdict> {
  const session = server.candor.session((await server.candor.createSession({ repo_path: server.workspace })).id);
  const request = { command: language.command, env: { TESTS: tests }, timeout: TEST_SECONDS };
  let run = await session.runTask(request);
  while (run.status === "running") run = await session.task(run.task_id, { wait_seconds: 20 });
  await session.delete();
  return { solved: run.exit_code === 0 && run.stdout.includes(language.passed), testOutput: run.stdout + run.stderr };
}

/** Reads fields and never messages, whose wording differs between the versions that are compared. */
function errorKind(turn: Turn, call: EventOf<"ToolCallDelta"> | undefined, result: EventOf<"ToolResultDelta">) {
  const tool = turn.effects.calls.find(({ call_id }) => call_id === result.call_id)?.tool_name ?? result.tool_name;
  if (tool === "unknown_tool") return "unknown tool";
  if (typeof call?.raw_arguments === "string") return `${tool}: bad JSON`;
  if (result.outcome === "not_run") return `${tool}: not run`;
  if (result.outcome === "unknown") return `${tool}: cut off`;
  if (result.result?.exit_code) return `${tool}: non-zero exit`;
  return result.is_error ? `${tool}: failed` : undefined;
}
