// The console with an admin key, on a server that has tenants.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, type TestContext, test } from "node:test";
import { Candor, endingOf, type Schemas } from "candor-client";
import type { Browser, Page } from "playwright-core";
import { button, launch, openTab } from "./support/browser.js";
import { testGestures, through } from "./support/gestures.js";
import { startProgram } from "./support/hosted.js";
import { assertAccessibleInEachLook } from "./support/looks.js";
import { listen, play } from "./support/mocks.js";
import { startRelay } from "./support/relay.js";
import { SIDE_BY_SIDE } from "./support/rig.js";
import { BINARY } from "./support/server.js";

const cleanups: (() => unknown)[] = [];
let url: string;
let adminKey: string;
let admin: Candor;
let browser: Browser;
let tenants = 0;

before(async () => {
  const folder = mkdtempSync(join(tmpdir(), "candor-admin-"));
  cleanups.push(() => rmSync(folder, { recursive: true }));
  const model = await listen({ after: (close) => cleanups.push(close) }, (_, reply) => play(reply, "Done.", ""));
  const config = ["--config", join(folder, "candor.toml")];
  writeFileSync(
    join(folder, "candor.toml"),
    `data_dir = ${JSON.stringify(join(folder, "data"))}
     model = "mock/model"
     auth.required = true
     providers.mock = { api = "openai-chat", base_url = "http://${model}/v1" }`,
  );
  const env = { CANDOR_SECRET_KEY: "k".repeat(32) };
  adminKey = String(execFileSync(BINARY, ["keys", "create", "--admin", ...config], { env, stdio: "pipe" })).trim();
  const server = await startProgram(BINARY, ["serve", "--listen", "127.0.0.1:0", ...config], env);
  url = server.url;
  admin = new Candor({ url, key: adminKey });
  browser = await launch();
  cleanups.push(server.stop, () => browser.close());
});
after(async () => {
  for (const cleanup of cleanups.toReversed()) await cleanup();
});

const makeKey = (body: Schemas["KeyRequest"]) => admin.request<Schemas["NewKey"]>("POST", "/admin/keys", { body });
const keysOf = async (tenant: string) =>
  (await admin.request<Schemas["KeyList"]>("GET", "/admin/keys", { query: { tenant } })).keys;
const setPolicy = (name: string, body: object) => admin.request("PUT", `/admin/tenants/${name}`, { body });
const policyOf = (name: string) =>
  admin.request<Schemas["TenantAccount"]>("GET", `/admin/tenants/${name}`).then(
    (tenant) => tenant.policy,
    (error) => void assert.equal(error.status, 404),
  );

async function signIn(page: Page, key: string): Promise<Page> {
  await page.getByLabel("API key").fill(key);
  await button(page, "Sign in").click();
  return page;
}

/** A new tenant with one key, and its page. */
async function open(context: TestContext) {
  const name = `tenant-${++tenants}`;
  await makeKey({ tenant: name, label: "backend" });
  const relay = await startRelay(context, url);
  const newTab = async () => signIn(await openTab(context, browser, `${relay.url}#/tenants/${name}`), adminKey);
  const page = await newTab();
  await page.getByText("backend").waitFor();
  return { page, newTab, relay, name };
}

describe("the admin's pages", SIDE_BY_SIDE, () => {
  test("only an admin key loads them, and revoking it signs its tab out", async (context) => {
    const page = await openTab(context, browser, `${url}/#/tenants/shop`);
    const asked: string[] = [];
    page.on("request", (request) => asked.push(request.url()));
    await signIn(page, (await makeKey({ tenant: "shop" })).key);
    await button(page, "Sign out").click();
    assert.ok(!asked.some((address) => address.includes("admin")), String(asked));

    await signIn(page, (await makeKey({ admin: true, label: "spare" })).key);
    await page.getByRole("link", { name: "Admin keys" }).click();
    await page.locator("li", { hasText: "spare" }).getByRole("button").click();
    await page.getByText("you are signed out").waitFor();
    await button(page, "Revoke key").click();
    await page.getByText("Your key has expired, or was revoked.").waitFor();
    await page.waitForFunction(() => sessionStorage.length === 0);
    await signIn(page, adminKey);
    await page.locator("li", { hasText: "spare" }).getByText("Revoked", { exact: true }).waitFor();
  });

  test("a tenant's terminal puts no key in an address, and closes when the key is revoked", async (context) => {
    const { id, key } = await makeKey({ tenant: "shell" });
    const session = await new Candor({ url, key }).createSession();
    const page = await signIn(await openTab(context, browser, `${url}/#/sessions/${session.id}`), key);
    await button(page, "Terminal").click();
    const [socket] = await Promise.all([page.waitForEvent("websocket"), button(page, "New terminal").click()]);
    await page.locator(".xterm-rows").getByText(/[$#]/).first().waitFor();
    assert.ok(!socket.url().includes(key));
    await Promise.all([socket.waitForEvent("close"), admin.request("DELETE", `/admin/keys/${id}`)]);
    await page.getByText("Your key has expired, or was revoked.").waitFor();
  });

  test("a new key works, is shown once and is stored nowhere, and its usage is counted", async (context) => {
    const { page, name } = await open(context);
    await button(page, "New key").click();
    await page.getByLabel("Label").fill("ci");
    await page.getByLabel("Expires").selectOption("In 30 days");
    await button(page, "Create key").click();
    const key = await page.getByLabel("The new key").inputValue();
    const made = (await keysOf(name)).find(({ label }) => label === "ci");
    assert.equal(
      Math.round((Date.parse(made?.expires_at ?? "") - Date.parse(made?.created_at ?? "")) / 86_400_000),
      30,
    );

    const tenant = new Candor({ url, key });
    await endingOf(tenant.session((await tenant.createSession()).id).prompt("Go"));
    await page.getByLabel("Period").selectOption("All time");
    assert.equal(await page.locator("tr", { hasText: "mock/model" }).locator("td").first().innerText(), "1");
    const estimate = (await tenant.usage()).attempts[0]?.unreported_tokens;
    assert.equal(await page.locator(".tokens dd").last().innerText(), estimate?.toLocaleString("en"));
    await assertAccessibleInEachLook(page, "admin");

    assert.ok(!(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]))).includes(key));
    await page.reload();
    await page.getByText("ci", { exact: true }).waitFor();
    assert.equal(await page.getByLabel("The new key").count(), 0);
  });

  test("saving a policy keeps its webhooks, and what someone else has changed meanwhile", async (context) => {
    const { page, name } = await open(context);
    await button(page, "Edit policy").click();
    const webhook = { url: "https://hooks.example/candor", secret: `whsec_${btoa("a secret that signs webhooks")}` };
    await setPolicy(name, { limits: { sessions: 7 }, own_keys_only: true, webhooks: [webhook] });
    const before = await policyOf(name);
    await page.getByLabel("Tokens per day").fill("5000");
    await page.getByLabel("Models").fill("mock/*\nnobody/model");
    await button(page, "Save policy").click();
    await page.getByRole("alert").getByText("Models, entry 2: ").waitFor();
    await assertAccessibleInEachLook(page, "policy");
    await page.getByLabel("Models").fill("mock/*\n");
    await button(page, "Save policy").click();
    await page.getByText("5,000").waitFor();
    const limits = { ...before?.limits, tokens_per_day: 5000 };
    assert.deepEqual(await policyOf(name), { ...before, models: ["mock/*"], limits });

    await button(page, "Edit policy").click();
    for (const label of ["Tokens per day", "Models"]) await page.getByLabel(label).fill("");
    await button(page, "Save policy").click();
    await page.getByText("The server's own", { exact: true }).waitFor();
    assert.deepEqual(await policyOf(name), before);
  });

  test("pages that did not load say so, and can be left", async (context) => {
    const page = await openTab(context, browser, `${url}/`);
    await page.route(/admin\.js/, (route) => route.abort());
    await signIn(page, adminKey);
    await page.getByRole("alert").getByText("could not be loaded").waitFor();
    await assertAccessibleInEachLook(page, "admin-not-loaded");
    await button(page, "Sign out").click();
    await page.getByLabel("API key").waitFor();
  });

  test("each dialog can be read, and offers no “Keep it” once its request has gone out", async (context) => {
    const { page, relay } = await open(context);
    for (const name of ["New tenant", "New key", "Erase…", "Revoke…"]) {
      await page.keyboard.press("Escape");
      await button(page, name).click();
      await assertAccessibleInEachLook(page, name.toLowerCase().replace("…", "").replace(" ", "-"));
    }
    await button(page, "Keep it").waitFor();
    relay.holdReplies();
    await button(page, "Revoke key").click();
    await button(page, "Hide").waitFor();
    assert.equal(await button(page, "Keep it").count(), 0);
  });

  test("a name that is taken, or mistyped, changes nothing", async (context) => {
    const { page, name } = await open(context);
    await setPolicy(name, { limits: { sessions: 7 } });
    await button(page, "New tenant").click();
    await page.getByLabel("Name").fill(name);
    await button(page, "Create tenant").click();
    await page.getByText("There was already a tenant of this name.").waitFor();
    await button(page, "Erase…").click();
    await page.getByLabel("Type its name").fill("another");
    await button(page, "Erase tenant").click();
    await page.getByText("Nothing was erased.").waitFor();
    assert.equal((await policyOf(name))?.limits?.sessions, 7);

    const problem = { status: 500, code: "erasure_incomplete", detail: "A file could not be removed." };
    await page.route(/usage=false/, (route) => route.fulfill({ status: 500, json: problem }));
    await page.getByLabel("Type its name").fill(name);
    await button(page, "Erase tenant").click();
    await page.getByRole("alert").getByText(problem.detail).waitFor();
  });
});

testGestures(open, {
  "Create tenant": {
    async aim(page, { name }) {
      await button(page, "New tenant").click();
      await page.getByLabel("Name").fill(`${name}.new`);
      return button(page, "Create tenant");
    },
    count: async ({ name }) => Number(Boolean(await policyOf(`${name}.new`))),
    // After a reload the address is still that of the other tenant, so this looks in the list.
    shown: (page) => page.locator(".sidebar").getByRole("link", { name: `${/tenant-\d+/.exec(page.url())}.new` }),
    polls: /\/admin\/.*limit=|\/tenant-\d+$/,
    readsFirst: true,
  },
  "Save policy": {
    async aim(page) {
      await button(page, "Edit policy").click();
      await page.getByLabel("Streams").fill("4321");
      return button(page, "Save policy");
    },
    count: async ({ name }) => Number((await policyOf(name))?.limits?.streams === 4321),
    shown: (page) => page.getByText("4,321"),
    readsFirst: true,
  },
  "Erase tenant": {
    async aim(page, { name }) {
      await button(page, "Erase…").click();
      await page.getByLabel("Type its name").fill(name);
      return button(page, "Erase tenant");
    },
    count: async ({ name }) => Number(!(await policyOf(name))),
    shown: (page) => page.getByText("There is no such tenant."),
    polls: /\/admin\/tenants\/[\w-]+$/,
  },
  "Create key": {
    aim: through("New key", "Create key"),
    count: async ({ name }) => (await keysOf(name)).length - 1,
    shown: (page) => page.getByLabel("The new key"),
    isCreation: true,
    readsFirst: true,
  },
  "Revoke key": {
    aim: through("Revoke…", "Revoke key"),
    count: async ({ name }) => (await keysOf(name)).filter((key) => key.revoked_at).length,
    shown: (page) => page.getByText("Revoked", { exact: true }),
  },
});
