// The real binary, with the scripted model.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { Candor } from "candor-client";

export interface Server {
  url: string;
  candor: Candor;
  stop(): Promise<void>;
}

/** With a `key`, the server needs it on every request. */
export async function startServer(key?: string): Promise<Server> {
  const binary = process.env.CANDOR_BIN ?? resolve(import.meta.dirname, "../../../target/debug/candor");
  const env = { PATH: process.env.PATH, TMPDIR: process.env.TMPDIR, CANDOR_API_KEY: key };
  const child = spawn(binary, ["serve", "--demo", "--listen", "127.0.0.1:0"], { env });
  const exited = once(child, "close");
  let log = "";
  child.stderr.on("data", (chunk) => {
    log += chunk;
  });
  const failed = exited.then(
    () => Promise.reject(new Error(`${binary} exited early:\n${log}`)),
    (cause) => Promise.reject(new Error("Build the server first, or name it in CANDOR_BIN.", { cause })),
  );
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), failed]);
  const url = String(line).replace("Console: ", "");
  const stop = async () => {
    child.kill("SIGTERM");
    await exited;
  };
  return { url, candor: new Candor({ url, key }), stop };
}
