import { once } from "node:events";
import { connect, createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { startRelay } from "./index.ts";

async function echoRelay(seed?: number) {
  const received = [];
  const server = createServer((socket) => {
    socket.on("error", () => {}).on("data", (data) => received.push(data));
    socket.pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const relay = await startRelay(`http://127.0.0.1:${server.address().port}/a/b`, { seed });
  onTestFinished(async () => {
    await relay.close();
    server.close();
  });
  const dial = () => connect(Number(new URL(relay.target).port), "127.0.0.1").on("error", () => {});
  return { relay, dial, upstreamGot: () => Buffer.concat(received).toString() };
}

test("keeps a URL's path", async () => {
  expect((await echoRelay()).relay.target).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/a\/b$/);
});

test.each([0, 1, 5, 10])("cuts after exactly %i bytes", async (bytes) => {
  const { relay, dial } = await echoRelay();
  void relay.at({ direction: "down", bytes }, "cut");
  const socket = dial();
  socket.write("0123456789");
  expect(String(await buffer(socket))).toBe("0123456789".slice(0, bytes));
});

test("finds a text that spans two chunks", async () => {
  const { relay, dial } = await echoRelay();
  void relay.at({ direction: "down", text: "mark" }, "cut");
  const socket = dial();
  socket.write("a ma");
  await once(socket, "readable");
  socket.write("rk and more");
  expect(String(await buffer(socket))).toBe("a mark");
});

test("drop-reply delivers the request and none of the reply", async () => {
  const { relay, dial, upstreamGot } = await echoRelay();
  void relay.at({ direction: "up", text: "ask" }, "drop-reply");
  const socket = dial();
  socket.write("ask twice");
  await expect.poll(upstreamGot).toBe("ask twice");
  relay.cut();
  expect(await buffer(socket)).toHaveLength(0);
});

test("a stall loses nothing", async () => {
  const { relay, dial } = await echoRelay();
  const stalled = relay.at({ direction: "down", bytes: 2 }, "stall");
  const socket = dial();
  socket.write("abcd");
  await stalled;
  expect(String((await once(socket, "data"))[0])).toBe("ab");
  relay.resume();
  expect(String((await once(socket, "data"))[0])).toBe("cd");
});

test("a silent connection stays open while a new one works", async () => {
  const { relay, dial, upstreamGot } = await echoRelay();
  const silent = relay.at({ direction: "up", bytes: 1 }, "silence");
  const first = dial();
  first.write("ab");
  await silent;
  const second = dial();
  second.write("c");
  await once(second, "data");
  expect([upstreamGot(), first.bytesRead, first.readyState]).toEqual(["ac", 0, "open"]);
});

test("chaos follows its seed", async () => {
  const places = async (seed: number) => {
    const { relay, dial } = await echoRelay(seed);
    relay.chaos({ maxBytes: 999 });
    const found = [];
    for (let round = 0; round < 4; round++) {
      const before = relay.bytes.up;
      const socket = dial();
      socket.write(Buffer.alloc(1000));
      const echoed = (await buffer(socket)).length;
      found.push([relay.bytes.up - before, echoed]);
    }
    return found;
  };
  expect(await places(7)).toEqual(await places(7));
  expect(await places(7)).not.toEqual(await places(8));
});
