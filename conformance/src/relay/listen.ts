import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Duplex } from "node:stream";

export interface Listener {
  target: string;
  close(): Promise<void>;
}

/**
 * Listens on a Unix socket that only this user can reach. If `upstream` is a URL it listens on loopback instead, so
 * that a caller can keep the URL's path and token.
 */
export async function listenFor(upstream: string, accept: (socket: Duplex) => void): Promise<Listener> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, accept);
  const dir = /^https?:/.test(upstream) ? undefined : await mkdtemp(join(tmpdir(), "guestwire-relay-"));
  const path = dir && join(dir, "relay.sock");
  await once(server.listen(path ? { path } : { host: "127.0.0.1", port: 0 }), "listening");
  const address = server.address() as AddressInfo;
  return {
    target: path ? `unix:${path}` : `http://127.0.0.1:${address.port}${new URL(upstream).pathname.replace(/\/$/, "")}`,
    async close() {
      server.close();
      if (dir) await rm(dir, { recursive: true, force: true });
    },
  };
}
