// What the transcript is made of. Parts change in place, and `revision` tells a view whether to draw one again.

import type { CallEffect, EventOf, ImageRef, Schemas, Task } from "candor-client";

export interface Part {
  /** The event that brought it into being. */
  id: number;
  revision: number;
  parent?: Part;
}

export interface Prose extends Part {
  kind: "text" | "thinking";
  text: string;
}

export interface Call extends Part {
  kind: "call";
  callId: string;
  name: string;
  arguments?: Record<string, unknown>;
  rawArguments?: string;
  approval?: EventOf<"ApprovalRequest">;
  answer?: EventOf<"ApprovalResponse">;
  question?: EventOf<"QuestionAsked">;
  /** Set if the server made it, as one of the session's checks. */
  check?: Schemas["CheckTime"];
  /** The failure that ended its turn while it waited for a person. */
  cutOffBy?: Schemas["FailureCode"];
  /** Set once it has started. */
  toolKind?: Schemas["ToolKind"];
  /** Its live output, and the stream that wrote last. */
  output: string;
  lastStream?: Schemas["OutputStream"];
  result?: Schemas["ToolResult"];
  /** How it ended, if it went on in the background. */
  task?: Task;
  child?: Run;
  /** The model's reply broke off before the call was whole. */
  isAbandoned?: boolean;
}

/** What a call can wait for from a person. */
export type Wait = "approval" | "answer";

export interface Retry extends Part {
  kind: "retry";
  event: EventOf<"ProviderRetry">;
  voided: Block[];
}

export interface Note extends Part {
  kind: "note";
  event: EventOf<
    | "PromptSteered"
    | "ContextTrimmed"
    | "CheckpointCreated"
    | "HistoryRestored"
    | "RevertUndone"
    | "SessionForked"
    | "TurnContinued"
    | "ModelSwitched"
    | "Notice"
  >;
  /** For a restore or its undo: what became of the files. */
  outcome?: EventOf<"FilesRestored">;
  /** For a restore: whether it has been undone. For an undo: whether it left its restore undone. */
  isUndone?: boolean;
}

/** The latest revert of a turn, or the undo of that. */
export interface Revert extends Part {
  parent: Run;
  isUndone: boolean;
  notUndone: CallEffect[];
  /** Absent while the files are being put back. */
  outcome?: EventOf<"FilesRestored">;
}

export type Block = Prose | Call | Retry | Note;

/** A turn, or a subagent's run. */
export interface Run extends Part {
  kind: "run";
  turnId: string;
  prompt: string;
  images: ImageRef[];
  isResumed: boolean;
  resumedFrom?: Run;
  /** The end of a background task began it, so it has no prompt. */
  isWoken: boolean;
  /** It left the queue without running. */
  isWithdrawn?: boolean;
  /** A restore has taken it out of the conversation that the model sees. */
  isSetAside?: boolean;
  beganAt: string;
  blocks: Block[];
  /** The text that the next delta continues. */
  open?: Prose;
  /** The first steer that the model has yet to read. The rest of the reply that it cut into goes before it. */
  unreadSteer?: Note;
  status?: EventOf<"TurnStatusDelta">;
  ending?: EventOf<"TurnEnd" | "Error" | "SubagentFailed">;
  /** Whether a call that can change files has started, a subagent's included. */
  mayHaveWritten?: boolean;
  /** Files that a client saved while it ran, which its revert leaves alone. */
  saved: Set<string>;
  revert?: Revert;
}
