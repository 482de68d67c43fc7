// The server words its errors for callers of the API. This words them for someone who sees only the console.

import { ConnectionError, ProblemError } from "candor-client";

const BY_CODE = new Map([
  ["turn_in_progress", "This cannot be done while a turn runs. Wait for it to end, or stop it."],
  ["not_pending", "This no longer waits for you. It was answered elsewhere, it timed out, or its turn ended."],
]);

const KEY_REUSED = "An earlier attempt, with other values, has already taken effect. This one did nothing.";

/** The fields of requests, by what the page calls them. */
const FIELDS = new Map([
  ["blocked_tools", "Blocked tools"],
  ["budget.tokens", "Token budget"],
  ["fatal_tools", "Fatal tools"],
  ["answer", "Answer"],
  ["feedback", "Note"],
  ["git", "Repository"],
  ["git.depth", "Commits to fetch"],
  ["git.ref", "Branch, tag or commit"],
  ["git.token", "Access token"],
  ["git.url", "Repository"],
  ["images", "Images"],
  ["instructions", "Instructions"],
  ["label", "Label"],
  ["max_steps", "Steps per turn"],
  ["mcp_servers", "MCP servers"],
  ["model", "Model"],
  ["prompt", "Prompt"],
  ["repo_path", "Folder"],
  ["secrets", "Secrets"],
  ["title", "Title"],
]);

/** Whether a change that failed may have taken effect all the same, in whole or in part. */
export const mayHaveActed = (error: unknown) =>
  error instanceof ProblemError ? error.status >= 500 : isUnanswered(error);

/** The client sets this field, with a key or without, only for a change whose outcome it did not learn. */
const isUnanswered = (error: unknown) => error instanceof ConnectionError && "idempotencyKey" in error.lastKnown;

export function messageOf(error: unknown): string {
  if (error instanceof ConnectionError && isUnanswered(error)) {
    const { problem } = error.lastKnown;
    const doubt = "may have taken effect. Trying again will not do it twice.";
    return problem ? `${problem.detail} The request ${doubt}` : `The server did not reply, so this ${doubt}`;
  }
  if (!(error instanceof ProblemError)) return error instanceof Error ? error.message : String(error);
  if (error.status === 401) return "This key is unknown, expired or revoked. Check that you have all of it.";
  if (error.message.startsWith("Idempotency-Key: ")) return KEY_REUSED;
  const sentence = error.message.replace("Set `git.depth`", "Fetch fewer commits").replace(". Put it in `env`", ".");
  return BY_CODE.get(error.code) ?? sentence.replace(/^([\w.]+)(?:\[(\d+)\][\w.]*)?(?=: )/, nameField);
}

function nameField(source: string, field: string, index?: string): string {
  if (field.startsWith("secrets.")) return field.replace("secrets.", "Secret ");
  return field === "images" && index ? `Image ${Number(index) + 1}` : (FIELDS.get(field) ?? source);
}

/** A failure's sentence. Its advice to resume is left out where the page offers no Resume. */
export function failureText(sentence: string, canResume: boolean): string {
  const text = sentence
    .replace("with PATCH /sessions/{id}", "in the session's settings")
    .replace("lists it in fatal_tools", "lists it as a fatal tool");
  return canResume ? text : text.replace(/(?<=\.) [^.]*\b[Rr]esume\b[^.]*\.$/, "");
}
