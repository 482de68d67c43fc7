import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { startServer } from "./support/server.js";

const PROGRAM = `
import { Candor, endingOf } from "candor-client";
const candor = new Candor({ url: process.argv[2] });
const session = candor.session((await candor.createSession()).id);
console.log((await endingOf(session.prompt("read"))).type);
`;

test("the packed client installs alone, and runs a turn in plain Node", async (context) => {
  const folder = mkdtempSync(join(tmpdir(), "candor-client-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const run = (program: string, args: string[], cwd = folder) =>
    execFileSync(program, args, { cwd, encoding: "utf8" }).trim();

  const archive = run(
    "npm",
    ["pack", "--silent", "--pack-destination", folder],
    resolve(import.meta.dirname, "../client"),
  );
  writeFileSync(join(folder, "package.json"), "{}");
  writeFileSync(join(folder, "main.mjs"), PROGRAM);
  run("npm", ["install", "--offline", "--no-audit", `./${archive}`]);
  assert.deepEqual(
    readdirSync(join(folder, "node_modules")).filter((name) => !name.startsWith(".")),
    ["candor-client"],
  );
  assert.ok(readdirSync(join(folder, "node_modules/candor-client/dist")).includes("index.d.ts"));

  const server = await startServer();
  context.after(server.stop);
  assert.equal(run(process.execPath, ["main.mjs", server.url]), "TurnEnd");
});
