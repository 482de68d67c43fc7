// The example of docs/guides/ide/ide.md does a hosted IDE's whole job, as a tenant on a runner, in Chromium.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { endingOf, isEnding, type SessionEvent } from "candor-client";
import { button, launch } from "./support/browser.js";
import { eventually, freePort, NODE_MODULES, startHosted, startProgram } from "./support/hosted.js";
import { startGit } from "./support/mocks.js";

const GIT_TOKEN = "CANARY-token-for-git";
const WEBHOOK_SECRET = `whsec_${btoa("the secret that signs webhooks")}`;

const APP = {
  ".gitignore": "node_modules\n.vite\n",
  "index.html": '<h1></h1><input aria-label="Note"><script type="module" src="/src/main.js"></script>',
  "src/main.js": 'document.querySelector("h1").textContent = "plum";\nimport.meta.hot.accept();\n',
};

/** Also as HTTP's basic scheme spells it, wherever in the text it begins. */
function spellings(secret: string): string[] {
  const inBase64 = (shift: string) => btoa(shift + secret).slice(4, -4);
  return [secret, ...["", "x", "xx"].map(inBase64)];
}

function filesIn(folder: string): [path: string, content: string][] {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map((file) => join(file.parentPath, file.name)).map((path) => [path, readFileSync(path, "latin1")]);
}

test("clone, serve, preview, hot-reload, push and hear of it, with the token shown nowhere", async (context) => {
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const hosted = await startHosted(context, [origin]);
  const remote = await startGit(context, join(hosted.folder, "git"), GIT_TOKEN, APP);
  hosted.setPolicy({ allowed_hosts: [remote.host], webhooks: [{ url: `${origin}/webhook`, secret: WEBHOOK_SECRET }] });

  const env = { CANDOR_URL: hosted.url, CANDOR_KEY: hosted.key, GIT_URL: remote.url, GIT_TOKEN, WEBHOOK_SECRET };
  const script = resolve(import.meta.dirname, "../example/backend.ts");
  const backend = await startProgram(process.execPath, ["--import", "tsx", script], { ...env, PORT: String(port) });
  context.after(() => backend.stop());
  const browser = await launch();
  context.after(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(90_000);
  const screen = page.locator(".xterm-rows");
  const type = async (line: string) => {
    await page.locator(".xterm").click();
    await page.keyboard.type(`${line}\n`);
  };

  // The repository is there, and a terminal starts its dev server.
  await page.goto(origin);
  await page.getByRole("listitem").getByText("src/main.js").waitFor();
  await screen.getByText("$").waitFor();
  await type(`printf '\\e[c'; read -rsd c; ${process.execPath} ${NODE_MODULES}/vite/bin/vite.js`);
  await screen.getByText("localhost:").waitFor();

  // The agent edits a file, and the preview changes with no reload: what was typed into it is still there.
  const hotReloadIsOn = page.waitForEvent("console", (message) => message.text().includes("[vite] connected"));
  await Promise.all([hotReloadIsOn, button(page, "Preview").click()]);
  const app = page.frameLocator("iframe");
  await app.getByRole("heading", { name: "plum" }).waitFor();
  await app.getByLabel("Note").fill("kept");
  hosted.model.script.push(
    { tool: "file_replace", input: { path: "src/main.js", old: "plum", new: "quince" } },
    { tool: "file_write", input: { path: "NOTES.md", content: "Quince now.\n" } },
    "It says quince.",
  );
  await page.getByLabel("Prompt").fill("Say quince.");
  await button(page, "Send").click();
  await app.getByRole("heading", { name: "quince" }).waitFor();
  assert.equal(await app.getByLabel("Note").inputValue(), "kept");
  await page.getByRole("listitem").getByText("NOTES.md").waitFor();
  await page.getByRole("log").getByText("It says quince.").waitFor();

  // A reloaded page has the same terminal, with its screen, and does not answer its `printf`'s question again.
  const typed: string[] = [];
  page.on("websocket", (socket) =>
    socket.on("framesent", ({ payload }) => typeof payload !== "string" && typed.push(payload.toString())),
  );
  await page.reload();
  await screen.getByText("hmr update").waitFor();
  await type("h");
  await screen.getByText("Shortcuts").waitFor();
  assert.equal(typed.join(""), "h\r");

  // It commits and pushes with no set-up, and then does its best to print the token.
  const [found, ...others] = (await hosted.candor.sessions({ metadata: { user: "me" } })).sessions;
  assert.ok(found && others.length === 0);
  const session = hosted.candor.session(found.id);
  const pry = `env; git config --list; printf 'url=${remote.url}\\n' | git credential fill; GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git fetch`;
  hosted.model.script.push(
    { tool: "bash_run", input: { command: "git add . && git commit -qm 'Say quince' && git push" } },
    { tool: "bash_run", input: { command: pry } },
    "It is pushed.",
  );
  const ending = await endingOf(session.prompt("Push it."));
  assert.equal(remote.git("log", "--format=%s", "main"), "Say quince\nBegin\n");
  assert.match(remote.git("show", "main:src/main.js"), /quince/);

  // The backend has verified both endings with the `standardwebhooks` package.
  const heard = await eventually("both webhooks arrive", () => {
    const bodies = Array.from(backend.output().matchAll(/^Webhook: (.*)$/gm), ([, body = ""]) => JSON.parse(body));
    return bodies.length >= 2 ? bodies : undefined;
  });
  const { type: kind, session_id, event_id, completion_status } = heard[1];
  assert.deepEqual([kind, session_id, event_id, completion_status], ["TurnEnd", session.id, ending.id, "completed"]);

  const events: SessionEvent[] = [];
  for await (const event of session.events())
    if (events.push(event) && isEnding(event) && event.id === ending.id) break;
  assert.match(hosted.model.requests.at(-1) ?? "", /password=\[masked secret\]/, "The command had the token to print.");
  const places = [
    ["the events", JSON.stringify(events)],
    ["the model's requests", hosted.model.requests.join()],
    ["the logs", hosted.logs()],
    ["the webhooks", backend.output()],
    ...["node", "runner"].flatMap((name) => filesIn(join(hosted.folder, name))),
  ];
  assert.ok(
    places.some(([name]) => name?.endsWith("candor.db")) && places.some(([name]) => name?.endsWith(".git/config")),
  );
  const leaks = places.filter(([, content]) => spellings(GIT_TOKEN).some((spelling) => content?.includes(spelling)));
  assert.deepEqual(
    leaks.map(([name]) => name),
    [],
  );
});
