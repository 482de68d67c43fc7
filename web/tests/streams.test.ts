// The client against a local server that misbehaves on cue.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { type TestContext, test } from "node:test";
import {
  type CallEffect,
  Candor,
  ConnectionError,
  type Effects,
  endingOf,
  isEnding,
  reachOf,
  retryOf,
  type SessionEvent,
} from "candor-client";
import { EventParser } from "../client/src/sse.js";
import { BEGIN, END, frames, journal, NO_EFFECTS, PROVISIONAL, text } from "./support/events.js";

type Reply = (response: ServerResponse) => void;

const stream =
  (events: SessionEvent[]): Reply =>
  (response) =>
    response.end(frames(events));
const problem =
  (status: number, code: string): Reply =>
  (response) =>
    response.writeHead(status).end(JSON.stringify({ status, code, detail: code }));
const hangUp: Reply = (response) => response.destroy();

/** Gives the replies in order, and then the last one for ever. */
async function scripted(context: TestContext, replies: Reply[], idleTimeoutMs?: number) {
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => {
    (replies[requests.push(request) - 1] ?? replies.at(-1))?.(response);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  context.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/prefix/`;
  return { session: new Candor({ url, attempts: 4, baseDelayMs: 1, idleTimeoutMs }).session("s"), requests };
}

async function collect(events: AsyncIterable<SessionEvent>): Promise<SessionEvent[]> {
  const all = [];
  for await (const event of events) all.push(event);
  return all;
}

test("the parser gives the same events wherever the text is split, with either line ending", () => {
  const events = journal([BEGIN, text("id: 9\n\ndata: \u2028é"), PROVISIONAL]);
  for (const whole of [frames(events), frames(events).replaceAll("\n", "\r\n")]) {
    for (let at = 0; at <= whole.length; at++) {
      const parser = new EventParser();
      assert.deepEqual([...parser.push(whole.slice(0, at)), ...parser.push(whole.slice(at))], events);
    }
  }
});

test("a provisional Error is yielded once, and the stream goes on to the stored ending", async (context) => {
  const { session, requests } = await scripted(context, [
    stream(journal([BEGIN, PROVISIONAL])),
    problem(503, "storage_unavailable"),
    stream(journal([PROVISIONAL])),
    stream(journal([{ type: "TurnQueued", turn_id: "turn_2" }, { ...END, agent_id: "agent_9" }, END], 2)),
  ]);
  const events = await collect(session.prompt("Go"));
  assert.deepEqual(
    events.map((event) => [event.id, isEnding(event)]),
    [
      [1, false],
      [undefined, false],
      [3, false],
      [4, true],
    ],
  );
  assert.deepEqual(
    requests.map(({ method, url, headers }) => `${method} ${url} ${headers["last-event-id"]}`),
    ["POST /prefix/sessions/s/prompt undefined", ...Array(3).fill("GET /prefix/sessions/s/events 1")],
  );
});

test("if storage never comes back, there is no ending but a doubt", async (context) => {
  const { session } = await scripted(context, [
    stream(journal([BEGIN, PROVISIONAL])),
    problem(503, "storage_unavailable"),
  ]);
  const error = await endingOf(session.prompt("Go")).catch((error) => error);
  assert.ok(error instanceof ConnectionError);
  assert.equal(error.lastKnown.turnId, "turn_1");
  assert.equal(error.lastKnown.provisional?.effects.retry, "unsafe");
});

test("a refusal that follows a lost reply is not passed off as 'nothing changed'", async (context) => {
  for (const lost of [hangUp, problem(504, "gateway"), problem(500, "internal")]) {
    const streamed = await scripted(context, [lost, problem(401, "unauthorized")]);
    await assert.rejects(endingOf(streamed.session.prompt("Go")), ConnectionError);
    const started = await scripted(context, [lost, problem(401, "unauthorized")]);
    await assert.rejects(started.session.startPrompt("Go"), ConnectionError);
    assert.equal(new Set(started.requests.map(({ headers }) => headers["idempotency-key"])).size, 1);
  }
});

test("a 500 is told in the server's words, and an incomplete erasure is no lost reply", async (context) => {
  const { session } = await scripted(context, [problem(500, "erasure_incomplete"), problem(500, "internal")]);
  await assert.rejects(session.delete(), { name: "ProblemError", status: 500, code: "erasure_incomplete" });
  const error = await session.delete().catch((error) => error);
  assert.ok(error instanceof ConnectionError);
  assert.equal(error.lastKnown.problem?.code, "internal");
  assert.equal(error.message, `${error.lastKnown.problem?.detail} The request may have taken effect.`);
});

test("a request with no idempotency key is never sent twice", async (context) => {
  const { session, requests } = await scripted(context, [hangUp]);
  await assert.rejects(session.runTask({ command: "deploy" }), ConnectionError);
  assert.equal(requests.length, 1);
});

test("a limit is reported at once, with its delay", async (context) => {
  const limited: Reply = (response) => problem(429, "over_limit")(response.setHeader("Retry-After", "7"));
  const { session, requests } = await scripted(context, [limited]);
  await assert.rejects(endingOf(session.prompt("Go")), { name: "ProblemError", status: 429, retryAfterSeconds: 7 });
  assert.equal(requests.length, 1);
});

test("a silent stream is reopened, and what a replay repeats is dropped", async (context) => {
  const events = journal([BEGIN, text("a"), END, { type: "SessionClosed" }]);
  const silent: Reply = (response) => response.write(frames(events.slice(0, 2)));
  const { session } = await scripted(context, [silent, stream(events)], 300);
  assert.deepEqual(await collect(session.events()), events);
});

test("a value of `retry` from a newer server reads as unsafe", () => {
  assert.equal(retryOf({ ...NO_EFFECTS, retry: "probably" } as unknown as Effects), "unsafe");
  const reaches = ["workspace", "outside", "nearby", undefined].map((reach) => reachOf({ reach } as CallEffect));
  assert.deepEqual(reaches, ["workspace", "outside", "unknown", "unknown"]);
});
