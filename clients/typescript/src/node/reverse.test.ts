// Tests what the conformance cases for reverse tunnels leave out: the agent's limits, kills of the agent, real sockets
// in the guest, and a guest that lies.
import { once } from "node:events";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { createServer as createHttp2Server } from "node:http2";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { create, toBinary } from "@bufbuild/protobuf";
import { DialResponseSchema, InfoResponseSchema, ListenResponseSchema } from "@guestwire/protocol";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { envelope, failureOf, open, openThroughRelay, sharedAgent } from "../../fixtures/guest.ts";

const PATIENTLY = { timeout: 30_000 };
const SOON_ABANDONED = ["--silence-ms", "1000", "--heartbeat-ms", "200"];
const shared = sharedAgent();
const echo = (socket) => socket.pipe(socket);

async function serve(handle, address = { port: 0, host: "127.0.0.1" }) {
  const server = createServer({ allowHalfOpen: true }, (socket) => handle(socket.on("error", () => {})));
  await once(server.listen(address), "listening");
  onTestFinished(() => void server.close());
  return address.path ?? server.address().port;
}

const reach = (at) => connect(typeof at === "number" ? { port: at, host: "127.0.0.1" } : { path: at });
const ask = (at, question) => text(reach(at).end(question));

test("a burst of 1,000 waits for a few tunnels and a server with a short queue, and nothing stays held", async () => {
  const agent = await agentForTest({ args: ["--max-tunnels", "16"] });
  const vm = await open(agent.target);
  const descriptors = async () => readdirSync(`/proc/${(await vm.stats()).agent.pid}/fd`).length;
  const before = await descriptors();
  const errors = [];
  const hostPort = await serve(echo, { path: join(agent.dir, "host"), backlog: 1 });
  const reverse = await vm.reverse({ guestPort: 0, hostPort, onError: (error) => errors.push(error) });
  const names = Array.from({ length: 1000 }, (_, index) => String(index));
  expect(await Promise.all(names.map((name) => ask(reverse.guestPort, name)))).toEqual(names);
  await reverse.close();
  await reverse.closed;
  expect(errors).toEqual([]);
  await expect.poll(() => vm.stats(), PATIENTLY).toMatchObject({ agent: { tunnels: 0, budgetUsedBytes: 0 } });
  await expect.poll(descriptors, PATIENTLY).toBeLessThanOrEqual(before);
});

test("programs in the guest leave the host room for its own tunnels, and listeners are bounded", async () => {
  const vm = await open((await agentForTest({ args: ["--max-tunnels", "8"] })).target);
  const hostPort = await serve(echo);
  const { guestPort } = await vm.reverse({ guestPort: 0, hostPort });
  for (let count = 0; count < 20; count++) reach(guestPort).on("error", () => {});
  await expect.poll(async () => (await vm.stats()).agent.tunnels, PATIENTLY).toBe(7);
  await vm.dial(hostPort);
  for (let count = 1; count < 8; count++) await vm.reverse({ guestPort: 0, hostPort });
  expect(await failureOf(vm.reverse({ guestPort: 0, hostPort }))).toMatchObject({ limit: "max_tunnels" });
});

test("nobody is refused while the serving process is killed, and its successor removes the socket", async () => {
  const agent = await agentForTest();
  const { vm, relay } = await openThroughRelay(agent.target);
  const hostPort = await serve(echo);
  const places = [(await vm.reverse({ guestPort: 0, hostPort })).guestPort, join(agent.workspace, "s")];
  expect((await vm.reverse({ guestPort: "./s", hostPort })).guestPort).toBe(places[1]);
  relay.refusing = true;
  const crashing = agent.crash();
  await expect.poll(() => relay.openConnections, PATIENTLY).toBe(0);
  const answers = Promise.all(places.map((at) => ask(at, "meanwhile")));
  await crashing;
  await agent.crash();
  relay.refusing = false;
  expect(await answers).toEqual(["meanwhile", "meanwhile"]);
  await vm.close();
  expect(existsSync(places[1])).toBe(false);
});

test("a listener whose caller is gone ends, also across a kill, and is made again for a caller that returns", async () => {
  const agent = await agentForTest({ args: SOON_ABANDONED });
  const { vm, relay } = await openThroughRelay(agent.target, { reconnectMs: 200 });
  const hostPort = await serve(echo);
  const errors = [];
  const kept = await vm.reverse({ guestPort: 0, hostPort, onError: ({ code }) => errors.push(code) });
  const lost = await vm.reverse({ guestPort: "s", hostPort });
  relay.refusing = true;
  await agent.crash();
  await expect.poll(() => existsSync(lost.guestPort), PATIENTLY).toBe(false);
  await expect.poll(() => failureOf(ask(kept.guestPort, "")), PATIENTLY).toEqual({ code: "ECONNREFUSED" });
  writeFileSync(lost.guestPort, "");
  relay.refusing = false;
  expect(await failureOf(lost.closed)).toMatchObject({ code: "IO_FAILED", errno: "EADDRINUSE" });
  await expect.poll(() => ask(kept.guestPort, "again").catch(() => ""), PATIENTLY).toBe("again");
  expect(errors).toEqual(["UNAVAILABLE"]);
});

test("an agent that stops removes its sockets, and with reconnectMs 0 that ends the listener", async () => {
  const agent = await agentForTest();
  const vm = await open(agent.target, { reconnectMs: 0 });
  const guestPort = join(folderForTest(), "s");
  const { closed } = await vm.reverse({ guestPort, hostPort: await serve(echo) });
  await agent.stop();
  expect(existsSync(guestPort)).toBe(false);
  expect(await failureOf(closed)).toMatchObject({ code: "UNAVAILABLE" });
});

test("a signal closes a listener, also one whose first answer is still on its way", async () => {
  const { vm, relay } = await openThroughRelay(shared.target);
  const [guestPort, hostPort] = [join(folderForTest(), "s"), await serve(echo)];
  const leaving = new AbortController();
  relay.stall("down");
  const opening = failureOf(vm.reverse({ guestPort, hostPort, signal: leaving.signal }));
  await expect.poll(() => existsSync(guestPort), PATIENTLY).toBe(true);
  leaving.abort();
  expect(await opening).toMatchObject({ code: "ABORTED" });
  await expect.poll(() => existsSync(guestPort), PATIENTLY).toBe(false);
  relay.resume();
});

test("close resets open connections at both ends", async () => {
  const vm = await open(shared.target);
  let atHost;
  const hostPort = await serve((socket) => {
    atHost = failureOf(text(socket));
    socket.write("hello");
  });
  const reverse = await vm.reverse({ guestPort: 0, hostPort });
  const program = reach(reverse.guestPort);
  await once(program, "data");
  const inGuest = failureOf(text(program));
  await reverse.close();
  expect([await atHost, await inGuest]).toEqual([{ code: "ECONNRESET" }, { code: "ECONNRESET" }]);
});

test.each([
  [{ hostPort: 1 }, "guestPort"],
  [{ guestPort: "8080", hostPort: 1 }, "guestPort"],
  [{ guestPort: 0, hostPort: 0 }, "hostPort"],
  [{ guestPort: 0, hostPort: `/${"x".repeat(107)}` }, "hostPort"],
  [{ guestPort: 0, hostPort: 1, host: "" }, "host"],
  [{ guestPort: 0, hostPort: "/s", host: "localhost" }, "host"],
  [{ guestPort: 0, hostPort: 1, user: "0" }, "user"],
])("%j is refused", async (options, field) => {
  const vm = await open(shared.target);
  expect(await failureOf(vm.reverse(options))).toMatchObject({ code: "INVALID_ARGUMENT", field });
});

test("a guest that announces without end, and never ends a tunnel, holds 1,024 connections of the host", async () => {
  const folder = folderForTest();
  const bytesOf = (schema, value) => toBinary(schema, create(schema, value));
  const info = { capabilities: ["tunnel", "tunnel.reverse", "resume"], limits: { maxTunnels: 1_000_000 } };
  let [dials, served] = [0, 0];
  const guest = createHttp2Server().on("stream", (stream, headers) => {
    const method = headers[":path"].split("/").at(-1);
    const streams = method === "Listen" || method === "Dial";
    stream.on("error", () => {}).resume();
    stream.respond({ "content-type": streams ? "application/connect+proto" : "application/proto" });
    const send = (schema, values) => stream.write(Buffer.concat(values.map((each) => envelope(bytesOf(schema, each)))));
    if (method === "Dial") dials++;
    if (method === "Dial") send(DialResponseSchema, [{}, { eof: true }]);
    else if (method !== "Listen") stream.end(method === "Info" ? bytesOf(InfoResponseSchema, info) : undefined);
    else
      send(ListenResponseSchema, [{ port: 1 }, ...Array.from({ length: 3000 }, (_, id) => ({ connection: `${id}` }))]);
  });
  await once(guest.listen(join(folder, "guest")), "listening");
  onTestFinished(() => void guest.close());
  const vm = await open(`unix:${folder}/guest`);
  const finish = (socket) =>
    socket
      .resume()
      .end()
      .once("close", () => served++);
  await vm.reverse({ guestPort: 0, hostPort: await serve(finish, { path: join(folder, "host"), backlog: 2048 }) });
  await expect.poll(() => served, PATIENTLY).toBeGreaterThanOrEqual(1024);
  await vm.refreshInfo();
  expect(dials).toBe(1024);
});
