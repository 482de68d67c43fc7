// What the console shows of checks, hooks, read-only sessions and a command's reach. Commands run in the sandbox.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, describe, test } from "node:test";
import { endingOf } from "candor-client";
import { assertAccessible, button, completed, send } from "./support/browser.js";
import { listen } from "./support/mocks.js";
import { FAIL, PHONE, run, SIDE_BY_SIDE, useRig, write, YOLO } from "./support/rig.js";

/** The operator's hook, and also the one host that a command may reach. */
const host = await listen({ after }, async (request, response) => {
  const asked = await text(request);
  if (asked.includes("forbidden")) response.write(JSON.stringify({ decision: "deny", reason: "Not <i>here</i>." }));
  if (asked.includes("remarkable")) response.write(JSON.stringify({ context: "Mind the gap." }));
  response.end();
});
const open = useRig(`
  sandbox = { always = true, allowed_hosts = ["${host}"] }
  hooks = [{ on = "prompt", url = "http://${host}/" }, { on = "before_tool", url = "http://${host}/" }]`);

describe("guards", SIDE_BY_SIDE, () => {
  test("checks are told from the model's commands, and those that keep failing block the turn", async (context) => {
    const checks = [
      { when: "after_edit", command: "true" },
      { when: "before_end", command: "exit 7" },
    ] as const;
    const { page } = await open(context, [write("a.txt")], { ...YOLO, checks: [...checks] });
    await send(page, "Go");
    await page.locator(".failure", { hasText: "checks still failed" }).waitFor();
    assert.deepEqual(await page.locator(".call").allTextContents(), [
      "file_writea.txtDone",
      "Check after editstruePassed",
      ...Array(3).fill("Final checkexit 7Exit 7"),
    ]);
    assert.doesNotMatch(await page.locator(".ledger").innerText(), /bash_run/);
    await assertAccessible(page);
  });

  test("a hook's refusal of a prompt or a call is shown with its reason", async (context) => {
    const { page } = await open(context, [run("echo forbidden"), run("echo remarkable")], YOLO);
    const prompt = page.getByRole("textbox", { name: "Prompt" });
    await prompt.fill("Something forbidden");
    await prompt.press("Enter");
    assert.match(await page.getByRole("alert").innerText(), /hook.*denied this prompt\. Not <i>here<\/i>\.$/);
    assert.equal(await prompt.inputValue(), "Something forbidden");
    await send(page, "Go");
    await completed(page);
    assert.match(await page.locator(".call").first().innerText(), /Denied by a hook.*Not <i>here<\/i>\.$/s);
    assert.match(await page.locator(".turn .remark").innerText(), /Mind the gap/);
    await assertAccessible(page);
  });

  test("a read-only session says so in every tab, until it is switched off", async (context) => {
    const { page, newTab, api, workspace } = await open(context, [write("a.txt"), "A plan.", write("a.txt")], {
      ...YOLO,
      read_only: true,
    });
    await page.getByText("This session is read-only").waitFor();
    await send(page, "Plan");
    await page.locator(".call .note", { hasText: "the session is read-only" }).waitFor();
    await completed(page);
    const second = await newTab();
    await second.locator(".bar .read-only").waitFor();
    await button(page, "Session settings").click();
    await page.getByLabel("Read-only").uncheck();
    await button(page, "Save").click();
    for (const tab of [page, second]) await tab.locator(".bar .read-only").waitFor({ state: "detached" });
    await endingOf(api.prompt("Go"));
    assert.ok(existsSync(join(workspace, "a.txt")));
  });

  test("the failure card says where each command reached, also on a phone", async (context) => {
    const script = [
      run("sleep 600", { run_in_background: true }),
      run("touch a.txt"),
      run(`curl -s http://${host}/`),
      write("b.txt"),
      FAIL,
    ];
    const { page, api } = await open(context, script, YOLO, PHONE);
    await endingOf(api.prompt("Go"));
    await page.locator(".failure").waitFor();
    assert.deepEqual(await page.locator(".failure .reach:visible").allInnerTexts(), [
      "May have reached beyond the workspace",
      "Stayed in the workspace",
      "Reached outside the sandbox",
    ]);
    await assertAccessible(page);
  });
});
