// Events that the demo cannot be made to send.

import type { Effects, EventOf, SessionEvent } from "candor-client";

export type Draft = { type: SessionEvent["type"] } & Record<string, unknown>;

const ENVELOPE = { session_id: "s", turn_id: "turn_1", agent_id: "", timestamp: "2026-01-01T00:00:00Z" };

export const NO_EFFECTS: Effects = {
  state: "none",
  retry: "safe",
  assistant_output: false,
  still_running: false,
  tool_calls: { emitted: 0, started: 0, completed: 0 },
  calls: [],
};

export const BEGIN: Draft = { type: "TurnBegin", prompt: "Go", images: [] };
export const END: Draft = {
  type: "TurnEnd",
  completion_status: "completed",
  effects: NO_EFFECTS,
  usage: { input_tokens: 1, output_tokens: 1 },
  denied_calls: 0,
};
export const text = (content: string): Draft => ({ type: "StreamDelta", content, role: "assistant" });

export function failure(code: EventOf<"Error">["code"], more: object = {}): Draft {
  const origin = { stage: "run_model", agent_id: "" };
  return { type: "Error", code, error: "It failed.", trace_id: "0".repeat(32), origin, effects: NO_EFFECTS, ...more };
}

export const PROVISIONAL = failure("storage_unavailable", {
  id: undefined,
  provisional: true,
  effects: { ...NO_EFFECTS, state: "unknown", retry: "unsafe" },
});

/** Gives each draft its envelope, and an id from `first` on. */
export function journal(drafts: Draft[], first = 1): SessionEvent[] {
  return drafts.map((draft, index) => ({ id: first + index, ...ENVELOPE, ...draft }) as SessionEvent);
}

export function frames(events: SessionEvent[]): string {
  const frame = ({ id, ...data }: SessionEvent) =>
    `${id ? `id: ${id}\n` : ""}event: ${data.type}\ndata: ${JSON.stringify(data)}\n\n`;
  return `:\n\n${events.map(frame).join("")}`;
}
