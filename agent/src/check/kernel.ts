// Each function makes the system calls that one part of the agent relies on, and throws if one is refused. The kernel's
// version number would not tell, because vendors backport calls to old kernels, and a kernel's configuration or a
// seccomp filter can remove them.

import { openSync } from "node:fs";
import {
  AT_FDCWD,
  Descriptor,
  type FileCall,
  FileStatus,
  fileCall,
  makeCalls,
  openPidfd,
  openPipe,
  reap,
  type SpawnOptions,
  type SpawnOutcome,
  SystemError,
  signalPidfd,
  spawn,
} from "@guestwire/linux";
import { KEEPER_NAME, keeperProgram } from "../keeper/become.ts";
import { COMMAND_PREFIX } from "../keeper/gen/protocol.ts";

const KEEPER_LIMIT_MS = 20_000;
const MAX_COMPLAINT_BYTES = 1024;
/** The keeper's exit code when it is given no command. */
const NO_COMMAND = 2;
const SIGKILL = 9;

export function tryPidfds(): void {
  const pidfd = openPidfd(process.pid);
  const signalled = signalPidfd(pidfd, 0);
  pidfd.close();
  if (!signalled) throw new Error("pidfd_send_signal is refused");
}

/**
 * Runs the keeper, with a second keeper as its serving process. The second has no command and exits at once, and the
 * first exits with the same code. By then the first has become a subreaper and created its thread and its socket, which
 * is what this tests.
 */
export async function tryKeeper(): Promise<void> {
  const { read, write } = openPipe();
  const env = [`${COMMAND_PREFIX}0=${keeperProgram()}`];
  const outcome = await start({ paths: [keeperProgram()], argv: [KEEPER_NAME], env, stdio: [undefined, write, write] });
  write.close();
  try {
    if (outcome.kind === "failed") throw new Error(`${keeperProgram()} cannot be run: ${outcome.error.reason}`);
    const { pidfd } = outcome;
    const timer = setTimeout(() => process.kill(-outcome.pid, SIGKILL), KEEPER_LIMIT_MS);
    await new Promise<void>((resolve) => pidfd.whenReadable(resolve)).finally(() => clearTimeout(timer));
    pidfd.whenReadable(undefined);
    const status = reap(pidfd)?.status;
    pidfd.close();
    if (status?.kind === "exited" && status.code === NO_COMMAND) return;
    const said = Buffer.alloc(MAX_COMPLAINT_BYTES);
    const complaint = said.toString("utf8", 0, Math.max(read.read(said, 0, said.length), 0)).trim();
    throw new Error(complaint || `it ended with ${JSON.stringify(status)}`);
  } finally {
    read.close();
  }
}

/**
 * Tries to start a process with / as its cgroup. A kernel that supports CLONE_INTO_CGROUP fails that with EBADF, so
 * nothing is ever started.
 */
export async function tryStartInCgroup(): Promise<void> {
  const cgroup = new Descriptor(openSync("/", "r"));
  const outcome = await start({ paths: ["/"], argv: ["/"], env: [], stdio: [undefined, undefined, undefined], cgroup });
  cgroup.close();
  if (outcome.kind === "failed" && outcome.error.code !== "EBADF") {
    throw new Error(`clone3 with CLONE_INTO_CGROUP is refused: ${outcome.error.reason}`);
  }
}

/**
 * Tries the newest system calls that the file service makes. With an empty path they change nothing, and ENOENT shows
 * that the call is allowed.
 */
export async function tryFileCalls(): Promise<void> {
  const calls: Record<string, FileCall> = {
    statx: fileCall.status(AT_FDCWD, "", false, new FileStatus()),
    faccessat2: fileCall.mayWrite(AT_FDCWD, ""),
    renameat2: fileCall.rename(AT_FDCWD, "", "", true),
  };
  for (const [name, call] of Object.entries(calls)) {
    const [result = 0] = await makeCalls([call], undefined, "stop");
    const error = result < 0 ? new SystemError(result, name) : undefined;
    if (error && error.code !== "ENOENT") throw error;
  }
}

function start(options: Omit<SpawnOptions, "cwd">): Promise<SpawnOutcome> {
  return new Promise((resolve) => spawn({ ...options, cwd: "/" }, resolve));
}
