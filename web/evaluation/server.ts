// The binary under evaluation, as a throwaway server whose commands all run in the sandbox.

import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { Candor } from "candor-client";
import { TASKS_FOLDER } from "./tasks.js";

export interface Server {
  candor: Candor;
  /** Where each task's files go in turn. One path for all keeps the system prompt the same, for the provider's cache. */
  workspace: string;
}

/** Runs `binary serve` with `flags`. The server and its files last until this process exits. */
export async function startServer(binary: string, flags: string[]): Promise<Server> {
  const rust = execFileSync("rustc", ["--print", "sysroot"], { encoding: "utf8" }).trim();
  const node = dirname(process.execPath);
  const folder = mkdtempSync(join(tmpdir(), "candor-evaluation-"));
  const key = randomUUID();
  const env = {
    ...process.env,
    PATH: `${rust}/bin:${node}:${process.env.PATH}`,
    TMPDIR: folder,
    CANDOR_API_KEY: key,
    CANDOR_DATA_DIR: join(folder, "data"),
    CANDOR_DATABASE_URL: "",
    CANDOR_LOG_LEVEL: "info",
    CANDOR_COMMANDS_PASS_VARIABLES: '["PATH"]',
    CANDOR_SANDBOX_ALWAYS: "true",
    CANDOR_SANDBOX_NETWORK: "false",
    CANDOR_SANDBOX_READ_ONLY_PATHS: JSON.stringify([rust, node]),
    // For a checkout inside a folder that the sandbox shows, such as /usr/src.
    CANDOR_SANDBOX_HIDDEN_PATHS: JSON.stringify([TASKS_FOLDER]),
  };
  const child = spawn(binary, ["serve", "--listen", "127.0.0.1:0", ...flags], {
    env,
    stdio: ["ignore", "ignore", "pipe"],
  });
  process.on("exit", () => {
    child.kill("SIGKILL");
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });
  await once(child, "spawn");

  const log: string[] = [];
  for await (const line of createInterface(child.stderr)) {
    const url = line.match(/listening on (http:\/\/[\d.:]+)/)?.[1];
    if (url) {
      // Nobody reads the rest of the log, and a full pipe would stall the server.
      setImmediate(() => child.stderr.resume());
      return { candor: new Candor({ url, key }), workspace: join(folder, "project") };
    }
    log.push(line);
  }
  throw new Error(`${binary} did not start:\n${log.join("\n")}`);
}
