// The server words its errors for callers of the API. This words them for someone who sees only the console.

import { ConnectionError, ProblemError } from "candor-client";

const BY_CODE = new Map([
  ["turn_in_progress", "This cannot be done while a turn runs. Wait for it to end, or stop it."],
  ["not_pending", "This approval no longer waits. It was answered elsewhere, it timed out, or its turn ended."],
]);

/** The fields of requests, by what the page calls them. */
const FIELDS = new Map([
  ["blocked_tools", "Blocked tools"],
  ["budget.tokens", "Token budget"],
  ["fatal_tools", "Fatal tools"],
  ["feedback", "Note"],
  ["images", "Images"],
  ["instructions", "Instructions"],
  ["max_steps", "Steps per turn"],
  ["mcp_servers", "MCP servers"],
  ["model", "Model"],
  ["prompt", "Prompt"],
  ["repo_path", "Folder"],
  ["title", "Title"],
]);

export function messageOf(error: unknown): string {
  // The client sets this field, with a key or without, only for a change whose reply it did not see.
  if (error instanceof ConnectionError && "idempotencyKey" in error.lastKnown) {
    return "The server did not reply, so this may have taken effect. Trying again will not do it twice.";
  }
  if (!(error instanceof ProblemError)) return error instanceof Error ? error.message : String(error);
  if (error.status === 401) return "This key is unknown, expired or revoked. Check that you have all of it.";
  return BY_CODE.get(error.code) ?? error.message.replace(/^([\w.]+)(?:\[(\d+)\][\w.]*)?(?=: )/, nameField);
}

function nameField(source: string, field: string, index?: string): string {
  return field === "images" && index ? `Image ${Number(index) + 1}` : (FIELDS.get(field) ?? source);
}

/** A failure's sentence. Its advice to resume is left out where the page offers no Resume. */
export function failureText(sentence: string, canResume: boolean): string {
  const text = sentence
    .replace("with PATCH /sessions/{id}", "in the session's settings")
    .replace("lists it in fatal_tools", "lists it as a fatal tool");
  return canResume ? text : text.replace(/(?<=\.) [^.]*\b[Rr]esume\b[^.]*\.$/, "");
}
