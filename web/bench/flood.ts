// How the console bears the demo's 5,000 events: while they arrive, when scrolled, and after a reload.

import { endingOf } from "candor-client";
import type { Page } from "playwright-core";
import { completed, launch } from "../tests/support/browser.js";
import { startServer } from "../tests/support/server.js";

const SCROLLED_FRAMES = 300;

/** As text, because the loader adds helpers to named functions, which the page lacks. */
const RECORD_FRAMES = `
  window.frameTimes = [];
  requestAnimationFrame(function record(time) { frameTimes.push(time); requestAnimationFrame(record); });`;

async function reportFrames(page: Page, name: string, work: () => Promise<unknown>): Promise<void> {
  await page.evaluate("frameTimes.length = 0");
  await work();
  const times = await page.evaluate<number[]>("frameTimes");
  const gaps = times.slice(1).map((time, index) => time - (times[index] ?? time));
  gaps.sort((a, b) => a - b);
  const at = (share: number) => `${gaps[Math.floor((gaps.length - 1) * share)]?.toFixed(0)} ms`;
  console.log(`${name}: ${gaps.length} frames, median ${at(0.5)}, p95 ${at(0.95)}, longest ${at(1)}`);
}

const server = await startServer();
const browser = await launch();
try {
  const session = server.candor.session((await server.candor.createSession({ approval_policy: "yolo" })).id);
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  await page.goto(`${server.url}#/sessions/${session.id}`);
  await page.getByText("Pick a scene").waitFor();
  await page.evaluate(RECORD_FRAMES);

  const devTools = await page.context().newCDPSession(page);
  await devTools.send("Performance.enable", { timeDomain: "threadTicks" });

  await reportFrames(page, "Following", async () => {
    const began = performance.now();
    const { id } = await endingOf(session.prompt("flood"));
    await page.waitForFunction(() => !document.querySelector(".progress"));
    const seconds = (performance.now() - began) / 1000;
    const cpu = (await devTools.send("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration");
    console.log(`${id} events in ${seconds.toFixed(1)} s, with ${cpu?.value.toFixed(1)} s of the page's CPU`);
  });
  await reportFrames(page, "Scrolling", () =>
    page.locator(".scroller").evaluate(async (box, frames) => {
      for (let frame = 0; frame < frames; frame++) {
        box.scrollTop -= 120;
        await new Promise(requestAnimationFrame);
      }
    }, SCROLLED_FRAMES),
  );
  await reportFrames(page, "Typing", () =>
    page.locator(".composer textarea").pressSequentially("Now do it all again. ".repeat(4), { delay: 30 }),
  );

  await page.reload();
  await completed(page);
  console.log(`Reloading: ${(await page.evaluate(() => performance.now())).toFixed(0)} ms until the ending is drawn`);
} finally {
  await Promise.all([browser.close(), server.stop()]);
}
