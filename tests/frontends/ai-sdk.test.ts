import assert from "node:assert/strict";
import { test } from "node:test";
import {
  AbstractChat,
  type ChatInit,
  type ChatState,
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  type UIMessage,
  validateUIMessages,
} from "ai";
import { api, type Effects, type Failure, PICK_COLOUR, PNG, RETRIED, SLOW, turns, until, url, VOIDED } from "./demo.ts";

type Message = UIMessage<
  { session_id: string; turn_id: string; status: string; effects?: Effects },
  {
    failure: Failure;
    resumed: { effects: Effects };
    retry: { attempt: number };
    blocked: { reason: string };
    subagent: { type: string };
    task: { exit_code: number };
    "tool-output": { text: string };
  }
>;

/** What `useChat` keeps in React. */
class State implements ChatState<Message> {
  status: ChatState<Message>["status"] = "ready";
  error: Error | undefined;
  constructor(public messages: Message[]) {}
  pushMessage = (message: Message) => {
    this.messages = [...this.messages, structuredClone(message)];
  };
  popMessage = () => {
    this.messages = this.messages.slice(0, -1);
  };
  replaceMessage = (index: number, message: Message) => {
    this.messages = this.messages.with(index, structuredClone(message));
  };
  snapshot = <T>(thing: T) => structuredClone(thing);
}

/** Set up as docs/guides/ide/frontends.md shows. */
class Chat extends AbstractChat<Message> {
  constructor(
    session: object = {},
    { query = "", messages = [], ...init }: ChatInit<Message> & { query?: string } = {},
  ) {
    super({
      state: new State(messages),
      transport: new DefaultChatTransport({ api: `${url}/ai-sdk/chat${query}`, body: { candor: { session } } }),
      sendAutomaticallyWhen: (chat) =>
        lastAssistantMessageIsCompleteWithApprovalResponses(chat) || lastAssistantMessageIsCompleteWithToolCalls(chat),
      ...init,
    });
  }

  get parts() {
    return this.lastMessage?.role === "assistant" ? this.lastMessage.parts : [];
  }

  get texts() {
    return this.parts.filter((part) => part.type === "text").map((part) => part.text);
  }

  get tools() {
    return this.parts.filter(isToolUIPart);
  }

  get toolStates() {
    return this.tools.map((part) => `${part.type} ${part.state}`);
  }

  get sessionId() {
    return this.messages.findLast((message) => message.metadata)?.metadata?.session_id;
  }

  get question() {
    return this.tools.find((part) => part.state === "approval-requested") ?? assert.fail("No approval is asked for.");
  }

  /** Answers as a button would, and waits for the response that the SDK then fetches by itself. */
  async answer(approved: boolean, reason?: string) {
    await this.addToolApprovalResponse({ id: this.question.approval.id, approved, reason });
    await until("the response is over", () => ["ready", "error"].includes(this.status));
  }

  async assertCompleted() {
    assert.equal(this.error, undefined);
    assert.equal(this.lastMessage?.metadata?.status, "completed");
    assert.equal(this.texts.join(""), (await turns(this.sessionId)).at(-1)?.text);
    await validateUIMessages({ messages: this.messages });
  }
}

const YOLO = { approval_policy: "yolo" };
const LIVE = { query: "?live=true" };

test("a turn with a tool, then another in the same session", async () => {
  const chat = new Chat({}, { onToolCall: () => assert.fail("The page must not run the server's tools.") });
  await chat.sendMessage({ text: "read" });
  assert.deepEqual(chat.toolStates, ["tool-glob_files output-available"]);
  assert.deepEqual(chat.tools[0]?.input, { pattern: "**/*" });
  await chat.assertCompleted();

  await chat.sendMessage({ text: "hello" });
  assert.deepEqual(
    chat.parts.map((part) => part.type),
    ["step-start", "reasoning", "text"],
  );
  await chat.assertCompleted();
  assert.equal(chat.messages.length, 4);
  assert.equal((await turns(chat.sessionId)).length, 2);
});

test("a chat's id may be a session's, and a message may hold an image", async () => {
  const { id } = await api<{ id: string }>("/sessions", {});
  const chat = new Chat({}, { id });
  const files = [{ type: "file" as const, mediaType: "image/png", url: `data:image/png;base64,${PNG}` }];
  await chat.sendMessage({ text: "hello", files });
  assert.equal(chat.sessionId, id);
  const { messages } = await api<{ messages: { images: unknown[] }[] }>(`/sessions/${id}/messages`);
  assert.equal(messages[0]?.images.length, 1);
});

test("approvals, granted and denied, carry one turn on in one message", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: "edit" });
  assert.equal(chat.lastMessage?.metadata?.status, "waiting");
  assert.match(JSON.stringify(chat.question.approval), /\+def greet/);
  await chat.answer(true);
  await chat.answer(false, "Leave it be.");
  assert.deepEqual(chat.toolStates, ["tool-file_write output-available", "tool-file_replace output-denied"]);
  assert.match(chat.texts.at(-1) ?? "", /denied this call\. Leave it be\./);
  await chat.assertCompleted();
  assert.equal(chat.messages.length, 2);
});

test("an approval that comes too late shows that the call did not run", async () => {
  const chat = new Chat({ approval_timeout_seconds: 2 });
  await chat.sendMessage({ text: "run" });
  await turns(chat.sessionId);
  if (chat.lastMessage?.metadata?.status === "waiting") await chat.answer(true);
  assert.match(chat.tools[0]?.errorText ?? "", /Not run/);
  await chat.assertCompleted();
});

test("a command's output arrives while it runs, and a background task's end is told", async () => {
  let output = "";
  const onData: ChatInit<Message>["onData"] = (part) => {
    if (part.type === "data-tool-output") output += part.data.text;
  };
  const chat = new Chat(YOLO, { onData });
  await chat.sendMessage({ text: "run" });
  assert.match(output, /check 1 of 4/);
  await chat.sendMessage({ text: "task" });
  assert.equal(chat.parts.find((part) => part.type === "data-task")?.data.exit_code, 1);
});

test("a voided reply never reaches the page", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: "retry" });
  assert.deepEqual(chat.texts, [RETRIED]);
  assert.equal(chat.parts.find((part) => part.type === "data-retry")?.data.attempt, 1);
  await chat.assertCompleted();
});

test("with live text, a voided reply is marked", async () => {
  const chat = new Chat({}, LIVE);
  await chat.sendMessage({ text: "retry" });
  const [first, second] = chat.parts.filter((part) => part.type === "text");
  assert.ok(first?.text.startsWith(VOIDED) && first.providerMetadata?.candor?.voided);
  assert.ok(second?.text === RETRIED && !second.providerMetadata?.candor?.voided);
});

test("a fatal failure is a data-failure part and an error, and the next message works", async () => {
  const chat = new Chat({ fatal_tools: ["bash_run"] });
  await chat.sendMessage({ text: "fatal" });
  await chat.answer(true);
  const failure = chat.parts.at(-1);
  assert.ok(failure?.type === "data-failure");
  assert.deepEqual([failure.data.code, failure.data.effects.retry], ["tool_fatal", "unsafe"]);
  assert.deepEqual([chat.status, chat.error?.message], ["error", failure.data.error]);
  assert.deepEqual(chat.texts, ["I will run the tests."]);
  assert.deepEqual(chat.toolStates, ["tool-bash_run output-error"]);

  await chat.sendMessage({ text: "read" });
  await chat.assertCompleted();
});

test("regenerating after a failure resumes, says what had happened, and repeats no call", async () => {
  const chat = new Chat(YOLO);
  await chat.sendMessage({ text: "crash" });
  assert.equal(chat.status, "error");
  await chat.regenerate();
  const before = chat.parts.find((part) => part.type === "data-resumed")?.data.effects;
  assert.deepEqual(
    before?.calls.map((call) => call.tool_name),
    ["file_write", "bash_run"],
  );
  assert.deepEqual(chat.tools, []);
  await chat.assertCompleted();
});

test("a completed answer is regenerated only if it changed nothing", async () => {
  const chat = new Chat(YOLO);
  await chat.sendMessage({ text: "read" });
  await chat.regenerate();
  await chat.regenerate();
  await chat.assertCompleted();
  const sessionId = chat.sessionId;
  assert.equal((await turns(sessionId)).length, 3);

  await chat.sendMessage({ text: "edit" });
  await chat.regenerate();
  assert.equal(JSON.parse(chat.error?.message ?? "").code, "retry_unsafe");
  assert.equal((await turns(sessionId)).length, 4);
});

test("the page runs a client tool once, after its approval", async () => {
  const asked: unknown[] = [];
  const chat: Chat = new Chat(
    { client_tools: [PICK_COLOUR] },
    {
      onToolCall: ({ toolCall }) => {
        asked.push(toolCall.input);
        void chat.addToolOutput({ tool: toolCall.toolName, toolCallId: toolCall.toolCallId, output: { is: "teal" } });
      },
    },
  );
  await chat.sendMessage({ text: "client" });
  assert.deepEqual(asked, []);
  await chat.answer(true);
  await until("the turn completes", () => chat.lastMessage?.metadata?.status === "completed");
  assert.deepEqual(asked, [{ hint: "demo" }]);
  assert.deepEqual(
    chat.tools.map((part) => part.output),
    [{ is: "teal" }],
  );
  assert.match(chat.texts.at(-1) ?? "", /"is":"teal"/);
  await chat.assertCompleted();
});

test("a subagent's approval reaches the page, and its text is not the answer", async () => {
  const chat = new Chat({ approval_policy: "interactive" });
  await chat.sendMessage({ text: "subagent" });
  await chat.answer(true);
  assert.match(String(chat.question.toolMetadata?.agent_id), /^agent_/);
  await chat.answer(true);
  assert.deepEqual(chat.toolStates, ["tool-subagent output-available", "tool-glob_files output-available"]);
  assert.deepEqual(
    chat.parts.filter((part) => part.type === "data-subagent").map((part) => part.data.type),
    ["TurnBegin", "TurnEnd"],
  );
  await chat.assertCompleted();
});

test("a blocked turn says why, and is no error", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: "loop" });
  assert.equal(chat.parts.find((part) => part.type === "data-blocked")?.data.reason, "repeated_calls");
  assert.deepEqual([chat.status, chat.lastMessage?.metadata?.status], ["ready", "blocked"]);
});

test("a reloaded page picks the turn up with nothing lost or repeated", async () => {
  const first = new Chat({}, LIVE);
  await first.resumeStream();
  assert.deepEqual([first.status, first.messages], ["ready", []]);
  void first.sendMessage({ text: "slow" });
  await until("text arrives", () => first.texts.length);
  await first.stop();

  const reloaded = new Chat({}, { ...LIVE, id: first.id, messages: first.messages });
  await reloaded.resumeStream();
  assert.match(reloaded.texts.join(""), SLOW);
  assert.equal(reloaded.messages.length, 2);
  await reloaded.assertCompleted();
});

test("a reloaded page is asked only what is still open", async () => {
  const first = new Chat();
  await first.sendMessage({ text: "edit" });
  await first.answer(true);

  const reloaded = new Chat({}, { id: first.id });
  await reloaded.resumeStream();
  assert.deepEqual(reloaded.toolStates, ["tool-file_write output-available", "tool-file_replace approval-requested"]);
  await reloaded.answer(true);
  await reloaded.assertCompleted();
});

test("a reloaded page answers a client tool that waits for a person, and does not run it again", async () => {
  const first = new Chat({ ...YOLO, client_tools: [PICK_COLOUR] });
  await first.sendMessage({ text: "client" });

  const onToolCall = () => assert.fail("The call was handed out before.");
  const reloaded = new Chat({}, { id: first.id, messages: first.messages, onToolCall });
  await reloaded.resumeStream();
  assert.deepEqual(reloaded.toolStates, ["tool-pick_colour input-available"]);
  const { toolCallId, toolMetadata } = reloaded.tools[0] ?? assert.fail();
  assert.deepEqual([toolMetadata?.claimed, reloaded.lastMessage?.metadata?.status], [true, "waiting"]);
  await reloaded.addToolOutput({ tool: "pick_colour", toolCallId, output: "teal" });
  await reloaded.sendMessage();
  assert.match(reloaded.texts.at(-1) ?? "", /teal/);
  await reloaded.assertCompleted();
});

test("a page that was away gets the ending of its unfinished message", async () => {
  const first = new Chat();
  await first.sendMessage({ text: "run" });
  await api(`/sessions/${first.sessionId}/cancel`, {});
  await turns(first.sessionId);

  const transport = new DefaultChatTransport<Message>({
    api: `${url}/ai-sdk/chat`,
    prepareReconnectToStreamRequest: ({ api, id }) => {
      const { status, turn_id } = first.messages.at(-1)?.metadata ?? {};
      return status === "running" || status === "waiting" ? { api: `${api}/${id}/stream?turn=${turn_id}` } : {};
    },
  });
  const back = new Chat({}, { id: first.id, messages: first.messages, transport });
  await back.resumeStream();
  assert.equal(back.parts.find((part) => part.type === "data-failure")?.data.code, "cancelled");
  assert.deepEqual([back.messages.length, back.lastMessage?.metadata?.status], [2, "failed"]);
  assert.equal((await fetch(`${url}/ai-sdk/chat/${first.id}/stream?turn=turn_999`)).status, 404);
});

test("cancelling the session's turn ends the stream as a failure", async () => {
  const chat = new Chat();
  const sent = chat.sendMessage({ text: "slow" });
  await until("the turn begins", () => chat.sessionId);
  await api(`/sessions/${chat.sessionId}/cancel`, {});
  await sent;
  assert.equal(chat.parts.find((part) => part.type === "data-failure")?.data.code, "cancelled");
});

test("a new message in place of an answer cancels the waiting turn", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: "run" });
  await chat.sendMessage({ text: "read" });
  await chat.assertCompleted();
  const [abandoned] = await turns(chat.sessionId);
  assert.deepEqual([abandoned?.status, abandoned?.effects.state], ["failed", "tool_call_emitted"]);
});
