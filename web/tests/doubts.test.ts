// What the console says when the server did only part of something, or cannot tell how much.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import type { Page } from "playwright-core";
import { button, completed, send } from "./support/browser.js";
import { through } from "./support/gestures.js";
import { assertAccessibleInEachLook } from "./support/looks.js";
import { pause, run, SIDE_BY_SIDE, stored, useRig, YOLO } from "./support/rig.js";

const open = useRig();

const ERASURE = { status: 500, code: "erasure_incomplete", detail: "Some of its files cannot be removed." };
const deleteSession = async (page: Page) =>
  (await through("Session settings", "Delete…", "Delete session")(page)).click();

/** The server closes the session. Its reply is held until `release`, and then says that files are left. */
async function failErasure(page: Page): Promise<{ release(): void }> {
  const held = pause();
  await page.route(/\/sessions\/[\w-]+$/, async (route) => {
    if (route.request().method() !== "DELETE") return route.fallback();
    await route.fetch();
    await held;
    await route.fulfill({ status: 500, json: ERASURE });
  });
  return { release: held.release };
}

describe("a deletion", SIDE_BY_SIDE, () => {
  test("that leaves files says so, though the session is closed and the dialog was hidden", async (context) => {
    const { page, name } = await open(context, []);
    const reply = await failErasure(page);
    await (await through("Session settings", "Delete…", "Keep it")(page)).waitFor();
    await assertAccessibleInEachLook(page, "delete");
    await button(page, "Delete session").click();
    await page.getByText("This session is gone").waitFor();
    assert.equal(await button(page, "Keep it").count(), 0);
    await button(page, "Hide").click();
    reply.release();
    const dialog = page.getByRole("dialog", { name: `“${name}” is not fully erased` });
    assert.equal(await dialog.getByRole("alert").innerText(), ERASURE.detail);
    await assertAccessibleInEachLook(page, "not-erased");
    await page.unrouteAll();
    await button(page, "Delete again").click();
    await page.getByText("Know what your agent did.").waitFor();
    await page.locator("dialog").waitFor({ state: "detached" });
  });

  test("that a reload cut off is asked for again, and its failure is told", async (context) => {
    const { page, relay } = await open(context, []);
    relay.holdReplies();
    await deleteSession(page);
    await page.getByText("This session is gone").waitFor();
    relay.restore();
    (await failErasure(page)).release();
    await page.reload();
    assert.equal(await page.getByRole("dialog").getByRole("alert").innerText(), ERASURE.detail);
  });
});

describe("a prompt that gets a 5xx after it was taken", SIDE_BY_SIDE, () => {
  for (const [status, code] of [
    [503, "outcome_unknown"],
    [500, "internal"],
  ] as const) {
    test(`shows why, and does not run twice when sent again: ${code}`, async (context) => {
      const { page, api } = await open(context, []);
      await page.route(/\/sessions\/[\w-]+\/\w+/, async (route) => {
        if (route.request().method() !== "POST") return route.fallback();
        await route.fetch();
        await route.fulfill({ status, json: { status, code, detail: "The answer was lost." } });
      });
      const box = page.getByRole("textbox", { name: "Prompt" });
      await box.fill("Go");
      await box.press("Enter");
      assert.match(await page.getByRole("alert").innerText(), /^The answer was lost\./);
      await completed(page);
      await page.unrouteAll();
      await send(page, "Go");
      assert.equal((await stored(api, "TurnBegin")).length, 1);
    });
  }
});

test("a task or a terminal that was killed where a daemon can get away says so", async (context) => {
  const { page, api, relay } = await open(context, [run("sleep 600", { background: true })], YOLO);
  const warning = (place: string) => page.locator(place).getByText("may still be running");
  await send(page, "Go");
  await completed(page);
  await button(page, "Tasks").click();
  await button(page, "Stop task").click();
  await page.locator(".call .badge", { hasText: "Stopped" }).waitFor();
  assert.equal(await warning("body").count(), 0);

  // As a server on macOS words it.
  relay.rewrite((text) => text.replaceAll('"status":"stopped"', '$&,"may_have_survivors":true'));
  await page.reload();
  await warning(".call").waitFor();
  await button(page, "Tasks").click();
  await warning(".task").waitFor();
  await assertAccessibleInEachLook(page, "survivors");
  await api.runTask({ command: "bash", tty: true, quiet: true });
  await button(page, "Terminal").click();
  await button(page, "End terminal").click();
  await warning(".inspector").waitFor();
});

describe("a dialog that was hidden while its request stalled", SIDE_BY_SIDE, () => {
  async function saveAndHide(page: Page): Promise<{ release(): void }> {
    const held = pause();
    await page.route(/\/sessions\/[\w-]+$/, async (route) => {
      if (route.request().method() === "PATCH") await held;
      await route.fallback();
    });
    await button(page, "Session settings").click();
    await page.getByLabel("Title").fill("Renamed");
    await button(page, "Save").click();
    await button(page, "Hide").click();
    return { release: held.release };
  }

  test("has its failure told, also once its session is deleted", async (context) => {
    const { page, api } = await open(context, []);
    const request = await saveAndHide(page);
    await api.delete();
    await page.getByText("This session is gone").waitFor();
    request.release();
    assert.match(await page.getByRole("alert").innerText(), /^Saving the settings: ./);
    await assertAccessibleInEachLook(page, "late-failure");
    await button(page, "Dismiss").click();
    await page.getByRole("alert").waitFor({ state: "detached" });
  });

  test("does not close a later one when it succeeds", async (context) => {
    const { page } = await open(context, []);
    const request = await saveAndHide(page);
    await button(page, "Session settings").click();
    await page.getByLabel("Title").fill("Half typed");
    const replied = page.waitForEvent("requestfinished", (sent) => sent.method() === "PATCH");
    request.release();
    await Promise.all([replied, page.locator(".sidebar").getByText("Renamed").waitFor()]);
    assert.equal(await page.getByLabel("Title").inputValue(), "Half typed");
  });
});

test("a session that is deleted under an open terminal, tree or preview says that it is gone", async (context) => {
  const { page, api, newTab } = await open(context, []);
  const [files, previews] = [await newTab(), await newTab()];
  await (await through("Terminal", "New terminal")(page)).click();
  await page.locator(".workspace .badge").getByText("Connected", { exact: true }).waitFor();
  await button(files, "Files").click();
  await files.getByText("The workspace is empty.").waitFor();
  await button(previews, "Previews").click();
  await previews.getByText("No link is open.").waitFor();
  await api.delete();
  for (const tab of [page, files, previews]) await tab.getByText("This session is gone").waitFor();
});
