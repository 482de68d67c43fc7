// Checkpoints, restores and forks in the console.

import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { endingOf } from "candor-client";
import { assertAccessible, button } from "./support/browser.js";
import { type Action, testGestures, through } from "./support/gestures.js";
import { run, type Scene, SIDE_BY_SIDE, stored, useRig, write, YOLO } from "./support/rig.js";

const open = useRig();

async function markAndWrite({ api }: Scene): Promise<string> {
  const { checkpoint_id } = await api.createCheckpoint({ label: "Before" });
  await endingOf(api.prompt("Go"));
  return checkpoint_id;
}

const forking = (name: string): Action => ({
  // A fork with a title is renamed, which is a second request. A fork keeps the metadata.
  options: { title: undefined },
  arrange: ({ api, name }) => api.update({ metadata: { name } }).then(() => api.createCheckpoint()),
  aim: through("Checkpoints", name),
  count: async ({ candor, name }) => (await candor.sessions({ metadata: { name } })).sessions.length - 1,
  shown: (page) => page.getByText("Forked here from"),
  isCreation: true,
});

testGestures(open, {
  "Save checkpoint": {
    aim: through("Checkpoints", "Save checkpoint"),
    count: async ({ api }) => (await api.checkpoints()).checkpoints.length,
    shown: (page) => page.locator(".divider", { hasText: "Checkpoint" }),
    isCreation: true,
  },
  Restore: {
    script: [write("a.txt")],
    options: YOLO,
    arrange: markAndWrite,
    aim: through("Checkpoints", "Restore", "Restore checkpoint"),
    count: async ({ api }) => (await stored(api, "HistoryRestored")).length,
    shown: (page) => button(page, "Undo restore"),
  },
  "Undo restore": {
    script: [write("a.txt")],
    options: YOLO,
    arrange: async (scene) => scene.api.restore(await markAndWrite(scene), { files: true }),
    aim: through("Undo restore"),
    count: async ({ api }) => (await stored(api, "RevertUndone")).length,
    shown: (page) => page.getByText("A restore was undone"),
  },
  Fork: forking("Fork"),
  "Fork from now": forking("Fork from now"),
});

describe("checkpoints", SIDE_BY_SIDE, () => {
  for (const files of [true, false]) {
    test(`a restore ${files ? "with" : "without"} files marks the turns that it set aside, until it is undone`, async (context) => {
      const { page, api, workspace } = await open(context, ["One.", write("a.txt")], YOLO);
      await endingOf(api.prompt("First"));
      await button(page, "Checkpoints").click();
      await page.getByLabel("Label").fill("<Before>");
      await button(page, "Save checkpoint").click();
      await page.locator(".checkpoint", { hasText: "<Before>" }).waitFor();
      assert.equal(await page.getByLabel("Label").inputValue(), "");
      await endingOf(api.prompt("Second"));
      await page
        .getByText(/^Completed in/)
        .nth(1)
        .waitFor();
      await assertAccessible(page);
      await button(page, "Restore").click();
      assert.match(await page.getByRole("dialog").innerText(), /no longer see 1 turn,/);
      await page.getByLabel("Put the files back too").setChecked(files);
      await assertAccessible(page);
      await button(page, "Restore checkpoint").click();
      await button(page, "Undo restore").waitFor();
      await page.reload();
      await button(page, "Undo restore").waitFor();
      assert.deepEqual(await page.locator(".set-aside .prompt").allInnerTexts(), ["Second"]);
      assert.equal(existsSync(join(workspace, "a.txt")), !files);
      await button(page, "Undo restore").click();
      await page.getByText(/A restore was undone.*as it was.*(were put back|was touched)/).waitFor();
      assert.deepEqual([await page.locator(".set-aside").count(), await button(page, "Undo restore").count()], [0, 0]);
      assert.ok(existsSync(join(workspace, "a.txt")));
    });
  }

  test("a restore that would lose an edit is refused by name, and can go on without files", async (context) => {
    const scene = await open(context, [write("a.txt")], YOLO);
    const { page, workspace } = scene;
    await markAndWrite(scene);
    writeFileSync(join(workspace, "a.txt"), "mine");
    await page.getByText(/^Completed in/).waitFor();
    await (await through("Checkpoints", "Restore", "Restore checkpoint")(page)).click();
    assert.match(await page.getByRole("alert").innerText(), /a\.txt/);
    await page.getByLabel("Put the files back too").uncheck();
    await button(page, "Restore checkpoint").click();
    await page.getByText("No file was touched").waitFor();
  });

  test("a fork from a checkpoint is made while a turn runs, has its own name, and says what it lacks", async (context) => {
    const { page, api, workspace, name } = await open(context, [run("echo 1")]);
    for (const file of [".gitignore", ".env"]) writeFileSync(join(workspace, file), ".env\n");
    await api.createCheckpoint();
    await api.startPrompt("Go");
    await button(page, "Checkpoints").click();
    await page.getByText("you can only fork from a checkpoint").waitFor();
    await button(page, "Fork").click();
    await page.getByRole("heading", { name: `Fork of ${name}` }).waitFor();
    assert.match(await page.locator(".undone").innerText(), /without these:\s+\.env\s+ignored/);
    await assertAccessible(page);
    await page.getByRole("link", { name: "another session" }).click();
    await page.locator(".approval").waitFor();
  });
});

test("after a restore, Files drops the marks of a turn that was set aside, and Changes says so", async (context) => {
  const scene = await open(context, [write("a.txt")], YOLO);
  const { page, api } = scene;
  const checkpoint = await markAndWrite(scene);
  await button(page, "Files").click();
  await page.getByText("Changed in turn 1").waitFor();
  await api.restore(checkpoint, { files: true });
  await page.getByText("Changed in turn 1").waitFor({ state: "detached" });
  await button(page, "Changes").click();
  await page.getByLabel("Changes made by").selectOption("Turn 1 (set aside): Go");
  await page.getByText("A restore set this turn aside.").waitFor();
});
