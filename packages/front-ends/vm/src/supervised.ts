// Starts processes that cannot outlive this process, even if it is killed with SIGKILL.
//
// Each program runs beside a small shell, its supervisor, which blocks reading a pipe from this process. The kernel
// closes that pipe however this process ends, and the supervisor then kills the program. Each program has a session of
// its own, so that Ctrl-C at a terminal reaches only this process.
import { type ChildProcess, spawn } from "node:child_process";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Command, makeTemporaryFolder, type TemporaryFolder } from "@guestwire/image";

/**
 * The supervisor kills its own process group. That group's id cannot have been reused while the supervisor is a member.
 */
const RUN_SUPERVISED = `exec 9<&0 </dev/null
(read -r _ <&9; kill -KILL 0) >/dev/null 2>&1 3<&- &
exec "$@" 9<&-`;

export interface Supervised {
  /** The child has pipes for stdout and stderr, and a socket as descriptor 3. */
  child: ChildProcess;
  /** Resolves once it has ended and its output has been read. */
  closed: Promise<void>;
  stop(): Promise<void>;
}

export function startSupervised(command: Command, env: Record<string, string> = {}): Supervised {
  const child = spawn("/bin/sh", ["-c", RUN_SUPERVISED, "guestwire-vm", ...command], {
    env: { ...process.env, ...env },
    stdio: ["pipe", "pipe", "pipe", "pipe"],
    detached: true,
  });
  const closed = whenClosed(child);
  const stop = (): Promise<void> => {
    child.kill("SIGKILL");
    return closed;
  };
  return { child, closed, stop };
}

/** Makes a private temporary folder, which is removed however this process ends. */
export function makeGuestFolder(): TemporaryFolder {
  return makeTemporaryFolder(join(tmpdir(), "guestwire-vm-"));
}

function whenClosed(child: ChildProcess): Promise<void> {
  return new Promise((done) => child.on("error", () => done()).on("close", () => done()));
}
