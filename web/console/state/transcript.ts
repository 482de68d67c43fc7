// A fold over a session's events. The console keeps no other account of a session, so a reload only folds again.

import { type EventOf, isProvisional, type SessionEvent } from "candor-client";
import { lapseOf, questionOutcome } from "./calls.js";
import { History } from "./history.js";
import type { Block, Call, Note, Part, Prose, Revert, Run, Wait } from "./model.js";

export class Transcript {
  /** Turns, and what happened between them. */
  readonly items: (Run | Block)[] = [];
  readonly turns = new Map<string, Run>();
  readonly calls = new Map<string, Call>();
  readonly queue = new Map<string, EventOf<"TurnQueued">>();
  /** Calls that wait for an answer, by request id. */
  readonly approvals = new Map<string, Call>();
  /** Calls whose question is open. */
  readonly questions = new Set<Call>();
  readonly history = new History();
  /** Calls that are still running in the background. */
  readonly background = new Set<Call>();
  lastId = 0;
  /** The turn that `resume` would carry on from. */
  resumable?: Run;
  /** The server's word that it cannot write the journal, until it writes again. */
  provisional?: EventOf<"Error">;
  settings?: EventOf<"SessionUpdated">;
  isClosed = false;
  /** Goes up whenever the workspace's files may have changed. */
  filesRevision = 0;
  /** Goes up when a task or a subagent ends, which a list of effects in any turn may show. */
  backgroundRevision = 0;

  readonly #unended = new Set<Run>();
  readonly #children = new Map<string, Run>();
  /** The reverts of turns and their undos, by `revert_id`. */
  readonly #reverts = new Map<string, Revert>();
  /** What the next `FilesRestored` tells of. */
  #restoring?: Revert | Note;
  /** Calls whose approval or question was closed by an ending that is still to come. */
  #unanswered: Call[] = [];

  get running(): Run | undefined {
    return this.#unended.values().next().value;
  }

  get waitsFor(): Wait | undefined {
    return this.approvals.size > 0 ? "approval" : this.questions.size > 0 ? "answer" : undefined;
  }

  apply(event: SessionEvent): void {
    if (isProvisional(event)) {
      this.provisional = event;
      return;
    }
    this.provisional = undefined;
    this.lastId = event.id ?? this.lastId;
    const run = event.agent_id ? this.#children.get(event.agent_id) : this.turns.get(event.turn_id ?? "");
    touch(this.#change(event, run));
  }

  /** Returns the innermost part that changed. */
  #change(event: SessionEvent, run: Run | undefined): Part | undefined {
    switch (event.type) {
      case "TurnQueued":
        this.queue.set(event.turn_id ?? "", event);
        return undefined;
      case "TurnBegin":
        return this.#begin(event);
      case "TurnStatusDelta":
        if (!event.agent_id) this.#unanswered = [];
        if (event.phase === "thinking") amend(run, { unreadSteer: undefined });
        return amend(run, { status: event, open: undefined });
      case "StreamDelta":
        return this.#write(run, "text", event.content);
      case "ThinkingDelta":
        return this.#write(run, "thinking", event.text);
      case "ProviderRetry":
        return run && this.#retry(run, event);
      case "ApprovalRequest": {
        const call = this.#call(run, event.tool_call);
        this.approvals.set(event.request_id, call);
        return amend(call, { approval: event });
      }
      case "ApprovalResponse": {
        const call = this.approvals.get(event.request_id);
        this.approvals.delete(event.request_id);
        amend(call, { answer: event });
        if (call && lapseOf(call) === "turn_ended") this.#unanswered.push(call);
        return call;
      }
      case "QuestionAsked": {
        const call = this.#call(run, { call_id: event.call_id, tool_name: "ask_user" });
        this.questions.add(call);
        return amend(call, { question: event });
      }
      case "ToolCallOpened":
        return amend(this.#call(run, event), { check: event.check ?? undefined });
      case "ToolCallDelta":
        return amend(this.#call(run, event), {
          name: event.tool_name,
          arguments: event.arguments,
          rawArguments: event.raw_arguments ?? undefined,
        });
      case "ToolStarted":
        if (event.kind !== "read") amend(this.turns.get(event.turn_id ?? ""), { mayHaveWritten: true });
        return amend(this.#call(run, event), { toolKind: event.kind });
      case "ToolOutputDelta": {
        const call = this.calls.get(event.call_id);
        if (!call) return undefined;
        const isMidLine = call.lastStream && call.lastStream !== event.stream && !call.output.endsWith("\n");
        return amend(call, { output: call.output + (isMidLine ? "\n" : "") + event.text, lastStream: event.stream });
      }
      case "ToolResultDelta": {
        const call = this.#call(run, event);
        if (event.outcome === "running" && !call.child && !call.task) this.background.add(call);
        if (call.toolKind && call.toolKind !== "read") this.filesRevision++;
        amend(call, { result: event });
        if (this.questions.delete(call) && questionOutcome(call)?.kind === "turn_ended") this.#unanswered.push(call);
        return call;
      }
      case "TaskEnded": {
        const call = this.calls.get(event.call_id);
        if (call) this.background.delete(call);
        this.backgroundRevision++;
        this.filesRevision++;
        return amend(call, { task: event });
      }
      case "TurnEnd":
      case "Error":
      case "SubagentFailed":
        return run && this.#end(run, event);
      case "TurnReverted":
        return run && this.#revert({ parent: run, isUndone: false, notUndone: event.not_undone });
      case "RevertUndone": {
        const undone = this.#reverts.get(event.undone);
        if (undone)
          return this.#revert({ parent: undone.parent, isUndone: !undone.isUndone, notUndone: undone.notUndone });
        if (event.conversation) this.resumable = undefined;
        this.#restoring = this.#note(run, event);
        this.history.undo(this.#restoring, event);
        return this.#restoring;
      }
      case "HistoryRestored":
        this.resumable = undefined;
        this.#restoring = this.#note(run, event);
        this.history.restore(this.#restoring, event.checkpoint_id);
        return this.#restoring;
      case "CheckpointCreated":
        this.history.mark(event);
        return this.#note(run, event);
      case "FilesRestored":
        this.filesRevision++;
        return amend(this.#restoring, { outcome: event });
      case "FileSaved":
        this.filesRevision++;
        this.running?.saved.add(event.path);
        return undefined;
      case "PromptSteered": {
        const steer = this.#note(run, event);
        amend(run, { unreadSteer: run?.unreadSteer ?? steer });
        return steer;
      }
      case "ModelSwitched":
      case "Notice":
      case "ContextTrimmed":
      case "SessionForked":
      case "TurnContinued":
        return this.#note(run, event);
      case "SessionUpdated":
        this.settings = event;
        return undefined;
      case "SessionClosed":
        this.isClosed = true;
        return undefined;
      default:
        return undefined;
    }
  }

  #part(parent?: Part): Part {
    return { id: this.lastId, revision: 0, parent };
  }

  #add<Kind extends Block>(run: Run | undefined, block: Kind): Kind {
    const list = run?.blocks ?? this.items;
    const isSteer = block.kind === "note" && block.event.type === "PromptSteered";
    list.splice(run?.unreadSteer && !isSteer ? list.lastIndexOf(run.unreadSteer) : list.length, 0, block);
    if (block.kind === "call") amend(run, { open: undefined });
    return block;
  }

  #note(run: Run | undefined, event: Note["event"]): Note {
    return this.#add(run, { ...this.#part(run), kind: "note", event });
  }

  #revert(facts: Pick<Revert, "parent" | "isUndone" | "notUndone">): Revert {
    const revert = { ...this.#part(), ...facts };
    this.#reverts.set(`revert_${revert.id}`, revert);
    this.#restoring = revert.parent.revert = revert;
    return revert;
  }

  #begin(event: EventOf<"TurnBegin">): Run {
    const call = this.calls.get(event.call_id ?? "");
    const run: Run = {
      ...this.#part(call),
      kind: "run",
      turnId: event.turn_id ?? "",
      prompt: event.prompt,
      images: event.images,
      isResumed: Boolean(event.resumed_from),
      resumedFrom: event.agent_id ? undefined : this.turns.get(event.resumed_from ?? ""),
      isWoken: Boolean(event.woken_by),
      saved: new Set(),
      beganAt: event.timestamp,
      blocks: [],
    };
    if (event.agent_id) {
      this.#children.set(event.agent_id, run);
      amend(call, { child: run });
    } else {
      this.queue.delete(run.turnId);
      this.turns.set(run.turnId, run);
      this.#unended.add(run);
      this.items.push(run);
      this.history.add(run);
    }
    return run;
  }

  #write(run: Run | undefined, kind: Prose["kind"], text: string): Prose | undefined {
    if (!run) return undefined;
    if (run.open?.kind !== kind) {
      run.open = this.#add(run, { ...this.#part(run), kind, text: "" });
    }
    run.open.text += text;
    return run.open;
  }

  #call(run: Run | undefined, { call_id: callId, tool_name: name }: { call_id: string; tool_name: string }): Call {
    const call =
      this.calls.get(callId) ?? this.#add(run, { ...this.#part(run), kind: "call", callId, name, output: "" });
    this.calls.set(callId, call);
    return call;
  }

  #retry(run: Run, event: EventOf<"ProviderRetry">): Part {
    const isVoid = (block: Block) => block.id > event.discard_after && block.kind !== "note" && block.kind !== "retry";
    const voided = run.blocks.filter(isVoid);
    abandonCalls(voided);
    amend(run, { blocks: run.blocks.filter((block) => !isVoid(block)), open: undefined, unreadSteer: undefined });
    return this.#add(run, { ...this.#part(run), kind: "retry", event, voided });
  }

  #end(run: Run, ending: NonNullable<Run["ending"]>): Run {
    abandonCalls(run.blocks);
    amend(run, { ending, open: undefined });
    if (!this.#unended.delete(run)) {
      this.backgroundRevision++;
      return run;
    }
    const cutOffBy = ending.type === "Error" ? ending.code : undefined;
    for (const call of this.#unanswered.splice(0)) touch(amend(call, { cutOffBy }));
    this.filesRevision++;
    run.isWithdrawn =
      ending.type === "Error" && ending.code === "cancelled" && ending.origin.stage === "resolve_session";
    const isComplete = ending.type === "TurnEnd" && ending.completion_status === "completed";
    if (!run.isWithdrawn) this.resumable = isComplete ? undefined : run;
    return run;
  }
}

/** Marks a part as changed, and all that holds it. */
function touch(changed: Part | undefined): void {
  for (let part = changed; part; part = part.parent) part.revision++;
}

function amend<Kind extends Part>(part: Kind | undefined, changes: Partial<Kind>): Kind | undefined {
  return part && Object.assign(part, changes);
}

/** A call that was only opened gets no result of its own. */
function abandonCalls(blocks: Block[]): void {
  for (const block of blocks) {
    if (block.kind === "call" && !block.result) amend(block, { isAbandoned: true, revision: block.revision + 1 });
  }
}
