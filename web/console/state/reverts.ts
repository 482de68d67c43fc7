// Readings of what a revert did, and of what it would do.

import type { EventOf, Schemas } from "candor-client";
import type { Run } from "./model.js";

/** Whether a path that snapshots do not hold is known to have changed, by a file tool or by anything else. */
export const hasChanged = ({ edited, change }: Schemas["LeftOutPath"]) =>
  edited || change === "added" || change === "removed" || change === "changed";

export const isPartial = ({ error, skipped, left_out = [] }: EventOf<"FilesRestored">) =>
  Boolean(error) || skipped.length > 0 || left_out.some(hasChanged);

export const isReverted = ({ revert }: Run) => revert !== undefined && !revert.isUndone;

/** The latest of `turn` and the turns that it resumed that can have changed files. */
export function lastWriter(turn: Run | undefined): Run | undefined {
  let writer = turn;
  while (writer && !writer.mayHaveWritten) writer = writer.resumedFrom;
  return writer;
}

/** Whether the turn was open while no server ran it. */
export const hadOutage = ({ ending, blocks }: Run) =>
  (ending?.type === "Error" && ending.code === "interrupted") ||
  blocks.some((block) => block.kind === "note" && block.event.type === "TurnContinued");
