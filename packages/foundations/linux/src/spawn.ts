import { Descriptor } from "./descriptor.ts";
import { native, SystemError } from "./native.ts";

/** In the order of `enum step` in native/child.h. */
const STEPS = ["program", "cwd", "user", "limits", "terminal"] as const;
const FLAG_TERMINAL = 1;
const FLAG_RESET_OOM_SCORE = 2;
const NO_CREDENTIALS = new Uint32Array();
const NO_RLIMITS = new BigUint64Array();
const NO_PROGRESS = new Int32Array();

/** Each name's index is its resource number. */
export const RLIMIT_NAMES = [
  "cpu",
  "fsize",
  "data",
  "stack",
  "core",
  "rss",
  "nproc",
  "nofile",
  "memlock",
  "as",
  "locks",
  "sigpending",
  "msgqueue",
  "nice",
  "rtprio",
  "rttime",
] as const;
export const RLIMIT_INFINITY = 2n ** 64n - 1n;

/** Text, or bytes for what is not UTF-8. It holds no NUL. */
export type OsString = string | Uint8Array;

export interface Credentials {
  uid: number;
  gid: number;
  groups: readonly number[];
}

export interface Rlimit {
  resource: number;
  soft: bigint;
  hard: bigint;
}

export interface SpawnOptions {
  /** Where to look for the program, in order. */
  paths: readonly OsString[];
  argv: readonly OsString[];
  /** NAME=value. */
  env: readonly OsString[];
  cwd: OsString;
  /** Undefined is /dev/null. They must stay open until the start is over. */
  stdio: readonly [Descriptor | undefined, Descriptor | undefined, Descriptor | undefined];
  /** Makes descriptor 0 the controlling terminal. */
  terminal?: boolean;
  credentials?: Credentials;
  rlimits?: readonly Rlimit[];
  /** The cgroup v2 directory to start in. */
  cgroup?: Descriptor;
  resetOomScore?: boolean;
}

/** `path` is the one of `paths` that the error is about, if it is about one. */
export interface SpawnFailure {
  kind: "failed";
  step: (typeof STEPS)[number];
  error: SystemError;
  path: OsString | undefined;
}

export type SpawnOutcome = { kind: "started"; pid: number; pidfd: Descriptor } | SpawnFailure;

/**
 * Starts a program as the leader of a new session, and calls `done` later. The function returned
 * kills a start that hangs; it can miss one that has only just begun, so repeat it until `done`.
 */
export function spawn(options: SpawnOptions, done: (outcome: SpawnOutcome) => void): () => void {
  return start(options, NO_PROGRESS, done, (pid, pidfd) =>
    done({ kind: "started", pid, pidfd: new Descriptor(pidfd) }),
  );
}

export type SiblingOutcome = { kind: "started"; pid: number } | SpawnFailure;

/** How far the start of a sibling has got. It is `progress_t` of native/child.h, which the kernel and the child write. */
export class SpawnProgress {
  static readonly WORDS = 4;

  /** `words` must lie in a mapping of `mapFile`, which is never removed. */
  constructor(readonly words: Int32Array) {}

  /** 0 until the child exists. */
  get pid(): number {
    return this.words[0] as number;
  }

  /** Once the child has run a program or has ended, this says which of the two. */
  get ranProgram(): boolean {
    return this.pid !== 0 && this.words[1] === 0;
  }
}

/**
 * As `spawn`, but the child belongs to this process's parent, who alone can wait for it. That goes for a child that
 * fails to run its program too. The function returned gives up only a start that has no child yet.
 */
export function spawnSibling(
  options: SpawnOptions,
  progress: SpawnProgress,
  done: (outcome: SiblingOutcome) => void,
): () => void {
  return start(options, progress.words, done, (pid) => done({ kind: "started", pid }));
}

/** Replaces this process with a program. Descriptors are closed, except those given to `setInherited`. */
export function execve(path: string, argv: readonly string[], env: readonly string[]): never {
  throw new SystemError(native().execve(pack([path]), pack(argv), pack(env)), `execve ${path}`);
}

function start(
  options: SpawnOptions,
  progress: Int32Array,
  onFailure: (failure: SpawnFailure) => void,
  onStart: (pid: number, pidfd: number) => void,
): () => void {
  const { stdio, credentials, rlimits } = options;
  const fail = (errno: number, step: number, pathIndex: number): void =>
    onFailure({
      kind: "failed",
      step: STEPS[step] ?? "program",
      error: new SystemError(errno, "spawn"),
      path: options.paths[pathIndex],
    });
  const id = native().spawn(
    pack(options.paths),
    pack(options.argv),
    pack(options.env),
    pack([options.cwd]),
    stdio[0]?.fd ?? -1,
    stdio[1]?.fd ?? -1,
    stdio[2]?.fd ?? -1,
    options.cgroup?.fd ?? -1,
    (options.terminal ? FLAG_TERMINAL : 0) | (options.resetOomScore ? FLAG_RESET_OOM_SCORE : 0),
    credentials ? Uint32Array.from([credentials.uid, credentials.gid, ...credentials.groups]) : NO_CREDENTIALS,
    rlimits?.length ? packRlimits(rlimits) : NO_RLIMITS,
    progress,
    (errno, pid, pidfd, step, pathIndex) => {
      if (errno === 0) onStart(pid, pidfd);
      else fail(-errno, step, pathIndex);
    },
  );
  if (id < 0) process.nextTick(fail, id, 0, -1);
  return () => {
    if (id > 0) native().abortSpawn(id);
  };
}

function packRlimits(rlimits: readonly Rlimit[]): BigUint64Array {
  const packed = new BigUint64Array(3 * rlimits.length);
  for (const [index, { resource, soft, hard }] of rlimits.entries()) {
    packed[3 * index] = BigInt(resource);
    packed[3 * index + 1] = soft;
    packed[3 * index + 2] = hard;
  }
  return packed;
}

/** Joins the strings, each with a NUL after it, and makes no other copy of them. */
function pack(strings: readonly OsString[]): Buffer {
  const packed = Buffer.allocUnsafe(strings.reduce((bytes, string) => bytes + Buffer.byteLength(string) + 1, 0));
  let at = 0;
  for (const string of strings) {
    if (typeof string === "string") {
      at += packed.write(string, at);
    } else {
      packed.set(string, at);
      at += string.length;
    }
    packed[at++] = 0;
  }
  return packed;
}
