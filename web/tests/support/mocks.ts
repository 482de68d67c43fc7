// What a hosted server talks to, on loopback: a scripted model, and a real git server that asks for a token.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import type { TestContext } from "node:test";

/** Gives the `host:port` of a server that lasts as long as the test. */
export async function listen(
  test: { after(close: () => void): unknown },
  listener?: RequestListener,
  onUpgrade?: (request: IncomingMessage) => void,
): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  if (onUpgrade) server.on("upgrade", onUpgrade);
  await once(server, "listening");
  test.after(() => server.close().closeAllConnections());
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Words that end the turn, the same in pieces with pauses between them, one call, or an HTTP error. */
export type Reply = string | (string | Promise<void>)[] | { tool: string; input: object } | { status: number };

/** Sends a reply on OpenAI's chat API. */
export async function play(response: ServerResponse, reply: Reply, callId: string): Promise<void> {
  if (typeof reply === "string") return play(response, [reply], callId);
  if ("status" in reply) return void response.writeHead(reply.status).end();
  const send = (choice: object) =>
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\n`);
  response.writeHead(200, { "Content-Type": "text/event-stream" });
  if ("tool" in reply) {
    const call = { index: 0, id: callId, function: { name: reply.tool, arguments: JSON.stringify(reply.input) } };
    send({ delta: { tool_calls: [call] }, finish_reason: "tool_calls" });
  } else {
    for (const piece of reply) await (typeof piece === "string" ? send({ delta: { content: piece } }) : piece);
    send({ delta: {}, finish_reason: "stop" });
  }
  response.end("data: [DONE]\n\n");
}

/** A model on OpenAI's chat API. Push to `script`; `requests` has each body that it was sent. */
export async function startModel(test: TestContext) {
  const [script, requests]: [Reply[], string[]] = [[], []];
  const host = await listen(test, async (request, response) => {
    requests.push(await text(request));
    const reply = script.shift();
    if (reply === undefined) return response.writeHead(400).end("The script has run out.");
    return play(response, reply, `call-${requests.length}`);
  });
  return { host, script, requests };
}

/** Serves one repository with these files, by `git http-backend`. `git` runs a command in it. */
export async function startGit(
  test: Parameters<typeof listen>[0],
  folder: string,
  token: string,
  files: Record<string, string>,
) {
  const [tree, bare] = [join(folder, "tree"), join(folder, "app.git")];
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  const run = (cwd: string, ...args: string[]) => execFileSync("git", args, { cwd, env, encoding: "utf8" });
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(tree, path)), { recursive: true });
    writeFileSync(join(tree, path), content);
  }
  run(tree, "init", "--quiet", "--initial-branch=main");
  run(tree, "add", ".");
  run(tree, "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "--quiet", "--message=Begin");
  run(tree, "clone", "--quiet", "--bare", ".", bare);

  const host = await listen(test, async (request, response) => {
    const credentials = atob(request.headers.authorization?.replace(/^Basic /i, "") ?? "");
    if (!credentials.endsWith(`:${token}`)) return response.writeHead(401, { "WWW-Authenticate": "Basic" }).end();
    const { pathname, search } = new URL(request.url ?? "", "http://git");
    const cgi = {
      GIT_PROJECT_ROOT: folder,
      GIT_HTTP_EXPORT_ALL: "1",
      REMOTE_USER: "test",
      REQUEST_METHOD: request.method,
      PATH_INFO: pathname,
      QUERY_STRING: search.slice(1),
      CONTENT_TYPE: request.headers["content-type"],
      HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
      HTTP_GIT_PROTOCOL: request.headers["git-protocol"]?.toString(),
    };
    const backend = spawn("git", ["http-backend"], { env: { ...env, ...cgi } });
    backend.stdin.on("error", () => undefined).end(await buffer(request));
    const output = await buffer(backend.stdout);
    const head = output.subarray(0, output.indexOf("\r\n\r\n")).toString();
    const { Status = "200", ...headers } = Object.fromEntries(head.split("\r\n").map((line) => line.split(": ")));
    return response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(head.length + 4));
  });
  return { host, url: `http://${host}/app.git`, git: (...args: string[]) => run(bare, ...args) };
}
