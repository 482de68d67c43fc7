// What this tab remembers: the key, drafts, and requests on their way. It is in memory, with a copy in `sessionStorage`
// for a reload. A browser may refuse that storage, or be out of it.

const PREFIX = "candor.";

const values = new Map<string, unknown>();
/** The names whose value is only in memory. */
const unsaved = new Set<string>();

export function recall<Value>(name: string): Value | undefined {
  if (!values.has(name)) values.set(name, load(name));
  return values.get(name) as Value | undefined;
}

function load(name: string): unknown {
  try {
    return JSON.parse(sessionStorage.getItem(PREFIX + name) ?? "");
  } catch {
    return undefined;
  }
}

/** `undefined` forgets it. */
export function remember(name: string, value: unknown): void {
  values.set(name, value);
  unsaved.delete(name);
  try {
    // Removed first, so that a value which does not fit leaves no older one behind.
    sessionStorage.removeItem(PREFIX + name);
    if (value !== undefined) sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    if (value !== undefined) unsaved.add(name);
  }
}

/** Forgets each name that starts with `prefix`, which by default is all of them. */
export function forget(prefix = ""): void {
  for (const name of [...values.keys(), ...savedNames()]) if (name.startsWith(prefix)) remember(name, undefined);
}

function savedNames(): string[] {
  try {
    return Object.keys(sessionStorage).flatMap((name) => (name.startsWith(PREFIX) ? [name.slice(PREFIX.length)] : []));
  } catch {
    return [];
  }
}

/** Has the browser ask before a reload that would lose something, such as a draft with large images. */
export function warnOfUnsaved(): void {
  addEventListener("beforeunload", (event) => {
    if (unsaved.size > 0) event.preventDefault();
  });
}
