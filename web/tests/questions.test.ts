// The model's questions, and the scopes of an approval.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import type { Page } from "playwright-core";
import { assertAccessible, button, completed, send, setHidden } from "./support/browser.js";
import { type Action, testGestures, through } from "./support/gestures.js";
import { listen } from "./support/mocks.js";
import { PHONE, run, SIDE_BY_SIDE, stored, useRig, write } from "./support/rig.js";

const open = useRig();

const ASKS = { ask_user: true };
const ask = (question: string, ...options: string[]) => ({ tool: "ask_user", input: { question, options } });
const answerBox = (page: Page) => page.getByLabel("Your answer");

const answering = (aim: Action["aim"]): Action => ({
  // The second question appears where the first was.
  script: [ask("Which fruit?", "Plum", "Quince"), ask("Which tree?", "Plum", "Quince")],
  options: ASKS,
  arrange: ({ api }) => api.startPrompt("Go"),
  aim,
  count: async ({ api }) => (await stored(api, "ToolResultDelta")).length,
  shown: (page) => page.locator(".question", { hasText: "Which tree?" }),
});

testGestures(open, {
  "an option": answering(through("Plum")),
  Decline: answering(through("Decline")),
  Answer: answering((page) =>
    answerBox(page)
      .fill("Pear")
      .then(() => button(page, "Answer")),
  ),
  "Allow subcommand": {
    script: [run("git version"), run("git init")],
    arrange: ({ api }) => api.startPrompt("Go"),
    aim: through("Allow subcommand"),
    count: async ({ api }) => (await stored(api, "ApprovalResponse")).length,
    shown: (page) => page.locator(".approval", { hasText: "git init" }),
  },
});

describe("a question", SIDE_BY_SIDE, () => {
  test("says how it was closed, and in what words, also after a reload", async (context) => {
    const { page } = await open(context, [ask("One?", "<b>Plum</b>"), ask("Two?"), ask("Three?"), ask("Four?")], ASKS);
    const type = async (question: string, text: string) => {
      await page.locator(".question", { hasText: question }).getByLabel("Your answer").fill(text);
      await button(page, "Answer").click({ trial: true });
    };
    await send(page, "Go");
    await button(page, "<b>Plum</b>").click({ trial: true });
    await assertAccessible(page);
    await button(page, "<b>Plum</b>").click();
    await type("Two?", "Pear");
    await page.getByRole("textbox", { name: "Prompt" }).fill("Pear");
    await page.getByText("A prompt does not answer").waitFor();
    await answerBox(page).press("Enter");
    await type("Three?", "Nobody answered within 1 s.");
    await button(page, "Decline").click();
    await type("Four?", "Half a thought");
    await page.reload();
    assert.equal(await answerBox(page).inputValue(), "Half a thought");
    await button(page, "Stop").click();
    await page.locator(".failure").waitFor();
    assert.deepEqual(await page.locator(".call").allTextContents(), [
      "ask_userOne?AnsweredAnswer: <b>Plum</b>",
      "ask_userTwo?AnsweredAnswer: Pear",
      "ask_userThree?DeclinedReason: Nobody answered within 1 s.",
      "ask_userFour?Unanswered: turn stoppedTyped here, and not sent: Half a thought",
    ]);
  });

  test("that nobody answered has timed out", async (context) => {
    const { page } = await open(context, [ask("One?")], { ...ASKS, approval_timeout_seconds: 1 });
    await send(page, "Go");
    await completed(page);
    assert.equal(await page.locator(".call .badge").innerText(), "Question timed out");
  });

  test("takes no other answer from a tab that has not heard of the first", async (context) => {
    const { page, api, relay } = await open(context, [ask("One?", "Plum", "Quince")], ASKS);
    await send(page, "Go");
    await button(page, "Plum").click({ trial: true });
    relay.holdEvents();
    await api.answerQuestion({ call_id: (await api.get()).pending_questions?.[0]?.call_id ?? "", answer: "Quince" });
    await button(page, "Plum").click();
    assert.match(await page.getByRole("alert").innerText(), /^This no longer waits/);
    relay.restore();
    await page.getByText("Answer: Quince").waitFor();
  });

  test("is told of by a hidden tab, over a panel, and from another session", async (context) => {
    const { page, api, name } = await open(context, [ask("One?", "Plum")], ASKS, PHONE);
    await button(page, "Usage").click();
    await setHidden(page, true);
    await api.startPrompt("Go");
    await page.waitForFunction(() => document.title.startsWith("Needs an answer"));
    await setHidden(page, false);
    await page.locator(".question").waitFor({ state: "attached" });
    await button(page, "Show it").click();
    assert.match(await page.locator(".question > header small").innerText(), /(min|s) left$/);
    await button(page, "Sessions").click();
    await button(page, "New session").click();
    await page.waitForFunction(() => document.title.startsWith("Another session needs you"));
    await page.locator(".sidebar a", { hasText: `${name}Needs an answer` }).waitFor({ state: "attached" });
  });
});

test("an approval says what each scope covers, and a subcommand covers no other", async (context) => {
  const { page } = await open(context, [
    run("git version"),
    run("git version --build-options"),
    run("git init"),
    write("a.txt"),
  ]);
  await send(page, "Go");
  await button(page, "Allow subcommand").waitFor();
  const [narrow = "", wide = ""] = await page.locator(".grants > div").allInnerTexts();
  assert.match(narrow, /Allow subcommand.*made of git version,/s);
  assert.match(wide, /Allow for session.*made of git,/s);
  await button(page, "Allow subcommand").click({ trial: true });
  await assertAccessible(page);
  await button(page, "Allow subcommand").click();
  await page.locator(".approval", { hasText: "git init" }).getByRole("button", { name: "Deny" }).click();
  await page.locator(".grants", { hasText: "Every call of file_write" }).waitFor();
  assert.equal(await button(page, "Allow subcommand").count(), 0);
  assert.deepEqual(await page.locator(".call .badge").allInnerTexts(), ["Done", "Done", "Denied"]);
  await page.locator(".call .fold-title").first().click();
  await page.getByText("Approved for this session: Commands made of git version,").waitFor();
});

test("a subagent's question is answered in its own place", async (context) => {
  const child = { tool: "subagent", input: { goal: "Pick a fruit" } };
  const { page } = await open(context, [child, ask("Which?", "Plum"), "It is a plum."], ASKS);
  await send(page, "Go");
  await page.locator(".child .question").waitFor();
  await page.waitForFunction(() => document.title.startsWith("Needs an answer"));
  await page.reload();
  await button(page, "Plum").click();
  await completed(page);
  assert.match(await page.locator(".child").innerText(), /Answered.*Answer: Plum.*It is a plum\./s);
});

test("“Allow host” covers one site, and no other", async (context) => {
  const site = () => listen(context, (_, response) => response.end("plum"));
  const [first, second] = [await site(), (await site()).replace("127.0.0.1", "localhost")];
  const pages = [`${first}/a`, `${first}/b`, `${second}/c`];
  const script = pages.map((address) => ({ tool: "web_fetch", input: { url: `http://${address}` } }));
  const { page, api } = await open(context, script, { web_fetch: true });
  await send(page, "Go");
  assert.match(await page.locator(".grants > div").first().innerText(), /Allow host.*127\.0\.0\.1/s);
  await button(page, "Allow host").click();
  await page.locator(".approval", { hasText: second }).getByRole("button", { name: "Deny" }).click();
  await completed(page);
  assert.equal((await stored(api, "ApprovalRequest")).length, 2);
});
