// Each action of the console does one thing: with a double click, a reload, a second tab, and a server that is down.

import { endingOf, type SessionEvent } from "candor-client";
import { button } from "./support/browser.js";
import { type Action, testGestures, through } from "./support/gestures.js";
import { FAIL, run, type Scene, stored, useRig, write, YOLO } from "./support/rig.js";

const open = useRig();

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

testGestures(open, ACTIONS);
