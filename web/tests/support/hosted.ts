// The real binary as a company would host it: keys required, and workspaces on a runner.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Candor } from "candor-client";
import { startModel } from "./mocks.js";
import { BINARY } from "./server.js";

export const NODE_MODULES = resolve(import.meta.dirname, "../../node_modules");

const DEADLINE_MS = 90_000;

/** Polls until `find` gives something. */
export async function eventually<Found>(what: string, find: () => Found | Promise<Found>): Promise<NonNullable<Found>> {
  for (const deadline = Date.now() + DEADLINE_MS; Date.now() < deadline; await sleep(25)) {
    const found = await find();
    if (found) return found;
  }
  throw new Error(`It never happened that ${what}.`);
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  // The side that closes first keeps the port in TIME_WAIT: a server can ask for it, but nobody is handed it by chance.
  server.on("connection", (socket) => socket.destroy());
  await once(connect(port, "127.0.0.1").resume(), "close");
  await once(server.close(), "close");
  return port;
}

/** Starts a program, and waits until it prints its URL. `output` is all that it has printed. */
export async function startProgram(program: string, args: string[], env: NodeJS.ProcessEnv) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env } });
  const closed = once(child, "close");
  const stop = async (signal?: NodeJS.Signals) => {
    child.kill(signal);
    await closed;
  };
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      output += chunk;
    });
  }
  const url = await eventually(`${args.join(" ")} listens`, () => {
    if (child.exitCode !== null) throw new Error(`${args.join(" ")} exited early:\n${output}`);
    return /(?:listening on|Open) (http:\/\/[\d.]+:\d+)/.exec(output)?.[1];
  });
  return { url, stop, output: () => output };
}

/** A node, a runner whose sandbox has Node and this project's packages, a scripted model, and the tenant `acme`. */
export async function startHosted(test: TestContext, corsOrigins: string[] = []) {
  const folder = mkdtempSync(join(tmpdir(), "candor-hosted-"));
  const programs: Awaited<ReturnType<typeof startProgram>>[] = [];
  test.after(async () => {
    for (const program of programs.toReversed()) await program.stop();
    rmSync(folder, { recursive: true });
  });
  const config = (name: string, toml: string) => {
    writeFileSync(join(folder, name), toml);
    return ["--config", join(folder, name)];
  };
  const env = { CANDOR_RUNNER_TOKEN: "the-token-of-the-runner-0123456789", CANDOR_SECRET_KEY: "k".repeat(32) };
  const start = async (args: string[], variables: NodeJS.ProcessEnv) => {
    const program = await startProgram(BINARY, args, { ...variables, CANDOR_LOG_LEVEL: "debug" });
    programs.push(program);
    return program;
  };

  const model = await startModel(test);
  const tools = config("runner.toml", `sandbox.read_only_paths = ${JSON.stringify([NODE_MODULES, process.execPath])}`);
  const runner = await start(["runner", "--listen", "127.0.0.1:0", "--data-dir", join(folder, "runner"), ...tools], {
    CANDOR_RUNNER_TOKEN: env.CANDOR_RUNNER_TOKEN,
  });
  const settings = config(
    "candor.toml",
    `listen = "127.0.0.1:${await freePort()}"
     data_dir = ${JSON.stringify(join(folder, "node"))}
     model = "mock/model"
     runner = "box"
     auth.required = true
     http.cors_origins = ${JSON.stringify(corsOrigins)}
     providers.mock = { api = "openai-chat", base_url = "http://${model.host}/v1" }
     runners.box = { url = "${runner.url}", token_env = "CANDOR_RUNNER_TOKEN" }`,
  );
  const command = (args: string[], input?: string) =>
    execFileSync(BINARY, [...args, ...settings], { env, input, encoding: "utf8", stdio: "pipe" }).trim();
  const key = command(["keys", "create", "--tenant", "acme"]);
  let node = await start(["serve", ...settings], env);

  return {
    folder,
    model,
    key,
    url: node.url,
    candor: new Candor({ url: node.url, key }),
    command,
    setPolicy: (policy: object) => command(["tenants", "set", "acme", "--policy", "-"], JSON.stringify(policy)),
    logs: () => programs.map((program) => program.output()).join(""),
    /** `kill -9`, and a new start at the same address. */
    async crash(): Promise<void> {
      await node.stop("SIGKILL");
      node = await start(["serve", ...settings], env);
    },
  };
}
