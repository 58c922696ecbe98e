import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Duplex, pipeline } from "node:stream";
import type { VM } from "@guestwire/client";

export interface SocketBridge {
  path: string;
  close(): Promise<void>;
}

/**
 * Listens on a Unix socket on this machine, and forwards its connections to a socket in the VM host. Clients can then
 * run here, without emulation.
 */
export async function bridgeSocket(host: VM, pathInHost: string): Promise<SocketBridge> {
  const folder = await mkdtemp(join(tmpdir(), "guestwire-test-"));
  const path = join(folder, "v.sock");
  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, async (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    const tunnel = await host.dial(pathInHost).catch(() => undefined);
    if (!tunnel) return socket.destroy();
    pipeline(socket, Duplex.fromWeb(tunnel, { allowHalfOpen: true }), socket, () => tunnel.close());
  });
  await once(server.listen(path), "listening");
  return {
    path,
    async close() {
      server.close();
      for (const socket of sockets) socket.destroy();
      await rm(folder, { recursive: true });
    },
  };
}
