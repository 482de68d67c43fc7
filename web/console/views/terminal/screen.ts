// Joins xterm.js to a task's terminal.

import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import type { SessionClient, Task } from "candor-client";
import { Backlog } from "./backlog.js";
import { Sizes } from "./sizes.js";

const SCROLLBACK_LINES = 5000;
/** `Tab` and `Esc` belong to the program, so another key leads out. */
export const LEAVE_KEY = "F6";

/** The terminal is dark in both themes, as the colours of most programs assume. */
const THEME = {
  background: "#101213",
  foreground: "#e8eae8",
  cursor: "#63cfbf",
  selectionBackground: "#2f5a55",
  red: "#ff9b91",
  green: "#7cd198",
  yellow: "#f0c06a",
  blue: "#8ab4f8",
  magenta: "#d7a6f5",
  cyan: "#63cfbf",
};

export interface ScreenState {
  connection: "opening" | "open" | "lost";
  /** The task, once all of its output has come. */
  ended?: Task;
  /** Why it has stopped trying to connect. */
  error?: unknown;
  /** Why the server did not take what was last typed. */
  refusal?: string;
  hasSkipped?: boolean;
}

export interface Screen {
  focus(): void;
  setSpoken(isSpoken: boolean): void;
  /** The task runs on. */
  close(): void;
}

interface Options {
  api: SessionClient;
  taskId: string;
  onChange(change: Partial<ScreenState>): void;
  onLeave(): void;
}

export function openScreen(box: HTMLElement, { api, taskId, onChange, onLeave }: Options): Screen {
  const xterm = new Terminal({
    fontFamily: getComputedStyle(box).getPropertyValue("--mono"),
    fontSize: 13,
    lineHeight: 1.2,
    theme: THEME,
    minimumContrastRatio: 4.5,
    scrollback: SCROLLBACK_LINES,
    disableStdin: true,
  });
  const fit = new FitAddon();
  xterm.loadAddon(fit);
  xterm.open(box);
  fit.fit();

  let isClosed = false;
  const tell = (change: Partial<ScreenState>) => isClosed || onChange(change);
  const onGap = () => tell({ hasSkipped: true });
  const backlog = new Backlog({ write: (bytes, onDrawn) => isClosed || xterm.write(bytes, onDrawn) }, onGap);
  const sizes = new Sizes(`${api.id}.${taskId}.sizes`);
  /** False until the replay has gone through the sizes that the screen had before. */
  let mayFit = sizes.isReplayed;
  const fitToBox = () => {
    if (isClosed || !mayFit || box.clientWidth === 0) return;
    fit.fit();
    sizes.note({ offset: terminal.offset, cols: xterm.cols, rows: xterm.rows });
    terminal.resize(xterm.cols, xterm.rows);
  };
  const endReplayOfSizes = () => {
    mayFit = true;
    fitToBox();
  };
  const terminal = api.attach(taskId, {
    attempts: Number.POSITIVE_INFINITY,
    onOutput(bytes, isReplay) {
      for (const [piece, next] of sizes.split(bytes, terminal.offset)) {
        if (next) backlog.add(piece, isReplay, () => isClosed || xterm.resize(next.cols, next.rows));
        else backlog.add(piece, isReplay, !mayFit && sizes.isReplayed ? endReplayOfSizes : undefined);
      }
    },
    onGap,
    onRefusal: ({ code, detail }) => code !== "task_ended" && tell({ refusal: detail }),
    onConnection(isOpen) {
      if (isClosed) return;
      // Keys that waited for a connection would run unseen, at whatever prompt is there by then.
      xterm.options.disableStdin = !isOpen;
      tell(isOpen ? { connection: "open", refusal: undefined } : { connection: "lost" });
    },
  });
  terminal.ended.then(
    (ended) => tell({ ended }),
    (error) => tell({ error }),
  );

  const type = (keys: string | Uint8Array) => backlog.isReplaying || terminal.write(keys);
  xterm.onData(type);
  xterm.onBinary((report) => type(Uint8Array.from(report, (letter) => letter.charCodeAt(0))));
  xterm.attachCustomKeyEventHandler((event) => {
    if (event.key !== LEAVE_KEY) return true;
    event.preventDefault();
    onLeave();
    return false;
  });

  // All tabs share one size, so the tab that is typed in sets it.
  xterm.textarea?.addEventListener("focus", fitToBox);
  const resizes = new ResizeObserver(fitToBox);
  resizes.observe(box);

  return {
    focus: () => xterm.focus(),
    setSpoken(isSpoken) {
      xterm.options.screenReaderMode = isSpoken;
    },
    close() {
      isClosed = true;
      resizes.disconnect();
      terminal.close();
      xterm.dispose();
    },
  };
}
