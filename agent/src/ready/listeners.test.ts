import { once } from "node:events";
import { readlinkSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { listenersAt } from "./listeners.ts";

async function listen(host: string, port = 0): Promise<{ port: number; inode: string }> {
  const server = createServer().listen(port, host);
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return { port: server.address().port, inode: readlinkSync(`/proc/self/fd/${server._handle.fd}`).replace(/\D/g, "") };
}

test("of two listeners on one port, it gives the one on the address that was reached", async () => {
  const { port, inode } = await listen("127.0.0.1");
  const other = await listen("127.0.1.1", port);
  expect(await listenersAt({ address: "127.0.0.1", port })).toEqual([inode]);
  expect(await listenersAt({ address: "127.0.1.1", port })).toEqual([other.inode]);
  expect(await listenersAt({ address: "127.0.2.1", port })).toEqual([]);
});
