// Tries an action of the console with a double click, a reload, a second tab, and a server that is down.

import assert from "node:assert/strict";
import { describe, type TestContext, test } from "node:test";
import type { SessionOptions } from "candor-client";
import type { Locator, Page } from "playwright-core";
import { button } from "./browser.js";
import { eventually } from "./hosted.js";
import type { Reply } from "./mocks.js";
import { pause, type Scene, SIDE_BY_SIDE } from "./rig.js";

/** What the four ways need of a scene. */
type Tabs = Pick<Scene, "page" | "newTab" | "relay">;

export interface Action<Where extends Tabs = Scene> {
  script?: Reply[];
  options?: SessionOptions;
  /** Brings the session to where the action is on offer. */
  arrange?(scene: Where): Promise<unknown>;
  /** Does all in a tab but the last click, and returns what that is to hit. */
  aim(page: Page, scene: Where): Promise<Locator> | Locator;
  /** How often it has taken effect. */
  count(scene: Where): Promise<number>;
  /** What a tab shows once it has. */
  shown(page: Page): Locator;
  /** It makes something new, so in two tabs it is two requests. */
  isCreation?: boolean;
  /** What its view asks the server by itself, and so would tell a second tab of it. */
  polls?: RegExp;
  /** It reads before it changes anything. So with the server down it is in no doubt, and it may find nothing to do. */
  readsFirst?: boolean;
}

/** Clicks each button but the last, and returns that. */
export const through =
  (...names: string[]) =>
  async (page: Page) => {
    for (const name of names.slice(0, -1)) await button(page, name).click();
    return button(page, names.at(-1) ?? "").first();
  };

/** Waits until the target can be clicked. */
async function aimed(action: Action<Tabs>, page: Page, scene: Tabs): Promise<Locator> {
  const target = await action.aim(page, scene);
  await target.click({ trial: true });
  return target;
}

/** Waits for the outcome, and for all that the tab has sent by then. */
async function settled(action: Action<Tabs>, page: Page): Promise<void> {
  await action.shown(page).first().waitFor();
  await page.locator(".sending, dialog").first().waitFor({ state: "detached" });
  await page.evaluate(() => fetch("sessions?limit=1"));
  assert.deepEqual(await page.locator(".refused").allInnerTexts(), []);
  for (const box of await page.getByRole("textbox", { name: "Prompt" }).all()) assert.equal(await box.inputValue(), "");
}

const reaches = (action: Action<Tabs>, scene: Tabs, count: number) =>
  eventually(`it has taken effect ${count} times`, async () => (await action.count(scene)) >= count);

/** Keeps a tab's requests from the server, until the function that this returns is called. */
async function hold(page: Page, requests?: RegExp): Promise<() => void> {
  const held = pause();
  if (requests) await page.route(requests, (route) => held.then(() => route.fallback()));
  return held.release;
}

/** Each returns how often the action should have taken effect. */
const WAYS: Record<string, (action: Action<Tabs>, scene: Tabs, target: Locator) => Promise<number>> = {
  async "a double click"(action, { page, relay }, target) {
    await target.dblclick();
    // The worst case is a later click of the same gesture, once the page has changed beneath it.
    await action.shown(page).first().waitFor();
    await page.locator(".approval [aria-disabled]").first().waitFor({ state: "detached" });
    await page.mouse.down({ clickCount: 3 });
    await page.mouse.up({ clickCount: 3 });
    await settled(action, page);
    assert.equal(relay.changes.length, 1, String(relay.changes));
    return 1;
  },

  async "a reload before the reply"(action, scene, target) {
    const { page, relay } = scene;
    relay.holdReplies();
    await target.click();
    await reaches(action, scene, 1);
    relay.restore();
    await page.reload();
    await settled(action, page);
    return 1;
  },

  async "a second tab that has not heard of it"(action, scene, target) {
    const second = await scene.newTab();
    const stale = await aimed(action, second, scene);
    scene.relay.holdEvents();
    // The Tasks panel asks the server by itself, and so would hear.
    await second.route(/\/tasks\?/, () => {});
    const releasePolls = await hold(second, action.polls);
    await target.click();
    await reaches(action, scene, 1);
    const replied = second.waitForResponse((response) => action.readsFirst || response.request().method() !== "GET");
    await stale.click();
    await replied;
    releasePolls();
    scene.relay.restore();
    for (const page of [scene.page, second]) await settled(action, page);
    return action.isCreation ? 2 : 1;
  },

  async "a server that is down"(action, scene, target) {
    const { page, relay } = scene;
    const refusal = action.readsFirst
      ? page.getByRole("dialog").getByRole("alert").filter({ hasText: "cannot be reached" })
      : page.getByRole("alert").filter({ hasText: "The server did not reply" });
    // Only a read that fails tells the page of an outage, and so of its end.
    const noticed = page.waitForEvent("requestfailed", (request) => request.method() === "GET");
    relay.goDown();
    await target.click();
    await Promise.all([refusal.waitFor(), noticed]);
    assert.equal(await action.count(scene), 0);
    relay.restore();
    await refusal.waitFor({ state: "detached" });
    await target.click();
    await settled(action, page);
    return 1;
  },
};

/** Tests each action in each of the four ways, in a scene of its own. */
export function testGestures<Where extends Tabs>(
  open: (test: TestContext, script: Reply[], options?: SessionOptions) => Promise<Where>,
  actions: Record<string, Action<Where>>,
): void {
  describe("one gesture does one thing", SIDE_BY_SIDE, () => {
    for (const [name, action] of Object.entries(actions)) {
      for (const [how, way] of Object.entries(WAYS)) {
        test(`${name}, with ${how}`, async (context) => {
          const scene = await open(context, action.script ?? [], action.options);
          await action.arrange?.(scene);
          const expected = await way(action, scene, await aimed(action, scene.page, scene));
          assert.equal(await action.count(scene), expected);
        });
      }
    }
  });
}
