// `candor acp`, driven by the official client and by acpx. Each message is also held to the protocol's JSON Schema.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import * as acp from "@agentclientprotocol/sdk";
import { Ajv2020 } from "ajv/dist/2020.js";
import { api, type Failure, PNG, RETRIED, turns, until, url } from "./demo.ts";

const binary = process.env.CANDOR_BIN ?? "";
const scratch = realpathSync(mkdtempSync(join(tmpdir(), "candor-acp-")));
after(() => rmSync(scratch, { recursive: true }));
const newFolder = () => mkdtempSync(join(scratch, "project-"));
const env = { PATH: process.env.PATH, TMPDIR: process.env.TMPDIR, HOME: scratch };

// The client itself passes over a field that it cannot read.
const schemaFile = new URL(import.meta.resolve("@agentclientprotocol/sdk/schema/v1/schema.json"));
const { $defs } = JSON.parse(readFileSync(schemaFile, "utf8"));
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema({ $defs }, "acp");

function assertValid(method: string, kind: RegExp, value: unknown): void {
  const type = Object.keys($defs).find((name) => $defs[name]["x-method"] === method && kind.test(name));
  assert.ok(ajv.validate(`acp#/$defs/${type}`, value), `${ajv.errorsText()}: ${JSON.stringify(value)}`);
}

/** Checks all that the agent wrote. The editor's requests tell which method each response is of. */
function assertAllValid(fromEditor: Uint8Array[], fromAgent: Uint8Array[]): void {
  const messages = (bytes: Uint8Array[]) => {
    const lines = Buffer.concat(bytes).toString().split("\n");
    return lines.slice(0, -1).map((line) => JSON.parse(line));
  };
  const requests = messages(fromEditor).filter((message) => message.method);
  for (const { id, method, params, result } of messages(fromAgent)) {
    if (method) assertValid(method, /(Request|Notification)$/, params);
    if (result) assertValid(requests.find((request) => request.id === id).method, /Response$/, result);
  }
}

type Editor = {
  agent: acp.ClientContext;
  updates: acp.SessionUpdate[];
  permissions: acp.RequestPermissionRequest[];
  prompt: (sessionId: string, text: string) => Promise<acp.PromptResponse>;
  text: (kind: "agent_message_chunk" | "user_message_chunk") => string;
};

/** Runs `use` in an editor that allows each call once, and then quits. */
async function inEditor(flags: string[], use: (editor: Editor) => Promise<void>): Promise<void> {
  const child = spawn(binary, ["acp", ...flags], { env, stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const [fromEditor, fromAgent]: [Uint8Array[], Uint8Array[]] = [[], []];
  const output = new WritableStream<Uint8Array>({
    write(bytes) {
      fromEditor.push(bytes);
      child.stdin.write(bytes);
    },
  });
  const input = Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>;
  child.stdout.on("data", (bytes) => fromAgent.push(bytes));
  const updates: Editor["updates"] = [];
  const permissions: Editor["permissions"] = [];
  try {
    await acp
      .client({ name: "test" })
      .onNotification(acp.methods.client.session.update, ({ params }) => void updates.push(params.update))
      .onRequest(acp.methods.client.session.requestPermission, ({ params }) => {
        permissions.push(params);
        const optionId = params.options.find((option) => option.kind === "allow_once")?.optionId ?? "";
        return { outcome: { outcome: "selected", optionId } };
      })
      .connectWith(acp.ndJsonStream(output, input), async (agent) => {
        const clientCapabilities = { session: { notices: {} } };
        await agent.request(acp.methods.agent.initialize, {
          protocolVersion: acp.PROTOCOL_VERSION,
          clientCapabilities,
        });
        await use({
          agent,
          updates,
          permissions,
          prompt: (sessionId, text) =>
            agent.request(acp.methods.agent.session.prompt, { sessionId, prompt: [{ type: "text", text }] }),
          text: (kind) =>
            updates
              .map((it) => (it.sessionUpdate === kind && it.content.type === "text" ? it.content.text : ""))
              .join(""),
        });
      });
  } finally {
    child.stdin.end();
    await exited;
  }
  assert.equal(child.exitCode, 0);
  assertAllValid(fromEditor, fromAgent);
}

async function newSession({ agent }: Editor, cwd: string): Promise<string> {
  return (await agent.request(acp.methods.agent.session.new, { cwd, mcpServers: [] })).sessionId;
}

const statuses = ({ updates }: Editor) =>
  updates.flatMap((it) => (it.sessionUpdate === "tool_call_update" ? [it.status] : []));

for (const [where, flags] of [
  ["in its own process", ["--demo"]],
  ["in front of a server", ["--url", url]],
] as const) {
  test(`a turn with tools, permissions and an image finishes, ${where}`, () =>
    inEditor([...flags], async (editor) => {
      const cwd = newFolder();
      const sessionId = await newSession(editor, cwd);
      assert.equal((await editor.prompt(sessionId, "edit")).stopReason, "end_turn");
      assert.match(readFileSync(join(cwd, "greet.py"), "utf8"), /Hello, \{name\}!/);
      const [created, changed] = editor.permissions.map((request) => request.toolCall.content?.[0]);
      assert.ok(created?.type === "diff" && changed?.type === "diff");
      assert.deepEqual(
        [created.path, created.oldText, changed.oldText],
        [join(cwd, "greet.py"), null, created.newText],
      );
      assert.equal(statuses(editor).filter((status) => status === "completed").length, 2);
      assert.match(editor.text("agent_message_chunk"), /^First I will write.*That was my last edit/s);

      const prompt: acp.ContentBlock[] = [
        { type: "text", text: "image" },
        { type: "image", mimeType: "image/png", data: PNG },
      ];
      await editor.agent.request(acp.methods.agent.session.prompt, { sessionId, prompt });
      assert.match(JSON.stringify(editor.updates), /"type":"image"/);
    }));
}

test("a cancel ends the turn as cancelled, and the session goes on", () =>
  inEditor(["--url", url], async (editor) => {
    const sessionId = await newSession(editor, newFolder());
    const turn = editor.prompt(sessionId, "slow");
    await until("it streams", () => editor.text("agent_message_chunk"));
    await editor.agent.notify(acp.methods.agent.session.cancel, { sessionId });
    assert.equal((await turn).stopReason, "cancelled");
    assert.equal((await editor.prompt(sessionId, "read")).stopReason, "end_turn");
    assert.deepEqual(
      (await turns(sessionId)).map((it) => it.status),
      ["failed", "completed"],
    );
  }));

test("a fatal failure is an error with the failure, and a later editor loads all of it", async () => {
  const cwd = newFolder();
  const { id: sessionId } = await api<{ id: string }>("/sessions", { repo_path: cwd, fatal_tools: ["bash_run"] });
  const load = ({ agent }: Editor) => agent.request(acp.methods.agent.session.load, { sessionId, cwd, mcpServers: [] });
  await inEditor(["--url", url], async (editor) => {
    await load(editor);
    await editor.prompt(sessionId, "retry");
    const error = await editor.prompt(sessionId, "fatal").then(
      () => assert.fail("It completed."),
      (it) => it,
    );
    assert.ok(error instanceof acp.RequestError);
    const failure = error.data as Failure;
    assert.deepEqual([error.code, failure.code, failure.effects.retry], [-32010, "tool_fatal", "unsafe"]);
    assert.ok(editor.text("agent_message_chunk").endsWith("I will run the tests."));
  });
  await inEditor(["--url", url], async (editor) => {
    await load(editor);
    assert.equal(editor.text("user_message_chunk"), "retryfatal");
    assert.equal(editor.text("agent_message_chunk"), `${RETRIED}I will run the tests.`);
    assert.ok(editor.updates.some((it) => it.sessionUpdate === "tool_call" && it.title === "The turn failed"));
    const { sessions } = await editor.agent.request(acp.methods.agent.session.list, { cwd });
    assert.deepEqual(
      sessions.map((it) => [it.sessionId, it.title]),
      [[sessionId, "retry"]],
    );
  });
});

test("the editor sets a mode, undoes a turn, and closes, resumes and deletes its session", () =>
  inEditor(["--url", url], async (editor) => {
    const [cwd, { session }] = [newFolder(), acp.methods.agent];
    const sessionId = await newSession(editor, cwd);
    await editor.agent.request(session.setMode, { sessionId, modeId: "interactive" });
    await editor.agent.request(session.setConfigOption, { sessionId, configId: "mode", value: "yolo" });
    await editor.prompt(sessionId, "edit");
    assert.deepEqual([editor.permissions, readdirSync(cwd)], [[], ["greet.py"]]);
    await editor.agent.request(session.close, { sessionId });
    await editor.agent.request(session.resume, { sessionId, cwd });
    await editor.prompt(sessionId, "/undo");
    assert.deepEqual(readdirSync(cwd), []);
    await editor.agent.request(session.delete, { sessionId });
    assert.deepEqual((await editor.agent.request(session.list, { cwd })).sessions, []);
  }));

// Every acpx that can retry declares that it needs Node 22, so npm warns. The pinned one runs on Node 20 all the same.

/** Has acpx send a prompt, with one retry allowed, and gives what each turn of its session says of a retry. */
async function throughAcpx(cwd: string, agent: string, prompt: string): Promise<string[]> {
  const acpx = fileURLToPath(new URL("node_modules/.bin/acpx", import.meta.url));
  const flags = ["--agent", agent, "--cwd", cwd, "--approve-all", "--prompt-retries", "1"];
  const options = { env: { ...env, CANDOR_BIN: binary, CANDOR_URL: url }, stdio: "ignore" } as const;
  assert.deepEqual(await once(spawn(process.execPath, [acpx, ...flags, "exec", prompt], options), "exit"), [1, null]);
  const { sessions } = await api<{ sessions: { id: string; workspace: string }[] }>("/sessions");
  return (await turns(sessions.find((session) => session.workspace === cwd)?.id)).map((turn) => turn.effects.retry);
}

const AGENT = `sh -c 'exec "$CANDOR_BIN" acp'`;
/** acpx never retries once it has had an update. Without them, the error's code alone decides. */
const AGENT_WITHOUT_UPDATES = `sh -c '"$CANDOR_BIN" acp | grep --line-buffered -v session/update'`;

test("acpx sends a prompt again after a safe failure", async () => {
  assert.deepEqual(await throughAcpx(newFolder(), AGENT_WITHOUT_UPDATES, "auth"), ["safe", "safe"]);
});

test("acpx does not send a prompt again after an unsafe failure", async () => {
  for (const agent of [AGENT, AGENT_WITHOUT_UPDATES]) {
    const cwd = newFolder();
    assert.deepEqual(await throughAcpx(cwd, agent, "crash"), ["unsafe"]);
    assert.equal(readFileSync(join(cwd, "db.log"), "utf8"), "applied migration.sql\n");
  }
});
