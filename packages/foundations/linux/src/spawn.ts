import { Descriptor } from "./descriptor.ts";
import { FLAG_RESET_OOM_SCORE, FLAG_TERMINAL, PROGRESS_FIELD, STEP } from "./gen/addon.ts";
import { native, SystemError } from "./native.ts";

/** The name of each step, at the index that the addon reports. */
const STEPS = Object.keys(STEP) as (keyof typeof STEP)[];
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

/** Text, or bytes for a value that is not UTF-8. It must not contain NUL. */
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
  /** An undefined entry means /dev/null. The descriptors must stay open until `done` has been called. */
  stdio: readonly [Descriptor | undefined, Descriptor | undefined, Descriptor | undefined];
  /** Makes descriptor 0 the controlling terminal. */
  terminal?: boolean;
  credentials?: Credentials;
  rlimits?: readonly Rlimit[];
  /** The cgroup v2 directory to start in. */
  cgroup?: Descriptor;
  resetOomScore?: boolean;
}

/** If the error concerns one of the candidate `paths`, then `path` is that candidate. */
export interface SpawnFailure {
  kind: "failed";
  step: (typeof STEPS)[number];
  error: SystemError;
  path: OsString | undefined;
}

export type SpawnOutcome = { kind: "started"; pid: number; pidfd: Descriptor } | SpawnFailure;

/**
 * Starts a program as the leader of a new session, and calls `done` with the outcome later. The returned function kills
 * a start that hangs. It can miss a start that has only just begun, so call it repeatedly until `done` is called.
 */
export function spawn(options: SpawnOptions, done: (outcome: SpawnOutcome) => void): () => void {
  return start(options, NO_PROGRESS, done, (pid, pidfd) =>
    done({ kind: "started", pid, pidfd: new Descriptor(pidfd) }),
  );
}

export type SiblingOutcome = { kind: "started"; pid: number } | SpawnFailure;

/**
 * How far a `spawnSibling` has got. This is a view of `progress_t` in native/shared.h, which the kernel and the child
 * write.
 */
export class SpawnProgress {
  static readonly WORDS = Object.keys(PROGRESS_FIELD).length;

  /** `words` must lie in memory from `mapFile`, which is never unmapped. */
  constructor(readonly words: Int32Array) {}

  /** 0 until the child exists. */
  get pid(): number {
    return this.words[PROGRESS_FIELD.pid] as number;
  }

  /**
   * Whether the child reached execve without an error. It is reliable only once the child has executed its program or
   * has ended.
   */
  get ranProgram(): boolean {
    return this.pid !== 0 && this.words[PROGRESS_FIELD.error] === 0;
  }
}

/**
 * Like `spawn`, but the child belongs to this process's parent, and only that parent can wait for it. The same holds
 * for a child that fails to execute its program. The returned function cancels a start only while no child exists yet.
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
    packCredentials(credentials),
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

/** Credentials as the addon takes them: a uid, a gid and the groups, or nothing to keep this process's own. */
export function packCredentials(credentials: Credentials | undefined): Uint32Array {
  return credentials ? Uint32Array.from([credentials.uid, credentials.gid, ...credentials.groups]) : NO_CREDENTIALS;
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

/** Packs the strings into one buffer, each followed by a NUL, without intermediate copies. */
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
