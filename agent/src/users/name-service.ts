// Asks the image's name services, such as LDAP, SSSD or systemd's user records, about users and groups. It does so by
// running the image's `getent`, for two reasons: the agent's own C library may be a bundled one that cannot load the
// image's NSS modules, and a lookup that hangs in another process can be killed.
import { type Descriptor, openPipe, reap, signalPidfd, spawn, WOULD_BLOCK } from "@guestwire/linux";
import { signalNumber } from "@guestwire/protocol";
import { DEFAULT_PATH, searchPaths } from "../os/search-path.ts";

/** At most this many lookups run at once. The others wait, and their deadlines run meanwhile. */
const MAX_PROGRAMS = 8;
/** Room for the 65,536 groups that Linux allows a user. */
const MAX_ANSWER_BYTES = 1024 * 1024;
const ABORT_REPEAT_MS = 20;
const GETENT_UNKNOWN_DATABASE = 1;

interface Answer {
  /** Undefined if the image lacks the program. */
  exitCode: number | undefined;
  text: string;
}

let running = 0;
const waiting = new Set<() => void>();
const readBuffer = Buffer.allocUnsafeSlow(16 * 1024);

/** The entry as a line of /etc/passwd or /etc/group, or "" if there is none. */
export async function askForEntry(database: "passwd" | "group", key: string, signal: AbortSignal): Promise<string> {
  const { exitCode, text } = await ask(["getent", database, key], signal);
  return exitCode === 0 ? (text.split("\n", 1)[0] ?? "") : "";
}

/** The gids of the groups that list this user as a member. */
export async function askForGroups(name: string, signal: AbortSignal): Promise<string[]> {
  const { exitCode, text } = await ask(["getent", "initgroups", name], signal);
  // The answer begins with the name, which may hold spaces.
  if (exitCode !== GETENT_UNKNOWN_DATABASE) return text.slice(name.length).match(/\d+/g) ?? [];
  // Only glibc's getent has the "initgroups" database.
  return (await ask(["id", "-G", name], signal)).text.match(/\d+/g) ?? [];
}

async function ask(argv: [string, ...string[]], signal: AbortSignal): Promise<Answer> {
  while (running >= MAX_PROGRAMS && !signal.aborted) await programEnded(signal);
  signal.throwIfAborted();
  running++;
  const answer = run(argv, signal).finally(() => {
    running--;
    for (const wake of waiting) wake();
  });
  // On abort the caller stops waiting at once. A program that is stuck in the kernel still counts against MAX_PROGRAMS
  // until it ends.
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    answer.then(resolve, reject);
  });
}

function programEnded(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      waiting.delete(wake);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    waiting.add(wake);
    signal.addEventListener("abort", wake);
  });
}

async function run(argv: [string, ...string[]], signal: AbortSignal): Promise<Answer> {
  const { read, write } = openPipe();
  let pidfd: Descriptor | undefined;
  const kill = (): void => void (pidfd && signalPidfd(pidfd, signalNumber("SIGKILL")));
  try {
    pidfd = await start(argv, write, signal);
    if (!pidfd) return { exitCode: undefined, text: "" };
    signal.addEventListener("abort", kill);
    if (signal.aborted) kill();
    return await collect(argv[0], pidfd, read);
  } finally {
    for (const descriptor of [read, write, pidfd]) descriptor?.close();
  }
}

function start(argv: [string, ...string[]], stdout: Descriptor, signal: AbortSignal): Promise<Descriptor | undefined> {
  return new Promise((resolve, reject) => {
    const paths = searchPaths(argv[0], DEFAULT_PATH);
    const stdio = [undefined, stdout, undefined] as const;
    const abort = spawn(
      { paths, argv, env: [`PATH=${DEFAULT_PATH}`], cwd: "/", stdio, resetOomScore: true },
      (outcome) => {
        clearInterval(watching);
        if (outcome.kind === "started") resolve(outcome.pidfd);
        else if (outcome.error.code === "ENOENT") resolve(undefined);
        else reject(outcome.error);
      },
    );
    const watching = setInterval(() => signal.aborted && abort(), ABORT_REPEAT_MS);
  });
}

/**
 * Reads until the program has exited. It does not wait for end of file, because a helper that the program started may
 * hold the pipe open.
 */
function collect(program: string, pidfd: Descriptor, output: Descriptor): Promise<Answer> {
  let text = "";
  const readPiece = (): boolean => {
    const length = output.read(readBuffer, 0, readBuffer.length);
    if (length === WOULD_BLOCK || length === 0) return false;
    if (text.length < MAX_ANSWER_BYTES) text += readBuffer.toString("latin1", 0, length);
    return true;
  };
  output.whenReadable(readPiece);
  return new Promise((resolve, reject) => {
    pidfd.whenReadable(() => {
      const status = reap(pidfd)?.status;
      if (!status) return;
      pidfd.close();
      while (text.length < MAX_ANSWER_BYTES && readPiece());
      if (status.kind === "exited") resolve({ exitCode: status.code, text: Buffer.from(text, "latin1").toString() });
      else reject(new Error(`${program} was killed by signal ${status.signal}`));
    });
  });
}
