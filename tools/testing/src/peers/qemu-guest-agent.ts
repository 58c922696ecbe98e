import { existsSync, readFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runOnHost, unpackProgram } from "@guestwire/image";
import { startDaemon } from "./daemon.ts";

/**
 * The only commands left enabled. The agent runs on this machine, which its other commands could shut down, suspend or
 * freeze.
 */
const ALLOWED = ["guest-sync", "guest-sync-delimited", "guest-ping", "guest-info", "guest-exec", "guest-exec-status"];

export interface QemuGuestAgent {
  /** It serves one connection at a time. */
  socketPath: string;
  pid: number;
  stop(): Promise<void>;
}

/** Starts Debian's qemu-guest-agent on a Unix socket, with only its exec commands. */
export async function startQemuGuestAgent(): Promise<QemuGuestAgent> {
  const { command } = await unpackProgram({ name: "qemu-ga", package: "qemu-guest-agent" });
  const dir = await mkdtemp(join(tmpdir(), "guestwire-qga-"));
  const remove = (): Promise<void> => rm(dir, { recursive: true, force: true });
  try {
    const socketPath = join(dir, "qga.sock");
    const env = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin", QGA_CONF: join(dir, "none.conf") };
    const all: string[] = String(await runOnHost([...command, "-b", "help"], { env })).match(/^guest-\S+/gm) ?? [];
    if (!all.includes("guest-shutdown")) throw new Error("qemu-ga did not list its commands, so none can be blocked");
    const blocked = all.filter((name) => !ALLOWED.includes(name)).join(",");
    const args = ["-m", "unix-listen", "-p", socketPath, "-t", dir, "-f", join(dir, "pid"), "-b", blocked];
    const daemon = await startDaemon([...command, ...args], { env, cwd: dir }, () => listens(socketPath));
    return { socketPath, pid: daemon.pid, stop: () => daemon.stop().then(remove) };
  } catch (error) {
    await remove();
    throw error;
  }
}

/**
 * Whether the socket accepts connections. Its file appears earlier, at bind. 00010000 is the kernel's flag for a
 * listening socket.
 */
function listens(path: string): boolean {
  const listening = (line: string): boolean => line.endsWith(` ${path}`) && line.includes(" 00010000 ");
  return existsSync(path) && readFileSync("/proc/net/unix", "utf8").split("\n").some(listening);
}
