// Keys, hostile text and lost connections, in real Chromium against a server that needs a key.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, type TestContext, test } from "node:test";
import type { Browser, Page } from "playwright-core";
import { assertAccessible, button, completed, launch, openTab, PICTURE, send } from "./support/browser.js";
import { BEGIN, type Draft, END, failure, frames, journal, PROVISIONAL, text } from "./support/events.js";
import { type Server, startServer } from "./support/server.js";

const KEY = "a-key-for-the-console-tests-0123456789";
let server: Server;
let browser: Browser;
before(async () => {
  server = await startServer(KEY);
  browser = await launch();
});
after(() => Promise.all([browser?.close(), server?.stop()]));

async function signIn(page: Page, key = KEY) {
  await page.getByLabel("API key").fill(key);
  await button(page, "Sign in").click();
}

async function openSession(context: TestContext, title?: string) {
  const { id, workspace } = await server.candor.createSession({ approval_policy: "yolo", title });
  // The policy is switched off, so that these tests are of the console itself and not of its second line of defence.
  const page = await openTab(context, browser, `${server.url}#/sessions/${id}`, { bypassCSP: title !== undefined });
  return { page, workspace, api: server.candor.session(id) };
}

/** Stands in for the session's stream, with whatever `drafts` holds when the page asks. */
const replay = (page: Page, drafts: () => Draft[]) =>
  page.route("**/events", (route) =>
    route.fulfill({ contentType: "text/event-stream", body: frames(journal(drafts())) }),
  );

test("the static files need no key, carry a strict policy, and are revalidated", async () => {
  const files = readdirSync(join(import.meta.dirname, "../../crates/server/console"));
  for (const path of files.map((name) => (name === "index.html" ? "" : `console/${name}`))) {
    const reply = await fetch(server.url + path);
    const built = readFileSync(join(import.meta.dirname, "../../crates/server", path || "console/index.html"), "utf8");
    assert.ok((await reply.text()) === built, `The binary holds an old ${path}. Build it again.`);
    assert.match(reply.headers.get("content-security-policy") ?? "", /^default-src 'none'; script-src 'self';/);
    assert.ok(
      reply.headers
        .get("content-security-policy")
        ?.endsWith(`; frame-src http://*.localhost:${new URL(server.url).port}/`),
    );
    assert.equal(reply.headers.get("cache-control"), "no-cache");
    const again = await fetch(server.url + path, { headers: { "If-None-Match": reply.headers.get("etag") ?? "" } });
    assert.equal(again.status, 304);
  }
});

test("signing in opens the session and its images, and the key stays in the tab", async (context) => {
  const { page, workspace } = await openSession(context);
  const urls: string[] = [];
  page.on("request", (request) => urls.push(request.url()));
  await signIn(page, "a-wrong-key");
  assert.match(
    await page.getByRole("alert").innerText(),
    /unknown, expired or revoked\. Check that you have all of it\.$/,
  );
  await assertAccessible(page);
  await signIn(page);

  await send(page, "image");
  await completed(page);
  const picker = page.locator("input[type=file]");
  await picker.setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("text") });
  assert.match(await page.getByRole("alert").innerText(), /notes\.txt is not a PNG/);
  await picker.setInputFiles(join(workspace, "chart.png"));
  await button(page, "Remove chart.png").waitFor();
  await send(page, "read this");
  await completed(page, 2);

  await page.reload();
  for (const alt of ["Image from file_read", "Attached image"]) {
    const width = (image: HTMLImageElement) => image.decode().then(() => image.naturalWidth);
    assert.equal(await page.getByAltText(alt).evaluate(width), 240);
  }
  assert.ok(!urls.some((url) => url.includes(KEY)));
  assert.equal(await page.evaluate(() => localStorage.length + document.cookie.length), 0);
  await button(page, "Sign out").click();
  await page.getByLabel("API key").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("no draft outlives a sign-out, nor a key that stops working", async (context) => {
  const { page } = await openSession(context);
  const input = page.getByRole("textbox", { name: "Prompt" });
  const refuseKey = async () => {
    await page.route(/\/sessions\?/, (route) => route.continue({ headers: { Authorization: "Bearer revoked" } }), {
      times: 1,
    });
    await page.reload();
  };
  await signIn(page);
  for (const leave of [() => button(page, "Sign out").click(), refuseKey]) {
    await input.fill("private");
    await page.locator("input[type=file]").setInputFiles(PICTURE);
    await button(page, "Remove dot.png").waitFor();
    await leave();
    await signIn(page);
    assert.deepEqual([await input.inputValue(), await page.locator(".composer img").count()], ["", 0]);
  }
});

test("no text from a model, a tool or a person becomes markup, a load or a script", async (context) => {
  const bait = `${server.url}bait`;
  const html = `<img src="${bait}" onerror="window.owned=1"><script>window.owned=1</script><iframe src="${bait}"></iframe>`;
  const markdown = [
    html,
    `**bold** <svg onload="window.owned=1"> ![pixel](${bait}) [safe](${bait}) [relative](/sessions)`,
    "[a](javascript:owned=1) [b](JaVaScRiPt:owned=1) [c](data:text/html,x) <javascript:owned=1> [d](&#106;avascript:owned=1) [e][ref]",
    "[ref]: vbscript:x",
    `| ${html} |\n|---|\n| \`${html}\` |`,
    `\`\`\`"><img src=x>\n${html}\n\`\`\``,
    `${"> ".repeat(200)}deep`,
  ].join("\n\n");
  const call = { call_id: "call_4", tool_name: html, arguments: { command: html, [html]: html } };
  const { page } = await openSession(context, html);
  const baited: string[] = [];
  page.on("request", (request) => request.url().includes("bait") && baited.push(request.url()));
  await replay(page, () => [
    { ...BEGIN, prompt: html },
    { type: "ThinkingDelta", text: markdown },
    text(markdown),
    { type: "ToolCallDelta", ...call },
    { type: "ToolResultDelta", ...call, display_result: html, outcome: "completed", images: [] },
    {
      type: "ApprovalRequest",
      request_id: "r",
      timeout_seconds: 9,
      tool_call: { ...call, call_id: "call_6" },
      preview: `--- a/${html}\n+++ b/${html}\n@@ -0,0 +1 @@\n+${html}\n`,
    },
    failure("internal", { error: html }),
  ]);
  await signIn(page);
  await page.locator(".failure").waitFor();
  const closed = page.locator(".fold-title[aria-expanded=false]");
  while (await closed.count()) await closed.first().click();

  assert.equal(
    await page.locator("main").locator("img, script, iframe, svg:not(.icon), [onerror], [onload]").count(),
    0,
  );
  const hrefs = await page.locator("main a").evaluateAll((links) => links.map((link) => link.getAttribute("href")));
  assert.ok(hrefs.length > 0 && hrefs.every((href) => href?.startsWith(bait)), String(hrefs));
  assert.equal(await page.locator(".markdown strong").first().innerText(), "bold");
  for (const place of ["h1", ".prompt p", ".call .output", ".failure header p", ".row.added > :last-child"]) {
    assert.equal(await page.locator(place).textContent(), html, place);
  }
  assert.deepEqual([await page.evaluate("window.owned"), baited], [undefined, []]);
});

test("a link that is defined later in a stream is drawn, and so are entities", async (context) => {
  const { page } = await openSession(context);
  const drafts = [BEGIN, text("[ref][1] &mdash; &copy; &#x27; &#39; &#9999999; &constructor;\n\nMore.")];
  await replay(page, () => drafts);
  await signIn(page);
  await page.getByText("[ref][1] — © ' ' &#9999999; &constructor;").waitFor();
  drafts.push(text(`\n\n[1]: ${server.url}`));
  await page.getByRole("link", { name: "ref", exact: true }).waitFor();
});

test("a provisional Error is a warning that offers nothing, until the stored ending replaces it", async (context) => {
  const { page } = await openSession(context);
  let drafts = [BEGIN, text("Half"), PROVISIONAL];
  await replay(page, () => drafts);
  await signIn(page);
  const warning = page.getByText("cannot write its journal");
  await warning.waitFor();
  assert.equal(await page.locator(".failure").count(), 0);
  drafts = [BEGIN, text("Half"), text(" and whole"), END];
  await completed(page);
  assert.deepEqual([await page.locator(".markdown").innerText(), await warning.count()], ["Half and whole", 0]);
});

test("a prompt whose reply was lost stays in the box, and sending it again does not run it twice", async (context) => {
  const { page, api } = await openSession(context);
  await page.route("**/prompt", (route) => route.fetch().then(() => route.abort()));
  await signIn(page);
  const input = page.getByRole("textbox", { name: "Prompt" });
  await input.fill("read");
  await input.press("Enter");
  assert.match(await page.getByRole("alert").innerText(), /may have taken effect/);
  await page.unroute("**/prompt");
  await page.reload();
  assert.equal(await input.inputValue(), "read");
  await send(page, "read");
  assert.equal((await api.turns()).turns.length, 1);
});

test("a failure's advice names the page's controls, and not a route", async (context) => {
  const { page } = await openSession(context);
  const error = "This session's model is no longer configured or allowed. Choose another with PATCH /sessions/{id}.";
  await replay(page, () => [BEGIN, failure("provider_rejected", { error })]);
  await signIn(page);
  assert.match(await page.locator(".failure header p").innerText(), /Choose another in the session's settings\.$/);
});
