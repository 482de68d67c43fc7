// A program can print faster than a terminal draws. This holds what waits, and drops the oldest of it past a limit.

const MAX_WAITING_BYTES = 2 << 20;

interface Display {
  write(bytes: Uint8Array, onDrawn: () => void): void;
}

export class Backlog {
  #waiting: { bytes: Uint8Array; isReplay: boolean }[] = [];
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

  add(bytes: Uint8Array, isReplay: boolean): void {
    this.#waiting.push({ bytes, isReplay });
    this.#waitingBytes += bytes.length;
    while (this.#waitingBytes > MAX_WAITING_BYTES && this.#waiting.length > 1) {
      this.#waitingBytes -= this.#waiting.shift()?.bytes.length ?? 0;
      this.onSkip();
    }
    this.#draw();
  }

  #draw(): void {
    if (this.#drawing > 0) return;
    const batch = this.#waiting.splice(0);
    [this.#drawing, this.#waitingBytes] = [batch.length, 0];
    for (const { bytes, isReplay } of batch) {
      if (isReplay) this.#replays++;
      this.display.write(bytes, () => {
        if (isReplay) this.#replays--;
        this.#drawing--;
        this.#draw();
      });
    }
  }
}
