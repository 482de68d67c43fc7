// Which turns the model sees. A restore sets some aside, and its undo or another restore can bring them back.

import type { EventOf } from "candor-client";
import type { Note, Run } from "./model.js";

/** A conversation, by its last turn. Conversations that began alike share those links. */
type Line = { turn: Run; earlier: Line } | undefined;

export class History {
  readonly checkpoints = new Map<string, { label: string; name: string; line: Line }>();
  /** The id of the last event that changed the conversation: a turn's beginning, a restore or an undo. */
  changedAt = 0;

  #line: Line;
  /** By `revert_id`: each restore, and each undo that stems from one, with the conversation that it replaced. */
  readonly #replaced = new Map<string, { restore: Note; line: Line }>();

  add(turn: Run): void {
    this.#line = { turn, earlier: this.#line };
    this.changedAt = turn.id;
  }

  mark(event: EventOf<"CheckpointCreated">): void {
    const label = event.label ?? "";
    const name = label || `Checkpoint ${this.checkpoints.size + 1}`;
    this.checkpoints.set(event.checkpoint_id, { label, name, line: this.#line });
  }

  /** A checkpoint's label, or else its number. */
  nameOf(checkpointId: string): string {
    return this.checkpoints.get(checkpointId)?.name ?? checkpointId;
  }

  restore(note: Note, checkpointId: string): void {
    this.#replaced.set(`revert_${note.id}`, { restore: note, line: this.#line });
    this.#goTo(this.checkpoints.get(checkpointId)?.line);
    this.changedAt = note.id;
  }

  undo(note: Note, { undone, conversation }: EventOf<"RevertUndone">): void {
    const replaced = this.#replaced.get(undone);
    if (!replaced) return;
    const { restore, line } = replaced;
    note.isUndone = restore.isUndone = !restore.isUndone;
    restore.revision++;
    this.#replaced.set(`revert_${note.id}`, { restore, line: this.#line });
    if (conversation) this.#goTo(line);
    this.changedAt = note.id;
  }

  /** How many turns a restore of this checkpoint would set aside, and how many it would bring back. */
  effectOf(checkpointId: string): { leaving: number; returning: number } {
    const [now, then] = [turnsOf(this.#line), turnsOf(this.checkpoints.get(checkpointId)?.line)];
    const onlyIn = (some: Set<Run>, others: Set<Run>) =>
      [...some].filter((turn) => !others.has(turn) && !turn.isWithdrawn).length;
    return { leaving: onlyIn(now, then), returning: onlyIn(then, now) };
  }

  #goTo(line: Line): void {
    const seen = turnsOf(line);
    for (const turn of [...turnsOf(this.#line), ...seen]) {
      turn.isSetAside = !seen.has(turn);
      turn.revision++;
    }
    this.#line = line;
  }
}

function turnsOf(line: Line): Set<Run> {
  const turns = new Set<Run>();
  for (let link = line; link; link = link.earlier) turns.add(link.turn);
  return turns;
}
