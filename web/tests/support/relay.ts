// Stands between a tab and the server, so that one test can take the server away while others go on using it.

import { type IncomingMessage, type RequestListener, request as send } from "node:http";
import { connect, type Socket } from "node:net";
import type { TestContext } from "node:test";
import { listen } from "./mocks.js";

export type Relay = Awaited<ReturnType<typeof startRelay>>;

export async function startRelay(test: TestContext, serverUrl: string) {
  const sockets = new Set<Socket>();
  /** Each request that reached the server and was no `GET`, with its `Idempotency-Key`. */
  const changes: string[] = [];
  let rewrite: ((text: string) => string) | undefined;
  let isDown = false;
  let holdsReplies = false;
  let heldEvents: (() => void)[] | undefined;

  const passRequest: RequestListener = (request, response) => {
    const { method, headers, url = "", socket } = request;
    if (isDown) return void socket.destroy();
    sockets.add(socket);
    if (method !== "GET") changes.push(`${method} ${url} ${headers["idempotency-key"]}`);
    const isHeld = holdsReplies && method !== "GET";
    const onward = send(new URL(url, serverUrl), { method, headers, agent: false }, (reply) => {
      if (isHeld) return void reply.resume();
      const edit = reply.headers["content-type"]?.match(/json|event-stream/) ? rewrite : undefined;
      if (edit) delete reply.setEncoding("utf8").headers["content-length"];
      response.writeHead(reply.statusCode ?? 502, reply.headers);
      const pass = (write: () => void) => (heldEvents && url.endsWith("/events") ? heldEvents.push(write) : write());
      reply.on("data", (chunk) => pass(() => response.write(edit?.(chunk) ?? chunk)));
      reply.on("end", () => pass(() => response.end()));
      reply.on("error", () => socket.destroy());
    });
    onward.on("error", () => socket.destroy());
    response.on("close", () => onward.destroy());
    request.pipe(onward);
  };

  const passWebSocket = ({ url, headers, socket }: IncomingMessage) => {
    if (isDown) return void socket.destroy();
    sockets.add(socket);
    const { hostname, port } = new URL(serverUrl);
    const onward = connect(Number(port), hostname);
    const head = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    onward.write(`GET ${url} HTTP/1.1\r\n${head.join("")}\r\n`);
    const pass = (write: () => void) => (heldEvents ? heldEvents.push(write) : write());
    onward.on("data", (chunk) => pass(() => socket.write(chunk)));
    onward.on("close", () => pass(() => socket.end()));
    onward.on("error", () => socket.destroy());
    socket.on("error", () => onward.destroy()).on("close", () => onward.destroy());
    socket.pipe(onward);
  };

  const host = await listen(test, passRequest, passWebSocket);

  return {
    url: `http://${host}/`,
    changes,
    /** Drops every connection, and each new one. */
    goDown() {
      isDown = true;
      for (const socket of sockets) socket.destroy();
    },
    /** Changes reach the server, but their replies never come. */
    holdReplies() {
      holdsReplies = true;
    },
    /** Tabs hear nothing of the journal or a terminal, and so go on showing what is no longer true. */
    holdEvents() {
      heldEvents ??= [];
    },
    /** Edits the JSON and the events of later requests, to stand for a server that these tests cannot run. */
    rewrite(edit: (text: string) => string) {
      rewrite = edit;
    },
    restore() {
      for (const write of heldEvents ?? []) write();
      [isDown, holdsReplies, heldEvents] = [false, false, undefined];
    },
  };
}
