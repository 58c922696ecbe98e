// File system calls that run off the event loop, with a chosen user's rights. `fileCall` describes a call, and
// `makeCalls` runs a list of them in one round trip to a worker thread.

import { constants } from "node:fs";
import type { FileStatus, FileSystemStatus, Time } from "./file-status.ts";
import { FILE_STEPS } from "./gen/addon.ts";
import { native } from "./native.ts";
import { type Credentials, packCredentials } from "./spawn.ts";

// Node does not export these. Each is the same on x64 and arm64.
export const AT_FDCWD = -100;
export const O_PATH = 0o10000000;
export const O_TMPFILE = 0o20000000 | constants.O_DIRECTORY;
export const O_CLOEXEC = 0o2000000;
const AT_SYMLINK_NOFOLLOW = 0x100;
const AT_REMOVEDIR = 0x200;
const AT_EACCESS = 0x200;
const AT_NO_AUTOMOUNT = 0x800;
const AT_EMPTY_PATH = 0x1000;
const RENAME_NOREPLACE = 1;
const RENAME_EXCHANGE = 2;
const RESOLVE_NO_SYMLINKS = 4n;
const F_DUPFD_CLOEXEC = 1030;
const DT_UNKNOWN = 0;
const DT_DIR = 4;
const SEEK_DATA = 3;
const SEEK_HOLE = 4;
const FALLOC_FL_KEEP_SIZE = 1;
const FALLOC_FL_PUNCH_HOLE = 2;
export const STATX_BASIC_STATS = 0x7ff;
export const UTIME_OMIT = (1n << 30n) - 2n;
/**
 * The byte ranges of a struct statx that show whether a file has changed. The first holds the mode, inode and size, and
 * the second the change time, modification time and device.
 */
export const COMPARED_RANGES = [
  [28, 48],
  [96, 144],
] as const;

/**
 * A string with one character for each byte ("latin1"). It can hold file names that are not UTF-8, and sorts in byte
 * order.
 */
export type ByteString = string;
export type FileCall = readonly (number | ArrayBufferView)[];

export const call = <Arguments extends (number | object)[]>(
  name: (typeof FILE_STEPS)[number],
  ...args: Arguments
): (number | Arguments[number])[] => [FILE_STEPS.indexOf(name), ...args];
export const text = (path: ByteString): Buffer => Buffer.from(`${path}\0`, "latin1");
const following = (follow: boolean): number => (follow ? 0 : AT_SYMLINK_NOFOLLOW);
export const statusFlags = (follow: boolean): number => following(follow) | AT_EMPTY_PATH | AT_NO_AUTOMOUNT;

/**
 * Builds calls for `makeCalls`. Where a call takes a `dir`, a relative path starts there, and "" means `dir` itself.
 */
export const fileCall = {
  open: (dir: number, path: ByteString, flags: number, mode = 0) =>
    call("openat", dir, text(path), flags | O_CLOEXEC, mode),
  /** Fails with ELOOP if any part of the path is a link. */
  openWithoutLinks(dir: number, path: ByteString, flags: number) {
    const how = BigUint64Array.of(BigInt(flags | O_CLOEXEC), 0n, RESOLVE_NO_SYMLINKS);
    return call("openat2", dir, text(path), how, how.byteLength);
  },
  duplicate: (fd: number) => call("fcntl", fd, F_DUPFD_CLOEXEC, 0),
  close: (fd: number) => call("close", fd),
  read: (fd: number, into: Uint8Array) => call("read", fd, into, into.length),
  seek: (fd: number, offset: number) => call("lseek", fd, offset, 0),
  /** The result is the first offset at or after `offset` that is not in a hole, or ENXIO if there is none. */
  findData: (fd: number, offset: number) => call("lseek", fd, offset, SEEK_DATA),
  findHole: (fd: number, offset: number) => call("lseek", fd, offset, SEEK_HOLE),
  /** Copies from an offset of one file to the present position of another. */
  copyBytes: (from: number, offset: number, length: number, to: number) =>
    call("sendfile", to, from, BigInt64Array.of(BigInt(offset)), length),
  setSize: (fd: number, size: number) => call("ftruncate", fd, size),
  /** Allocates disk space for a range, without changing the file's content or size. */
  reserve: (fd: number, offset: number, length: number) => call("fallocate", fd, FALLOC_FL_KEEP_SIZE, offset, length),
  punchHole: (fd: number, offset: number, length: number) =>
    call("fallocate", fd, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, offset, length),
  write: (fd: number, from: Uint8Array, offset: number) => call("pwrite64", fd, from, from.length, offset),
  sync: (fd: number) => call("fsync", fd),
  status: (dir: number, path: ByteString, follow: boolean, into: FileStatus) =>
    call("statx", dir, text(path), statusFlags(follow), STATX_BASIC_STATS, into.bytes),
  fileSystemStatus: (fd: number, into: FileSystemStatus) => call("fstatfs", fd, into.words),
  mayWrite: (dir: number, path: ByteString) => call("faccessat2", dir, text(path), constants.W_OK, AT_EACCESS),
  /** `directoryEntries` and `entryNames` parse what this call stores in `into`. */
  readDirectory: (fd: number, into: Uint8Array) => call("getdents64", fd, into, into.length),
  makeDirectory: (dir: number, path: ByteString, mode: number) => call("mkdirat", dir, text(path), mode),
  symlink: (target: ByteString, dir: number, path: ByteString) => call("symlinkat", text(target), dir, text(path)),
  readLink: (dir: number, path: ByteString, into: Uint8Array) => call("readlinkat", dir, text(path), into, into.length),
  /** Gives an open file a name. */
  link: (fd: number, dir: number, path: ByteString) => call("LINK_OPEN_FILE", fd, dir, text(path)),
  hardLink: (fromDir: number, from: ByteString, dir: number, path: ByteString) =>
    call("linkat", fromDir, text(from), dir, text(path), 0),
  /** Makes a FIFO, socket or device like the one described. */
  makeSpecial: (dir: number, path: ByteString, like: FileStatus) =>
    call("mknodat", dir, text(path), like.format | like.mode, like.deviceNumber),
  rename: (dir: number, from: ByteString, to: ByteString, exclusive = false) =>
    call("renameat2", dir, text(from), dir, text(to), exclusive ? RENAME_NOREPLACE : 0),
  /** Swaps two files or folders atomically. */
  exchange: (one: ByteString, other: ByteString) =>
    call("renameat2", AT_FDCWD, text(one), AT_FDCWD, text(other), RENAME_EXCHANGE),
  unlink: (dir: number, path: ByteString) => call("unlinkat", dir, text(path), 0),
  removeDirectory: (dir: number, path: ByteString) => call("unlinkat", dir, text(path), AT_REMOVEDIR),
  setMode: (file: number | ByteString, mode: number) =>
    typeof file === "number" ? call("fchmod", file, mode) : call("fchmodat", AT_FDCWD, text(file), mode),
  /** A uid or gid of -1 is left unchanged. A symbolic link is not followed. */
  setOwner: (dir: number, path: ByteString, uid: number, gid: number) =>
    call("fchownat", dir, text(path), uid, gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW),
  /**
   * The calls on extended attributes do not follow symbolic links. With an empty `into`, the result of `listAttributes`
   * and `getAttribute` is the size that they need.
   */
  listAttributes: (file: number | ByteString, into: Uint8Array) =>
    typeof file === "number"
      ? call("flistxattr", file, into, into.length)
      : call("llistxattr", text(file), into, into.length),
  getAttribute: (file: number | ByteString, name: ByteString, into: Uint8Array) =>
    typeof file === "number"
      ? call("fgetxattr", file, text(name), into, into.length)
      : call("lgetxattr", text(file), text(name), into, into.length),
  setAttribute: (fd: number, name: ByteString, value: Uint8Array) =>
    call("fsetxattr", fd, text(name), value, value.length, 0),
  removeAttribute: (fd: number, name: ByteString) => call("fremovexattr", fd, text(name)),
  /**
   * Stores the result of the previous call in `into`, and passes that result on. If `into` is in shared memory, the
   * result survives a kill of this process.
   */
  keepResult: (into: Int32Array) => call("KEEP_RESULT", into),
  /**
   * These calls fail with ECANCELED unless both statuses have the same mode, inode, size, change time, modification
   * time and device.
   */
  requireSameStatus: (one: FileStatus, other: FileStatus) =>
    COMPARED_RANGES.map(([from, to]) => call("REQUIRE_SAME", one.bytes, other.bytes, from, to)),
  setModified: (dir: number, path: ByteString, follow: boolean, { seconds, nanos }: Time) =>
    call(
      "utimensat",
      dir,
      path ? text(path) : 0,
      BigInt64Array.of(0n, UTIME_OMIT, seconds, BigInt(nanos)),
      following(follow),
    ),
};

/** Returns a path to an entry of an open directory, for a call that takes no `dir`. */
export function pathThrough(dir: number, name: ByteString): ByteString {
  return `/proc/self/fd/${dir}/${name}`;
}

/** Makes the calls in order, and resolves with the result of each call that was made: minus an errno for a failure. */
export function makeCalls(
  calls: readonly FileCall[],
  credentials: Credentials | undefined,
  afterFailure: "stop" | "go on",
): Promise<number[]> {
  return submit(calls, 0, credentials, afterFailure === "stop" ? 0 : 1);
}

/** Hands a job to the addon's threads. If `rows` is 0 the calls are made once, and otherwise once for each row. */
export function submit(
  calls: readonly (readonly (number | object)[])[],
  rows: number,
  credentials: Credentials | undefined,
  keepGoing: 0 | 1,
): Promise<number[]> {
  const ids = packCredentials(credentials);
  return new Promise((resolve) => {
    const refused = native().fileCalls(calls, rows, ids, keepGoing, resolve);
    if (refused < 0) resolve(new Array(rows || calls.length).fill(refused));
  });
}

export interface DirectoryEntry {
  name: ByteString;
  /** Undefined on a file system that does not report entry types. */
  isDirectory: boolean | undefined;
  /** One of the S_IF constants, or 0 on a file system that does not report entry types. */
  format: number;
}

/** Parses the entries that `readDirectory` stored, leaving out "." and "..". The entries may be followed by zeros. */
export function directoryEntries(bytes: Buffer): DirectoryEntry[] {
  const entries: DirectoryEntry[] = [];
  for (let at = 0; bytes[at + 19]; at += bytes.readUInt16LE(at + 16)) {
    const name = bytes.toString("latin1", at + 19, bytes.indexOf(0, at + 19));
    const type = bytes[at + 18] as number;
    if (name !== "." && name !== "..")
      entries.push({ name, isDirectory: type === DT_UNKNOWN ? undefined : type === DT_DIR, format: type << 12 });
  }
  return entries;
}

export function entryNames(bytes: Buffer): ByteString[] {
  return directoryEntries(bytes).map(({ name }) => name);
}
