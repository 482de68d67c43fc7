import type { Prompt, Schemas } from "candor-client";
import type { LiveSession } from "./live.js";
import { oneLine } from "./words.js";

const MAX_TITLE_CHARS = 60;

/** Sends a prompt. The first one names a session that has no title. */
export async function sendPrompt(live: LiveSession, prompt: Prompt, idempotencyKey?: string): Promise<void> {
  if (!live.session?.title && live.transcript.turns.size === 0) {
    // A missing title is no reason to hold the prompt back.
    await live.api.update({ title: oneLine(prompt.prompt, MAX_TITLE_CHARS) }).catch(() => undefined);
  }
  await live.api.startPrompt(prompt, { idempotencyKey });
}

export function encodeImage(file: File): Promise<Schemas["ImageUpload"]> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ media_type: file.type, data: String(reader.result).split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Attach it again.`));
    reader.readAsDataURL(file);
  });
}
