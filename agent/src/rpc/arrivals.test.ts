// The agent's server runs in this process here, with an engine whose every answer asks for proof.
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
import { Budget } from "../engine/budget.ts";
import { pathOf } from "./route.ts";
import { Server } from "./server.ts";

const arrived: number[] = [];
/** The answers' sizes, by the one byte that a request for each has as its path. */
const SIZES = [10, 1_000_000, 11];

vi.mock("./process-routes.ts", () => ({ processRoutes: () => [] }));
vi.mock("./system-routes.ts", () => ({ systemRoutes: () => [] }));
vi.mock("./guest-routes.ts", () => ({
  guestRoutes: () => [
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
  const server = new Server({ engine, management: {}, private: true }, () => {});
  const socketPath = join(folderForTest(), "socket");
  const listener = createServer((connection) => server.accept(connection));
  await once(listener.listen(socketPath), "listening");
  onTestFinished(() => void listener.close());
  return socketPath;
}

describe.each([
  ["the fast path", {}],
  ["Connect", { "connect-timeout-ms": "600000" }],
])("on %s", (_, pathHeaders) => {
  async function session(settings) {
    const socketPath = await serve();
    const on = connectHttp2("http://agent", { createConnection: () => new WriteBehind(connect(socketPath)), settings });
    onTestFinished(() => on.destroy());
    const headers = { ":method": "POST", ":path": PATH, "content-type": "application/proto", ...pathHeaders };
    return { on, ask: (size) => on.request(headers).end(requestFor(size)) };
  }

  test("an answer is proved only once all of it has been taken", async () => {
    const { ask } = await session({});
    const large = ask(1_000_000);
    await once(large, "response");
    await buffer(ask(10));
    await expect.poll(() => arrived).toEqual([10]);
    await buffer(large);
    await expect.poll(() => arrived).toEqual([10, 1_000_000]);
  });

  test("an answer that is reset while flow control holds it back is never proved", async () => {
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

test("on HTTP/1.1 an answer is proved by the next request on its connection", async () => {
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
