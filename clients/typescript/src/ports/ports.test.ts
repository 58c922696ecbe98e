import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { failureOf, open, openThroughRelay, sharedAgent, withoutFrames } from "../../fixtures/guest.ts";

const MiB = 1024 * 1024;
const agent = sharedAgent();
const echo = (socket) => socket.pipe(socket);
const noTunnels = (vm) => expect.poll(async () => (await vm.stats()).agent.tunnels, { timeout: 20_000 }).toBe(0);

async function serve(handle, address = { port: 0, host: "127.0.0.1" }) {
  const server = createServer({ allowHalfOpen: true }, (socket) => handle(socket.on("error", () => {})));
  await once(server.listen(address), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

const WAYS = {
  dial: async (vm, port) => Duplex.fromWeb(await vm.dial(port), { allowHalfOpen: true }),
  forward: async (vm, port) =>
    connect({ port: (await vm.forward(port)).localPort, host: "127.0.0.1", allowHalfOpen: true }),
};

for (const [way, reach] of Object.entries(WAYS)) {
  test.each(["frames", "HTTP/2"])(`${way}: bytes flow both ways at once in %s, and the tunnel ends`, async (wire) => {
    const vm = await open(wire === "frames" ? agent.target : await withoutFrames(agent.socketPath));
    const socket = await reach(vm, await serve(echo));
    const data = randomBytes(8 * MiB);
    expect((await buffer(socket.end(data))).equals(data)).toBe(true);
    await noTunnels(vm);
  });

  test(`${way}: a server on another address of the guest is reached by naming it`, async () => {
    const vm = await open(agent.target);
    const address = { host: "127.0.1.1", port: await serve(echo, { port: 0, host: "127.0.1.1" }) };
    await vm.waitForPort(address);
    expect(await text((await reach(vm, address)).end("hello"))).toBe("hello");
    await expect(vm.dial(address.port)).rejects.toThrow("another address, name it");
    for (const wrong of [{ host: "127.0.1.1" }, { port: address.port }, { ...address, port: 0 }])
      expect(await failureOf(reach(vm, wrong))).toMatchObject({ code: "INVALID_ARGUMENT", field: "port" });
  });

  test(`${way}: either side may end first and go on reading`, async () => {
    const vm = await open(agent.target);
    const counting = await serve((socket) => {
      let bytes = 0;
      socket.on("data", (data) => (bytes += data.length)).on("end", () => socket.end(`${bytes} bytes`));
    });
    expect(await text((await reach(vm, counting)).end("hello"))).toBe("5 bytes");
    expect(await text((await reach(vm, counting)).end())).toBe("0 bytes");
    let heard;
    const socket = await reach(vm, await serve((peer) => (heard = text(peer.end("bye")))));
    await once(socket.resume(), "end");
    socket.end("still here");
    expect(await heard).toBe("still here");
  });

  test(`${way}: a side that does not read holds the other back, and nothing else`, async () => {
    const { vm, relay } = await openThroughRelay(agent.target);
    const socket = await reach(vm, await serve((peer) => peer.write(Buffer.alloc(96 * MiB))));
    socket.on("error", () => {}).write(Buffer.alloc(64 * MiB));
    await setTimeout(700);
    expect((await vm.stats()).agent.tunnels).toBe(1);
    expect(Math.max(relay.bytes.up, relay.bytes.down)).toBeLessThan(32 * MiB);
    socket.destroy();
    await vm.close();
    await noTunnels(await open(agent.target));
  });
}

test.each(["frames", "HTTP/2"])(
  "a tunnel with much input gets a wider window in %s, which is charged until it ends",
  async (wire) => {
    const own = await agentForTest();
    const vm = await open(wire === "frames" ? own.target : await withoutFrames(own.socketPath));
    const used = async () => (await vm.stats()).agent.budgetUsedBytes;
    let [peer, bytes] = [undefined, 0];
    const tunnel = await vm.dial(await serve((socket) => (peer = socket.on("data", (data) => (bytes += data.length)))));
    const writer = tunnel.writable.getWriter();
    const narrow = await used();
    await writer.write(new Uint8Array(8 * MiB));
    await expect.poll(() => bytes, { timeout: 20_000 }).toBe(8 * MiB);
    expect(await used()).toBeGreaterThan(narrow + MiB / 2);

    // While the server does not read, the tunnel's window fills, and the agent's memory must stop growing.
    peer.pause();
    const writing = writer.write(new Uint8Array(64 * MiB));
    await setTimeout(300);
    expect(await used()).toBeLessThan(narrow + 3 * MiB);
    peer.resume();
    await writing;
    await expect.poll(() => bytes, { timeout: 20_000 }).toBe(72 * MiB);
    tunnel.close();
    await expect.poll(used, { timeout: 20_000 }).toBeLessThan(narrow);
  },
);

test("a lost connection is an error at both ends, and the forward goes on", async () => {
  const { vm, relay } = await openThroughRelay(agent.target);
  const errors = [];
  let served;
  const port = await serve((socket) => {
    served = once(socket.resume(), "error");
    socket.write("hi");
  });
  const { localPort } = await vm.forward(port, { onError: ({ code }) => errors.push(code) });
  for (const _ of [1, 2]) {
    const socket = connect(localPort, "127.0.0.1");
    await once(socket, "data");
    relay.cut();
    expect((await once(socket, "error"))[0].code).toBe("ECONNRESET");
    expect((await served)[0].code).toBe("ECONNRESET");
  }
  expect(errors).toEqual(["UNAVAILABLE", "UNAVAILABLE"]);
});

test("what a server sent before it reset the connection is read before the error", async () => {
  const vm = await open(agent.target);
  let peer;
  const { readable } = await vm.dial(
    await serve((socket) => {
      peer = socket;
      socket.write("last words");
    }),
  );
  await expect.poll(() => peer?.bytesWritten, { timeout: 20_000 }).toBe(10);
  await vm.stats();
  peer.resetAndDestroy();
  await noTunnels(vm);
  const reader = readable.getReader();
  expect(Buffer.from((await reader.read()).value).toString()).toBe("last words");
  expect(await failureOf(reader.read())).toMatchObject({ code: "IO_FAILED", errno: "ECONNRESET" });
});

test("a socket is waited for, then reached", async () => {
  const vm = await open(agent.target);
  expect(await failureOf(vm.waitForPort("app.sock", { timeoutMs: 50 }))).toEqual({ code: "TIMED_OUT" });
  expect(await failureOf(vm.dial("app.sock"))).toMatchObject({ code: "NOT_FOUND", errno: "ENOENT" });
  const waiting = vm.waitForPort("app.sock");
  await serve(echo, { path: join(agent.workspace, "app.sock") });
  await waiting;
  expect(await text((await WAYS.dial(vm, "app.sock")).end("ping"))).toBe("ping");
});

test("a forward listens on loopback, reports a port in use, and closes with its VM object", async () => {
  const vm = await open(agent.target);
  const port = await serve(echo);
  expect(await failureOf(vm.forward(port, { localPort: port }))).toMatchObject({
    code: "IO_FAILED",
    errno: "EADDRINUSE",
  });
  expect(await failureOf(vm.forward("8080"))).toMatchObject({ code: "INVALID_ARGUMENT", field: "port" });
  const { url, localPort } = await vm.forward(port);
  expect(url).toBe(`http://127.0.0.1:${localPort}`);
  await vm.close();
  expect((await once(connect(localPort, "127.0.0.1"), "error"))[0].code).toBe("ECONNREFUSED");
});

test("max_tunnels is a bound, and closing one makes room", async () => {
  const vm = await open((await agentForTest({ args: ["--max-tunnels", "1"] })).target);
  const port = await serve(echo);
  const first = await vm.dial(port);
  expect(await failureOf(vm.dial(port))).toMatchObject({ code: "QUOTA_EXCEEDED", limit: "max_tunnels" });
  first.close();
  await noTunnels(vm);
  (await vm.dial(port)).close();
  await expect.poll(async () => (await vm.stats()).agent.budgetUsedBytes, { timeout: 20_000 }).toBe(0);
});
