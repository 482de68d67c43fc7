// How many coding tasks a model solves through a Candor binary. docs/internals/evaluation.md has the method.

import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { attempt, judge, type Limits, type Result } from "./attempt.js";
import { HEADING, taskRow, totalRow } from "./report.js";
import { type Server, startServer } from "./server.js";
import { loadTasks, type Task } from "./tasks.js";

const USAGE = `Usage: npm run evaluate -- [FLAGS] [FILTER...]

  FILTER                 Only the tasks with one of these in their names, such as "tiny" or "rust"
  --binary FILE          The Candor to evaluate [default: target/debug/candor]
  --model PROVIDER/NAME  As for \`candor serve\`
  --config FILE          As for \`candor serve\`
  --max-steps N          Model replies for each task [default: 30]
  --max-seconds N        Time for each task's turn [default: 300]
  --out FILE             Also write the results as JSON, with each tool error and the tests' output
  --self-check           Use no model: check that the tests fail at first, and pass with the reference solution`;

/** Endings that say nothing of the model or of the tools. */
const OUTAGES = ["provider_unavailable", "provider_auth", "provider_quota", "provider_rejected"];

async function main(): Promise<void> {
  const { values: flags, positionals: filters } = parseArgs({
    allowPositionals: true,
    options: {
      binary: { type: "string", default: resolve(import.meta.dirname, "../../target/debug/candor") },
      model: { type: "string" },
      config: { type: "string" },
      "max-steps": { type: "string", default: "30" },
      "max-seconds": { type: "string", default: "300" },
      out: { type: "string" },
      "self-check": { type: "boolean" },
      help: { type: "boolean" },
    },
  });
  if (flags.help) return console.log(USAGE);
  const count = (flag: "max-steps" | "max-seconds") => {
    if (!/^[1-9]\d*$/.test(flags[flag])) throw new Error(`--${flag} takes a whole number above 0.`);
    return Number(flags[flag]);
  };
  const limits = { steps: count("max-steps"), seconds: count("max-seconds") };
  const tasks = loadTasks(filters);

  // A server needs some model to start, and the demo's needs no key.
  if (flags["self-check"]) return selfCheck(await startServer(flags.binary, ["--demo"]), tasks);
  const serveFlags = (["model", "config"] as const).flatMap((flag) => (flags[flag] ? `--${flag}=${flags[flag]}` : []));
  return evaluate(await startServer(flags.binary, serveFlags), tasks, limits, flags.out);
}

async function evaluate(server: Server, tasks: Task[], limits: Limits, out?: string): Promise<void> {
  // A missing compiler or sandbox must not count against the model, so try one task of each language first.
  for (const task of new Map(tasks.map((task) => [task.language, task])).values()) await checkSolution(server, task);

  const results: Result[] = [];
  const save = () => out && writeFileSync(out, `${JSON.stringify(results, null, 2)}\n`);
  save(); // A path that cannot be written fails before any token is spent.
  console.log(HEADING);
  for (const task of tasks) {
    const result = await attempt(server, task, limits);
    results.push(result);
    console.log(taskRow(result));
    save();
  }
  console.log(totalRow(results));

  const spoilt = results.filter(({ ending, steps }) => OUTAGES.includes(ending) || steps === 0).map(({ task }) => task);
  if (spoilt.length > 0) throw new Error(`The provider failed, or gave no reply in time, in: ${spoilt.join(", ")}`);
}

async function selfCheck(server: Server, tasks: Task[]): Promise<void> {
  for (const task of tasks) {
    if ((await judge(server, task, {})).solved) throw new Error(`The tests of ${task.name} pass with no change.`);
    await checkSolution(server, task);
    console.log(`${task.name}: fails at first, and passes with its solution`);
  }
}

async function checkSolution(server: Server, task: Task): Promise<void> {
  const { solved, testOutput } = await judge(server, task, task.solution);
  if (!solved) throw new Error(`The reference solution of ${task.name} fails its tests here:\n${testOutput}`);
}

// npm runs scripts in web/, but paths in flags are meant from where it was called.
process.chdir(process.env.INIT_CWD ?? ".");
// Every way out goes through `exit`, which stops the server.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
try {
  await main();
  process.exit(0);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
}
