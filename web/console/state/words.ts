// What the console calls things. A value that a newer server adds is shown as it came.

import type { ApprovalPolicy, Reach, Schemas } from "candor-client";
import type { Wait } from "./model.js";

export type Tone = "plain" | "good" | "warn" | "bad" | "busy";
export type Status = { label: string; tone: Tone };

const FAILURES: Record<Schemas["FailureCode"], string> = {
  tool_fatal: "A tool failed, and that ended the turn",
  provider_unavailable: "The model provider is unavailable",
  provider_auth: "The model provider refused the key",
  provider_quota: "The provider account is out of credit",
  provider_rejected: "The model provider rejected the request",
  context_overflow: "The conversation no longer fits",
  cancelled: "Cancelled",
  timed_out: "Time ran out",
  interrupted: "The server was interrupted",
  storage_unavailable: "The journal cannot be written",
  runner_unavailable: "The runner cannot be used",
  internal: "The server hit a bug",
};

const BLOCKS: Record<Schemas["BlockReason"], string> = {
  max_steps: "It reached the session's limit on steps.",
  repeated_calls: "The model kept making the same call.",
  budget: "Its budget ran out.",
  max_output: "The model reached its limit on output.",
  refusal: "The model declined to answer.",
  checks_failed: "The session's checks still failed after three rounds.",
  invalid_output: "The answer did not match the output schema.",
};

export const POLICIES: Record<ApprovalPolicy, string> = {
  auto: "Ask before changes",
  interactive: "Ask before every call",
  yolo: "Never ask",
};

export const KINDS: Record<Schemas["ToolKind"], string> = {
  read: "only reads",
  write: "changes files",
  exec: "runs a command",
  external: "acts outside",
};

export const REACHES: Record<Reach, Status> = {
  workspace: { tone: "plain", label: "Stayed in the workspace" },
  outside: { tone: "warn", label: "Reached outside the sandbox" },
  unknown: { tone: "plain", label: "May have reached beyond the workspace" },
};

export const WAITS: Record<Wait, Record<"title" | "sentence" | "progress", string>> = {
  approval: { title: "Needs approval", sentence: "A call needs your approval.", progress: "Waiting for your approval" },
  answer: { title: "Needs an answer", sentence: "The agent has a question.", progress: "Waiting for your answer" },
};

export const VERDICTS: Record<Schemas["Retry"], Status & { why: string }> = {
  safe: { tone: "good", label: "Safe to retry", why: "Nothing ran, and nothing was shown." },
  repeats_output: {
    tone: "good",
    label: "Safe to retry, but output repeats",
    why: "No call that can change anything started.",
  },
  unsafe: {
    tone: "warn",
    label: "Not safe to retry",
    why: "Sending the prompt again could repeat a change.",
  },
};

export const failureTitle = (code: Schemas["FailureCode"]) => FAILURES[code] ?? code;
export const blockReason = (reason?: Schemas["BlockReason"] | null) => (reason ? (BLOCKS[reason] ?? reason) : "");

export function oneLine(text: string, maxChars: number): string {
  const letters = Array.from(
    text
      .slice(0, maxChars * 4)
      .replace(/\s+/g, " ")
      .trim(),
  );
  return letters.slice(0, maxChars).join("") + (letters.length > maxChars ? "…" : "");
}

/** On one line, with its start and its end. */
export function withoutMiddle(text: string, maxChars: number): string {
  const line = text.replace(/\s+/g, " ").trim();
  if (line.length <= maxChars) return line;
  const half = maxChars / 2;
  // In a pattern with `u`, this range matches only half of a character that the cut has split.
  return `${line.slice(0, half)} … ${line.slice(-half)}`.replace(/[\ud800-\udfff]/gu, "");
}

/** A code of the API, such as `rate_limit`, as words. */
export const spaced = (code: string) => code.replaceAll("_", " ");

/** Spells out characters that hide or reorder text, so that what a person approves is what they read. */
export function revealed(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (letter) => `\\u{${letter.codePointAt(0)?.toString(16)}}`);
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const compact = (count: number) => COMPACT.format(count);
export const exact = (count: number) => count.toLocaleString("en");
export const plural = (count: number, noun: string) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (ms < 10_000) return `${Number((Math.max(0, ms) / 1000).toFixed(1))} s`;
  // A turn that outlives its server may wait for an approval for weeks.
  if (seconds >= 2 * 86_400) return `${Math.floor(seconds / 86_400)} days`;
  if (seconds >= 2 * 3600) return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
  return seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min${seconds % 60 ? ` ${seconds % 60} s` : ""}`;
}

export function ago(timestamp: string, now: number): string {
  const minutes = Math.floor((now - Date.parse(timestamp)) / 60_000);
  if (minutes < 1) return "Just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(timestamp).toLocaleDateString(undefined, { dateStyle: "medium" });
}
