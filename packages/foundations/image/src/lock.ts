import { createHash } from "node:crypto";
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";

const MAX_WAIT_MS = 60 * 60_000;

/**
 * Runs `work` while no other process on this machine runs work under the same name. The lock is a listening socket in
 * Linux's abstract namespace, which the kernel frees however its holder ends. Waiters connect to it, and try again when
 * their connection closes.
 */
export async function exclusively<T>(name: string, work: () => Promise<T>, onWait?: () => void): Promise<T> {
  // Other systems have no abstract sockets. There, two processes may both build a cache entry, and one result is kept.
  if (process.platform !== "linux") return work();
  const address = `\0guestwire-${createHash("sha256").update(name).digest("hex")}`;
  const deadline = AbortSignal.timeout(MAX_WAIT_MS);
  for (let attempt = 0; !deadline.aborted; attempt++) {
    const release = await acquire(address);
    if (release) return work().finally(release);
    if (attempt === 0) onWait?.();
    await new Promise((resolve) =>
      connect({ path: address, signal: deadline }).on("error", ignore).on("close", resolve),
    );
  }
  throw new Error(`another process has been working on ${name} for an hour: end it and try again`);
}

async function acquire(address: string): Promise<(() => void) | undefined> {
  const waiting: Socket[] = [];
  const server = createServer((socket) => waiting.push(socket.on("error", ignore)));
  try {
    await once(server.listen({ path: address, exclusive: true }), "listening");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") return undefined;
    throw error;
  }
  return () => {
    server.close();
    for (const socket of waiting) socket.destroy();
  };
}

function ignore(): void {}
