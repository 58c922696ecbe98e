// Ties processes and a folder to the life of this process. Each is watched by a shell that reads a pipe from here: the
// kernel closes that pipe however this process ends, SIGKILL included. They have sessions of their own, so Ctrl-C at a
// terminal reaches only the caller.
import { type ChildProcess, spawn } from "node:child_process";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Command, makeTemporaryFolder, type TemporaryFolder } from "@guestwire/image";

/** The watcher kills its own process group, whose id cannot have passed to a stranger while it is a member. */
const RUN_WATCHED = `exec 9<&0 </dev/null
(read -r _ <&9; kill -KILL 0) >/dev/null 2>&1 3<&- &
exec "$@" 9<&-`;

export interface Tethered {
  /** Has stdout, stderr, and a socket as descriptor 3. */
  child: ChildProcess;
  /** Resolves once it has ended and its output has been read. */
  closed: Promise<void>;
  stop(): Promise<void>;
}

export function startTethered(command: Command, env: Record<string, string> = {}): Tethered {
  const child = spawn("/bin/sh", ["-c", RUN_WATCHED, "guestwire-vm", ...command], {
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

/** A private temporary folder. */
export function makeTetheredFolder(): TemporaryFolder {
  return makeTemporaryFolder(join(tmpdir(), "guestwire-vm-"));
}

function whenClosed(child: ChildProcess): Promise<void> {
  return new Promise((done) => child.on("error", () => done()).on("close", () => done()));
}
