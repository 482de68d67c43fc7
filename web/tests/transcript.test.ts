// The console's folds, with no browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { callStatus, whatWasApproved } from "../console/state/calls.js";
import { plainText } from "../console/state/output.js";
import { parsePatch } from "../console/state/patch.js";
import { failureText } from "../console/state/problems.js";
import { Transcript } from "../console/state/transcript.js";
import { revealed, withoutMiddle } from "../console/state/words.js";
import { BEGIN, type Draft, END, failure, journal, PROVISIONAL, text } from "./support/events.js";

function fold(...drafts: Draft[]): Transcript {
  const transcript = new Transcript();
  for (const event of journal(drafts)) transcript.apply(event);
  return transcript;
}

const ASKED: Draft = { type: "TurnStatusDelta", phase: "thinking" };
const opened = (call_id: string): Draft => ({ type: "ToolCallOpened", call_id, tool_name: "subagent" });

test("a restore of a later checkpoint brings back the turns that an earlier one set aside", () => {
  const turn = (turn_id: string) => [BEGIN, END].map((draft) => ({ ...draft, turn_id }));
  const mark = (checkpoint_id: string): Draft => ({ type: "CheckpointCreated", turn_id: null, checkpoint_id });
  const restore = (checkpoint_id: string): Draft => ({ type: "HistoryRestored", turn_id: null, checkpoint_id });
  const setAside = (...drafts: Draft[]) =>
    [...fold(...drafts).turns.values()].filter(({ isSetAside }) => isSetAside).map(({ turnId }) => turnId);
  const drafts = [mark("a"), ...turn("one"), mark("b"), restore("a"), ...turn("two")];
  assert.deepEqual(setAside(...drafts), ["one"]);
  assert.deepEqual(fold(...drafts).history.effectOf("b"), { leaving: 1, returning: 1 });
  assert.deepEqual(setAside(...drafts, restore("b")), ["two"]);
  assert.deepEqual(setAside(...drafts, { type: "RevertUndone", undone: "revert_5", conversation: false }), ["one"]);
});

test("a retry voids its own agent's attempt, and nothing else", () => {
  const child = { agent_id: "agent_4" };
  const { running, calls } = fold(
    BEGIN,
    text("kept"),
    opened("call_3"),
    { ...BEGIN, ...child, call_id: "call_3" },
    ASKED,
    text("void"),
    { ...text("the child's"), ...child },
    { type: "PromptSteered", prompt: "left", images: [] },
    opened("call_9"),
    { type: "ProviderRetry", attempt: 1, delay_ms: 1, code: "cut", discard_after: 5 },
    text("again"),
  );
  assert.deepEqual(
    running?.blocks.map((block) => block.id),
    [2, 3, 8, 10, 11],
  );
  const retry = running?.blocks[3];
  assert.ok(retry?.kind === "retry");
  assert.deepEqual(
    retry.voided.map((block) => (block.kind === "call" ? callStatus(block).label : block.id)),
    [6, "Never started"],
  );
  assert.equal(calls.get("call_3")?.child?.open?.text, "the child's");
});

test("the turn to resume is the one that failed, not one that was queued behind it", () => {
  const queued = { turn_id: "turn_2" };
  const { resumable, running, queue, turns } = fold(
    BEGIN,
    { type: "TurnQueued", prompt: "next", images: [], ...queued },
    failure("provider_auth"),
    { ...BEGIN, ...queued },
    failure("cancelled", { ...queued, origin: { stage: "resolve_session", agent_id: "" } }),
  );
  assert.deepEqual(
    [resumable?.turnId, running, queue.size, turns.get("turn_2")?.isWithdrawn],
    ["turn_1", undefined, 0, true],
  );
});

test("a provisional Error ends nothing, and gives way to the stored ending", () => {
  const waiting = fold(BEGIN, PROVISIONAL);
  assert.deepEqual(
    [waiting.running?.turnId, waiting.lastId, waiting.provisional?.code],
    ["turn_1", 1, "storage_unavailable"],
  );
  const ended = fold(BEGIN, PROVISIONAL, END);
  assert.deepEqual([ended.running, ended.provisional], [undefined, undefined]);
});

test("an event from a newer server is passed over, and its outcome reads as unknown", () => {
  const result: Draft = { type: "ToolResultDelta", call_id: "call_3", outcome: "teleported", is_error: false };
  const call = fold(BEGIN, { type: "Novelty" as "TurnEnd" }, opened("call_3"), result).calls.get("call_3");
  assert.equal(call && callStatus(call).label, "Outcome unknown");
});

test("a patch is read by its hunks' counts, so content never passes for a header", () => {
  const [sql, image, added] = parsePatch(
    [
      "diff --git a/a b.sql b/a b.sql\nindex 1..2 100644\n--- a/a b.sql\t\n+++ b/a b.sql\t",
      "@@ -7,2 +7,2 @@\n--- a comment\n+++ counter\n same\n\\ No newline at end of file",
      "diff --git a/x.png b/x.png\nGIT binary patch\nliteral 4\nLcmZQz\n",
      "diff --git a/new b/new\n--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+one\n",
    ].join("\n"),
  );
  assert.deepEqual([sql?.path, sql?.added, sql?.removed], ["a b.sql", 1, 1]);
  assert.deepEqual(sql?.rows.slice(1, 4), [
    { kind: "removed", text: "-- a comment", before: 7 },
    { kind: "added", text: "++ counter", after: 7 },
    { kind: "same", text: "same", before: 8, after: 8 },
  ]);
  assert.deepEqual([image?.path, image?.rows], ["x.png", [{ kind: "remark", text: "Binary file" }]]);
  assert.deepEqual([added?.path, added?.added], ["new", 1]);
});

test("a name that git quoted is read back", () => {
  const name = String.raw`r\303\251sum\303\251 \"1\"\t\\303.txt`;
  for (const rest of ["GIT binary patch", `--- "a/${name}"\t\n+++ /dev/null`]) {
    assert.equal(parsePatch(`diff --git "a/${name}" "b/${name}"\n${rest}\n`)[0]?.path, 'résumé "1"\t\\303.txt');
  }
});

test("a file that a client saves makes the diff stale", () => {
  assert.ok(fold({ type: "FileSaved", path: "a" }).filesRevision > fold().filesRevision);
});

test("characters that hide or reorder a command are spelt out", () => {
  assert.equal(revealed("ls\r\u202erm\u200b\n\té"), "ls\\u{d}\\u{202e}rm\\u{200b}\n\té");
});

test("a steer waits for the reply that it cut into, with its thinking and its calls", () => {
  const steer: Draft = { type: "PromptSteered", prompt: "left", images: [] };
  const notice: Draft = { type: "Notice", code: "low_credit", message: "Low." };
  const thinking: Draft = { type: "ThinkingDelta", text: "hm" };
  const drafts = [ASKED, thinking, steer, text("a"), steer, notice, text("b"), opened("call_9"), ASKED, text("c")];
  assert.deepEqual(
    fold(BEGIN, ...drafts).running?.blocks.map((block) => ("text" in block ? block.text : block.id)),
    ["hm", "ab", 7, 9, 4, 6, "c"],
  );
});

test("the undo of an undo is a revert again, whatever was reverted in between", () => {
  const second = { turn_id: "turn_3" };
  const reverted: Draft = { type: "TurnReverted", not_undone: [] };
  const undo = (undone: string): Draft => ({ type: "RevertUndone", undone, turn_id: null });
  const drafts = [BEGIN, END, { ...BEGIN, ...second }, { ...END, ...second }, reverted, { ...reverted, ...second }];
  const undone = (...more: Draft[]) =>
    [...fold(...drafts, ...more).turns.values()].map((turn) => turn.revert?.isUndone);
  assert.deepEqual(undone(undo("revert_5")), [true, false]);
  assert.deepEqual(undone(undo("revert_5"), undo("revert_7")), [false, false]);
});

test("live output starts a line where the stream changes", () => {
  const output = (stream: string, text: string): Draft => ({ type: "ToolOutputDelta", call_id: "c", stream, text });
  const drafts = [output("stdout", "o"), output("stdout", "ut"), output("stderr", "err\n"), output("stdout", "end")];
  assert.equal(fold(BEGIN, opened("c"), ...drafts).calls.get("c")?.output, "out\nerr\nend");
});

test("a preview that is cut in a hunk keeps its whole counts, and the files after it", () => {
  const cut =
    "--- /dev/null\n+++ b/a\n@@ -0,0 +1,9 @@\n+one\n[The preview ends here. The whole change is +9 -0 lines.]";
  const files = parsePatch(`${cut}\n--- a/b\n+++ b/c\n--- a/d\n+++ b/d\n@@ -1 +0,0 @@\n-two\n`);
  assert.deepEqual(
    files.map(({ path, added, removed, rows }) => `${path} +${added} -${removed} ${rows.at(-1)?.text}`),
    ["a +9 -0 one", "c +0 -0 Moved from b", "d +0 -1 two"],
  );
});

test("output reads as a terminal would leave it", () => {
  for (const [printed, shown] of [
    ["a\r\nb\r\n", "a\nb\n"],
    ["10%\r50%\r100%\r", "100%"],
    ["\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07 \x1b[38:5:1mred\x1b(B\x1b[2 q", "link red"],
    ["-\b\\\b|\tok\x07", "|\tok"],
    ["cut \x1b[3", "cut "],
  ] as const) {
    assert.equal(plainText(printed), shown);
  }
});

test("a failure's sentence names no route, and no Resume that is not there", () => {
  assert.equal(
    failureText("Gone. Choose another with PATCH /sessions/{id}.", true),
    "Gone. Choose another in the session's settings.",
  );
  assert.equal(failureText("It crashed. Check the effects, then resume.", false), "It crashed.");
});

test("a long subject keeps both ends, and no half of a character", () => {
  assert.equal(withoutMiddle("ab😀 and more 😀yz", 6), "ab … yz");
});

test("an approval for the session claims only what its request says that it covers", () => {
  const approved = (covers?: object) => {
    const tool_call = { call_id: "c", tool_name: "bash_run" };
    const answer: Draft = { type: "ApprovalResponse", request_id: "r", approved: true, scope: "session" };
    const call = fold(BEGIN, { type: "ApprovalRequest", request_id: "r", tool_call, covers }, answer).calls.get("c");
    return call ? whatWasApproved(call) : "";
  };
  assert.equal(approved({ session: "Commands made of `ls`" }), "Approved for this session: Commands made of `ls`");
  assert.match(approved({ session: null }), /^Approved once/);
  assert.match(approved(), /does not say/);
});
