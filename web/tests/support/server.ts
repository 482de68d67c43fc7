// The real binary, with the scripted model.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { Candor } from "candor-client";

export const BINARY = process.env.CANDOR_BIN ?? resolve(import.meta.dirname, "../../../target/debug/candor");

export interface Server {
  url: string;
  candor: Candor;
  /** With SIGTERM unless another signal is named. */
  stop(signal?: NodeJS.Signals): Promise<void>;
}

/** With a `key`, the server needs it on every request. */
export function startServer(key?: string, flags: string[] = []): Promise<Server> {
  return launch(["--listen", "127.0.0.1:0", ...flags], key);
}

/** A server whose data outlives it. After a `stop`, `start` brings it back at the same address. */
export async function startRestartable(test: TestContext): Promise<Server & { start(): Promise<void> }> {
  const folder = await mkdtemp(join(tmpdir(), "candor-test-"));
  let server = await launch(["--listen", "127.0.0.1:0", "--demo-dir", folder]);
  test.after(() => server.stop().then(() => rm(folder, { recursive: true })));
  const start = async () => {
    server = await launch(["--listen", new URL(server.url).host, "--demo-dir", folder]);
  };
  return { ...server, stop: (signal) => server.stop(signal), start };
}

async function launch(flags: string[], key?: string): Promise<Server> {
  const env = {
    PATH: process.env.PATH,
    TMPDIR: process.env.TMPDIR,
    CANDOR_API_KEY: key,
    CANDOR_SECRET_KEY: "k".repeat(32),
  };
  const child = spawn(BINARY, ["serve", "--demo", ...flags], { env });
  const exited = once(child, "close");
  let log = "";
  child.stderr.on("data", (chunk) => {
    log += chunk;
  });
  const failed = exited.then(
    () => Promise.reject(new Error(`${BINARY} exited early:\n${log}`)),
    (cause) => Promise.reject(new Error("Build the server first, or name it in CANDOR_BIN.", { cause })),
  );
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), failed]);
  const url = String(line).replace("Console: ", "");
  const stop = async (signal: NodeJS.Signals = "SIGTERM") => {
    child.kill(signal);
    await exited;
  };
  return { url, candor: new Candor({ url, key }), stop };
}
