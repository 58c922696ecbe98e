// Each function makes the system calls that a part of the agent relies on, and throws if one is refused. A version number
// would not tell: vendors add calls to old kernels, and a kernel's configuration or a seccomp filter takes them away.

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
 * Runs the keeper, with a second keeper as the command that it is to keep. That one has no command and exits at once,
 * and the first passes its code on. By then the first has become a subreaper, and made its thread and its socket.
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

/** A kernel that can start a process in a cgroup sees that / is none, and so starts nothing. */
export async function tryStartInCgroup(): Promise<void> {
  const cgroup = new Descriptor(openSync("/", "r"));
  const outcome = await start({ paths: ["/"], argv: ["/"], env: [], stdio: [undefined, undefined, undefined], cgroup });
  cgroup.close();
  if (outcome.kind === "failed" && outcome.error.code !== "EBADF") {
    throw new Error(`clone3 with CLONE_INTO_CGROUP is refused: ${outcome.error.reason}`);
  }
}

/** The newest calls that the file service makes. With an empty path they change nothing, and ENOENT is no refusal. */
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
