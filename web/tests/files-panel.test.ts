// The console's file tree and viewer, and how a part of the console is loaded.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { endingOf } from "candor-client";
import type { Page } from "playwright-core";
import { bodyOf } from "../console/views/files/content.js";
import { button, PICTURE, setHidden } from "./support/browser.js";
import { assertAccessibleInEachLook } from "./support/looks.js";
import { run, SIDE_BY_SIDE, useRig, write, YOLO } from "./support/rig.js";

const open = useRig();

const entry = (page: Page, name: string) =>
  page.locator(".tree button", { has: page.getByText(name, { exact: true }) });
const viewer = (page: Page) => page.getByRole("article", { name: "File" });
const shows = (page: Page, text: string) => viewer(page).getByText(text).first().waitFor();
const marked = (page: Page) => viewer(page).locator(".row.added > :last-child");

test("text is known by its bytes", () => {
  const read = (bytes: number[], isCut = false) => {
    const body = bodyOf(Uint8Array.from(bytes), isCut);
    return body.kind === "text" ? [body.encoding, ...body.lines] : body.kind;
  };
  assert.deepEqual(read([97, 13, 10, 10, 98, 10]), ["UTF-8", "a", "", "b"]);
  assert.deepEqual(read([0xff, 0xfe, 97, 0]), ["UTF-16LE", "a"]);
  assert.deepEqual(read([97, 0xc3], true), ["UTF-8", "a"]);
  assert.deepEqual(read([97, 0xe9]), ["Windows-1252", "aé"]);
  assert.deepEqual(read([97, 0, 98]), "binary");
});

describe("the Files panel", SIDE_BY_SIDE, () => {
  test("follows the agent to each file, and marks the lines that it changed", async (context) => {
    const long = Array.from({ length: 2500 }, (_, index) => `export const fruit${index} = "plum";\n`).join("");
    const replace = {
      tool: "file_replace",
      input: { path: "src/lib/fruit.ts", old: '2400 = "plum"', new: '2400 = "fig"' },
    };
    const script = [replace, "Done.", run("echo quince > made.txt"), "Done.", write(".env", "A=1\n"), "Done."];
    const { page, api, workspace } = await open(context, [...script, write("last.txt")], YOLO);
    await api.files.write("src/lib/fruit.ts", long);
    await api.files.write(".gitignore", ".env\n");
    await button(page, "Files").click();
    await entry(page, "src").waitFor();

    await endingOf(api.prompt("Make it a fig"));
    await marked(page).waitFor();
    assert.deepEqual(await marked(page).allInnerTexts(), ['export const fruit2400 = "fig";']);
    const [line, box] = [await marked(page).boundingBox(), await viewer(page).boundingBox()];
    assert.ok(line && box && line.y > box.y && line.y < box.y + box.height, "The line is in view.");
    await entry(page, "fruit.ts").getByLabel("changed").waitFor();
    await page.reload();
    await marked(page).waitFor();

    // A line that someone has changed since is no longer the agent's.
    writeFileSync(join(workspace, "src/lib/fruit.ts"), long);
    await marked(page).waitFor({ state: "detached" });

    await endingOf(api.prompt("By a command"));
    await marked(page).getByText("quince").waitFor();
    await assertAccessibleInEachLook(page, "files");
    await endingOf(api.prompt("An ignored file"));
    await shows(page, "A=1");

    await entry(page, "made.txt").click();
    const { turn_id } = await endingOf(api.prompt("Elsewhere"));
    await entry(page, "last.txt").getByLabel("changed").waitFor();
    assert.equal(await viewer(page).locator(".subject").innerText(), "made.txt");
    await page.getByLabel("Follow the agent").check();
    await shows(page, "last.txt");
    await api.revert(turn_id ?? "");
    await shows(page, "This file is gone");
    await page.getByLabel("changed").waitFor({ state: "detached" });
  });

  test("says what each file is", async (context) => {
    const { page, workspace } = await open(context, []);
    const markup = '<svg onload="window.owned=1"/>';
    const files: [name: string, content: string | Buffer, shown: string][] = [
      ["blob.txt", Buffer.from([1, 0, 2]), "This is a binary file"],
      ["broken.png", PICTURE.buffer.subarray(0, 12), "cannot be drawn"],
      ["empty", "", "This file is empty."],
      ["huge.log", Buffer.alloc(17 << 20, "a"), "too large for the server to send"],
      ["wide.js", "a".repeat(2 << 20), "Only the first 1 MiB is shown."],
      ["logo.svg", markup, markup],
      ["a #?%&.txt", "odd \u202e name", "odd \\u{202e} name"],
      ["dot.dat", PICTURE.buffer, "PNG, 1 × 1"],
    ];
    for (const [name, content] of files) writeFileSync(join(workspace, name), content);
    await button(page, "Files").click();
    for (const [name, , shown] of files) {
      await entry(page, name).click();
      await shows(page, shown);
    }
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
    assert.deepEqual([download.suggestedFilename(), readFileSync(await download.path())], ["dot.dat", PICTURE.buffer]);

    rmSync(join(workspace, "dot.dat"));
    await shows(page, "This file is gone");
    await entry(page, "dot.dat").waitFor({ state: "detached" });
    assert.equal(await viewer(page).locator("img, a").count(), 0);
  });

  test("catches up after an outage, a hidden tab, and a change that no watch reports", async (context) => {
    const { page, relay, workspace } = await open(context, []);
    const save = (path: string, text: string) => writeFileSync(join(workspace, path), text);
    mkdirSync(join(workspace, "out"));
    save(".gitignore", "out\n");
    for (let index = 0; index < 250; index++) save(`out/${index + 100}.log`, "plum");
    await button(page, "Files").click();
    await entry(page, "out").click();
    await button(page, "Show 50 more").click();
    await entry(page, "349.log").click();
    await shows(page, "plum");
    save("out/349.log", "pear");
    await shows(page, "pear");

    const warning = page.getByText("Changes are not arriving");
    relay.goDown();
    await warning.waitFor();
    save("out/349.log", "quince");
    relay.restore();
    await shows(page, "quince");
    await warning.waitFor({ state: "detached" });

    const hungUp = page.waitForEvent("requestfailed", (request) => request.url().endsWith("/watch"));
    await Promise.all([hungUp, setHidden(page, true)]);
    save("new.txt", "");
    await setHidden(page, false);
    await entry(page, "new.txt").waitFor();
  });

  test("is loaded only when opened, and can be tried again if that fails", async (context) => {
    const { page } = await open(context, []);
    const scripts = () =>
      page.evaluate(() => performance.getEntriesByType("resource").flatMap(({ name }) => name.match(/\w+\.js/) ?? []));
    assert.deepEqual(await scripts(), ["app.js"]);

    await page.route("**/files.js", (route) => route.abort());
    await button(page, "Files").click();
    await page.getByRole("alert").getByText("could not be loaded").waitFor();
    await assertAccessibleInEachLook(page, "not-loaded");
    await button(page, "Try again").click();
    await page.getByText("The workspace is empty.").waitFor();
    assert.deepEqual([...new Set(await scripts())], ["app.js", "files.js"]);

    await page.route("**/build.txt", (route) => route.fulfill({ body: "another build\n" }), { times: 1 });
    await button(page, "Previews").click();
    await page.getByRole("alert").getByText("version has changed").waitFor();
    await button(page, "Reload the page").click();
    await button(page, "Make a link").waitFor();
  });
});
