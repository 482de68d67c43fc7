import { FilesClient } from "./files.js";
import { type EventsOptions, sessionEvents, type TurnOptions, turnEvents } from "./stream.js";
import { Terminal, type TerminalOptions } from "./terminal.js";
import { type KeyedOptions, keyed, type RequestDetails, type RequestOptions, type Transport } from "./transport.js";
import type { Diff, Ending, Paging, Prompt, Resume, Schemas, Session, SessionEvent, Task, Turn } from "./types.js";

const segment = encodeURIComponent;

/** The routes of one session. */
export class SessionClient {
  readonly id: string;
  readonly files: FilesClient;
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, id: string) {
    this.id = id;
    this.#transport = transport;
    this.#path = `/sessions/${segment(id)}`;
    this.files = new FilesClient(transport, this.#path);
  }

  get(options?: RequestOptions): Promise<Session> {
    return this.#json("GET", "", options);
  }

  /** Changes its options. Some, such as the model, change only between turns. */
  update(patch: Schemas["SessionPatch"]): Promise<Session> {
    return this.#json("PATCH", "", { body: patch });
  }

  /** Cancels its turn, stops its processes and erases its data. */
  delete(): Promise<Schemas["Closed"]> {
    return this.#json("DELETE", "");
  }

  /** A new session with this one's history, and its own copy of the files. */
  fork(request: Schemas["ForkRequest"] = {}, options: KeyedOptions = {}): Promise<Schemas["Fork"]> {
    return this.#json("POST", "/fork", { ...options, body: request });
  }

  /** Starts a turn when first read, and yields its events up to its stored ending. */
  prompt(prompt: string | Prompt, options: TurnOptions = {}): AsyncGenerator<SessionEvent, Ending> {
    return turnEvents(this.#transport, this.#path, { route: "prompt", body: bodyOf(prompt) }, options);
  }

  /** As `prompt`, for a turn that carries on from the last failed or blocked one. */
  resume(request: Resume = {}, options: TurnOptions = {}): AsyncGenerator<SessionEvent, Ending> {
    return turnEvents(this.#transport, this.#path, { route: "resume", body: request }, options);
  }

  /** Starts a turn without following it, and returns its id. */
  startPrompt(prompt: string | Prompt, options: KeyedOptions = {}): Promise<string> {
    return this.#start("/prompt", bodyOf(prompt), options);
  }

  /** Resumes without following, and returns the new turn's id. */
  startResume(request: Resume = {}, options: KeyedOptions = {}): Promise<string> {
    return this.#start("/resume", request, options);
  }

  /** Yields the session's events until it is deleted. */
  events(options: EventsOptions = {}): AsyncGenerator<SessionEvent, void> {
    return sessionEvents(this.#transport, this.#path, options);
  }

  /** Stops the running turn, or withdraws a queued one. Name it, and a late cancel spares the next turn. */
  cancel(turnId?: string): Promise<Schemas["TurnRef"]> {
    return this.#json("POST", "/cancel", { body: { turn_id: turnId } });
  }

  approve(answer: Schemas["ApproveRequest"]): Promise<Schemas["Decision"]> {
    return this.#json("POST", "/approve", { body: answer });
  }

  approvals(): Promise<Schemas["ApprovalList"]> {
    return this.#json("GET", "/approvals");
  }

  /** Answers or declines a `QuestionAsked`. The same answer may be sent again. */
  answerQuestion(answer: Schemas["AnswerRequest"]): Promise<Schemas["CallRef"]> {
    return this.#json("POST", "/answers", { body: answer });
  }

  /** Takes on a call of a client tool. Run it only if this resolves: all but the first claim get 409. */
  claim(callId: string): Promise<Schemas["CallRef"]> {
    return this.#json("POST", "/tool-claims", { body: { call_id: callId } });
  }

  /** Gives a client tool's result. */
  answer(result: Schemas["ToolResultRequest"]): Promise<Schemas["CallRef"]> {
    return this.#json("POST", "/tool-results", { body: result });
  }

  turns(query: Paging & { wait_seconds?: number } = {}): Promise<Schemas["TurnList"]> {
    return this.#json("GET", "/turns", { query });
  }

  turn(turnId: string, query: { wait_seconds?: number } = {}): Promise<Turn> {
    return this.#json("GET", `/turns/${segment(turnId)}`, { query });
  }

  messages(query: Paging = {}): Promise<Schemas["MessageList"]> {
    return this.#json("GET", "/messages", { query });
  }

  /** Replaces the conversation by a summary, between turns. The journal keeps it all. */
  compact(): Promise<Schemas["Compacted"]> {
    return this.#json("POST", "/compact");
  }

  /** Oldest first. */
  checkpoints(query: Paging = {}): Promise<Schemas["CheckpointList"]> {
    return this.#json("GET", "/checkpoints", { query });
  }

  /** Marks a point to restore or to fork from, between turns. */
  createCheckpoint(
    request: Schemas["CheckpointRequest"] = {},
    options: KeyedOptions = {},
  ): Promise<Schemas["NewCheckpoint"]> {
    return this.#json("POST", "/checkpoints", { ...options, body: request });
  }

  /** Takes the conversation back to a checkpoint and, with `files`, the session's own changes to files. */
  restore(
    checkpointId: string,
    request: Schemas["RestoreRequest"] = {},
    options: KeyedOptions = {},
  ): Promise<Schemas["Restored"]> {
    return this.#json("POST", `/checkpoints/${segment(checkpointId)}/restore`, { ...options, body: request });
  }

  /** What one turn changed in the workspace, or else the whole session. */
  diff(turnId?: string): Promise<Diff> {
    return this.#json("GET", turnId ? `/turns/${segment(turnId)}/diff` : "/diff");
  }

  /** Puts back the files that a turn changed, and says what that does not undo. */
  revert(turnId: string, options: KeyedOptions = {}): Promise<Schemas["Reverted"]> {
    return this.#json("POST", `/turns/${segment(turnId)}/revert`, options);
  }

  /** Brings back what a revert, a restore or an earlier undo replaced. With `force`, also over later work. */
  undoRevert(
    revertId: string,
    request: Schemas["UndoRequest"] = {},
    options: KeyedOptions = {},
  ): Promise<Schemas["RevertUndone"]> {
    return this.#json("POST", `/reverts/${segment(revertId)}/undo`, { ...options, body: request });
  }

  /** What a revert, a restore or an undo did to the files. */
  revertDiff(revertId: string): Promise<Diff> {
    return this.#json("GET", `/reverts/${segment(revertId)}/diff`);
  }

  tasks(query: Paging = {}): Promise<Schemas["TaskList"]> {
    return this.#json("GET", "/tasks", { query });
  }

  task(taskId: string, query: { wait_seconds?: number } = {}): Promise<Task> {
    return this.#json("GET", `/tasks/${segment(taskId)}`, { query });
  }

  /** A slice of all that a command wrote to one stream. */
  taskLog(
    taskId: string,
    query: { stream?: Schemas["OutputStream"]; offset?: number; limit?: number } = {},
  ): Promise<Schemas["LogSlice"]> {
    return this.#json("GET", `/tasks/${segment(taskId)}/log`, { query });
  }

  /** Runs a command of your own, journalled and confined like any other. It is retried only with an `idempotencyKey`. */
  runTask(
    request: Schemas["TaskRequest"],
    query: { wait_seconds?: number } = {},
    options: KeyedOptions = {},
  ): Promise<Task> {
    return this.#json("POST", "/tasks", { ...options, body: request, query });
  }

  stopTask(taskId: string): Promise<Task> {
    return this.#json("DELETE", `/tasks/${segment(taskId)}`);
  }

  /** Types into a task that has a `tty`. It is never sent twice. */
  input(taskId: string, text: string): Promise<Schemas["TaskRef"]> {
    return this.#json("POST", `/tasks/${segment(taskId)}/input`, { body: { text } });
  }

  resize(taskId: string, size: Schemas["TerminalSize"]): Promise<Schemas["TaskRef"]> {
    return this.#json("POST", `/tasks/${segment(taskId)}/resize`, { body: size });
  }

  /** Connects to a task that has a `tty`, and replays what it has shown. */
  attach(taskId: string, options: TerminalOptions): Terminal {
    return new Terminal(this.#transport, this.#path, taskId, options);
  }

  /** A link to one of the session's ports. Whoever has it can use that port, until it expires. */
  createPreview(request: Schemas["PreviewRequest"], options: KeyedOptions = {}): Promise<Schemas["PreviewLink"]> {
    return this.#json("POST", "/previews", { ...keyed(options), body: request });
  }

  previews(): Promise<Schemas["PreviewList"]> {
    return this.#json("GET", "/previews");
  }

  deletePreview(previewId: string): Promise<Schemas["Preview"]> {
    return this.#json("DELETE", `/previews/${segment(previewId)}`);
  }

  /** The whole workspace as a tar, with `.git` and ignored files. It is held in memory. */
  downloadWorkspace(options: RequestOptions = {}): Promise<Blob> {
    return this.#transport.request("GET", `${this.#path}/workspace`, options, (reply) => reply.blob());
  }

  /** Unpacks a tar, gzipped or not, over the workspace, between turns. */
  uploadWorkspace(tar: Blob, options: RequestOptions = {}): Promise<Schemas["Imported"]> {
    return this.#json("PUT", "/workspace", { ...options, body: tar });
  }

  /** An image of a prompt or a result. */
  blob(blobId: string, options: RequestOptions = {}): Promise<Blob> {
    return this.#transport.request("GET", `${this.#path}/blobs/${segment(blobId)}`, options, (reply) => reply.blob());
  }

  /** A short-lived token that opens this session alone, for a browser. With `read_only`, it can only look. */
  createToken(request: Schemas["TokenRequest"] = {}, options: KeyedOptions = {}): Promise<Schemas["Token"]> {
    return this.#json("POST", "/tokens", { ...options, body: request });
  }

  async #start(route: string, body: object, options: KeyedOptions): Promise<string> {
    const details = { ...keyed(options), body, headers: { Prefer: "respond-async" } };
    return (await this.#json<{ turn_id: string }>("POST", route, details)).turn_id;
  }

  #json<Reply>(method: string, route: string, details?: RequestDetails): Promise<Reply> {
    return this.#transport.json(method, this.#path + route, details);
  }
}

function bodyOf(prompt: string | Prompt): Prompt {
  return typeof prompt === "string" ? { prompt } : prompt;
}
