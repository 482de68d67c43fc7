// Tells what a file is from its bytes, since its name may say anything.

import { type FilesClient, ProblemError } from "candor-client";
import { unlessMissing } from "../../state/pages.js";

export const MAX_TEXT_BYTES = 1 << 20;

export type Body =
  | { kind: "image"; type: string }
  | { kind: "binary" }
  | { kind: "text"; lines: string[]; encoding: string; isCut: boolean };

export type Content = { kind: "gone" } | { kind: "huge" } | (Body & { blob: Blob; etag?: string });

/** An SVG can hold a script, so it is shown as text. */
const IMAGES: [type: string, start: RegExp][] = [
  ["PNG", /^\x89PNG\r\n/],
  ["JPEG", /^\xff\xd8\xff/],
  ["GIF", /^GIF8[79]a/],
  ["WebP", /^RIFF.{4}WEBP/s],
];

/** Gives `last` again if the file is as it was. */
export async function readContent(files: FilesClient, path: string, last?: Content): Promise<Content> {
  try {
    const file = await files.read(path).catch(unlessMissing);
    if (!file) return { kind: "gone" };
    const { content: blob, etag } = file;
    if (etag && last && "etag" in last && last.etag === etag) return last;
    const start = new Uint8Array(await blob.slice(0, MAX_TEXT_BYTES).arrayBuffer());
    return { ...bodyOf(start, blob.size > MAX_TEXT_BYTES), blob, etag };
  } catch (error) {
    if (error instanceof ProblemError && error.code === "too_large") return { kind: "huge" };
    throw error;
  }
}

export function bodyOf(bytes: Uint8Array, isCut: boolean): Body {
  const head = String.fromCharCode(...bytes.subarray(0, 12));
  const [type] = IMAGES.find(([, start]) => start.test(head)) ?? [];
  if (type) return { kind: "image", type };
  const unicode = head.startsWith("\xff\xfe") ? "UTF-16LE" : head.startsWith("\xfe\xff") ? "UTF-16BE" : "UTF-8";
  const [encoding, text] = decode(bytes, unicode, isCut);
  if (text.includes("\0")) return { kind: "binary" };
  return { kind: "text", lines: text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : [], encoding, isCut };
}

function decode(bytes: Uint8Array, encoding: string, isCut: boolean): [encoding: string, text: string] {
  try {
    // As a stream, it leaves out a character that the cut has split.
    return [encoding, new TextDecoder(encoding, { fatal: true }).decode(bytes, { stream: isCut })];
  } catch {
    return [FALLBACK_ENCODING, new TextDecoder(FALLBACK_ENCODING).decode(bytes)];
  }
}

/** For text that is not Unicode. The agent's own tools read it the same way. */
export const FALLBACK_ENCODING = "Windows-1252";

export function sizeOf(bytes: number): string {
  if (bytes < 1024) return bytes === 1 ? "1 byte" : `${bytes} bytes`;
  const [unit, scale] = bytes < 1 << 20 ? ["KiB", 1024] : ["MiB", 1 << 20];
  return `${Number((bytes / scale).toFixed(1))} ${unit}`;
}
