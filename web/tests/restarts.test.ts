// The client and the console follow a turn while the real binary is stopped and started again.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Candor, ConnectionError, endingOf, isEnding, type SessionEvent } from "candor-client";
import { assertAccessible, button, completed, launch, openTab, send } from "./support/browser.js";
import { startRestartable } from "./support/server.js";

const SLOW = /^This reply takes its time(?!.*takes its time).*and it ends here\.$/s;

/** A client with few attempts. `outage` resolves once it has failed to connect more often than they allow. */
function impatient(url: string, restartTimeoutMs?: number) {
  let failures = 0;
  const counting: typeof fetch = (...request) =>
    fetch(...request).catch((error) => {
      failures++;
      throw error;
    });
  const outage = async () => {
    while (failures < 5) await sleep(10);
  };
  return { candor: new Candor({ url, attempts: 3, baseDelayMs: 1, restartTimeoutMs, fetch: counting }), outage };
}

for (const [signal, reason] of [
  ["SIGTERM", "handover"],
  ["SIGKILL", "crash"],
] as const) {
  test(`a prompt's events have no gap or repeat across a ${reason}`, async (context) => {
    const server = await startRestartable(context);
    const { candor, outage } = impatient(server.url);
    const session = candor.session((await candor.createSession()).id);
    const seen: SessionEvent[] = [];
    let restarted: Promise<void> | undefined;
    for await (const event of session.prompt("slow")) {
      seen.push(event);
      if (event.type === "StreamDelta") restarted ??= server.stop(signal).then(outage).then(server.start);
    }
    await restarted;

    const stored: SessionEvent[] = [];
    for await (const event of session.events()) if (stored.push(event) && isEnding(event)) break;
    assert.deepEqual(seen, stored);
    assert.equal(seen.find((event) => event.type === "TurnContinued")?.reason, reason);
    const retry = seen.find((event) => event.type === "ProviderRetry") ?? assert.fail("Nothing was voided.");
    const stands = ({ id = 0 }: SessionEvent) => id <= retry.discard_after || id > (retry.id ?? 0);
    const text = seen.filter(stands).map((event) => (event.type === "StreamDelta" ? event.content : ""));
    assert.match(text.join(""), SLOW);
    assert.deepEqual([retry.code, seen.at(-1)?.type], ["restart", "TurnEnd"]);
  });
}

test("a wait for a turn outlasts a handover", async (context) => {
  const server = await startRestartable(context);
  const { candor, outage } = impatient(server.url);
  const session = candor.session((await candor.createSession()).id);
  const turnId = await session.startPrompt("slow");
  const waiting = session.turn(turnId, { wait_seconds: 600 });
  for await (const event of session.events()) if (event.type === "StreamDelta") break;
  await server.stop().then(outage).then(server.start);
  assert.match((await waiting).text, SLOW);
});

test("the client gives up on a server that stays away, and says how to find the turn", async (context) => {
  const server = await startRestartable(context);
  const { candor } = impatient(server.url, 100);
  const turn = candor.session((await candor.createSession()).id).prompt("slow");
  await turn.next();
  await server.stop();
  await assert.rejects(endingOf(turn), (error) => error instanceof ConnectionError && !!error.lastKnown.turnId);
});

test("the console keeps an approval, and voids a cut reply, across restarts", async (context) => {
  const [server, browser] = await Promise.all([startRestartable(context), launch()]);
  const page = await openTab(context, browser, `${server.url}#/sessions/${(await server.candor.createSession()).id}`);
  context.after(() => browser.close());
  const restart = async (signal: NodeJS.Signals) => {
    await server.stop(signal);
    await page.getByText("Reconnecting").waitFor();
    await server.start();
    await page.getByText("Reconnecting").waitFor({ state: "detached" });
  };

  await send(page, "run");
  await page.locator(".approval").waitFor();
  await restart("SIGTERM");
  await button(page, "Allow once").click();
  await completed(page);

  await send(page, "slow");
  await page.getByText("This reply takes").waitFor();
  await restart("SIGKILL");
  await completed(page, 2);
  const shown = await page.locator(".turn").last().innerText();
  assert.match(shown, /The turn goes on, after its server crashed/);
  assert.match(shown, /The restart cut this request off/);
  assert.equal(shown.match(/This reply takes/g)?.length, 1);
  await assertAccessible(page);
});

test("after a crash, a call says why nobody answered, and a revert warns of edits by hand and can be undone", async (context) => {
  const [server, browser] = await Promise.all([startRestartable(context), launch()]);
  const { id, workspace } = await server.candor.createSession({ on_restart: "fail" });
  const page = await openTab(context, browser, `${server.url}#/sessions/${id}`);
  context.after(() => browser.close());
  await send(page, "crash");
  await button(page, "Allow once").click();
  await page.locator(".approval", { hasText: "echo applied" }).waitFor();
  await server.stop("SIGKILL");
  const file = join(workspace, "migration.sql");
  writeFileSync(file, "by hand");
  await server.start();

  await page.getByText("Unanswered: server went down").waitFor();
  await button(page, "Revert").click();
  await page.getByText(/Edits that you made by hand .* are taken back too/).waitFor();
  await button(page, "Revert files").click();
  await button(page, "Undo revert").press("Enter");
  await page.getByText("The revert was undone").waitFor();
  assert.equal(readFileSync(file, "utf8"), "by hand");
});
