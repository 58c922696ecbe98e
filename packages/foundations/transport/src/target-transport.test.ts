import { once } from "node:events";
import { createServer as createHttp2Server } from "node:http2";
import { createServer } from "node:net";
import { join } from "node:path";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { Code, createClient } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import * as proto from "@guestwire/protocol";
import { folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, onTestFinished, test } from "vitest";
import { BrokenAnswer, CallWatch, DialError } from "./calls/index.ts";
import { FRAMES_OFFER, FrameConnection, messageHeader } from "./frames/index.ts";
import { parseTarget } from "./target.ts";
import { TargetTransport } from "./target-transport.ts";

const MiB = 1024 * 1024;
const bytesOf = (schema, value) => toBinary(schema, create(schema, value));
const enveloped = (bytes) => ({ data: [messageHeader(bytes.length), bytes] });
const OK = { end: new Uint8Array() };

async function reach(server, options) {
  const sockets = [];
  const path = join(folderForTest(), "socket");
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(path), "listening");
  const transport = new TargetTransport(parseTarget(`unix:${path}`), options);
  onTestFinished(async () => {
    await transport.close();
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { sockets, client: createClient(proto.ProcessService, transport) };
}

/**
 * Creates a backend that speaks frames. `serve` gets each call when its OPEN frame arrives, and may set the call's
 * `onEnd` and `next`.
 */
function framesServer(serve, maxCalls = 100) {
  const greeting = bytesOf(proto.GreetingSchema, { maxCalls, credit: 65_536 });
  return createServer((socket) =>
    socket.once("data", (offer) => {
      expect(offer).toEqual(FRAMES_OFFER);
      const onOpen = (number, payload) => {
        const open = fromBinary(proto.OpenSchema, payload);
        const [request, outgoing] = [[], []];
        const call = {
          open,
          lost: false,
          send: (...more) => outgoing.push(...more) && frames.wake(),
          reset: () => connection.reset(frames),
        };
        const handler = {
          data: (bytes) => request.push(Buffer.from(bytes)) && frames.grant(bytes.length),
          end: () => call.onEnd?.(Buffer.concat(request).subarray(5)),
          lost: () => Object.assign(call, { lost: true }),
          next: () => outgoing.shift() ?? call.next?.(),
          endSent: () => connection.remove(frames),
        };
        const frames = connection.add(number, handler, { send: open.credit, receive: 65_536 });
        serve(call);
      };
      const connection = new FrameConnection(socket, { onOpen });
      connection.greet(greeting);
    }),
  );
}

const echo = (call) => {
  call.onEnd = (request) => {
    const { stdin } = fromBinary(proto.ExecRequestSchema, request);
    call.send(enveloped(bytesOf(proto.ExecResponseSchema, { stdout: stdin })), OK);
  };
};
const http2Echo = () =>
  createHttp2Server(
    connectNodeAdapter({
      routes: (router) => router.service(proto.ProcessService, { exec: ({ stdin }) => ({ stdout: stdin }) }),
    }),
  );

test.each([
  ["in frames", () => framesServer(echo), undefined],
  ["in HTTP/2 after the offer", http2Echo, undefined],
  ["in HTTP/2 with no offer", http2Echo, "http2"],
])("calls of any size share the first connection, %s", async (_, server, wire) => {
  const { client, sockets } = await reach(server(), { wire });
  const inputs = [0, 3, 5 * MiB].map((size) => Buffer.alloc(size, "abcdefg"));
  const answers = await Promise.all(inputs.map((stdin) => client.exec({ stdin, command: "cat" })));
  expect(answers.map(({ stdout }, index) => inputs[index].equals(stdout))).toEqual([true, true, true]);
  expect(sockets).toHaveLength(1);
});

test.each([
  ["says nothing", () => {}, "did not answer within 1000 ms"],
  ["hangs up", (socket) => socket.resume().end(), "closed before any answer"],
  ["speaks something else", (socket) => socket.write("SSH-2.0-OpenSSH_9.2\r\n"), "does not speak HTTP/2"],
  [
    "sends settings without end",
    (socket) => socket.write(Buffer.alloc(MiB, Buffer.from([0, 0, 0, 4, 0, 0, 0, 0, 0]))),
    "does not speak HTTP/2",
  ],
])("a peer that %s fails the dial, and nothing is sent", async (_, onSocket, words) => {
  const { client } = await reach(createServer(onSocket), { silenceMs: 1000 });
  const watch = new CallWatch();
  await expect(client.get({}, { contextValues: watch.toContext() })).rejects.toThrow(words);
  expect(watch.sent).toBe(false);
});

test("a caller that insists on frames is refused by a backend without them", async () => {
  const { client } = await reach(http2Echo(), { wire: "frames" });
  await expect(client.exec({})).rejects.toThrow("answered the offer of frames in HTTP/2");
});

test("in HTTP/2, more cancelled calls than a Node server allows resets harm no other", async () => {
  const streams = [];
  const server = createHttp2Server().on("stream", (stream) => streams.push(stream.on("error", () => {})));
  const { client } = await reach(server);
  const bystander = client.get({});
  await expect.poll(() => streams.length).toBe(1);
  const watches = Array.from({ length: 1200 }, () => new CallWatch());
  const calls = watches.map((watch) => client.get({}, { contextValues: watch.toContext() }).catch(String));
  await expect.poll(() => streams.length, { timeout: 30_000 }).toBe(1201);
  for (const watch of watches) watch.cancel(new Error("cancelled"));
  expect(new Set(await Promise.all(calls))).toEqual(new Set(["Error: cancelled"]));
  await expect.poll(() => streams[400].closed, { timeout: 30_000 }).toBe(true);
  streams[0].respond({ "content-type": "application/proto" });
  streams[0].end(bytesOf(proto.GetResponseSchema, { record: { id: "unharmed" } }));
  expect(await bystander).toMatchObject({ record: { id: "unharmed" } });
});

describe("in frames", () => {
  test("a call carries its token and deadline, and is reset at that", async () => {
    const calls = [];
    const { client } = await reach(framesServer((call) => calls.push(call)));
    const options = { headers: { Authorization: "Bearer abc" }, timeoutMs: 500 };
    await expect(client.get({}, options)).rejects.toMatchObject({ code: Code.DeadlineExceeded });
    const open = {
      path: "/guestwire.v1.ProcessService/Get",
      authorization: "Bearer abc",
      timeoutMs: expect.any(BigInt),
    };
    await expect.poll(() => calls).toMatchObject([{ open, lost: true }]);
  });

  test("an error has its status and detail", async () => {
    const end = bytesOf(proto.EndSchema, { status: 5, message: "gone", detail: { field: "id" } });
    const { client } = await reach(framesServer((call) => call.send({ end })));
    const error = await client.get({}).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: Code.NotFound, rawMessage: "gone", cause: undefined });
    expect(error.findDetails(proto.ErrorDetailSchema)).toMatchObject([{ field: "id" }]);
  });

  test("calls beyond max_calls wait unsent, and take their turn", async () => {
    const calls = [];
    const { client } = await reach(framesServer((call) => calls.push(call), 1));
    const [first, watches] = [new AbortController(), [new CallWatch(), new CallWatch()]];
    const held = client.get({}, { signal: first.signal });
    const [dropped, last] = watches.map((watch) => client.get({}, { contextValues: watch.toContext() }));
    await expect.poll(() => calls.length).toBe(1);
    watches[0].cancel(new Error("dropped"));
    await expect(dropped).rejects.toThrow("dropped");
    expect(watches.map(({ sent }) => sent)).toEqual([false, false]);
    first.abort();
    await expect(held).rejects.toMatchObject({ code: Code.Canceled });
    await expect.poll(() => calls.map(({ lost }) => lost)).toEqual([true, false]);
    calls[1].send(enveloped(new Uint8Array()), OK);
    await last;
  });

  test("an unread stream is held back by its credit, and holds up no other call", async () => {
    const event = bytesOf(proto.EventSchema, { kind: { case: "output", value: { data: Buffer.alloc(MiB / 8) } } });
    let made = 0;
    const flood = (call) => {
      call.next = () => (++made > 100 ? OK : enveloped(event));
      call.send(enveloped(event));
    };
    const { client } = await reach(framesServer((call) => (call.open.path.endsWith("Exec") ? echo : flood)(call)));
    const events = client.stream({})[Symbol.asyncIterator]();
    await events.next();
    for (let trip = 0; trip < 100; trip++) await client.exec({});
    expect(made).toBeLessThan(45);
    let received = 1;
    while (!(await events.next()).done) received++;
    expect(received).toBe(101);
  });

  const message = enveloped(bytesOf(proto.GetResponseSchema, { record: { id: "a" } }));
  test.each([
    ["no message", [OK], "not one message"],
    ["two messages", [message, message], "not one message"],
    ["half a message", [{ data: [messageHeader(9)] }, OK], "inside a message"],
    ["a message of 4 GiB", [{ data: [messageHeader(2 ** 32 - 1)] }], "over the limit"],
    ["a compressed message", [{ data: [Buffer.from([1, 0, 0, 0, 0])] }], "flags 1"],
    ["bytes that are no message", [enveloped(Buffer.alloc(99, 0xff)), OK], "cannot be read"],
    ["an end that is no End", [{ end: Buffer.alloc(9, 0xff) }], "cannot be read"],
    ["millions of records", [enveloped(Buffer.alloc(8 * MiB, Buffer.from([0x0a, 0]))), OK], "over 2000000 fields"],
  ])("an answer of %s is refused", async (_, answer, words) => {
    const { client } = await reach(framesServer((call) => call.send(...answer)));
    const error = await client.get({}).catch((thrown) => thrown);
    expect([error.cause, error.message]).toEqual([expect.any(BrokenAnswer), expect.stringContaining(words)]);
  });

  test.each([
    ["call", (call) => call.reset()],
    ["connection", (_, sockets) => sockets[0].destroy()],
  ])("a whole message before a cut %s is no answer", async (_, cut) => {
    const calls = [];
    const { client, sockets } = await reach(framesServer((call) => calls.push(call) && call.send(message)));
    const watch = new CallWatch();
    watch.onBytes = () => cut(calls[0], sockets);
    await expect(client.get({}, { contextValues: watch.toContext() })).rejects.toMatchObject({
      code: Code.Unavailable,
      cause: expect.any(DialError),
    });
    expect(watch.sent).toBe(true);
  });

  test("a connection that goes silent is given up", async () => {
    const server = createServer((socket) => socket.write(Buffer.from([0, 0, 0, 1, 0, 0, 0, 0, 0])));
    const { client } = await reach(server, { silenceMs: 500 });
    await expect(client.get({})).rejects.toThrow("it was silent for 500 ms");
  });
});
