// What the tests preview. Its arguments are a word to answer with, a port and an address.
const [word, port, address] = process.argv.slice(1);
const { createHash } = require("node:crypto");
const HINT = "HTTP/1.1 103 Early Hints\r\n\r\n";
const CHUNKED = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";
let connections = 0;

const flood = (socket, text) => socket.write(text.repeat(1000), (error) => error || setImmediate(flood, socket, text));

const server = require("node:http").createServer((request, response) => {
  const { method, url, headers, socket } = request;
  socket.requests += 1;
  if (url === "/echo") return request.pipe(response);
  if (url === "/raw") return request.pipe(socket, { end: false });
  if (url === "/hold") return response.write("held");
  if (url === "/break") return response.write("half", () => socket.destroy());
  if (url === "/nonsense") return socket.end("no HTTP\n");
  if (url === "/hints") return flood(socket, HINT);
  if (url === "/padding") return response.write("held", () => (socket.write("1"), flood(socket, " ".repeat(50))));
  if (url === "/crumbs") return socket.end(`${CHUNKED}${"1\r\nx\r\n".repeat(200000)}0\r\n\r\n`);
  if (url === "/hint") socket.write(HINT.repeat(16));
  if (url === "/only-first" && socket.requests > 1) return socket.destroy();
  if (url === "/move") return response.writeHead(302, { location: `http://${headers.host}/moved` }).end();
  response.end(JSON.stringify({ word, method, url, headers, connection: socket.number }));
});
server.on("connection", (socket) => Object.assign(socket, { number: ++connections, requests: 0 }));

// A WebSocket that sends short frames back.
server.on("upgrade", ({ url, headers }, socket) => {
  const accept = createHash("sha1").update(`${headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`);
  socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n");
  socket.write(`Sec-WebSocket-Accept: ${accept.digest("base64")}\r\n\r\n`);
  socket.on("error", () => {}).on("end", () => socket.end());
  if (url === "/flood") flood(socket, "x");
  socket.on("data", (frame) => {
    const text = frame.subarray(6).map((byte, place) => byte ^ frame[2 + (place % 4)]);
    socket.write(Buffer.from([frame[0], text.length, ...text]));
  });
});
server.listen(port, address);
