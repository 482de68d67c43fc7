// The page shows only what the journal holds.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { endingOf } from "candor-client";
import type { Locator, Page } from "playwright-core";
import { assertAccessible, button, completed, send } from "./support/browser.js";
import { FAIL, pause, run, SIDE_BY_SIDE, useRig, write, YOLO } from "./support/rig.js";

const open = useRig();

const shows = (place: Locator, text: string | RegExp) => place.filter({ hasText: text }).first().waitFor();
const openCall = (page: Page, subject: string) => page.locator(".call .fold-title", { hasText: subject }).click();

describe("the page shows only what the journal holds", SIDE_BY_SIDE, () => {
  for (const [how, call] of Object.entries({ "a file tool": write(".env"), "a command": run("echo x > .env") })) {
    test(`a revert names the ignored file that ${how} changed, also after a reload`, async (context) => {
      const { page, api, workspace } = await open(context, [call, write("a.txt")], YOLO);
      writeFileSync(join(workspace, ".gitignore"), ".env\n");
      await endingOf(api.prompt("Go"));
      await button(page, "Revert").click();
      await shows(page.locator("dialog .caution"), ".env");
      await button(page, "Revert files").click();
      await button(page, "Undo revert").waitFor();
      await page.reload();
      assert.match(await page.locator(".undone").innerText(), /^Only some files were put back.*\.env/s);
      await assertAccessible(page);
    });
  }

  test("a revert says beforehand and afterwards that a saved file stays", async (context) => {
    const wait = pause();
    const { page, api } = await open(context, [write("a.txt"), ["Wait", wait]], YOLO);
    await send(page, "Go");
    await page.getByText("Wait", { exact: true }).waitFor();
    await api.files.write("a.txt", "mine");
    wait.release();
    await button(page, "Revert").click();
    await shows(page.locator("dialog li"), /a\.txt.*stays/);
    await button(page, "Revert files").click();
    await shows(page.locator(".undone"), /Only some files.*Left alone.*a\.txt/);
  });

  test("a reverted turn's diff is marked, until the revert is undone", async (context) => {
    const { page, api, workspace } = await open(context, [write("a.txt")], YOLO);
    await endingOf(api.prompt("Go"));
    await button(page, "View changes").click();
    for (const _ of ["a revert", "a second revert"]) {
      await button(page, "Revert").click();
      await button(page, "Revert files").click();
      await shows(page.locator(".inspector"), /Turn 1 \(reverted\).*This turn was reverted/);
      await button(page, "Undo revert").click({ trial: true });
      assert.ok(!existsSync(join(workspace, "a.txt")));
      await button(page, "Undo revert").press("Enter");
      await page.getByText("The revert was undone").waitFor();
      assert.equal(readFileSync(join(workspace, "a.txt"), "utf8"), "plum\n");
      assert.doesNotMatch(await page.locator(".inspector").innerText(), /reverted/);
    }
  });

  test("a restore names what it left out, and so does its undo", async (context) => {
    const { page, api, workspace } = await open(context, [write(".env"), write("a.txt")], YOLO);
    writeFileSync(join(workspace, ".gitignore"), ".env\n");
    const { checkpoint_id } = await api.createCheckpoint();
    await endingOf(api.prompt("Go"));
    const { revert_id } = await api.restore(checkpoint_id, { files: true });
    await shows(page.locator(".undone"), /Restored to.*Only some files were put back.*\.env/);
    await api.undoRevert(revert_id);
    await shows(page.locator(".undone"), /was undone.*conversation is as it was.*files were put back/);
  });

  test("a steer comes after the whole reply that it cut into", async (context) => {
    const wait = pause();
    const reply = ["| a | b |\n|---|---|\n| `x_", wait, "y_z` | 2 |\n"];
    const { page, api } = await open(context, [reply, "Heard."]);
    await send(page, "Go");
    await page.getByRole("table").waitFor();
    await api.startPrompt({ prompt: "Be brief", if_busy: "steer" });
    await page.getByText("Be brief").waitFor();
    wait.release();
    for (const _ of ["live", "reloaded"]) {
      await completed(page);
      assert.equal(await page.locator("td code").innerText(), "x_y_z");
      assert.match(await page.locator(".turn").innerText(), /x_y_z\s+2\s+Steered\s+Be brief\s+Heard/);
      await page.reload();
    }
  });

  test("the failure card says how each call went, then and since", async (context) => {
    const task = run("until [ -e go ]; do sleep 0.1; done; exit 4", { run_in_background: true });
    const script = [write("a.txt"), write("a.txt/b.txt"), run("exit 3"), task, FAIL];
    const { page, api, workspace } = await open(context, script, YOLO);
    await endingOf(api.prompt("Go"));
    const badges = page.locator(".failure .ledger .badge");
    await shows(badges, "Left running");
    assert.deepEqual(await badges.allInnerTexts(), ["Left running", "Done", "Failed", "Exit 3"]);
    assert.equal(await badges.and(page.locator(".good")).count(), 1);
    writeFileSync(join(workspace, "go"), "");
    await shows(badges, "Exit 4");
  });

  test("only a card with a Resume advises one, and a resume that fails at once offers the Revert", async (context) => {
    const { page, api, workspace } = await open(context, [write("a.txt"), FAIL, FAIL], YOLO);
    await endingOf(api.prompt("Go"));
    const [first, second] = [page.locator(".failure").first(), page.locator(".failure").nth(1)];
    await shows(first, "Resume instead");
    await endingOf(api.resume());
    await second.getByRole("button", { name: "Revert" }).click();
    assert.doesNotMatch(await first.innerText(), /resume/i);
    await button(page, "Revert files").click();
    await shows(second, "What the turn that this one resumed did to files was reverted");
    assert.ok(!existsSync(join(workspace, "a.txt")));
  });

  test("a denial and a Stop read differently, and notes are shown", async (context) => {
    const { page } = await open(context, [run("echo 1"), run("echo 2"), run("echo 3")]);
    await send(page, "Go");
    const answers = { "echo 1": ["Allow once", "Go ahead"], "echo 2": ["Deny", "Nobody answered within 1 s."] };
    for (const [command, [name = "", note = ""]] of Object.entries(answers)) {
      await page.locator(".approval", { hasText: command }).getByLabel("Note to the agent").fill(note);
      await button(page, name).click();
      await shows(page.locator(".call .note"), note);
    }
    await shows(page.locator(".approval"), "echo 3");
    await button(page, "Stop").click();
    await page.locator(".failure").waitFor();
    assert.deepEqual(await page.locator(".call .badge").allInnerTexts(), [
      "Done",
      "Denied",
      "Unanswered: turn stopped",
    ]);
  });

  test("an approval that nobody answered has timed out", async (context) => {
    const { page } = await open(context, [run("echo 1")], { approval_timeout_seconds: 1 });
    await send(page, "Go");
    await completed(page);
    assert.equal(await page.locator(".call").innerText(), "bash_run\necho 1\nApproval timed out");
  });

  test("a command that cannot be granted is not said to be approved for the session", async (context) => {
    const { page, api } = await open(context, [run("echo $(date)"), write("a.txt")]);
    for await (const event of api.prompt("Go")) {
      if (event.type === "ApprovalRequest")
        await api.approve({ request_id: event.request_id, approved: true, scope: "session" });
    }
    await completed(page);
    for (const subject of ["echo", "a.txt"]) await openCall(page, subject);
    const claims = (await page.locator(".call").allInnerTexts()).map((text) => /Approved for this session/.test(text));
    assert.deepEqual(claims, [false, true]);
  });

  test("output is shown by stream and by file, without litter", async (context) => {
    const litter = String.raw`printf '\033]0;title\a\033[?25l10%%\r\033[2K\033[1;32m100%%\033(B\033[m'; printf oops >&2`;
    const hidden = run("ls nowhere > build.log 2>&1", { run_in_background: true });
    const { page } = await open(context, [run(litter), hidden], YOLO);
    await send(page, "Go");
    await shows(page.locator(".call .badge"), "Exit 2");
    for (const subject of ["printf", "nowhere"]) await openCall(page, subject);
    const [stdout, stderr, file] = await page.locator(".log").allTextContents();
    assert.deepEqual([stdout, stderr], ["stdout100%", "stderroops"]);
    assert.match(file ?? "", /build\.log.*No such file/);
    assert.doesNotMatch(await page.locator(".turn").first().innerText(), /nothing/i);
  });

  test("a long write asks with its whole count, and says that the preview is cut", async (context) => {
    const { page } = await open(context, [
      write("long.txt", `${"a line of forty letters, or about that..."}\n`.repeat(5000)),
    ]);
    await send(page, "Go");
    assert.equal(await page.locator(".approval .count-added").innerText(), "+5000");
    await shows(page.locator(".approval .caution"), "only the start");
  });

  test("usage counts what the provider did not report", async (context) => {
    const { page, api, candor } = await open(context, ["A reply with no usage."]);
    await endingOf(api.prompt("Go"));
    const unreported = (await candor.usage({ session_id: api.id })).attempts[0]?.unreported_tokens ?? 0;
    assert.ok(unreported > 0);
    await button(page, "Usage").click();
    await shows(page.locator(".tokens").first(), `estimated${unreported.toLocaleString("en")}`);
  });

  test("the countdown goes by the server's clock", async (context) => {
    const { page, api } = await open(context, [run("echo 1")], { approval_timeout_seconds: 3000 });
    await page.clock.setSystemTime(Date.now() + 86_400_000);
    await page.reload();
    await api.startPrompt("Go");
    assert.match(await page.locator(".approval > header small").innerText(), /^(4\d|50) min/);
  });

  test("a notice and a switch of model are shown", async (context) => {
    const { page, workspace } = await open(context, [{ status: 402 }], { fallback_models: ["mock/other"] });
    writeFileSync(join(workspace, "AGENTS.md"), Uint8Array.of(0, 255, 0, 254));
    await send(page, "Go");
    await completed(page);
    await shows(page.locator(".turn .caution"), "AGENTS.md");
    await shows(page.locator(".turn .remark"), /\(quota\), so mock\/other takes over/);
    await assertAccessible(page);
  });

  test("a relative link keeps its path, and a list its first number", async (context) => {
    const { page } = await open(context, ["0. See [the guide](docs/guide.md)\n1. And [a.md](a.md)"]);
    await send(page, "Go");
    await completed(page);
    assert.deepEqual(await page.locator("ol[start='0'] li").allInnerTexts(), [
      "See the guide (docs/guide.md)",
      "And a.md",
    ]);
  });
});
