// A program can print faster than a terminal draws. This holds what waits, and drops the oldest of it past a limit.

const MAX_WAITING_BYTES = 2 << 20;

interface Display {
  write(bytes: Uint8Array, onDrawn: () => void): void;
}

export class Backlog {
  #waiting: { bytes: Uint8Array; isReplay: boolean; onDone?(): void }[] = [];
  #waitingBytes = 0;
  #drawing = 0;
  #replays = 0;

  constructor(
    private readonly display: Display,
    private readonly onSkip: () => void,
  ) {}

  /** Old output may hold a program's questions to the terminal. The answers that drawing it gives must not be typed. */
  get isReplaying(): boolean {
    return this.#replays > 0;
  }

  /** `onDone` is called once the bytes are drawn, or dropped. */
  add(bytes: Uint8Array, isReplay: boolean, onDone?: () => void): void {
    this.#waiting.push({ bytes, isReplay, onDone });
    this.#waitingBytes += bytes.length;
    while (this.#waitingBytes > MAX_WAITING_BYTES && this.#waiting.length > 1) {
      const oldest = this.#waiting.shift();
      this.#waitingBytes -= oldest?.bytes.length ?? 0;
      oldest?.onDone?.();
      this.onSkip();
    }
    this.#draw();
  }

  #draw(): void {
    if (this.#drawing > 0) return;
    const batch = this.#waiting.splice(0);
    [this.#drawing, this.#waitingBytes] = [batch.length, 0];
    for (const { bytes, isReplay, onDone } of batch) {
      if (isReplay) this.#replays++;
      this.display.write(bytes, () => {
        if (isReplay) this.#replays--;
        onDone?.();
        this.#drawing--;
        this.#draw();
      });
    }
  }
}
