// Real Chromium drives the console that the real binary serves.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, type TestContext, test } from "node:test";
import { endingOf, type SessionOptions } from "candor-client";
import type { Browser, BrowserContextOptions } from "playwright-core";
import { assertAccessible, button, completed, launch, openTab, send, setHidden } from "./support/browser.js";
import { type Server, startServer } from "./support/server.js";

let server: Server;
let browser: Browser;
before(async () => {
  server = await startServer();
  browser = await launch();
});
after(() => Promise.all([browser?.close(), server?.stop()]));

const YOLO = { approval_policy: "yolo" } as const;

async function openSession(context: TestContext, options: SessionOptions = {}, tab?: BrowserContextOptions) {
  const { id, workspace } = await server.candor.createSession(options);
  const page = await openTab(context, browser, `${server.url}#/sessions/${id}`, tab);
  return { page, workspace, api: server.candor.session(id) };
}

test("a prompt, an approval, a reload in mid-turn, a failure, a revert and a resume", async (context) => {
  const { page, workspace } = await openSession(context);
  const migration = join(workspace, "migration.sql");
  await send(page, "Apply the migration (crash)");

  await page.locator(".approval .row.added", { hasText: "ALTER TABLE users" }).waitFor();
  assert.ok(!existsSync(migration));
  await assertAccessible(page);
  await button(page, "Allow once").click();

  const command = page.locator(".approval", { hasText: "echo applied" });
  await command.waitFor();
  await page.getByRole("textbox", { name: "Prompt" }).fill("a draft");
  const transcript = async () => (await page.locator(".turn").innerText()).replace(/.* left$/m, "");
  const beforeReload = await transcript();
  await page.reload();
  await command.waitFor();
  assert.equal(await transcript(), beforeReload);
  assert.equal(await page.getByRole("textbox", { name: "Prompt" }).inputValue(), "a draft");
  await button(page, "Allow once").click();

  const card = page.locator(".failure");
  assert.match(await card.innerText(), /provider is unavailable.*Not safe to retry.*HTTP 503/s);
  assert.match(await card.locator(".ledger").innerText(), /file_write\s+migration\.sql.*Done\s+bash_run.*Done/s);
  await assertAccessible(page);
  await page.emulateMedia({ colorScheme: "dark" });
  await assertAccessible(page);

  await button(page, "View changes").click();
  await page.locator(".inspector .row.added", { hasText: "applied migration.sql" }).waitFor();
  assert.ok(existsSync(migration));
  await button(page, "Revert").click();
  await button(page, "Revert files").click();
  await button(page, "Undo revert").waitFor();
  assert.match(await card.locator(".undone").innerText(), /was reverted.*Not undone.*bash_run/s);
  assert.ok(!existsSync(migration));

  await button(page, "Resume").click();
  await completed(page);
  assert.match(await page.locator(".turn").last().innerText(), /Resumed.*nothing ran twice/s);
  assert.equal(await button(page, "Resume").count(), 0);
});

test("a reload while text streams neither loses nor repeats a word", async (context) => {
  const { page, api } = await openSession(context);
  await send(page, "slow");
  await page.getByText("This reply takes").waitFor();
  await page.reload();
  await completed(page);
  assert.equal(await page.locator(".markdown").innerText(), (await api.turns()).turns[0]?.text);
});

test("a hidden tab gives up its connection, and catches up when it is shown", async (context) => {
  const { page, api } = await openSession(context);
  await send(page, "read");
  await completed(page);
  const dropped = page.waitForEvent("requestfailed", (request) => request.url().endsWith("/events"));
  await setHidden(page, true);
  await dropped;
  await endingOf(api.prompt("hello"));
  await setHidden(page, false);
  await completed(page, 2);
  assert.deepEqual([await page.locator(".turn").count(), await page.locator(".call").count()], [2, 1]);
});

test("a paste of text with a picture keeps both", async (context) => {
  const { page } = await openSession(context);
  const isTextPasted = await page.getByRole("textbox", { name: "Prompt" }).evaluate((input) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", "cells");
    clipboardData.items.add(new File(["x"], "cells.png", { type: "image/png" }));
    return input.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
  });
  assert.ok(isTextPasted);
  await button(page, "Remove cells.png").waitFor();
});

test("the diff and the revert warn of an edited file that snapshots do not hold", async (context) => {
  const { page, workspace } = await openSession(context, YOLO);
  writeFileSync(join(workspace, ".gitignore"), "greet.py\n");
  await send(page, "edit");
  await button(page, "View changes").click();
  await page.locator(".inspector .caution", { hasText: "greet.py" }).waitFor();
  await button(page, "Revert").click();
  await page.locator("dialog .caution", { hasText: "greet.py" }).waitFor();
  await assertAccessible(page);
});

test("a revert that would lose later work is refused, by name", async (context) => {
  const { page, workspace } = await openSession(context, YOLO);
  await send(page, "edit");
  await completed(page);
  writeFileSync(join(workspace, "greet.py"), "mine\n");
  await button(page, "Revert").click();
  await button(page, "Revert files").click();
  assert.match(await page.getByRole("alert").innerText(), /greet\.py/);
  assert.equal(readFileSync(join(workspace, "greet.py"), "utf8"), "mine\n");
});

test("by keyboard alone: deny with a note, then allow for the session", async (context) => {
  const { page, api } = await openSession(context);
  const answer = async (...keys: string[]) => {
    await button(page, "Deny").click({ trial: true });
    for (const key of ["Escape", "a", ...keys]) await page.keyboard.press(key);
  };
  await send(page, "run");
  await answer("Tab", "Tab", "Tab", "Tab", "n", "o", "p", "e", "Shift+Tab", "Enter");
  await completed(page);
  assert.match((await api.turns()).turns[0]?.text ?? "", /nope/);

  await send(page, "run");
  await answer("Tab", "Tab", "Enter");
  await completed(page, 2);
  await send(page, "run");
  await completed(page, 3);
  assert.deepEqual(await page.locator(".call .badge").allInnerTexts(), ["Denied", "Done", "Done"]);
});

test("queue, withdraw, steer and stop", async (context) => {
  const { page, api } = await openSession(context);
  await send(page, "run");
  await page.locator(".approval").waitFor();
  await send(page, "read later");
  await button(page, "Withdraw").click();
  await page.getByText("Cancelled before it ran").waitFor();

  await page.getByLabel("While a turn runs").selectOption("steer");
  await send(page, "be brief");
  await page.locator(".prompt", { hasText: "Steered" }).getByText("be brief").waitFor();
  await button(page, "Stop").click();
  assert.match(await page.locator(".failure").innerText(), /Cancelled.*Safe to retry.*bash_run.*Never started/s);
  assert.deepEqual(
    (await api.turns()).turns.map((turn) => turn.failure?.code),
    ["cancelled", "cancelled"],
  );
});

test("scenes: a voided retry, a subagent, a task, an unknown outcome and a fatal tool", async (context) => {
  const { page } = await openSession(context, YOLO);
  const play = async (scene: string) => {
    await button(page, "Scenes").click();
    await page.getByRole("dialog").getByRole("button", { name: scene }).click();
  };
  await page.getByText("Scripted demo", { exact: true }).waitFor();
  await page.getByRole("button", { name: "Reply cut off" }).click();
  await completed(page);
  assert.doesNotMatch(await page.locator(".turn").innerText(), /first attempt will/);
  await page.getByRole("button", { name: "Its output is void" }).click();
  await page.locator(".voided").getByText("first attempt will").waitFor();

  await play("Subagent");
  await completed(page, 2);
  assert.match(await page.locator(".call .child .call").innerText(), /glob_files.*Done/s);

  await play("Background task");
  await completed(page, 3);
  await button(page, "Tasks").click();
  await page.locator(".task", { hasText: "Exit 1" }).locator(".output", { hasText: "';' expected" }).waitFor();
  await button(page, "Usage").click();
  assert.match(await page.locator(".tokens").first().innerText(), /Input\s+[1-9]/);
  await assertAccessible(page);

  await play("Outcome unknown");
  assert.match(await page.locator(".failure").innerText(), /Not safe to retry.*bash_run.*Outcome unknown/s);
  await play("Fatal tool failure");
  await button(page, "Allow once").click();
  assert.match(await page.locator(".failure").innerText(), /tool_fatal/);
});

test("a running command shows its output, and can be stopped", async (context) => {
  const { page, api } = await openSession(context);
  const { task_id } = await api.runTask({ command: "printf '\\033[32mlistening\\033[0m'; sleep 600" });
  await page.keyboard.press("Escape");
  await button(page, "Tasks").click();
  await page.locator(".task").getByText("listening", { exact: true }).waitFor();
  await button(page, "Stop task").click();
  await page.locator(".task").getByText("Stopped").waitFor();
  assert.equal((await api.task(task_id)).status, "stopped");
});

test("sessions are made with options, renamed and deleted", async (context) => {
  const page = await openTab(context, browser, server.url);
  await button(page, "New session with options").click();
  await page.getByLabel("Title").fill("First name");
  await page.getByLabel("Approvals").selectOption("interactive");
  await page.getByLabel("Model").selectOption("Another…");
  await page.getByLabel("Provider and name").fill("nowhere/none");
  await button(page, "Create session").click();
  assert.match(await page.getByRole("alert").innerText(), /^Model: /);
  await assertAccessible(page);
  await page.getByLabel("Model").selectOption("");
  await button(page, "Create session").click();

  await button(page, "Session settings").click();
  const api = server.candor.session(page.url().split("/").at(-1) ?? "");
  await page.getByLabel("Title").fill("Second name");
  await button(page, "Save").click();
  await page.getByRole("link", { name: "Second name" }).waitFor();
  const { title, approval_policy } = await api.get();
  assert.deepEqual([title, approval_policy], ["Second name", "interactive"]);

  await button(page, "Session settings").click();
  await button(page, "Delete…").click();
  await button(page, "Delete session").click();
  await page.getByRole("link", { name: "Second name" }).waitFor({ state: "detached" });
  await assert.rejects(api.get(), { status: 404 });
});

test("a narrow screen never scrolls sideways, and still reaches the sessions", async (context) => {
  const { page } = await openSession(context, YOLO, { viewport: { width: 340, height: 700 } });
  await send(page, `crash ${"unbroken".repeat(30)}`);
  await button(page, "Resume").waitFor();
  const overflow = (box: Element) => box.scrollWidth - box.clientWidth;
  for (const box of [".workbench", ".scroller", ".failure"])
    assert.equal(await page.locator(box).evaluate(overflow), 0, box);
  await button(page, "Sessions").click();
  await page.getByRole("link", { name: "crash unbroken" }).click();
  await button(page, "Resume").waitFor();
});

test("5,000 events are followed to the end, and a reload draws only the end of them", async (context) => {
  const { page, api } = await openSession(context, YOLO);
  await page.getByText("Pick a scene").waitFor();
  assert.ok(((await endingOf(api.prompt("flood"))).id ?? 0) > 4900);
  await completed(page);
  await page.waitForFunction(() => {
    const box = document.querySelector(".scroller");
    return box && box.scrollHeight - box.scrollTop - box.clientHeight < 2;
  });
  assert.equal(await page.locator(".call").count(), 1200);

  await page.reload();
  await completed(page);
  const atFirst = await page.locator(".call").count();
  assert.ok(atFirst < 200);
  await page.getByRole("button", { name: "Show earlier steps" }).click();
  await page.locator(".call").nth(atFirst).waitFor();
});
