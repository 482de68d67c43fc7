// Finding a session, making one from a repository, and its model and secrets.

import assert from "node:assert/strict";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { endingOf } from "candor-client";
import type { Page } from "playwright-core";
import { assertAccessible, button } from "./support/browser.js";
import { testGestures } from "./support/gestures.js";
import { eventually } from "./support/hosted.js";
import { startGit } from "./support/mocks.js";
import { type Scene, SIDE_BY_SIDE, useRig } from "./support/rig.js";

const open = useRig();

const [TOKEN, SECRET] = ["the-token-of-the-repository", "a secret of\ntwo lines "];
const folder = mkdtempSync(join(tmpdir(), "candor-git-"));
after(() => rmSync(folder, { recursive: true }));
const git = await startGit({ after }, folder, TOKEN, { "plum.txt": "plum\n" });

const clonesOf = async ({ candor, name }: Scene) => (await candor.sessions({ q: `Clone by ${name}.` })).sessions;
const storageOf = (page: Page) => page.evaluate(() => JSON.stringify([{ ...sessionStorage }, { ...localStorage }]));

async function fillClone(page: Page, { name }: Scene, url: string, token = "") {
  await button(page, "New session with options").click();
  await page.getByLabel("Title").fill(`Clone by ${name}.`);
  await page.getByLabel("Workspace").selectOption("git");
  await page.getByRole("textbox", { name: "Repository", exact: true }).fill(url);
  await page.getByLabel("Access token").fill(token);
  return button(page, "Create session");
}

async function addSecret(page: Page, number: number, name: string, value: string) {
  await button(page, "Add a secret").click();
  await page.getByLabel(`Name of secret ${number}`).fill(name);
  await page.getByLabel(`Value of secret ${number}`).fill(value);
}

testGestures(open, {
  "a clone": {
    aim: (page, scene) => fillClone(page, scene, `file://${folder}/app.git`),
    count: async (scene) => (await clonesOf(scene)).length,
    // After a reload it is not opened. It is in the list, where other tests have clones too.
    shown: (page) => page.locator(".sidebar:not(:has(.cloning)) a", { hasText: "Clone by" }),
    isCreation: true,
  },
  "a new secret": {
    async aim(page) {
      await button(page, "Session settings").click();
      await addSecret(page, 1, "FRUIT", SECRET);
      await page.getByLabel("Read-only").check();
      return button(page, "Save");
    },
    count: async ({ api }) => (await api.get()).secrets?.length ?? 0,
    shown: (page) => page.locator(".bar", { hasText: "Read-only" }),
  },
});

describe("sessions", SIDE_BY_SIDE, () => {
  test("are found by title, with the last active first", async (context) => {
    const { page, candor, relay } = await open(context, []);
    const first = await candor.createSession({ title: "100% Damson & co", model: "mock/any" });
    await candor.createSession({ title: "Second damson" });
    const search = async (text: string, ...titles: string[]) => {
      await page.getByLabel("Search sessions").fill(text);
      const names = page.locator(".sidebar .name");
      await eventually(`${text} finds ${titles}`, async () => String(await names.allInnerTexts()) === String(titles));
    };
    await search("DAMSON", "Second damson", "100% Damson & co");
    await endingOf(candor.session(first.id).prompt("Go"));
    await search("damson", "100% Damson & co", "Second damson");
    await search("% damson &", "100% Damson & co");
    await search("greengage");
    await page.getByText("No session has “greengage”").waitFor();
    await assertAccessible(page);

    relay.goDown();
    await search("damson");
    await page.locator(".sidebar li .refused").waitFor();
    assert.doesNotMatch(await page.locator(".sidebar").innerText(), /No session/);
    relay.restore();
    await page.getByRole("link", { name: "Second damson" }).waitFor();
  });

  test("a clone that fails says why and keeps the form, and no secret is stored or shown", async (context) => {
    const scene = await open(context, []);
    const { page, candor, relay } = scene;
    const create = await fillClone(page, scene, git.url.replace("//", `//me:${TOKEN}@`), "a-wrong-token");
    const url = page.getByRole("textbox", { name: "Repository", exact: true });
    await addSecret(page, 1, "FRUIT", SECRET);
    await addSecret(page, 2, "FRUIT", "another");
    await create.click();
    assert.deepEqual([await page.locator("input:invalid").count(), relay.changes], [2, []]);
    await button(page, "Drop secret 2").click();
    await url.fill(git.url);
    await create.click();
    assert.match(await page.getByRole("alert").innerText(), /^Access token: the host refused it\. Git said/);
    await assertAccessible(page);
    assert.deepEqual(await clonesOf(scene), []);

    await page.getByLabel("Access token").fill(TOKEN);
    await page.getByLabel("Value of secret 1").press("Enter");
    await page.getByRole("heading", { name: "Clone by" }).waitFor();
    const [{ id, workspace } = assert.fail()] = await clonesOf(scene);
    assert.ok(existsSync(join(workspace, "plum.txt")));
    const task = await candor.session(id).runTask({ command: 'printf %s "$FRUIT" | wc -c' }, { wait_seconds: 60 });
    assert.equal(Number(task.stdout), SECRET.length);

    await button(page, "Session settings").click();
    await page.locator(".stored", { hasText: "FRUIT" }).getByLabel("Remove").check();
    assert.doesNotMatch((await page.content()) + (await storageOf(page)), /the-token|two lines/);
    assert.equal(await page.getByLabel("Access token").inputValue(), "");
    await page.getByLabel("Access token").fill("a-wrong-token");
    await assertAccessible(page);
    await button(page, "Save").click();
    await page.getByRole("dialog").waitFor({ state: "detached" });
    assert.deepEqual((await candor.session(id).get()).secrets ?? [], []);
    const fetched = await candor.session(id).runTask({ command: "git fetch" }, { wait_seconds: 60 });
    assert.match(fetched.stderr, /Authentication failed/);
  });

  test("a clone with a token is not sent again after a reload, and entered again it is not made twice", async (context) => {
    const scene = await open(context, []);
    const { page, relay } = scene;
    relay.holdReplies();
    await (await fillClone(page, scene, git.url, TOKEN)).click();
    await page.locator("dialog .badge", { hasText: "Cloning" }).waitFor();
    await button(page, "Hide").click();
    await page.locator(".sidebar .cloning", { hasText: "app.git" }).waitFor();
    const kept = await storageOf(page);
    assert.ok(kept.includes(git.url) && !kept.includes(TOKEN));
    await eventually("it is made", async () => (await clonesOf(scene)).length);
    relay.restore();
    await page.reload();
    await page.getByText("The reload cut off a request with secrets").waitFor();
    assert.equal(relay.changes.length, 1);
    await (await fillClone(page, scene, git.url, TOKEN)).click();
    await page.getByRole("heading", { name: "Clone by" }).waitFor();
    assert.equal((await clonesOf(scene)).length, 1);
  });

  test("a model is chosen from the server's list or named, and an empty name is refused", async (context) => {
    const { page, api, candor, name } = await open(context, []);
    await button(page, "Session settings").click();
    await page.getByRole("option", { name: "(default)" }).waitFor({ state: "attached" });
    const values = await page
      .getByLabel("Model")
      .locator("option")
      .evaluateAll((all) => all.map((each) => each.getAttribute("value")));
    assert.deepEqual(values, [`mock/${name}`, ...(await candor.models()).models.map(({ id }) => id), "another"]);
    await page.getByLabel("Model").selectOption("Another…");
    await button(page, "Save").click();
    await page.locator("input:invalid:focus").fill("mock/other");
    await page.getByLabel("May ask questions").check();
    await button(page, "Save").click();
    await page.locator(".bar", { hasText: "mock/other" }).waitFor();
    const { model, ask_user } = await api.get();
    assert.deepEqual([model, ask_user], ["mock/other", true]);
  });
});
