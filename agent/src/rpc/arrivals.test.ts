// These tests run the agent's server in the test's own process. Its only route is a mock, which asks to be told when
// each of its answers has reached the caller.
import { once } from "node:events";
import { Agent as Http1Agent, request as requestHttp1 } from "node:http";
import { connect as connectHttp2, constants } from "node:http2";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { DEFAULT_LIMITS, FileService } from "@guestwire/protocol";
import { folderForTest } from "@guestwire/testing/scoped";
import { WriteBehind } from "@guestwire/transport";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { RawFrames } from "../../test/raw-frames.ts";
import { Budget } from "../memory/budget.ts";
import { pathOf } from "./route.ts";
import { Server } from "./server.ts";

const arrived: number[] = [];
/** The sizes of the mock's answers. A request's path is a single byte, which is an index into this list. */
const SIZES = [10, 1_000_000, 11];

vi.mock("./routes/process.ts", () => ({ processRoutes: () => [] }));
vi.mock("./routes/system.ts", () => ({ systemRoutes: () => [] }));
vi.mock("./routes/files.ts", () => ({
  fileRoutes: () => [
    {
      kind: "unary",
      method: FileService.method.read,
      handle: ({ path }, call) => {
        const size = SIZES[path.charCodeAt(0)];
        call.onArrived = () => arrived.push(size);
        return { data: Buffer.alloc(size) };
      },
    },
  ],
}));

const PATH = pathOf(FileService.method.read);
const requestFor = (size) => Buffer.of(10, 1, SIZES.indexOf(size));

async function serve() {
  arrived.length = 0;
  const engine = { limits: DEFAULT_LIMITS, budget: new Budget(DEFAULT_LIMITS.memoryBudgetBytes) };
  const restores = { checkKernel() {} };
  const capabilities = { require() {} };
  const server = new Server({ engine, capabilities, management: {}, restores, private: true }, () => {});
  const socketPath = join(folderForTest(), "socket");
  const listener = createServer((connection) => server.accept(connection));
  await once(listener.listen(socketPath), "listening");
  onTestFinished(() => void listener.close());
  return socketPath;
}

describe("on HTTP/2", () => {
  async function session(settings) {
    const socketPath = await serve();
    const on = connectHttp2("http://agent", { createConnection: () => new WriteBehind(connect(socketPath)), settings });
    onTestFinished(() => on.destroy());
    const headers = { ":method": "POST", ":path": PATH, "content-type": "application/proto" };
    return { on, ask: (size) => on.request(headers).end(requestFor(size)) };
  }

  test("an answer is confirmed only once all of it has been read", async () => {
    const { ask } = await session({});
    const large = ask(1_000_000);
    await once(large, "response");
    await buffer(ask(10));
    await expect.poll(() => arrived).toEqual([10]);
    await buffer(large);
    await expect.poll(() => arrived).toEqual([10, 1_000_000]);
  });

  test("an answer that is reset while flow control holds it back is never confirmed", async () => {
    const { on, ask } = await session({ initialWindowSize: 0 });
    for (const size of [10, 1_000_000]) {
      for (const code of [constants.NGHTTP2_NO_ERROR, constants.NGHTTP2_CANCEL]) {
        const held = ask(size).on("error", () => {});
        await once(held, "response");
        held.close(code);
      }
    }
    await new Promise((resolve) => on.settings({ initialWindowSize: 65_535 }, resolve));
    await buffer(ask(11));
    await expect.poll(() => arrived).toEqual([11]);
  });
});

test("in frames an answer is confirmed only once all of it has been read, and never after a reset", async () => {
  const socket = connect(await serve());
  onTestFinished(() => void socket.destroy());
  const frames = new RawFrames(socket);
  const ask = (size, open = {}) => {
    const call = frames.open({ path: PATH, ...open });
    call.request.end(Buffer.concat([Buffer.of(0, 0, 0, 0, 3), requestFor(size)]));
    return call;
  };
  const [large, starved] = [ask(1_000_000), ask(11, { credit: 1 })];
  await Promise.all([large.begun, starved.begun]);
  starved.reset();
  await ask(10).read();
  await expect.poll(() => arrived).toEqual([10]);
  await large.read();
  await expect.poll(() => arrived).toEqual([10, 1_000_000]);
});

test("on HTTP/1.1 an answer is confirmed by the next request on its connection", async () => {
  const socketPath = await serve();
  const agent = new Http1Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  const ask = async (size) => {
    const options = { socketPath, agent, path: PATH, method: "POST", headers: { "content-type": "application/proto" } };
    await buffer((await once(requestHttp1(options).end(requestFor(size)), "response"))[0]);
  };
  await ask(1_000_000);
  expect(arrived).toEqual([]);
  await ask(10);
  expect(arrived).toEqual([1_000_000]);
});
