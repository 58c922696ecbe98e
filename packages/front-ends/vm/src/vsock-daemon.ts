// Runs vhost-device-vsock, a daemon that implements a guest's vsock device in user space. Callers on the host reach the
// guest through a Unix socket, with Firecracker's hybrid vsock handshake.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { VMError } from "@guestwire/client";
import { type Command, type Progress, provideProgram } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";

const MAX_SOCKET_PATH_BYTES = 107;
const POLL_MS = 10;
/**
 * Since 6.17, Linux splits a packet of about 32 KiB or more into several buffers, and the daemon loses such a packet. A
 * guest never sends more at once than the daemon's buffer holds, so a small buffer avoids that. The default kernel does
 * not split packets, so it keeps the larger buffer.
 */
const SMALL_PACKETS = ["--tx-buffer-size", String(30 * 1024)];
/** No stable release of Debian has the daemon. The version is pinned because vsock-gate.ts works around its faults. */
const DAEMON_SOURCE = { suite: "forky", pin: { version: "0.3.0", snapshot: "20261030T120000Z" } };

export interface VsockDaemon {
  /** The daemon and the gate in front of it. Each is ready once it listens on the socket that is given with it. */
  processes: [command: Command, socket: string][];
  /** Where QEMU connects. */
  socket: string;
  target: string;
}

export async function planVsockDaemon(folder: string, progress: Progress, ownKernel = false): Promise<VsockDaemon> {
  const socket = join(folder, "vhost.sock");
  const [inner, outer] = [join(folder, "inner.sock"), join(folder, "v.sock")];
  if (Buffer.byteLength(socket) > MAX_SOCKET_PATH_BYTES) {
    throw new VMError("INVALID_ARGUMENT", `${socket} is too long for a Unix socket: set TMPDIR to a shorter path`);
  }
  const name = "vhost-device-vsock";
  const { command } = await provideProgram({ name, package: name, ...DAEMON_SOURCE, progress });
  return {
    processes: [
      [
        [...command, "--guest-cid", "3", "--socket", socket, "--uds-path", inner, ...(ownKernel ? SMALL_PACKETS : [])],
        socket,
      ],
      [[process.execPath, builtFile("vsock-gate.js"), outer, inner], outer],
    ],
    socket,
    target: `hvsock:${outer}`,
  };
}

/**
 * Polls the kernel's table of Unix sockets. A test connection cannot be used, since the daemon would take it for QEMU.
 */
export async function untilListening(socket: string, signal: AbortSignal): Promise<void> {
  const isListener = (line: string): boolean => line.endsWith(` ${socket}`) && line.split(" ")[3] === "00010000";
  while (!(await readFile("/proc/net/unix", "utf8")).split("\n").some(isListener)) {
    await sleep(POLL_MS, undefined, { signal });
  }
}
