import { once } from "node:events";
import { lstatSync, mkdirSync, unlinkSync } from "node:fs";
import { connect, type Server } from "node:net";
import { dirname } from "node:path";

/** Listens on a Unix socket with mode 0600. A stale socket file that a dead process left is replaced. */
export async function listenUnix(server: Server, path: string): Promise<void> {
  mkdirSync(dirname(path), { recursive: true });
  if (lstatSync(path, { throwIfNoEntry: false })?.isSocket() && (await isStale(path))) unlinkSync(path);
  // The socket's mode is set through the umask, which is safe because binding is synchronous. A chmod after the bind
  // would leave a moment in which anyone could connect.
  const umask = process.umask(0o177);
  try {
    server.listen({ path });
  } finally {
    process.umask(umask);
  }
  await once(server, "listening");
}

async function isStale(path: string): Promise<boolean> {
  const probe = connect({ path });
  try {
    await once(probe, "connect");
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ECONNREFUSED";
  } finally {
    probe.destroy();
  }
}
