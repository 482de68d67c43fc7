// The backend of an IDE for one user, on loopback. It holds the secrets, and gives the browser a token for one session.
// Yours would sign its users in first. See docs/guides/ide/ide.md.

import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { Candor } from "candor-client";
import { build } from "esbuild";
import { Webhook } from "standardwebhooks";

const { CANDOR_URL: url = "http://127.0.0.1:4180", CANDOR_KEY, GIT_URL, GIT_TOKEN, WEBHOOK_SECRET } = process.env;
const candor = new Candor({ url, key: CANDOR_KEY });

/** Finds the user's latest session, or makes one from the repository. */
async function openSession(user: string): Promise<{ url: string; id: string; token: string }> {
  const metadata = { user };
  const [latest] = (await candor.sessions({ metadata, order: "activity", limit: 1 })).sessions;
  const git = GIT_URL ? { url: GIT_URL, token: GIT_TOKEN } : undefined;
  const { id } = latest ?? (await candor.createSession({ git, metadata, approval_policy: "yolo" }));
  return { url, id, token: (await candor.session(id).createToken()).token };
}

/** `verify` throws unless Candor signed the body. A delivery can come twice, with the same `webhook-id`. */
async function hear(request: IncomingMessage, secret: string): Promise<void> {
  const event = new Webhook(secret).verify(await text(request), request.headers as Record<string, string>);
  console.log(`Webhook: ${JSON.stringify(event)}`);
}

const { outputFiles } = await build({
  entryPoints: ["index.html", "page.ts"].map((name) => join(import.meta.dirname, name)),
  loader: { ".html": "copy" },
  bundle: true,
  format: "esm",
  outdir: "/",
  write: false,
});
const TYPES: Record<string, string> = {
  "index.html": "text/html",
  "page.js": "text/javascript",
  "page.css": "text/css",
};

async function answer(request: IncomingMessage): Promise<[status: number, type: string, body: string]> {
  // With no sign-in, this is what keeps out a page whose own name has been pointed at loopback.
  if (!/^(localhost|127\.0\.0\.1):/.test(request.headers.host ?? "")) return [403, "text/plain", "Use 127.0.0.1."];
  const route = `${request.method} ${request.url}`;
  if (route === "POST /session") return [200, "application/json", JSON.stringify(await openSession("me"))];
  if (route === "POST /webhook" && WEBHOOK_SECRET)
    return hear(request, WEBHOOK_SECRET).then(() => [200, "text/plain", ""]);
  const name = request.url?.slice(1) || "index.html";
  const file = outputFiles.find(({ path }) => basename(path) === name);
  return file ? [200, TYPES[name] ?? "text/plain", file.text] : [404, "text/plain", "No such page."];
}

const server = createServer(async (request, response) => {
  const [status, type, body] = await answer(request).catch(
    (error: Error) => [500, "text/plain", error.message] as const,
  );
  response.writeHead(status, { "Content-Type": `${type}; charset=utf-8` }).end(body);
});
server.listen(Number(process.env.PORT ?? 4200), "127.0.0.1", () => {
  console.log(`Open http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
