// A tenant's policy as the fields of a form. Webhooks are not among them, and are kept as they are.

import { ProblemError } from "candor-client";
import type { Policy } from "./accounts.js";

export const LIMITS = [
  { name: "tokens_per_day", label: "Tokens per day", isOptional: true },
  { name: "running_turns", label: "Running turns", isOptional: false },
  { name: "sessions", label: "Sessions", isOptional: false },
  { name: "requests_per_minute", label: "Requests per minute", isOptional: false },
  { name: "streams", label: "Streams", isOptional: false },
] as const;

export const LISTS = [
  { name: "models", label: "Models", hint: "PROVIDER/NAME or PROVIDER/*. Empty is the server's own model." },
  { name: "folders", label: "Folders", hint: "A folder, or FOLDER/* for each one directly inside it." },
  { name: "allowed_hosts", label: "Allowed hosts", hint: "host, *.domain or host:port." },
  { name: "mcp_servers", label: "MCP servers", hint: "The operator's. They run outside the sandbox." },
  { name: "runners", label: "Runners", hint: "Besides the server's default." },
] as const;

export const SWITCHES = [
  { name: "network", label: "Commands share the server's network" },
  { name: "own_keys_only", label: "Only its own provider keys" },
] as const;

const linesOf = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);

/** Only the fields that differ from the policy as the form showed it. */
export function changesOf(field: (name: string) => string, shown: Policy): Policy {
  const changes: Policy = {};
  for (const { name } of LIMITS) {
    const limit = field(name) ? Number(field(name)) : null;
    if (limit !== (shown.limits?.[name] ?? null)) changes.limits = { ...changes.limits, [name]: limit };
  }
  for (const { name } of LISTS) {
    const list = linesOf(field(name));
    if (list.join("\n") === (shown[name] ?? []).join("\n")) continue;
    // To the server, an empty list of models allows none, and no list allows its own.
    Object.assign(changes, { [name]: name === "models" && list.length === 0 ? null : list });
  }
  for (const { name } of SWITCHES) {
    if (Boolean(field(name)) !== Boolean(shown[name])) changes[name] = Boolean(field(name));
  }
  return changes;
}

/** For `catch`: a refusal that names a field of the policy names it as the form does. */
export function relabel(error: unknown): never {
  const match = error instanceof ProblemError ? /^(?:limits\.)?(\w+)(?:\[(\d+)\])?(: .*)/s.exec(error.message) : null;
  const [, field, index, rest] = match ?? [];
  const label = [...LIMITS, ...LISTS].find(({ name }) => name === field)?.label;
  throw label ? new Error(`${label}${index ? `, entry ${Number(index) + 1}` : ""}${rest}`, { cause: error }) : error;
}
