import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { startServer } from "./support/server.js";

const MANUAL = readFileSync(resolve(import.meta.dirname, "../../docs/guides/ide/typescript.md"), "utf8");
const EXAMPLE = /^```ts\n(.*?)^```/ms.exec(MANUAL)?.[1] ?? assert.fail("docs/guides/ide/typescript.md has no example.");

test("the packed client installs alone, and runs the manual's example in plain Node", async (context) => {
  const folder = mkdtempSync(join(tmpdir(), "candor-client-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const run = (program: string, args: string[], cwd = folder, env = process.env) =>
    execFileSync(program, args, { cwd, env, encoding: "utf8" }).trim();

  const archive = run(
    "npm",
    ["pack", "--silent", "--pack-destination", folder],
    resolve(import.meta.dirname, "../client"),
  );
  writeFileSync(join(folder, "package.json"), "{}");
  writeFileSync(join(folder, "main.mjs"), EXAMPLE);
  run("npm", ["install", "--offline", "--no-audit", `./${archive}`]);
  assert.deepEqual(
    readdirSync(join(folder, "node_modules")).filter((name) => !name.startsWith(".")),
    ["candor-client"],
  );
  assert.ok(readdirSync(join(folder, "node_modules/candor-client/dist")).includes("index.d.ts"));

  const server = await startServer();
  context.after(() => server.stop());
  const printed = run(process.execPath, ["main.mjs"], folder, { CANDOR_URL: server.url });
  assert.match(printed, /^I will write.*\nprovider_unavailable: retry is unsafe\nTurnEnd$/);
});
