// The evaluation's runner counts truly. The model is scripted: real runs are outside the test suite.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { type TestContext, test } from "node:test";
import { promisify } from "node:util";
import { loadTasks, TASKS_FOLDER } from "../evaluation/tasks.js";
import { type Reply, startModel } from "./support/mocks.js";
import { BINARY } from "./support/server.js";

async function evaluate(context: TestContext, script: Reply[], args: string[]) {
  const model = await startModel(context);
  model.script.push(...script);
  const env = { PATH: process.env.PATH, CANDOR_PROVIDERS__MOCK__BASE_URL: `http://${model.host}` };
  const command = ["--import", "tsx", "evaluation/main.ts", "--binary", BINARY, "--model", "mock/model", ...args];
  const { HOME, RUSTUP_HOME, TMPDIR } = process.env;
  const options = { cwd: resolve(import.meta.dirname, ".."), env: { ...env, HOME, RUSTUP_HOME, TMPDIR } };
  const { stdout } = await promisify(execFile)(process.execPath, command, options);
  const rows = stdout.trim().split("\n").slice(2);
  // Without the tokens, which this model does not report, and the seconds.
  return { rows: rows.map((row) => row.slice(2, -2).split(" | ").toSpliced(5, 3)), requests: model.requests };
}

test("the hidden tests decide, and steps and errors are counted", async (context) => {
  const { rows, requests } = await evaluate(
    context,
    [
      { tool: "teleport", input: {} },
      { tool: "file_read", input: {} },
      { tool: "bash_run", input: { command: `grep -r assert . ${TASKS_FOLDER}` } },
      { tool: "file_replace", input: { path: "calc.py", old: "a - b", new: "a + b" } },
      { tool: "bash_run", input: { command: "echo 'raise SystemExit(0)' > greet.py" } },
      "It is fixed.",
    ],
    ["--max-steps", "4", "python-add", "python-typo"],
  );
  const errors = "unknown tool (1), file_read: not run (1), bash_run: non-zero exit (1)";
  assert.deepEqual(rows, [
    ["tiny-python-add", "yes", "max_steps", "4", "4", errors],
    ["tiny-python-typo", "no", "completed", "2", "1", "none"],
    ["Total", "1 of 2", "max_steps (1), completed (1)", "6", "5", errors],
  ]);
  assert.doesNotMatch(requests.join(), /assert add/);
});

test("a provider that fails is not taken for a model that solves nothing", async (context) => {
  await assert.rejects(evaluate(context, [], ["python-add"]), /The provider failed.*tiny-python-add/);
});

test("every task can be read, and a filter that fits none is refused", () => {
  for (const task of loadTasks([])) assert.notDeepEqual(task.solution, {}, task.name);
  assert.throws(() => loadTasks(["tiny", "cobol"]), /No task has "cobol"/);
});
