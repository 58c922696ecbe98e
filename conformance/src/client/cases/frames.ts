// Checks that a client follows the rules of frames when the backend uses unusual but valid settings. The proxy fails a
// case for any rule that the client breaks.
import { randomBytes } from "node:crypto";
import { CREDIT, DATA, END, frame, GREETING, RESET, UNKNOWN_TYPE, uint32 } from "../../frames/bytes.ts";
import type { RawConnection } from "../../frames/connection.ts";
import type { ClientCase, ClientContext } from "../context.ts";
import type { Driver } from "../driver.ts";
import type { CallProxy, FrameSettings } from "../proxy/index.ts";

const handle = "child";

export const frameCases: ClientCase[] = [
  {
    name: "client/frames/little-credit-and-small-frames",
    rules: ["21.11"],
    needs: ["wire.frames"],
    async run(t) {
      const { client } = await framedClient(t, { credit: 100, frameBytes: 3 });
      const data = randomBytes(20_000);
      const input = { data: data.toString("base64") };
      t.digest("exec", (await client.call("exec", { ...t.job("cat"), ...input })).stdout, data);
      await client.call("spawn", { handle, ...t.job("cat"), openStdin: true });
      const writing = client.call("write", { handle, ...input }).then(() => client.call("endInput", { handle }));
      const [echoed] = await Promise.all([client.call("drain", { handle, stream: "stdout" }), writing]);
      t.digest("spawn", echoed, data);
    },
  },
  {
    name: "client/frames/holds-calls-back",
    rules: ["21.11"],
    needs: ["wire.frames"],
    async run(t) {
      const { client } = await framedClient(t, { maxCalls: 2 });
      const calls = Array.from({ length: 8 }, (_, index) => client.call("exec", t.job(`sleep 0.1; echo ${index}`)));
      for (const [index, call] of calls.entries()) t.digest(`exec ${index}`, (await call).stdout, `${index}\n`);
    },
  },
  {
    name: "client/frames/ping-and-stray-frames",
    rules: ["21.11"],
    needs: ["wire.frames"],
    async run(t) {
      const { client, proxy } = await framedClient(t, {});
      const exec = client.call("exec", t.job("echo > started; until [ -e go ]; do sleep 0.1; done; echo done"));
      await t.written("started");
      const connection = proxy.framed.find(({ openCalls }) => openCalls > 0) as RawConnection;
      // Call 1 was the first Info, and is over.
      const late = [frame(DATA, 1, Buffer.alloc(9)), frame(CREDIT, 1, uint32(1)), frame(END, 1), frame(RESET, 1)];
      late.push(frame(GREETING, 1, Buffer.from("late")));
      const unknown = [0, 1, 2].map((call) => frame(UNKNOWN_TYPE, call, Buffer.alloc(100, 0xff), 0xff));
      connection.send(...unknown, ...(connection === proxy.framed[0] ? late : []));
      for (const round of [1, 2]) await t.within(`PONG ${round}`, connection.ping());
      await t.run(": > go");
      t.digest("stdout", (await exec).stdout, "done\n");
    },
  },
];

async function framedClient(t: ClientContext, settings: FrameSettings): Promise<{ client: Driver; proxy: CallProxy }> {
  const proxy = await t.proxy(settings);
  const client = await t.client({ target: proxy.target });
  if (proxy.framed.length === 0) t.unsupported("the client does not offer frames");
  return { client, proxy };
}
