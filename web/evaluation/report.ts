// Results as a Markdown table, a row at a time.

import type { Result } from "./attempt.js";

const FIGURES = ["steps", "calls", "tokensIn", "tokensOut", "seconds"] as const;

export const HEADING = `| Task | Solved | Ending | Steps | Calls | Tokens in | Tokens out | Seconds | Tool errors |
|---|---|---|---|---|---|---|---|---|`;

export function taskRow(result: Result): string {
  return row([result.task, result.solved ? "yes" : "no", result.ending], [result]);
}

export function totalRow(results: Result[]): string {
  const solved = `${results.filter(({ solved }) => solved).length} of ${results.length}`;
  return row(["Total", solved, tally(results.map(({ ending }) => ending))], results);
}

function row(labels: string[], results: Result[]): string {
  const sums = FIGURES.map((figure) => results.reduce((sum, result) => sum + result[figure], 0));
  const errors = tally(results.flatMap(({ toolErrors }) => toolErrors.map(({ kind }) => kind)));
  return `| ${[...labels, ...sums, errors].join(" | ")} |`;
}

/** Such as `completed (3), max_steps (1)`, the commonest first. */
function tally(words: string[]): string {
  const counts = new Map<string, number>();
  for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  const sorted = [...counts].sort(([, a], [, b]) => b - a);
  return sorted.map(([word, count]) => `${word} (${count})`).join(", ") || "none";
}
