// The examples of docs/guides/ide/frontends.md, as written.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";
import ts from "typescript";
import { url } from "./demo.ts";

const manual = readFileSync(new URL("../../docs/guides/ide/frontends.md", import.meta.url), "utf8");
const [aiSdk, agUi] = Array.from(manual.matchAll(/^```ts\n(.*?)^```/gms), (block) => block[1]);

async function printedBy(example = ""): Promise<string> {
  const code = ts.transpile(example, { module: ts.ModuleKind.ESNext, target: ts.ScriptTarget.ESNext });
  const options = { cwd: import.meta.dirname, env: { CANDOR_URL: url } };
  return (await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", code], options)).stdout;
}

test("the AI SDK example ends in a failure part", async () => {
  assert.match(await printedBy(aiSdk), /tool-file_write .*tool-bash_run .*data-failure\n$/);
});

test("the AG-UI example approves a call, and reads the failure's effects", async () => {
  assert.equal(await printedBy(agUi), "tool_fatal: retry is unsafe\n");
});
