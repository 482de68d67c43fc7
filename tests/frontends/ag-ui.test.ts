import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { afterEach, mock, test } from "node:test";
import { type BaseEvent, HttpAgent, type Message, type RunAgentParameters } from "@ag-ui/client";
import { api, type Failure, PICK_COLOUR, PNG, RETRIED, SLOW, turns, until, url, VOIDED } from "./demo.ts";

// The client strips what is off its schema, and only warns.
const warnings = mock.method(console, "warn");
afterEach(() => assert.equal(warnings.mock.callCount(), 0));

class Thread {
  readonly agent: HttpAgent;
  readonly events: BaseEvent[] = [];

  constructor(
    readonly session: object = {},
    threadId: string = randomUUID(),
    initialMessages: Message[] = [],
  ) {
    this.agent = new HttpAgent({ url: `${url}/ag-ui`, threadId, initialMessages });
    this.agent.subscribe({ onEvent: ({ event }) => void this.events.push(event) });
  }

  run(parameters: RunAgentParameters = {}) {
    return this.agent.runAgent({ forwardedProps: { candor: { session: this.session } }, ...parameters });
  }

  say(content: Extract<Message, { role: "user" }>["content"], parameters?: RunAgentParameters) {
    this.agent.addMessage({ id: randomUUID(), role: "user", content });
    return this.run(parameters);
  }

  get interrupt() {
    return this.agent.pendingInterrupts[0] ?? assert.fail("No approval is asked for.");
  }

  answer(payload: object) {
    return this.run({ resume: [{ interruptId: this.interrupt.id, status: "resolved", payload }] });
  }

  get sessionId(): string {
    return this.events[0]?.metadata?.session_id;
  }

  get last() {
    return this.events.at(-1) ?? assert.fail("No event came.");
  }

  /** Each message's role, or the tool that it calls. */
  get outline() {
    return this.agent.messages.map(
      (message) => (message.role === "assistant" && message.toolCalls?.[0]?.function.name) || message.role,
    );
  }

  /** What the root agent wrote since the user's last message. */
  get text() {
    const { messages } = this.agent;
    const reply = messages.slice(messages.findLastIndex((message) => message.role === "user"));
    return reply.map((each) => (each.role === "assistant" && !each.subagentRunId && each.content) || "").join("");
  }

  async assertCompleted() {
    assert.equal(this.last.type, "RUN_FINISHED");
    assert.equal((this.last.result as { completion_status: string }).completion_status, "completed");
    assert.equal(this.text, (await turns(this.sessionId)).at(-1)?.text);
  }
}

const YOLO = { approval_policy: "yolo" };

test("a turn with a tool, then another with thinking, an image and context", async () => {
  const thread = new Thread();
  await thread.say("read");
  assert.deepEqual(thread.outline, ["user", "assistant", "glob_files", "tool", "assistant"]);
  await thread.assertCompleted();

  const image = { type: "image", source: { type: "data", value: PNG, mimeType: "image/png" } } as const;
  await thread.say([{ type: "text", text: "hello" }, image], {
    context: [{ description: "open file", value: "a.py" }],
  });
  assert.deepEqual(thread.outline.slice(5), ["user", "reasoning", "assistant"]);
  await thread.assertCompleted();
  type Stored = { messages: { content: string; images: unknown[] }[] };
  const prompt = (await api<Stored>(`/sessions/${thread.sessionId}/messages`)).messages.at(-2);
  assert.match(prompt?.content ?? "", /^hello\n.*open file.*a\.py$/s);
  assert.equal(prompt?.images.length, 1);
});

test("approvals, granted and denied, are interrupts of one turn", async () => {
  const thread = new Thread();
  await thread.say("edit");
  assert.match(thread.interrupt.metadata?.preview, /\+def greet/);
  await thread.answer({ approved: true });
  await thread.answer({ approved: false, feedback: "Leave it be." });
  assert.deepEqual(thread.outline.slice(1, 7), [
    "assistant",
    "file_write",
    "tool",
    "assistant",
    "file_replace",
    "tool",
  ]);
  assert.deepEqual(
    thread.agent.messages.filter((message) => message.role === "tool").map((message) => message.metadata?.outcome),
    ["completed", "not_run"],
  );
  assert.match(thread.text, /denied this call\. Leave it be\./);
  await thread.assertCompleted();
  assert.equal((await turns(thread.sessionId)).length, 1);
});

test("a cancelled interrupt is a denial, and a session's grant is not asked for again", async () => {
  const thread = new Thread();
  await thread.say("run");
  await thread.run({ resume: [{ interruptId: thread.interrupt.id, status: "cancelled" }] });
  assert.match(thread.text, /denied this call/);

  await thread.say("edit");
  await thread.answer({ approved: true, scope: "session" });
  await thread.answer({ approved: true, scope: "session" });
  await thread.say("edit");
  await thread.assertCompleted();
});

test("an approval that comes with a new message is refused, and stays open", async (context) => {
  context.mock.method(console, "error", () => {});
  const thread = new Thread();
  await thread.say("run");
  const resume = [{ interruptId: thread.interrupt.id, status: "resolved" as const, payload: { approved: true } }];
  await assert.rejects(thread.say("read", { resume }), /422.*cancelled/s);
  assert.ok((await api<{ pending_approval: boolean }>(`/sessions/${thread.sessionId}`)).pending_approval);
});

test("a voided reply is taken back, and nothing else is", async () => {
  const thread = new Thread();
  await thread.say("hello");
  await thread.say("read");
  const before = structuredClone(thread.agent.messages);
  await thread.say("retry");
  const streamed = thread.events.map((event) => (event.type === "TEXT_MESSAGE_CONTENT" ? event.delta : "")).join("");
  assert.ok(streamed.includes(VOIDED));
  assert.equal(thread.text, RETRIED);
  assert.deepEqual(thread.agent.messages.slice(0, -2), before);
  await thread.assertCompleted();
});

test("a fatal failure is RUN_ERROR with its code and effects, and the next message works", async () => {
  const thread = new Thread({ fatal_tools: ["bash_run"] });
  await thread.say("fatal");
  await thread.answer({ approved: true });
  const failure = thread.last.metadata as Failure;
  assert.deepEqual([thread.last.type, thread.last.code], ["RUN_ERROR", "tool_fatal"]);
  assert.deepEqual([failure.effects.state, failure.effects.retry], ["tool_completed", "unsafe"]);
  assert.equal(thread.text, "I will run the tests.");
  assert.equal(thread.events.filter((event) => event.type === "RUN_ERROR").length, 1);

  // The client forgets an interrupt only when a run finishes, so it wants this one addressed again.
  await thread.say("read", { resume: [{ interruptId: thread.interrupt.id, status: "cancelled" }] });
  await thread.assertCompleted();
});

test("running a message again replays its turn, and regenerating resumes it", async () => {
  const thread = new Thread(YOLO);
  await thread.say("crash");
  const before = structuredClone(thread.agent.messages);
  await thread.run();
  assert.equal(thread.last.code, "provider_unavailable");
  assert.deepEqual(thread.agent.messages, before);
  assert.equal((await turns(thread.sessionId)).length, 1);

  await thread.run({ forwardedProps: { regenerate: true } });
  assert.deepEqual(thread.agent.messages.slice(0, -1), before);
  assert.match(thread.text, /nothing ran twice\.$/);
  const [, resumed] = await turns(thread.sessionId);
  assert.deepEqual([resumed?.status, resumed?.effects.calls.length], ["completed", 2]);
});

test("a replay leaves thinking as it was", async () => {
  const thread = new Thread();
  await thread.say("hello");
  const before = structuredClone(thread.agent.messages);
  await thread.run();
  assert.deepEqual(thread.agent.messages, before);
});

test("the page's own tool is left pending, and its result carries the turn on", async () => {
  const thread = new Thread(YOLO);
  await thread.say("client", { tools: [PICK_COLOUR] });
  const { pendingToolCallIds } = thread.last.outcome as { pendingToolCallIds: [string] };
  thread.agent.addMessage({ id: randomUUID(), role: "tool", toolCallId: pendingToolCallIds[0], content: "teal" });
  await thread.run({ tools: [PICK_COLOUR] });
  assert.deepEqual(thread.outline, ["user", "assistant", "pick_colour", "tool", "assistant"]);
  assert.match(thread.text, /teal/);
  await thread.assertCompleted();
});

test("a subagent is suspended for its approval, and its messages are its own", async () => {
  const thread = new Thread({ approval_policy: "interactive" });
  await thread.say("subagent");
  await thread.answer({ approved: true });
  const child = thread.interrupt.subagentRunId;
  await thread.answer({ approved: true });
  assert.deepEqual(
    thread.events.filter((event) => event.type.startsWith("SUBAGENT")).map((event) => event.outcome ?? event.type),
    ["SUBAGENT_STARTED", { type: "suspended" }, "SUBAGENT_STARTED", "SUBAGENT_FINISHED"],
  );
  assert.equal(thread.agent.messages.filter((message) => child && message.subagentRunId === child).length, 4);
  await thread.assertCompleted();
});

test("a blocked turn says why in its result", async () => {
  const { result } = await new Thread().say("loop");
  assert.deepEqual([result.completion_status, result.reason], ["blocked", "repeated_calls"]);
});

test("a reloaded page picks the turn up, with its messages or without", async () => {
  const first = new Thread();
  await first.run();
  assert.deepEqual(first.outline, []);
  const running = first.say("slow");
  await until("text arrives", () => first.text);
  await first.agent.detachActiveRun();
  await running;

  const reloaded = [first.agent.messages, []].map((messages) => new Thread({}, first.agent.threadId, messages));
  await Promise.all(reloaded.map((thread) => thread.run()));
  for (const thread of reloaded) {
    assert.match(thread.text, SLOW);
    await thread.assertCompleted();
  }
});

test("cancelling the session's turn ends the run as a failure", async () => {
  const thread = new Thread();
  const running = thread.say("slow");
  await until("text arrives", () => thread.text);
  await api(`/sessions/${thread.sessionId}/cancel`, {});
  await running;
  assert.deepEqual([thread.last.type, thread.last.code], ["RUN_ERROR", "cancelled"]);
});
