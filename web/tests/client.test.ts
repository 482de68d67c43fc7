// The client against the real server.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Candor, ConnectionError, endingOf, ProblemError, retryOf, type SessionEvent } from "candor-client";
import { startHosted } from "./support/hosted.js";
import { type Server, startServer } from "./support/server.js";

const KEY = "a-key-for-the-client-tests-0123456789";
let server: Server;
before(async () => {
  server = await startServer(KEY);
});
after(() => server.stop());

const yolo = async () => server.candor.session((await server.candor.createSession({ approval_policy: "yolo" })).id);

/** A network that breaks each response after `limit(n)` bytes, where `n` counts the requests. */
function cutting(limit: (request: number) => number): typeof fetch {
  let requests = 0;
  return async (url, init) => {
    const response = await fetch(url, init);
    let left = limit(requests++);
    const cut = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, stream) {
        stream.enqueue(chunk.subarray(0, left));
        left -= chunk.length;
        if (left <= 0) stream.terminate();
      },
    });
    return new Response(response.body?.pipeThrough(cut), response);
  };
}

test("a turn streams from its beginning to its ending, with an approval on the way", async () => {
  const session = server.candor.session((await server.candor.createSession()).id);
  const events: SessionEvent[] = [];
  for await (const event of session.prompt("edit")) {
    events.push(event);
    if (event.type === "ApprovalRequest") await session.approve({ request_id: event.request_id, approved: true });
  }
  assert.deepEqual([events[0]?.type, events.at(-1)?.type], ["TurnBegin", "TurnEnd"]);
  assert.deepEqual((await session.diff()).files, [{ path: "greet.py", change: "added" }]);
});

test("a failure is an ending that can be looked up, reverted and resumed", async () => {
  const session = await yolo();
  const ending = await endingOf(session.prompt("crash"));
  assert.ok(ending.type === "Error" && ending.turn_id);
  assert.equal(retryOf(ending.effects), "unsafe");
  assert.equal((await server.candor.failure(ending.trace_id)).code, "provider_unavailable");
  const { not_undone } = await session.revert(ending.turn_id);
  assert.deepEqual(
    not_undone.map((call) => call.tool_name),
    ["bash_run"],
  );
  assert.equal((await endingOf(session.resume())).type, "TurnEnd");
});

test("a revert has a diff, and can be undone", async () => {
  const session = await yolo();
  const { turn_id } = await endingOf(session.prompt("edit"));
  assert.ok(turn_id);
  const { revert_id } = await session.revert(turn_id);
  assert.deepEqual((await session.revertDiff(revert_id)).files, [{ path: "greet.py", change: "deleted" }]);
  await session.undoRevert(revert_id);
  assert.deepEqual((await session.diff()).files, [{ path: "greet.py", change: "added" }]);
});

test("a refusal is a ProblemError with the server's code and sentence", async () => {
  await assert.rejects(new Candor({ url: server.url }).sessions(), { name: "ProblemError", status: 401 });
  await assert.rejects(server.candor.createSession({ max_steps: 0 }), { status: 422, message: /max_steps/ });
  await assert.rejects(
    endingOf((await yolo()).resume()),
    (error) => error instanceof ProblemError && error.code === "nothing_to_resume",
  );
});

test("however often its connection is cut, a prompt runs once and yields each event once", async () => {
  const { id } = await yolo();
  // The first two replies are lost before any event, so the prompt itself is sent three times.
  const fetch = cutting((request) => (request < 2 ? 10 : 900 + ((request * 137) % 400)));
  const session = new Candor({ url: server.url, key: KEY, fetch, baseDelayMs: 1 }).session(id);
  const ids = [];
  for await (const event of session.prompt("run")) ids.push(event.id);

  const { last_event_id } = await server.candor.session(id).get();
  assert.deepEqual(
    ids,
    Array.from({ length: last_event_id }, (_, index) => index + 1),
  );
  assert.equal((await server.candor.session(id).turns()).turns.length, 1);
});

test("a lost reply is in doubt, and its key leads back to the same turn", async () => {
  const session = await yolo();
  const unlucky = new Candor({ url: server.url, key: KEY, fetch: cutting(() => 3), attempts: 2, baseDelayMs: 1 });
  const error = await unlucky
    .session(session.id)
    .startPrompt("read")
    .catch((error) => error);
  assert.ok(error instanceof ConnectionError);
  const turnId = await session.startPrompt("read", { idempotencyKey: error.lastKnown.idempotencyKey });
  assert.deepEqual(
    (await session.turns()).turns.map((turn) => turn.turn_id),
    [turnId],
  );
});

test("aborting stops the stream and not the turn", async () => {
  const session = server.candor.session((await server.candor.createSession()).id);
  const stop = new AbortController();
  const watch = async () => {
    for await (const event of session.prompt("run", { signal: stop.signal })) {
      if (event.type === "ApprovalRequest") stop.abort();
    }
  };
  await assert.rejects(watch, { name: "AbortError" });
  assert.equal((await session.approvals()).approvals.length, 1);
  const { turn_id } = await session.cancel();
  assert.equal((await session.turn(turn_id ?? "", { wait_seconds: 60 })).failure?.code, "cancelled");
});

test("a session token follows its session until it is deleted", async () => {
  const session = await yolo();
  await endingOf(session.prompt("read"));
  const { token } = await session.createToken();
  const types = [];
  for await (const event of new Candor({ url: server.url, key: token }).session(session.id).events()) {
    types.push(event.type);
    if (event.type === "TurnEnd") await session.delete();
  }
  assert.deepEqual([types[0], types.at(-1)], ["TurnBegin", "SessionClosed"]);
});

test("a client tool is claimed once, and answered", async () => {
  const { id } = await server.candor.createSession({ approval_policy: "yolo", client_tools: [{ name: "ask_editor" }] });
  const session = server.candor.session(id);
  for await (const event of session.prompt("client")) {
    if (event.type !== "ToolStarted") continue;
    await session.claim(event.call_id);
    await assert.rejects(session.claim(event.call_id), { status: 409 });
    await session.answer({ call_id: event.call_id, content: "line 42" });
  }
  assert.match((await session.messages()).messages.at(-1)?.content ?? "", /line 42/);
});

test("the models are listed, with the default among them", async () => {
  const { models } = await server.candor.models();
  assert.equal(models.find((model) => model.default)?.id, "demo/scripted");
});

test("a checkpoint is listed and restored, and a conversation is compacted", async () => {
  const session = await yolo();
  const { checkpoint_id } = await session.createCheckpoint({ label: "Before" });
  await endingOf(session.prompt("edit"));
  assert.deepEqual(
    (await session.checkpoints()).checkpoints.map(({ label }) => label),
    ["Before"],
  );
  assert.ok((await session.compact()).left_out.messages > 0);
  await session.restore(checkpoint_id, { files: true });
  await assert.rejects(session.files.read("greet.py"), { status: 404 });
});

test("a workspace goes from one session to another as a tar", async () => {
  const [from, to] = [await yolo(), await yolo()];
  await from.files.write("plum.txt", "plum");
  await to.uploadWorkspace(await from.downloadWorkspace());
  assert.equal(await (await to.files.read("plum.txt")).content.text(), "plum");
});

test("a terminal is resized, and its log is read from an offset", async () => {
  const session = await yolo();
  const { task_id } = await session.runTask({ command: "read; stty size", tty: true });
  await session.resize(task_id, { cols: 99, rows: 33 });
  await session.input(task_id, "\n");
  await session.task(task_id, { wait_seconds: 60 });
  const { text, next_offset } = await session.taskLog(task_id);
  assert.match(text, /33 99/);
  assert.equal((await session.taskLog(task_id, { offset: next_offset })).text, "");
});

test("several sessions are followed on one connection that keeps breaking, until all are deleted", async () => {
  const sessions = [await yolo(), await yolo()];
  for (const session of sessions) await endingOf(session.prompt("auth"));
  const lastIds = await Promise.all(sessions.map(async (session) => (await session.get()).last_event_id));
  const [first = assert.fail(), second = assert.fail()] = sessions;
  const candor = new Candor({
    url: server.url,
    key: KEY,
    baseDelayMs: 1,
    fetch: cutting((count) => (count < 2 ? 700 : 1e9)),
  });
  const seen: Record<string, unknown[]> = { [first.id]: [], [second.id]: [] };
  let endings = 0;
  for await (const event of candor.events({ [first.id]: 0, [second.id]: 1 })) {
    if (event.type !== "SessionClosed") seen[event.session_id]?.push(event.id);
    if (event.type === "Error" && ++endings === 2) await first.delete();
    if (event.type === "SessionClosed" && event.session_id === first.id)
      await second.update({ title: "Still followed" });
    if (event.type === "SessionUpdated") await second.delete();
  }
  const range = (from: number, to = 0) => Array.from({ length: to - from + 1 }, (_, index) => from + index);
  assert.deepEqual(Object.values(seen), [range(1, lastIds[0]), range(2, (lastIds[1] ?? 0) + 1)]);
});

test("an admin makes a tenant and its key, the tenant keeps a provider's key, and both are erased", async (context) => {
  const hosted = await startHosted(context);
  const { admin } = new Candor({ url: hosted.url, key: hosted.command(["keys", "create", "--admin"]) });
  await admin.setTenant("plum", { limits: { requests_per_minute: 999 } });
  assert.equal((await admin.tenant("plum")).policy.limits?.requests_per_minute, 999);
  const { id, key } = await admin.createKey({ tenant: "plum" });
  assert.deepEqual(
    (await admin.keys({ tenant: "plum" })).keys.map((each) => each.id),
    [id],
  );
  assert.deepEqual((await admin.usage("plum")).attempts, []);

  const tenant = new Candor({ url: hosted.url, key });
  const providers = async () => (await tenant.providerKeys()).provider_keys.map(({ provider }) => provider);
  await tenant.setProviderKey("mock", { api_key: "the-key-of-the-tenant" });
  assert.deepEqual(await providers(), ["mock"]);
  await tenant.deleteProviderKey("mock");
  assert.deepEqual(await providers(), []);

  await admin.revokeKey(id);
  await assert.rejects(providers(), { status: 401 });
  await admin.eraseTenant("plum", { usage: true });
  assert.ok((await admin.tenants()).tenants.every(({ name }) => name !== "plum"));
});
