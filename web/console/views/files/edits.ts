// What the agent changed last: which files, which of their lines, and which file to follow it to.

import type { Diff, SessionClient } from "candor-client";
import { useEffect } from "preact/hooks";
import type { Call } from "../../state/model.js";
import { parsePatch } from "../../state/patch.js";
import { isReverted } from "../../state/reverts.js";
import type { Transcript } from "../../state/transcript.js";
import { useReading } from "./watch.js";

/** The lines that a turn added to a file, by number. */
export type AddedLines = Map<number, string>;

export interface Edits {
  /** The number of the latest turn that may have changed files. */
  turn: number;
  /** What that turn changed, unless it was reverted or a restore set it aside. */
  files: Map<string, AddedLines>;
  /** The file that the agent changed last, as far as can be told. */
  latest?: string;
  /** The last call of a file tool that this takes into account. */
  call?: Call;
}

export function useEdits(api: SessionClient, transcript: Transcript): Edits | undefined {
  const reading = useReading<Edits>(async (last) => {
    const turns = [...transcript.turns.values()];
    const index = turns.findLastIndex((turn) => turn.mayHaveWritten);
    const turn = turns[index];
    const call = [...transcript.calls.values()].findLast(pathWrittenBy);
    // Marks are an extra. Without a diff, as with snapshots off, there are none, and file tools are still followed.
    const diff =
      turn && !isReverted(turn) && !turn.isSetAside ? await api.diff(turn.turnId).catch(() => undefined) : undefined;
    const files = addedLines(diff);
    // A file tool names its file. What a command changed shows only in the diff.
    const isNews = ([path, lines]: [string, AddedLines]) =>
      !last?.files.has(path) || String([...lines]) !== String([...(last.files.get(path) ?? [])]);
    const written = call === last?.call ? undefined : pathWrittenBy(call);
    const [byCommand] = [...files].find(isNews) ?? [];
    return { turn: index + 1, files, call, latest: written ?? byCommand ?? last?.latest };
  }, api);
  useEffect(() => void reading.refresh(), [reading, transcript.filesRevision]);
  return reading.value;
}

function pathWrittenBy(call: Call | undefined): string | undefined {
  const result = call?.toolKind === "write" && !call.result?.is_error ? call.result?.result : undefined;
  const path: unknown = Array.isArray(result?.files) ? result.files.at(-1)?.path : result?.path;
  return typeof path === "string" ? path : undefined;
}

function addedLines(diff: Diff | undefined): Edits["files"] {
  const files: Edits["files"] = new Map(diff?.files.map(({ path }) => [path, new Map()]));
  for (const { path, rows } of diff?.patch ? parsePatch(diff.patch) : []) {
    for (const { kind, after, text } of rows) {
      if (kind === "added" && after) files.get(path)?.set(after, text.replace(/\r$/, ""));
    }
  }
  return files;
}
