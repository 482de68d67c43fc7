// A prompt, from its draft to the server.

import type { KeyedOptions, Schemas, SessionOptions } from "candor-client";
import { useReducer } from "preact/hooks";
import { type Creation, useCreation } from "./actions.js";
import type { LiveSession } from "./live.js";
import { navigate } from "./route.js";
import { recall, remember } from "./storage.js";
import { oneLine } from "./words.js";

export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/** In base64, this stays under the server's limit on a request. */
const MAX_IMAGE_BYTES = 20 << 20;
const MAX_TITLE_CHARS = 60;

export type Attachment = Required<Schemas["ImageUpload"]> & { name: string };

export interface Draft {
  text: string;
  images: Attachment[];
}

export interface Outgoing extends Draft {
  ifBusy: Exclude<Schemas["IfBusy"], "reject">;
  /** Nobody typed it, so it never goes back into the draft. */
  isScene?: boolean;
  /** Sends it to a new session with these options, and opens that. */
  newSession?: SessionOptions;
}

export type Outbox = Creation<Outgoing>;

type Change = (draft: Draft) => Partial<Draft>;

// Text and images are kept apart, so that typing does not store the images again.
const readDraft = (id: string): Draft => ({ text: recall(`${id}.text`) ?? "", images: recall(`${id}.images`) ?? [] });

function editDraft(id: string, change: Change): void {
  const { text, images } = change(readDraft(id));
  if (text !== undefined) remember(`${id}.text`, text || undefined);
  if (images) remember(`${id}.images`, images.length > 0 ? images : undefined);
}

/** A session's draft, and a way to change it. It belongs to the tab, so it outlives the view. */
export function useDraft(sessionId: string): [Draft, (change: Change) => void] {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  const edit = (change: Change) => {
    editDraft(sessionId, change);
    redraw(undefined);
  };
  return [readDraft(sessionId), edit];
}

/** Sends a session's prompts, one at a time. One that fails goes back into the draft, before what was typed meanwhile. */
export function useOutbox(live: LiveSession): Outbox {
  const { id } = live.api;
  return useCreation<Outgoing, string>({
    name: `${id}.outbox`,
    send: (outgoing, options) => sendPrompt(live, outgoing, options),
    identity: ({ text, images }) => [text, images],
    onMade: (sessionId) => sessionId !== id && navigate(sessionId),
    onFailed: (failed) =>
      failed.isScene ||
      editDraft(id, ({ text, images }) => ({
        text: text && text !== failed.text ? `${failed.text}\n${text}` : failed.text,
        images: [...failed.images, ...images],
      })),
    situation: live.transcript.queue.size,
  });
}

/** Returns the id of the session that got it. The first prompt names a session that has no title. */
async function sendPrompt(live: LiveSession, outgoing: Outgoing, options: KeyedOptions): Promise<string> {
  const { text, ifBusy, newSession } = outgoing;
  const api = newSession ? live.candor.session((await live.candor.createSession(newSession, options)).id) : live.api;
  if (!newSession && !live.session?.title && live.transcript.turns.size === 0) {
    // A missing title is no reason to hold the prompt back.
    await api.update({ title: oneLine(text, MAX_TITLE_CHARS) }).catch(() => undefined);
  }
  const images = outgoing.images.map(({ media_type, data }) => ({ media_type, data }));
  await api.startPrompt({ prompt: text, images, if_busy: ifBusy }, options);
  return api.id;
}

/** Reads `files`, if they are images that fit beside those already `attached`. */
export async function readImages(files: File[], attached: Attachment[]): Promise<Attachment[]> {
  const other = files.find((file) => !IMAGE_TYPES.includes(file.type));
  if (other) throw new Error(`${other.name} is not a PNG, JPEG, GIF or WebP image.`);
  const sizes = [...files.map((file) => file.size), ...attached.map(({ data }) => data.length * 0.75)];
  if (sizes.reduce((sum, size) => sum + size, 0) > MAX_IMAGE_BYTES) {
    throw new Error(`A prompt's images may have ${MAX_IMAGE_BYTES >> 20} MiB in all. Attach fewer, or smaller ones.`);
  }
  return Promise.all(files.map(readImage));
}

function readImage(file: File): Promise<Attachment> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ name: file.name, media_type: file.type, data: String(reader.result).split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Attach it again.`));
    reader.readAsDataURL(file);
  });
}

export function blobOf({ media_type, data }: Attachment): Blob {
  const bytes = atob(data);
  return new Blob([new Uint8Array(bytes.length).map((_, index) => bytes.charCodeAt(index))], { type: media_type });
}
