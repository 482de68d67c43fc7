// The tasks in `tasks/`, and how each language's hidden tests are run.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";

export const TASKS_FOLDER = join(import.meta.dirname, "tasks");

/** Text by path. */
export type Files = Record<string, string>;

export interface Language {
  /** What every workspace in this language starts with. */
  manifest: Files;
  /** A script that runs the tests in `$TESTS`. */
  command: string;
  /** Printed only after the last test, so that code which exits early with status 0 does not pass. */
  passed: string;
}

export interface Task {
  /** `SIZE-LANGUAGE-TOPIC`, from the file's name. */
  name: string;
  language: Language;
  prompt: string;
  workspace: Files;
  /** The files that the reference solution adds or replaces. */
  solution: Files;
  tests: string;
}

/** From the easiest to the hardest. */
const SIZES = ["tiny", "small", "medium", "large"];

const LANGUAGES: Record<string, Language> = {
  python: {
    manifest: {},
    // Bytecode from before an edit in the same second would pass for fresh, so the workspace's cache is not read.
    command: `python3 -X pycache_prefix=/tmp/cache -c "$TESTS"$'\\nprint("tests passed")'`,
    passed: "tests passed",
  },
  javascript: {
    manifest: { "package.json": '{ "type": "module" }\n' },
    command: `node --input-type=module -e "$TESTS"$'\\nconsole.log("tests passed")'`,
    passed: "tests passed",
  },
  rust: {
    manifest: {
      "Cargo.toml": '[package]\nname = "project"\nversion = "0.1.0"\nedition = "2021"\n',
      ".gitignore": "/target\n",
    },
    command: `rustc --edition 2021 --crate-type lib --crate-name project src/lib.rs --out-dir /tmp &&
      rustc --edition 2021 --test --extern project=/tmp/libproject.rlib -o /tmp/tests - <<<"$TESTS" && /tmp/tests`,
    passed: "test result: ok.",
  },
};

/** The tasks whose names hold any of `filters`, or all of them if there is none. The easiest come first. */
export function loadTasks(filters: string[]): Task[] {
  const names = readdirSync(TASKS_FOLDER)
    .filter((file) => file.endsWith(".txt"))
    .map((file) => basename(file, ".txt"));
  const unmatched = filters.find((filter) => !names.some((name) => name.includes(filter)));
  if (unmatched) throw new Error(`No task has "${unmatched}" in its name. The tasks are: ${names.join(", ")}`);
  const rank = (name: string) => SIZES.findIndex((size) => name.startsWith(`${size}-`));
  return names
    .filter((name) => filters.length === 0 || filters.some((filter) => name.includes(filter)))
    .sort((a, b) => rank(a) - rank(b) || a.localeCompare(b))
    .map(readTask);
}

/** A task's file is its prompt, then sections that each begin with a line such as `-- workspace/cart.py --`. */
function readTask(name: string): Task {
  const [size = "", languageName = ""] = name.split("-");
  const language = LANGUAGES[languageName];
  if (!SIZES.includes(size) || !language) throw new Error(`${name}.txt is not named SIZE-LANGUAGE-TOPIC.txt.`);

  const text = readFileSync(join(TASKS_FOLDER, `${name}.txt`), "utf8");
  const [prompt = "", ...sections] = text.split(/^(?=-- \S+ --$)/m);
  const workspace = { ...language.manifest };
  const task: Task = { name, language, prompt: prompt.trim(), workspace, solution: {}, tests: "" };
  for (const section of sections) {
    const [heading = "", part, path] = section.match(/^-- ([^\s/]+)\/?(\S*) --\r?\n/) ?? [];
    const content = section.slice(heading.length);
    if (part === "tests") task.tests = content;
    else if ((part === "workspace" || part === "solution") && path) task[part][path] = content;
    else throw new Error(`${name}.txt has an unknown section: ${heading}`);
  }
  if (!task.prompt || !task.tests) throw new Error(`${name}.txt needs a prompt and a "-- tests --" section.`);
  return task;
}

export function writeFiles(folder: string, files: Files): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
}
