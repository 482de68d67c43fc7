import type { components } from "./schema.js";

/** Every schema of `openapi.yaml`, by name. */
export type Schemas = components["schemas"];

export type Approval = Schemas["Approval"];
export type ApprovalPolicy = Schemas["ApprovalPolicy"];
export type CallEffect = Schemas["CallEffect"];
export type Checkpoint = Schemas["Checkpoint"];
export type Diff = Schemas["Diff"];
export type Effects = Schemas["Effects"];
export type Failure = Schemas["Failure"];
export type ImageRef = Schemas["ImageRef"];
export type Reach = Schemas["Reach"];
export type Session = Schemas["Session"];
export type SessionOptions = Schemas["SessionOptions"];
export type Task = Schemas["Task"];
export type Turn = Schemas["Turn"];
export type Usage = Schemas["Usage"];

/** A union, discriminated by `type`. A newer server may send other types: ignore them. */
export type SessionEvent = Schemas["Event"] & {
  /** Its place in the session. Absent only from what no journal holds, such as a provisional `Error`. */
  id?: number;
};

/** The event of one type, such as `EventOf<"StreamDelta">`. */
export type EventOf<Type extends SessionEvent["type"]> = Extract<SessionEvent, { type: Type }>;

/** How a turn ends. */
export type Ending = EventOf<"TurnEnd" | "Error">;

export type Prompt = Omit<Schemas["PromptRequest"], "stream"> & { prompt: string };
export type Resume = Omit<Schemas["ResumeRequest"], "stream">;

export type Paging = { limit?: number; cursor?: string };

export type UsageQuery = Paging & Partial<Record<"from" | "to" | "session_id" | "model", string>>;

export type SessionQuery = Paging & {
  /** Text in the title, in any letter case. */
  q?: string;
  /** Values that the session's metadata must all have. */
  metadata?: Record<string, string>;
  order?: "created" | "activity";
};
