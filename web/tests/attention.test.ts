// Drafts, settings and the focus stay as the person left them, and what needs a decision can be seen.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { endingOf } from "candor-client";
import type { Locator, Page } from "playwright-core";
import { assertAccessible, button, completed, PICTURE, send, setHidden } from "./support/browser.js";
import { PHONE, pause, run, SIDE_BY_SIDE, stored, useRig, write, YOLO } from "./support/rig.js";

const open = useRig();

const promptBox = (page: Page) => page.getByRole("textbox", { name: "Prompt" });
const nextFrames = (page: Page) =>
  page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");

/** Whether it is on the screen with nothing over it, without scrolling to it. */
async function isInView(target: Locator): Promise<boolean> {
  await nextFrames(target.page());
  return target.evaluate((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  });
}

describe("things stay as they were left", SIDE_BY_SIDE, () => {
  test("a draft keeps its images across a switch of session and a reload", async (context) => {
    const { page } = await open(context, []);
    await promptBox(page).fill("Look");
    await page.locator("input[type=file]").setInputFiles(PICTURE);
    await button(page, "Remove dot.png").waitFor();
    await button(page, "New session").click();
    await page.getByRole("heading", { name: "Untitled session" }).waitFor();
    assert.equal(await page.locator(".composer img").count(), 0);
    await page.goBack();
    await button(page, "Remove dot.png").waitFor();
    await page.reload();
    await button(page, "Remove dot.png").waitFor();
    assert.equal(await promptBox(page).inputValue(), "Look");
  });

  test("a reload asks first if the draft's images are too large to keep", async (context) => {
    const { page } = await open(context, []);
    await promptBox(page).click();
    await page.locator("input[type=file]").setInputFiles({ ...PICTURE, buffer: Buffer.alloc(5 << 20) });
    await button(page, "Remove dot.png").waitFor();
    const asked = page.waitForEvent("dialog").then((dialog) => dialog.dismiss().then(() => dialog.type()));
    await page.evaluate("setTimeout(() => location.reload())");
    assert.equal(await asked, "beforeunload");
  });

  test("a prompt that a reload kept from the server is sent afterwards", async (context) => {
    const { page, api } = await open(context, []);
    await page.route("**/prompt", () => {}, { times: 1 });
    await promptBox(page).fill("Go");
    await Promise.all([page.waitForRequest("**/prompt"), promptBox(page).press("Enter")]);
    await page.reload();
    await completed(page);
    assert.deepEqual([await promptBox(page).inputValue(), (await api.turns()).turns.length], ["", 1]);
  });

  test("a save sends only what was changed, and the default model can be chosen", async (context) => {
    const { page, api } = await open(context, [], YOLO);
    await button(page, "Session settings").click();
    await api.update({ approval_policy: "interactive" });
    await page.locator(".bar", { hasText: "Ask before every call" }).waitFor();
    await page.getByLabel("Title").fill("Quince");
    await page.getByLabel("Model").selectOption({ label: "demo/scripted (default)" });
    await button(page, "Save").click();
    await page.getByRole("heading", { name: "Quince" }).waitFor();
    const { approval_policy, model } = await api.get();
    assert.deepEqual([approval_policy, model], ["interactive", "demo/scripted"]);
  });

  test("Stop and Interrupt warn of queued prompts, and Interrupt is for one turn", async (context) => {
    const { page } = await open(context, [run("echo 1"), run("echo 2")]);
    await send(page, "Go");
    await page.locator(".approval").waitFor();
    await send(page, "Later");
    await button(page, "Withdraw").waitFor();
    await button(page, "Stop").click();
    assert.match(await page.getByRole("dialog").innerText(), /also cancels 1 queued prompt.*Later/s);
    await assertAccessible(page);
    await button(page, "Keep going").click();
    await page.getByLabel("While a turn runs").selectOption("interrupt");
    await page.getByText("To interrupt also cancels 1 queued prompt").waitFor();
    await send(page, "Now");
    await page.locator(".approval", { hasText: "echo 2" }).waitFor();
    assert.equal(await page.getByLabel("While a turn runs").inputValue(), "queue");
  });

  test("after Allow, typing goes to the prompt, and a held Enter does not send it", async (context) => {
    const { page, api } = await open(context, [run("echo 1")]);
    await send(page, "Go");
    await promptBox(page).fill("a ");
    await button(page, "Allow once").click({ trial: true });
    await button(page, "Allow once").focus();
    await page.keyboard.down("Enter");
    await completed(page);
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");
    await page.keyboard.type("nut");
    assert.deepEqual([await promptBox(page).inputValue(), (await api.turns()).turns.length], ["a nut", 1]);
  });

  test("an approval takes no click in the moment that it appears", async (context) => {
    const { page, api } = await open(context, [run("rm precious.txt")]);
    await page.evaluate(`new MutationObserver(() => document.querySelector(".approval .primary")?.click())
      .observe(document.querySelector(".column"), { childList: true })`);
    await api.startPrompt("Go");
    await button(page, "Deny").click();
    await completed(page);
    assert.deepEqual(await stored(api, "ToolStarted"), []);
  });

  test("a double tap on Withdraw does not stop the turn", async (context) => {
    const { page, api, relay } = await open(context, [run("echo 1")], {}, PHONE);
    await api.startPrompt("Go");
    await api.startPrompt({ prompt: "Later", if_busy: "queue" });
    await button(page, "Withdraw").waitFor();
    await page.evaluate(() => {
      // As some phones send them: each counts as a first click. The second lands where Stop has moved to.
      const taps = [0, 1].map(() => new MouseEvent("click", { bubbles: true, detail: 1, clientX: 9, clientY: 9 }));
      for (const target of [".queue button", ".dock > .progress .button"]) {
        document.querySelector(target)?.dispatchEvent(taps.pop() as MouseEvent);
      }
    });
    await page.getByText("Cancelled before it ran").waitFor();
    assert.deepEqual([relay.changes.length, await page.locator("dialog").count()], [1, 0]);
  });

  test("a refusal speaks the page's words, leaves Esc working, and goes with its cause", async (context) => {
    const wait = pause();
    const { page } = await open(context, [["Wait", wait]]);
    await send(page, "Go");
    await button(page, "Session settings").click();
    await page.getByLabel("Model").selectOption("demo/scripted");
    await button(page, "Save").click();
    assert.match(await page.getByRole("alert").innerText(), /^This cannot be done while a turn runs/);
    assert.equal(await page.evaluate(() => document.activeElement?.textContent), "Save");
    wait.release();
    await page.getByRole("alert").waitFor({ state: "detached" });
    await page.keyboard.press("Escape");
    await page.getByRole("dialog").waitFor({ state: "detached" });

    await page
      .locator("input[type=file]")
      .setInputFiles([PICTURE, { ...PICTURE, name: "bad.png", buffer: Buffer.from("x") }]);
    await promptBox(page).fill("Look");
    await button(page, "Send").click();
    assert.match(await page.getByRole("alert").innerText(), /^Image 2: /);
    await button(page, "Remove bad.png").click();
    await page.getByRole("alert").waitFor({ state: "detached" });
    assert.equal(await promptBox(page).inputValue(), "Look");
  });
});

describe("what needs a decision can be seen", SIDE_BY_SIDE, () => {
  test("a hidden tab says that a call needs approval", async (context) => {
    const { page, api } = await open(context, [run("echo 1")]);
    await setHidden(page, true);
    await api.startPrompt("Go");
    await page.waitForFunction(() => document.title.startsWith("Needs approval"));
    assert.equal(await page.locator(".approval").count(), 0);
    await setHidden(page, false);
    await button(page, "New session").click();
    await page.waitForFunction(() => document.title.startsWith("Another session needs you"));
  });

  test("a panel that hides the approval says so", async (context) => {
    const { page, api } = await open(context, [run("echo 1")], {}, { viewport: { width: 1088, height: 700 } });
    await button(page, "Usage").click();
    await api.startPrompt("Go");
    await button(page, "Show it").click({ trial: true });
    await assertAccessible(page);
    await button(page, "Show it").click();
    assert.ok(await isInView(button(page, "Allow once")));
  });

  test("on a phone, long paths are whole and every file can be listed", async (context) => {
    const path = `${"folder/".repeat(9)}one.txt`;
    const many = run(`${": padding; ".repeat(30)}touch file-{01..29}`);
    const { page, api } = await open(context, [write(path), many], YOLO, PHONE);
    await endingOf(api.prompt("Go"));
    await button(page, "Revert").click();
    await button(page, "Show 18 more files").click();
    assert.equal(await page.locator("dialog li").count(), 30);
    const subjects = page.locator("code.subject");
    const isCut = (all: Element[]) => all.some((subject) => subject.scrollWidth > subject.clientWidth);
    assert.equal(await subjects.evaluateAll(isCut), false);
    assert.match((await subjects.allInnerTexts()).join("\n"), /one\.txt\n.* … .*touch file-\{01\.\.29\}\n/);
  });

  test("a long queue, steers and withdrawn prompts leave the approval and Send in view", async (context) => {
    const { page, api } = await open(context, [run("echo 1")], {}, PHONE);
    await api.startPrompt("Go");
    await page.locator(".approval").waitFor();
    const prompt = "A long prompt.\n".repeat(40);
    await api.startPrompt({ prompt, if_busy: "steer" });
    for (let count = 0; count < 25; count++) {
      const turnId = await api.startPrompt({ prompt, if_busy: "queue" });
      if (count < 5) await api.cancel(turnId);
    }
    await page.getByText("Queued 20 of 20").waitFor();
    for (const name of ["Allow once", "Stop", "Send"]) assert.ok(await isInView(button(page, name)), name);
    await assertAccessible(page);
  });

  test("on a phone Enter starts a new line", async (context) => {
    const { page, api } = await open(context, [], {}, PHONE);
    await promptBox(page).pressSequentially("a\n\nb");
    await button(page, "Send").tap();
    await completed(page);
    assert.equal((await api.turns()).turns[0]?.prompt, "a\n\nb");
  });

  test("a reader who has scrolled up stays there, until they send", async (context) => {
    const wait = pause();
    const lines = "A line.\n\n".repeat(60);
    const { page, api } = await open(context, [[lines, "Middle.\n\n", wait, lines]]);
    await send(page, "Go");
    await page.getByText("Middle.").waitFor();
    await nextFrames(page);
    const scroller = page.locator(".scroller");
    const top = await scroller.evaluate((box) => {
      box.scrollBy(0, -20);
      return box.scrollTop;
    });
    await button(page, "Go to the latest").waitFor();
    await api.startPrompt({ prompt: "Next", if_busy: "queue" });
    wait.release();
    await completed(page, 2);
    await nextFrames(page);
    assert.equal(await scroller.evaluate((box) => box.scrollTop), top);
    await send(page, "Mine");
    await completed(page, 3);
    assert.ok(await isInView(page.getByText(/^Completed in/).last()));
  });
});
