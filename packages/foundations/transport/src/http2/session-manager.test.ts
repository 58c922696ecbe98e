import { once } from "node:events";
import { createServer as createHttp2Server } from "node:http2";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { parseTarget } from "../target.ts";
import { SessionManager } from "./session-manager.ts";

async function manage(server, options) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const sessions = new SessionManager(parseTarget(`http://127.0.0.1:${server.address().port}`), options);
  onTestFinished(async () => {
    await sessions.close();
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const open = async (path) => (await sessions.request("POST", path, {})).on("error", () => {});
  const ask = async (words) => text((await open("/echo")).end(words));
  return { sessions, sockets, open, ask };
}

function echoServer() {
  return createHttp2Server().on("stream", (stream, headers) => {
    stream.on("error", () => {}).respond();
    if (headers[":path"] === "/echo") stream.pipe(stream);
    if (headers[":path"] !== "/flood") return;
    const flood = () => stream.write(Buffer.alloc(65_536), (error) => error || flood());
    flood();
  });
}

test("calls share one connection, and one after a GOAWAY gets a new one", async () => {
  const server = echoServer();
  const accepted = once(server, "session");
  const { sockets, ask } = await manage(server);
  expect(await Promise.all([ask("a"), ask("b")])).toEqual(["a", "b"]);
  expect(sockets).toHaveLength(1);
  const [session] = await accepted;
  await new Promise((resolve) => session.close(resolve));
  expect(await ask("c")).toBe("c");
  expect(sockets).toHaveLength(2);
});

test("paused streams do not starve the connection", async () => {
  const { open, ask } = await manage(echoServer());
  // Together, these unread streams hold more data than the connection's flow-control window.
  const floods = await Promise.all(Array.from({ length: 20 }, () => open("/flood")));
  await expect.poll(() => floods.every((stream) => stream.state.localWindowSize < 2 ** 21)).toBe(true);
  expect(await ask("still here")).toBe("still here");
});

test.each([
  ["that may be dialled again", true, 5000],
  ["that is the only one", false, 1500],
])("a burst of cancelled calls harms no other on a connection %s", async (_, redial, cancels) => {
  const { sessions, open } = await manage(echoServer());
  const bystander = await open("/echo");
  sessions.redial = redial;
  for (let done = 0; done < cancels; done += 250) {
    const streams = await Promise.all(Array.from({ length: 250 }, () => open("/hold")));
    await Promise.all(streams.map((stream) => once(stream, "response")));
    for (const stream of streams) sessions.cancel(stream);
  }
  expect(await text(bystander.end("unharmed"))).toBe("unharmed");
  expect(sessions.failureOf(bystander)?.message ?? "").not.toMatch(/error code/);
});

test("a connection that goes silent is given up", async () => {
  // The server sends an empty SETTINGS frame, and then nothing.
  const server = createServer((socket) => socket.write(Buffer.from([0, 0, 0, 4, 0, 0, 0, 0, 0])));
  const { sessions, open } = await manage(server, { silenceMs: 1000 });
  const stream = await open("/hold");
  await new Promise((resolve) => stream.on("close", resolve));
  expect(sessions.failureOf(stream).message).toBe("it was silent for 1000 ms");
});

test.each([
  ["says nothing", () => {}, "did not answer within 1000 ms"],
  ["hangs up", (socket) => socket.resume().end(), "closed"],
  ["speaks something else", (socket) => socket.write("SSH-2.0-OpenSSH_9.2\r\n"), "does not speak HTTP/2"],
])("a peer that %s fails the dial", async (_, onSocket, words) => {
  const { open } = await manage(createServer(onSocket), { silenceMs: 1000 });
  await expect(open("/echo")).rejects.toThrow(words);
});

test("both sides write more than the kernel holds, at the same moment", async () => {
  const bytes = 3 * 2 ** 20;
  const server = createHttp2Server({ settings: { initialWindowSize: bytes }, maxSessionMemory: 100 });
  server.on("session", (session) => session.setLocalWindowSize(bytes));
  const path = join(folderForTest(), "socket");
  await once(server.listen(path), "listening");
  const sessions = new SessionManager(parseTarget(`unix:${path}`));
  onTestFinished(() => sessions.close().then(() => void server.close()));
  const ours = await sessions.request("POST", "/", {});
  const [theirs] = await once(server, "stream");
  theirs.respond();
  await once(ours, "response");
  const received = await Promise.all([ours, theirs].map((stream) => text(stream.end("x".repeat(bytes)))));
  expect(received.map(({ length }) => length)).toEqual([bytes, bytes]);
});

test("a connection that fails before a call has its listeners is no uncaught error", async () => {
  const { sessions } = await manage(echoServer());
  const stream = await sessions.request("POST", "/echo", {});
  const closed = new Promise((resolve) => stream.on("close", resolve));
  stream.session.destroy(new Error("reset"));
  await closed;
  await expect.poll(() => sessions.failureOf(stream)).toBeInstanceOf(Error);
});
