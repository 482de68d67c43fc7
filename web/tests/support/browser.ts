import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import type { TestContext } from "node:test";
import axe from "axe-core";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";

const DEADLINE_MS = 90_000;
/** With `CANDOR_CONSOLE=disk`, tabs get the scripts and the styles from here, so the binary need not be built again. */
const BUILD = join(import.meta.dirname, "../../../crates/server/console");
const PREVIEW = /^http:\/\/[0-9a-f]{32}\.localhost:/;
const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export function launch(): Promise<Browser> {
  const executablePath = process.env.PATH?.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  assert.ok(executablePath, "These tests need `chromium` on PATH.");
  return chromium.launch({ executablePath, args: QUIET });
}

/** A fresh tab. Its test fails if the page throws, breaks its security policy, or asks any origin but its own and a preview's. */
export async function openTab(
  test: TestContext,
  browser: Browser,
  url: string,
  options: BrowserContextOptions = {},
): Promise<Page> {
  const context = await browser.newContext({ reducedMotion: "reduce", ...options });
  context.setDefaultTimeout(DEADLINE_MS);
  if (process.env.CANDOR_CONSOLE === "disk") {
    await context.route(/\/console\/(\w+\.(js|css)|build\.txt)(\?|$)/, (route) =>
      route.fulfill({ path: join(BUILD, basename(new URL(route.request().url()).pathname)) }),
    );
  }
  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => {
    if (/Content.Security.Policy|Trusted/i.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (PREVIEW.test(request.url())) return;
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`asked for ${request.url()}`);
  });
  test.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });

export async function send(page: Page, prompt: string): Promise<void> {
  const input = page.getByRole("textbox", { name: "Prompt" });
  await input.fill(prompt);
  await input.press("Enter");
  await page.waitForFunction(
    () =>
      !document.querySelector(".sending") && !document.querySelector<HTMLTextAreaElement>(".composer textarea")?.value,
  );
}

/** A headless browser never hides a tab by itself. */
export const setHidden = (page: Page, value: boolean) =>
  page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);

export const PICTURE = {
  name: "dot.png",
  mimeType: "image/png",
  buffer: Buffer.from(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
    "base64",
  ),
};

/** Waits for the `count`th completed turn. */
export const completed = (page: Page, count = 1) =>
  page
    .getByText(/^Completed in/)
    .nth(count - 1)
    .waitFor();

/** Checks the page as it stands against axe's rules, colour contrast included. */
export async function assertAccessible(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ preload: false })");
  assert.deepEqual(
    violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`)),
    [],
  );
}
