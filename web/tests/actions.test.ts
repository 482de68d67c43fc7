// Each action of the console does one thing: with a double click, a reload, a second tab, and a server that is down.

import assert from "node:assert/strict";
import { describe, type TestContext, test } from "node:test";
import { endingOf, type SessionEvent, type SessionOptions } from "candor-client";
import type { Locator, Page } from "playwright-core";
import { button } from "./support/browser.js";
import { eventually } from "./support/hosted.js";
import type { Reply } from "./support/mocks.js";
import { FAIL, run, type Scene, SIDE_BY_SIDE, stored, useRig, write, YOLO } from "./support/rig.js";

const open = useRig();

interface Action {
  script?: Reply[];
  options?: SessionOptions;
  /** Brings the session to where the action is on offer. */
  arrange?(scene: Scene): Promise<unknown>;
  /** Does all in a tab but the last click, and returns what that is to hit. */
  aim(page: Page, scene: Scene): Promise<Locator> | Locator;
  /** How often it has taken effect. */
  count(scene: Scene): Promise<number>;
  /** What a tab shows once it has. */
  shown(page: Page): Locator;
  /** It makes something new, so in two tabs it is two requests. */
  isCreation?: boolean;
}

const start = ({ api }: Scene) => api.startPrompt("Go");
const finish = ({ api }: Scene) => endingOf(api.prompt("Go"));
const startAndQueue = async (scene: Scene) => {
  await start(scene);
  for (const prompt of ["First", "Second"]) await scene.api.startPrompt({ prompt, if_busy: "queue" });
};
const events =
  (type: SessionEvent["type"], before = 0) =>
  async ({ api }: Scene) =>
    (await stored(api, type)).length - before;
/** Clicks each button but the last, and returns that. */
const through =
  (...names: string[]) =>
  async (page: Page) => {
    for (const name of names.slice(0, -1)) await button(page, name).click();
    return button(page, names.at(-1) ?? "").first();
  };

const answer = (name: string): Action => ({
  // The second approval appears where the first was.
  script: [run("echo plum"), run("rm precious.txt")],
  arrange: start,
  aim: through(name),
  count: events("ApprovalResponse"),
  shown: (page) => page.locator(".approval", { hasText: "rm precious.txt" }),
});

const prompt = (ifBusy: string, type: SessionEvent["type"], shown: string): Action => ({
  script: [run("echo plum"), run("echo plum"), run("echo plum")],
  arrange: start,
  async aim(page) {
    await page.locator(".approval").waitFor();
    await page.getByLabel("While a turn runs").selectOption(ifBusy);
    await page.getByRole("textbox", { name: "Prompt" }).fill("Quince");
    return button(page, "Send");
  },
  count: events(type),
  shown: (page) => page.locator(shown, { hasText: "Quince" }),
  isCreation: true,
});

/** Other tests make sessions too, so this counts the keys that were sent, and the server makes one for each. */
const sessionsMade = async ({ relay }: Scene) => new Set(relay.changes).size;

const ACTIONS: Record<string, Action> = {
  "Allow once": answer("Allow once"),
  "Allow for session": answer("Allow for session"),
  Deny: answer("Deny"),
  Send: {
    async aim(page) {
      await page.getByRole("textbox", { name: "Prompt" }).fill("Quince");
      return button(page, "Send");
    },
    count: async ({ api }) => (await api.turns()).turns.length,
    shown: (page) => page.locator(".prompt", { hasText: "Quince" }),
    isCreation: true,
  },
  Queue: prompt("queue", "TurnQueued", ".queue"),
  Steer: prompt("steer", "PromptSteered", ".prompt"),
  Interrupt: prompt("interrupt", "TurnQueued", ".prompt"),
  "a scene": {
    options: { model: "demo/scripted" },
    aim: through("Key refused"),
    count: async ({ api }) => (await api.turns()).turns.length,
    shown: (page) => page.locator(".failure"),
    isCreation: true,
  },
  Withdraw: {
    script: [run("echo plum")],
    arrange: startAndQueue,
    async aim(page) {
      await page.getByText("Queued 2 of 2").waitFor();
      return button(page, "Withdraw").last();
    },
    count: events("Error"),
    shown: (page) => page.locator(".withdrawn", { hasText: "Second" }),
  },
  Stop: {
    script: [run("echo plum")],
    arrange: start,
    aim: through("Stop"),
    count: events("Error"),
    shown: (page) => button(page, "Resume"),
  },
  "Stop all": {
    script: [run("echo plum")],
    arrange: startAndQueue,
    async aim(page) {
      await page.getByText("Queued 2 of 2").waitFor();
      return through("Stop", "Stop all")(page);
    },
    count: async (scene) => (await events("Error")(scene)) / 3,
    shown: (page) => button(page, "Resume"),
  },
  Resume: {
    // It fails again, so that there is a second Resume to hit.
    script: [FAIL, FAIL, FAIL],
    arrange: finish,
    aim: through("Resume"),
    count: events("TurnBegin", 1),
    shown: (page) => page.locator(".turn", { hasText: "Resumed" }).locator(".failure"),
  },
  Revert: {
    script: [write("a.txt")],
    options: YOLO,
    arrange: finish,
    aim: through("Revert", "Revert files"),
    count: events("TurnReverted"),
    shown: (page) => button(page, "Undo revert"),
  },
  "Undo revert": {
    script: [write("a.txt")],
    options: YOLO,
    arrange: (scene) => finish(scene).then(() => scene.api.revert("turn_1")),
    aim: through("Undo revert"),
    count: events("RevertUndone"),
    shown: (page) => page.getByText("The revert was undone"),
  },
  "Stop task": {
    arrange: ({ api }) => api.runTask({ command: "sleep 600" }),
    aim: through("Tasks", "Stop task"),
    count: events("TaskEnded"),
    shown: (page) => page.locator(".call", { hasText: "Stopped" }),
  },
  Save: {
    async aim(page) {
      await button(page, "Session settings").click();
      await page.getByLabel("Title").fill("Quince");
      return button(page, "Save");
    },
    count: async ({ api }) => Number((await api.get()).title === "Quince"),
    shown: (page) => page.getByRole("heading", { name: "Quince" }),
  },
  "Delete session": {
    aim: through("Session settings", "Delete…", "Delete session"),
    count: ({ api }) =>
      api.get().then(
        () => 0,
        (error) => Number(error.status === 404),
      ),
    shown: (page) => page.getByRole("heading", { name: /Know what your agent did|This session is gone/ }),
  },
  "New session": {
    aim: through("New session"),
    count: sessionsMade,
    shown: (page) => page.getByRole("heading", { name: "Untitled session" }),
    isCreation: true,
  },
  "Create session": {
    async aim(page, { name }) {
      await button(page, "New session with options").click();
      await page.getByLabel("Title").fill(`Made by ${name}.`);
      return button(page, "Create session");
    },
    count: async ({ candor, name }) => (await candor.sessions({ q: `Made by ${name}.` })).sessions.length,
    shown: (page) => page.getByRole("heading", { name: "Made by" }),
    isCreation: true,
  },
};

/** Waits until the target can be clicked. */
async function aimed(action: Action, page: Page, scene: Scene): Promise<Locator> {
  const target = await action.aim(page, scene);
  await target.click({ trial: true });
  return target;
}

/** Waits for the outcome, and for all that the tab has sent by then. */
async function settled(action: Action, page: Page): Promise<void> {
  await action.shown(page).first().waitFor();
  await page.locator(".sending, dialog").first().waitFor({ state: "detached" });
  await page.evaluate(() => fetch("sessions?limit=1"));
  assert.deepEqual(await page.locator(".refused").allInnerTexts(), []);
  for (const box of await page.getByRole("textbox", { name: "Prompt" }).all()) assert.equal(await box.inputValue(), "");
}

const reaches = (action: Action, scene: Scene, count: number) =>
  eventually(`it has taken effect ${count} times`, async () => (await action.count(scene)) >= count);

/** Each returns how often the action should have taken effect. */
const WAYS: Record<string, (action: Action, scene: Scene, target: Locator) => Promise<number>> = {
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
    await target.click();
    await reaches(action, scene, 1);
    const replied = second.waitForResponse((response) => response.request().method() !== "GET");
    await stale.click();
    await replied;
    scene.relay.restore();
    for (const page of [scene.page, second]) await settled(action, page);
    return action.isCreation ? 2 : 1;
  },

  async "a server that is down"(action, scene, target) {
    const { page, relay } = scene;
    const refusal = page.getByRole("alert").filter({ hasText: "The server did not reply" });
    relay.goDown();
    await target.click();
    await refusal.waitFor();
    assert.equal(await action.count(scene), 0);
    relay.restore();
    await refusal.waitFor({ state: "detached" });
    await target.click();
    await settled(action, page);
    return 1;
  },
};

async function check(context: TestContext, action: Action, way: (typeof WAYS)[string]): Promise<void> {
  const scene = await open(context, action.script ?? [], action.options);
  await action.arrange?.(scene);
  const expected = await way(action, scene, await aimed(action, scene.page, scene));
  assert.equal(await action.count(scene), expected);
}

describe("one gesture does one thing", SIDE_BY_SIDE, () => {
  for (const [name, action] of Object.entries(ACTIONS)) {
    for (const [how, way] of Object.entries(WAYS))
      test(`${name}, with ${how}`, (context) => check(context, action, way));
  }
});
