// Each test shows a behaviour of plain Node, and is named after the workaround that it makes necessary.
import { once } from "node:events";
import { createServer as createHttp1Server } from "node:http";
import { connect as connectHttp2, constants, createServer as createHttp2Server, Http2ServerResponse } from "node:http2";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setImmediate, setTimeout } from "node:timers/promises";
import { descriptorOf } from "@guestwire/linux";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { enforceTimeouts, hasPendingWrite } from "./index.ts";

const { NGHTTP2_CANCEL, NGHTTP2_ENHANCE_YOUR_CALM, NGHTTP2_NO_ERROR } = constants;
const HALF_A_REQUEST = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n";
/**
 * Runs a test only on Node 20, for a fault that later releases have fixed. The workaround can go once Node 20 is no
 * longer supported.
 */
const testOnNode20 = test.runIf(process.version.startsWith("v20."));
const ignore = () => {};
const closing = (emitter) => new Promise((resolve) => emitter.on("error", ignore).once("close", resolve));

/** Both peers are in this process, so whatever one has written is read within a few turns of the event loop. */
async function settle() {
  for (let turn = 0; turn < 20; turn++) await setImmediate();
}

async function socketPair(serverOptions = {}) {
  const path = join(folderForTest(), "socket");
  const listener = createServer(serverOptions).listen(path);
  const near = connect({ path, allowHalfOpen: true }).on("error", ignore);
  const [far] = await once(listener, "connection");
  onTestFinished(() => {
    near.destroy();
    far.destroy();
    listener.close();
  });
  return { near, far, listener };
}

/** Opens one HTTP/2 call, and leaves the start of its request unread in the server's buffer. */
async function http2Call() {
  const { near, far } = await socketPair();
  const server = createHttp2Server().on("stream", (stream) => stream.on("error", ignore));
  server.emit("connection", far);
  const client = connectHttp2("http://a", { createConnection: () => near }).on("error", ignore);
  const request = client.request({ ":method": "POST" }).on("error", ignore);
  request.write("unread");
  const [stream] = await once(server, "stream");
  await settle();
  return { client, request, stream };
}

/**
 * Starts a server whose writes are blocked. Its caller has granted plenty of flow-control credit but reads nothing, so
 * the kernel's socket buffer is full.
 */
async function blockedHttp2Server() {
  const { near, far } = await socketPair();
  const send = (type, flags, stream, payload) =>
    near.write(Buffer.of(0, 0, payload.length, type, flags, 0, 0, 0, stream, ...payload));
  const [HEADERS, PING, SETTINGS, WINDOW_UPDATE, END_STREAM_AND_HEADERS] = [1, 6, 4, 8, 5];
  const server = createHttp2Server();
  server.emit("connection", far);
  near.write("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
  send(SETTINGS, 0, 0, []);
  // GET http://a/, in HPACK.
  send(HEADERS, END_STREAM_AND_HEADERS, 1, [0x82, 0x86, 0x84, 0x01, 0x01, 0x61]);
  for (const stream of [0, 1]) send(WINDOW_UPDATE, 0, stream, [1, 0, 0, 0]);
  const [stream] = await once(server, "stream");
  stream.on("error", ignore).write(Buffer.alloc(8 * 1024 * 1024));
  await settle();
  return { near, far, session: stream.session, ping: () => send(PING, 0, 0, Buffer.alloc(8)) };
}

async function http1Connection(options, handler) {
  const { near, far } = await socketPair();
  const server = createHttp1Server(options, handler);
  onTestFinished(() => void server.close());
  server.emit("connection", far);
  return { near, far, server };
}

testOnNode20(
  "WriteBehind, WriteScheduler, widenWindowSafely: node:http2 stops reading while a write is pending",
  async () => {
    const { near, session, ping } = await blockedHttp2Server();
    let pings = 0;
    session.on("ping", () => pings++);
    for (let count = 0; count < 3; count++) await settle(ping());
    expect(pings).toBeLessThan(3);
    near.resume();
    await expect.poll(() => pings).toBe(3);
  },
);

test("hasPendingWrite: a socket does not count what node:http2 has yet to write to it", async () => {
  const { near, far } = await blockedHttp2Server();
  expect([far.writableLength, hasPendingWrite(far)]).toEqual([0, true]);
  near.resume();
  await expect.poll(() => hasPendingWrite(far)).toBe(false);
});

test("ResetPacer: a server ends a connection on which many calls are cancelled", async () => {
  const { client } = await http2Call();
  let count = 0;
  for (; count < 5000 && !client.closed && !client.destroyed; count++) {
    const request = client.request({ ":method": "POST" }).on("error", ignore);
    await setImmediate();
    request.close(NGHTTP2_CANCEL);
  }
  expect(client.closed || client.destroyed).toBe(true);
  expect(count).toBeGreaterThanOrEqual(1000);
});

test('reset: a stream that is destroyed at "aborted" loses its reset', async () => {
  const { request, stream } = await http2Call();
  stream.on("aborted", () => stream.destroy()).close(NGHTTP2_ENHANCE_YOUR_CALM);
  await settle();
  expect(stream.destroyed).toBe(true);
  expect(request.rstCode).not.toBe(NGHTTP2_ENHANCE_YOUR_CALM);
});

test("destroyWhenAborted, closeUnread: a closed stream stays until its request has been read", async () => {
  const { stream } = await http2Call();
  stream.pause().on("data", ignore).respond();
  stream.end();
  await settle(stream.close(NGHTTP2_NO_ERROR));
  expect([stream.closed, stream.destroyed]).toEqual([true, false]);
  await closing(stream.resume());
});

test("afterTrailers: trailers are lost if the stream is closed right after they were given", async () => {
  const trailersWhenClosed = async (delay) => {
    const { request, stream } = await http2Call();
    let trailers: unknown;
    request.on("trailers", ({ status }) => (trailers = status)).resume();
    const response = new Http2ServerResponse(stream);
    stream.once("wantTrailers", () => delay(() => stream.close(NGHTTP2_NO_ERROR)));
    response.addTrailers({ status: "ok" });
    response.end("answer");
    await closing(request);
    return trailers;
  };
  expect(await trailersWhenClosed((close) => close())).toBeUndefined();
  expect(await trailersWhenClosed(globalThis.setImmediate)).toBe("ok");
});

test("enforceTimeouts: a server that does not listen ignores its timeouts", async () => {
  const { near, far, server } = await http1Connection({ headersTimeout: 1, connectionsCheckingInterval: 1 });
  near.write(HALF_A_REQUEST);
  await settle();
  await setTimeout(20);
  expect(far.destroyed).toBe(false);

  enforceTimeouts(server);
  const next = await socketPair();
  server.emit("connection", next.far);
  next.near.write(HALF_A_REQUEST);
  await closing(next.far);
});

test("closeGently: after a last answer, destroySoon closes a connection on which the caller is still sending", async () => {
  const { near, far } = await http1Connection({}, (_, response) => response.setHeader("connection", "close").end());
  const { destroySoon } = far;
  let calls = 0;
  far.destroySoon = () => destroySoon.call(far, calls++);
  near.write(`${HALF_A_REQUEST}\r\n`);
  await closing(far);
  expect([calls, near.writableEnded]).toEqual([1, false]);
});

test("keepAliveOnlyIfRead: an answer promises to keep the connection, though its request is unread", async () => {
  const { near } = await http1Connection({}, (_, response) => response.end());
  near.write(`${HALF_A_REQUEST}\r\n`);
  expect(String(await once(near, "data"))).toContain("Connection: keep-alive");
});

testOnNode20("Meters.disconnect: an answer that waits behind another is not closed with its connection", async () => {
  const closed = [];
  const { near, far, server } = await http1Connection({}, ({ url }, response) =>
    response.on("close", () => closed.push(url)),
  );
  near.write("GET /first HTTP/1.1\r\nhost: a\r\n\r\nGET /second HTTP/1.1\r\nhost: a\r\n\r\n");
  await once(server, "request");
  await settle(await closing(far.destroy()));
  expect(closed).toEqual(["/first"]);
});

test("lendReads: a server cannot have its sockets read into a given buffer", async () => {
  const buffer = Buffer.alloc(1);
  const { near, far } = await socketPair({ onread: { buffer, callback: () => far.emit("data") } });
  near.write("a");
  await once(far, "data");
  expect(buffer[0]).toBe(0);
});

test("descriptorOf: neither a socket nor a server tells its descriptor", async () => {
  const { far, listener } = await socketPair();
  for (const each of [far, listener]) expect([each.fd, typeof descriptorOf(each)]).toEqual([undefined, "number"]);
});
