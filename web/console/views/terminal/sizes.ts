// A terminal's log does not say how wide the screen was. Replayed at another width, a prompt that was redrawn erases
// lines above it. So a tab notes where in the output it changed the size, and changes it there again in a replay.

import { recall, remember } from "../../state/storage.js";

const MAX_SIZES = 200;

export interface Size {
  /** How much output had come when it was set. */
  offset: number;
  cols: number;
  rows: number;
}

export class Sizes {
  /** Those that the replay has yet to reach. */
  readonly #ahead: Size[];

  constructor(private readonly name: string) {
    this.#ahead = [...this.#noted];
  }

  get #noted(): Size[] {
    return recall<Size[]>(this.name) ?? [];
  }

  get isReplayed(): boolean {
    return this.#ahead.length === 0;
  }

  note(size: Size): void {
    const earlier = this.#noted.filter(({ offset }) => offset < size.offset);
    const last = earlier.at(-1);
    const isNew = last?.cols !== size.cols || last.rows !== size.rows;
    remember(this.name, isNew ? [...earlier, size].slice(-MAX_SIZES) : earlier);
  }

  /** Cuts output that ends at offset `end` into pieces, each with the size that was set after it. */
  *split(bytes: Uint8Array, end: number): Generator<[piece: Uint8Array, next?: Size]> {
    let rest = bytes;
    for (let size = this.#ahead[0]; size && size.offset <= end; size = this.#ahead[0]) {
      const cut = Math.max(0, size.offset - (end - rest.length));
      this.#ahead.shift();
      yield [rest.subarray(0, cut), size];
      rest = rest.subarray(cut);
    }
    yield [rest];
  }
}
