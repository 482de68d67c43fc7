// What a command printed, as a person should read it.

import type { Task } from "candor-client";

// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's codes for colours, titles, links and the cursor
const ESCAPE_CODES = /\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|$)|[\]P^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])/g;

/** Drops escape codes. Of a line that was redrawn with `\r` or backspaces, as a progress bar is, it keeps the last. */
export function plainText(printed: string): string {
  return printed.replace(ESCAPE_CODES, "").split("\n").map(lastDrawn).join("\n");
}

function lastDrawn(line: string): string {
  const drawn = line.split("\r").findLast(Boolean) ?? "";
  if (!/(?!\t)\p{Cc}/u.test(drawn)) return drawn;
  const letters: string[] = [];
  for (const letter of drawn) {
    if (letter === "\b") letters.pop();
    else if (letter === "\t" || !/\p{Cc}/u.test(letter)) letters.push(letter);
  }
  return letters.join("");
}

/** Each place where a task's output went, with what is there. */
export function logsOf({ stdout, stderr, redirected = [] }: Task): { name: string; text: string }[] {
  const streams = Object.entries({ stdout, stderr }).flatMap(([name, text]) => (text ? [{ name, text }] : []));
  return [...streams, ...redirected.map(({ path, tail }) => ({ name: `The end of ${path}`, text: tail }))];
}

/** What to say of output that `logsOf` cannot show. */
export function missingOutput(task: Task): string | undefined {
  if (task.redirect_not_found) return "It sent output to a file that the server could not find.";
  if (logsOf(task).length > 0) return undefined;
  if (task.status === "lost") return "No output was logged, which does not show that it did nothing.";
  return task.status === "running" ? "Nothing on stdout or stderr so far." : "Nothing on stdout or stderr.";
}
