// The console's terminals and previews.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import type { Page } from "playwright-core";
import { Backlog } from "../console/views/terminal/backlog.js";
import { button, launch, openTab } from "./support/browser.js";
import { testGestures, through } from "./support/gestures.js";
import { eventually, freePort } from "./support/hosted.js";
import { assertAccessibleInEachLook } from "./support/looks.js";
import { pause, type Scene, SIDE_BY_SIDE, stored, useRig } from "./support/rig.js";
import { startRestartable } from "./support/server.js";

const open = useRig();

const badge = (page: Page, text: string) => page.locator(".workspace .badge").getByText(text, { exact: true });
const shows = (page: Page, text: string | RegExp) => page.locator(".xterm-rows").getByText(text).first().waitFor();
const startShell = ({ api }: Scene) => api.runTask({ command: "bash", tty: true, quiet: true });

async function newTerminal(page: Page): Promise<void> {
  await (await through("Terminal", "New terminal")(page)).click();
  await shows(page, /[$#]/);
}

async function type(page: Page, line: string): Promise<void> {
  await page.locator(".xterm").click();
  await page.keyboard.insertText(line);
  await page.keyboard.press("Enter");
}

test("output that comes faster than it is drawn loses its oldest part, and says so", () => {
  const [drawn, pending]: [number[], (() => void)[]] = [[], []];
  let skips = 0;
  const write = (bytes: Uint8Array, onDrawn: () => void) => drawn.push(bytes[0] ?? -1) && pending.push(onDrawn);
  const backlog = new Backlog({ write }, () => skips++);
  for (const mark of [1, 2, 3, 4, 5]) backlog.add(new Uint8Array(1 << 20).fill(mark), mark === 1);
  assert.ok(backlog.isReplaying);
  pending[0]?.();
  assert.deepEqual([drawn, skips, backlog.isReplaying], [[1, 4, 5], 2, false]);
});

describe("the Terminal and Previews panels", SIDE_BY_SIDE, () => {
  test("the transcript does not pass a client's terminal or command off as the agent's", async (context) => {
    const scene = await open(context, [["Wait", pause()]]);
    const { page, api } = scene;
    await startShell(scene);
    await api.startPrompt("Go");
    await page.getByText("Wait", { exact: true }).waitFor();
    await api.runTask({ command: "echo plum", quiet: true });
    await page.locator(".call", { hasText: "echo plum" }).getByText("Done").click();
    await page.locator(".call .log").getByText("plum").waitFor();
    assert.deepEqual(await page.locator(".call strong").allInnerTexts(), ["Terminal", "Client's command"]);
    assert.equal(await page.getByText("What the agent was told").count(), 0);
    await api.cancel();
  });

  test("a shell outlives a switch of panel and a reload, and its end is told", async (context) => {
    const { page, api } = await open(context, []);
    await newTerminal(page);
    await type(
      page,
      String.raw`kept=plum; printf '\e[c'; read -rsd c; printf '\e[38;2;250;200;90m%s\e[0m\n' $kept-tree`,
    );
    await shows(page, "plum-tree");
    const coloured = page.locator(".xterm-rows span", { hasText: "plum-tree" });
    assert.equal(await coloured.evaluate((span) => getComputedStyle(span).color), "rgb(250, 200, 90)");
    await assertAccessibleInEachLook(page, "terminal");

    const typed: string[] = [];
    page.on("websocket", (socket) =>
      socket.on("framesent", ({ payload }) => typeof payload !== "string" && typed.push(payload.toString())),
    );
    await button(page, "Usage").click();
    await button(page, "Terminal").click();
    await shows(page, "plum-tree");
    await page.reload();
    await shows(page, "plum-tree");
    const line = "echo $kept-stone $(stty size)";
    await type(page, line);
    await shows(page, `plum-stone ${await page.locator(".xterm-rows > div").count()} `);
    assert.equal(typed.join(""), `${line}\r`, "The replayed question is not answered again.");

    await page.keyboard.press("F6");
    await page.keyboard.press("Space");
    await page.locator(".xterm-accessibility").waitFor({ state: "attached" });
    // In this mode xterm.js takes only real keys.
    await page.locator(".xterm textarea").pressSequentially("exit 3\n");
    await page.getByText("This terminal has ended.").waitFor();
    await badge(page, "Exit 3").waitFor();
    assert.equal((await api.tasks()).tasks.length, 1);
  });

  test("a flood of output can be interrupted, and its end is shown", async (context) => {
    const { page } = await open(context, []);
    await newTerminal(page);
    await type(page, "yes plum-$((6 * 7))");
    await shows(page, "plum-42");
    await page.keyboard.press("Control+C");
    await type(page, "echo calm-$((6 * 7))");
    await shows(page, "calm-42");
  });

  test("keys that are typed with no connection never run", async (context) => {
    const { page, relay, workspace } = await open(context, []);
    await newTerminal(page);
    relay.goDown();
    await page.getByText("The connection is lost.").waitFor();
    await type(page, "touch unseen");
    relay.restore();
    await badge(page, "Connected").waitFor();
    await type(page, "touch seen");
    await eventually("the second line runs", () => existsSync(join(workspace, "seen")));
    assert.ok(!existsSync(join(workspace, "unseen")));
  });

  test("a terminal that went down with its server is said to be lost", async (context) => {
    const [server, browser] = await Promise.all([startRestartable(context), launch()]);
    const { id } = await server.candor.createSession();
    const page = await openTab(context, browser, `${server.url}#/sessions/${id}`);
    context.after(() => browser.close());
    await newTerminal(page);
    await server.stop("SIGKILL");
    await badge(page, "Not connected").waitFor();
    await server.start();
    await page.getByText("This terminal was lost").waitFor();
  });

  test("a link shows the app in a sandboxed frame, until it is ended", async (context) => {
    const { page, api, newTab } = await open(context, []);
    const port = await freePort();
    const html = `<html lang="en"><title>Shop</title><h1>Plums</h1><script>document.querySelector("h1").append(" for sale")</script>`;
    await api.files.write("index.html", html);
    await api.runTask({ command: `python3 -m http.server ${port} --bind 127.0.0.1` });
    await eventually("the app listens", () => fetch(`http://127.0.0.1:${port}`).catch(() => undefined));
    await button(page, "Previews").click();
    await page.getByLabel("Port").fill(String(port));
    await button(page, "Make a link").click();
    const heading = page.frameLocator("iframe").getByRole("heading", { name: "Plums for sale" });
    await heading.waitFor();
    assert.doesNotMatch((await page.locator("iframe").getAttribute("sandbox")) ?? "top", /top|escape/);
    await api.createPreview({ port: 3000, expires_in_seconds: 86_400 });
    await page.reload();
    await heading.waitFor();
    await assertAccessibleInEachLook(page, "previews");

    const [tab] = await Promise.all([page.context().waitForEvent("page"), page.getByText("Open in a tab").click()]);
    await tab.getByText("Plums for sale").waitFor();
    assert.equal(await tab.evaluate("window.opener"), null);

    const second = await newTab();
    await button(second, "Previews").click();
    const row = second.locator(".links li", { hasText: `Port ${port}` });
    await row.getByText("Only its maker was given its address").waitFor();
    await row.getByRole("button", { name: "End link" }).click();
    await page.locator("iframe").waitFor({ state: "detached" });
    assert.equal((await tab.reload())?.status(), 404);
  });
});

const links = async ({ api }: Scene) => (await api.previews()).previews.length;

testGestures(open, {
  "New terminal": {
    aim: through("Terminal", "New terminal"),
    count: async ({ api }) => (await api.tasks()).tasks.length,
    shown: (page) => badge(page, "Connected"),
    isCreation: true,
  },
  "End terminal": {
    arrange: startShell,
    async aim(page) {
      await button(page, "Terminal").click();
      await badge(page, "Connected").waitFor();
      return button(page, "End terminal");
    },
    count: async ({ api }) => (await stored(api, "TaskEnded")).length,
    shown: (page) => page.getByText("This terminal has ended."),
  },
  "Make a link": {
    async aim(page) {
      await button(page, "Previews").click();
      await page.getByLabel("Port").fill(String(await freePort()));
      return button(page, "Make a link");
    },
    count: links,
    shown: (page) => page.locator("iframe"),
    isCreation: true,
  },
  "End link": {
    arrange: ({ api }) => api.createPreview({ port: 3000 }),
    aim: through("Previews", "End link"),
    count: async (scene) => 1 - (await links(scene)),
    shown: (page) => page.getByText("No link is open."),
    polls: /\/previews$/,
  },
});
