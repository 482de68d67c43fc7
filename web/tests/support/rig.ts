// One server and one browser for a file of tests. Each test has a session, a script for its model, and a relay.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, type TestContext } from "node:test";
import type { SessionClient, SessionEvent, SessionOptions } from "candor-client";
import type { Browser, BrowserContextOptions } from "playwright-core";
import { launch, openTab } from "./browser.js";
import { listen, play, type Reply } from "./mocks.js";
import { startRelay } from "./relay.js";
import { type Server, startServer } from "./server.js";

export const YOLO = { approval_policy: "yolo" } as const;
export const PHONE = { viewport: { width: 380, height: 700 }, isMobile: true, hasTouch: true };
/** How many tests of a file run side by side. Each mostly waits. */
export const SIDE_BY_SIDE = { concurrency: 4 };

export const write = (path: string, content = "plum\n") => ({ tool: "file_write", input: { path, content } });
export const run = (command: string, more = {}) => ({ tool: "bash_run", input: { command, ...more } });
/** The provider refuses the key, which fails a turn at once. */
export const FAIL = { status: 401 };

export type Scene = Awaited<ReturnType<ReturnType<typeof useRig>>>;

/** Returns the function that opens a new session in a new tab. Once its script has run out, the model says "Done." */
export function useRig(settings = "") {
  const scripts = new Map<string, Reply[]>();
  const cleanups: (() => unknown)[] = [];
  let server: Server;
  let browser: Browser;

  before(async () => {
    let requests = 0;
    const host = await listen({ after: (close) => cleanups.push(close) }, async (request, response) => {
      const script = scripts.get(JSON.parse(await text(request)).model);
      await play(response, script?.shift() ?? "Done.", `call-${++requests}`);
    });
    const folder = mkdtempSync(join(tmpdir(), "candor-rig-"));
    cleanups.push(() => rmSync(folder, { recursive: true }));
    const config = join(folder, "candor.toml");
    writeFileSync(config, `providers.mock = { api = "openai-chat", base_url = "http://${host}/v1" }\n${settings}`);
    server = await startServer(undefined, ["--config", config]);
    browser = await launch();
  });
  after(async () => {
    await Promise.all([browser?.close(), server?.stop()]);
    for (const cleanup of cleanups) cleanup();
  });

  return async (test: TestContext, script: Reply[], options: SessionOptions = {}, tab?: BrowserContextOptions) => {
    const name = `script-${scripts.size}`;
    scripts.set(name, [...script]);
    const { candor } = server;
    const { id, workspace } = await candor.createSession({ model: `mock/${name}`, title: name, ...options });
    const relay = await startRelay(test, server.url);
    const newTab = () => openTab(test, browser, `${relay.url}#/sessions/${id}`, tab);
    const page = await newTab();
    await page.locator(".composer").waitFor();
    return { page, newTab, relay, candor, workspace, name, api: candor.session(id) };
  };
}

/** The session's events of one type, as the journal has them now. */
export async function stored(api: SessionClient, type: SessionEvent["type"]): Promise<SessionEvent[]> {
  const { last_event_id } = await api.get();
  const events: SessionEvent[] = [];
  if (last_event_id === 0) return events;
  for await (const event of api.events()) if (events.push(event) && event.id === last_event_id) break;
  return events.filter((event) => event.type === type);
}

/** A pause in a reply, until the test calls `release`. */
export function pause(): Promise<void> & { release(): void } {
  let release = () => {};
  const paused = new Promise<void>((resolve) => {
    release = resolve;
  });
  return Object.assign(paused, { release });
}
