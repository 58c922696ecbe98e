import { getSystemErrorMap } from "node:util";
import { builtFile } from "./built.ts";

/** A negative number is minus an errno. */
type Failure = number;

/** The addon's functions, as native/ defines them. */
export interface Native {
  /** The first four arguments are runs of NUL-terminated strings. Returns an id for `abortSpawn`. */
  spawn(
    paths: Uint8Array,
    argv: Uint8Array,
    envp: Uint8Array,
    cwd: Uint8Array,
    stdin: number,
    stdout: number,
    stderr: number,
    cgroup: number,
    flags: number,
    credentials: Uint32Array,
    rlimits: BigUint64Array,
    progress: Int32Array,
    done: (errno: number, pid: number, pidfd: number, step: number, pathIndex: number) => void,
  ): number;
  abortSpawn(id: number): void;
  execve(path: Uint8Array, argv: Uint8Array, envp: Uint8Array): Failure;
  /** Returns 0 while the process is still running. */
  reap(pidfd: number): [siCode: number, siStatus: number, userMs: number, systemMs: number] | 0 | Failure;
  pidfdOpen(pid: number): number;
  pidfdSignal(pidfd: number, signal: number): number;
  isProcess(pid: number): 0 | 1;
  sendMessage(fd: number, words: Float64Array, fds: Int32Array, waitMs: number): number;
  receiveMessage(fd: number, words: Float64Array, fds: Int32Array, waitMs: number): number;
  setInherited(fd: number, inherited: 0 | 1): number;
  memoryCreate(): number;
  memoryMap(fd: number, offset: number, length: number): ArrayBuffer | Failure;
  memoryRelease(range: Uint8Array): number;
  splice(from: number, to: number, length: number, offset: Uint32Array): number;
  /** `events` is -1 after an error on the descriptor, which also ends the watch. */
  onReady(callback: (fd: number, events: number) => void): number;
  watch(fd: number, events: number): number;
  close(fd: number): number;
  read(fd: number, into: Uint8Array, offset: number, length: number): number;
  write(fd: number, from: Uint8Array, offset: number, length: number): number;
  pipe(): [read: number, write: number] | Failure;
  /** Sets the pipe's capacity, or only returns it if `size` is 0. */
  pipeSize(fd: number, size: number): number;
  pipeState(fd: number): [unreadBytes: number, hasWriter: 0 | 1] | Failure;
  openPty(cols: number, rows: number): [master: number, slave: number] | Failure;
  openPtySlave(master: number): number;
  resizePty(fd: number, cols: number, rows: number): number;
  vsockListen(port: number): number;
  vsockAccept(listener: number): [fd: number, cid: number] | Failure;
  vsockConnect(cid: number, port: number): number;
  socketError(fd: number): number;
  setResetOnClose(fd: number, on: 0 | 1): number;
  unixSocket(): number;
  unixDatagramSocket(): number;
  listenOnLoopback(ipv6: 0 | 1, port: number, backlog: number): [fd: number, port: number] | Failure;
  acceptConnection(listener: number): number;
  stopListening(listener: number): number;
  moveDescriptor(from: number, to: number): number;
  /** `done` gets the result of each call that was made or, if `rows` is not 0, that of each row. */
  fileCalls(
    calls: readonly (readonly (number | object)[])[],
    rows: number,
    credentials: Uint32Array,
    keepGoing: number,
    done: (results: number[]) => void,
  ): number;
  setClock(seconds: number, nanoseconds: number): number;
  /** `fd` is /dev/urandom. */
  reseedKernel(fd: number, seed: Uint8Array): number;
  /** Shuts down a vsock connection that has been reset. Does nothing to any other socket. */
  hangUpResetVsock(fd: number): number;
  /** Each page of the range stays in memory once it has been used. */
  lockPages(address: number, length: number): number;
  collectGarbage(): number;
  /** Sets SO_SNDBUF, unless the socket is of another family. */
  widenUnixSocket(fd: number, bytes: number): number;
}

let loaded: Native | undefined;

/** Loads the addon at first use, so that a client that never needs it runs on any system. */
export function native(): Native {
  if (!loaded) {
    if (process.platform !== "linux") throw new Error(`this needs Linux, and the system is ${process.platform}`);
    const addon = { exports: {} as Native };
    process.dlopen(addon, builtFile(`native/linux-${process.arch}/guestwire.node`));
    loaded = addon.exports;
  }
  return loaded;
}

/** libuv leaves these out of its table on Node 20. */
const MORE_ERRORS = new Map<number, [string, string]>([
  [-8, ["ENOEXEC", "exec format error"]],
  [-10, ["ECHILD", "no child process"]],
  [-80, ["ELIBBAD", "corrupted shared library"]],
  [-116, ["ESTALE", "stale file handle"]],
  [-122, ["EDQUOT", "disk quota exceeded"]],
]);

/** A failed system call, shaped like Node's own. */
export class SystemError extends Error {
  readonly code: string;
  /** Such as "no such file or directory". */
  readonly reason: string;

  constructor(
    readonly errno: number,
    readonly syscall: string,
  ) {
    const [code, reason] = MORE_ERRORS.get(errno) ?? getSystemErrorMap().get(errno) ?? [`E${-errno}`, "unknown error"];
    super(`${code}: ${reason}, ${syscall}`);
    this.code = code;
    this.reason = reason;
  }
}

export function checked(syscall: string, result: number): number;
export function checked<T>(syscall: string, result: T | Failure): T;
export function checked<T>(syscall: string, result: T | Failure): T {
  if (typeof result === "number" && result < 0) throw new SystemError(result, syscall);
  return result as T;
}
