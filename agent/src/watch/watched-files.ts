// The system calls of one watch, all made with its user's rights.
import { constants } from "node:fs";
import {
  AT_FDCWD,
  type ByteString,
  type DirectoryEntry,
  directoryEntries,
  FileStatus,
  fileCall,
  IN,
  Inotify,
  O_PATH,
  pathThrough,
} from "@guestwire/linux";
import { FAILED, type PathAccess } from "../files/path-access.ts";

const CHANGES = IN.MODIFY | IN.ATTRIB | IN.CREATE | IN.DELETE | IN.MOVED_FROM | IN.MOVED_TO;
const MASK = CHANGES | IN.DELETE_SELF | IN.MOVE_SELF | IN.EXCL_UNLINK;
const LISTING_BYTES = 8 * 1024;
/** The errors that mean a file has been deleted, or replaced by one of another type. */
const GONE = [FAILED.ENOENT, FAILED.ENOTDIR, FAILED.ELOOP, FAILED.ESTALE];
const DENIED = [FAILED.EACCES, FAILED.EPERM];

/** Why a path cannot be watched. Any other failure ends the watch, which must not continue as if it saw everything. */
export type Obstacle = "gone" | "denied";

/** A file or directory that is open and watched. */
export interface Opened {
  fd: number;
  wd: number;
  isDirectory: boolean;
}

export class WatchedFiles {
  /** The result of the last call that failed to open or watch the watched path itself. */
  rootFailure = 0;
  /** Open only while `withRoot` runs. If it were held longer, it would keep its file system from being unmounted. */
  #rootFd = -1;

  private constructor(
    readonly access: PathAccess,
    readonly inotify: Inotify,
  ) {}

  static async create(access: PathAccess): Promise<WatchedFiles> {
    const fd = await access.attempt(Inotify.create());
    if (fd !== FAILED.EMFILE) return new WatchedFiles(access, new Inotify(access.check(fd)));
    const reason = "the user has reached the sysctl fs.inotify.max_user_instances, or the agent is out of descriptors";
    throw access.fault(fd, reason);
  }

  /**
   * Opens and watches whatever is at the watched path now. The other methods resolve paths from there, so they may be
   * called only within `work`.
   */
  async withRoot(work: (root: Opened | Obstacle) => Promise<void>): Promise<void> {
    const { access } = this;
    const refuse = (result: number): Obstacle => {
      this.rootFailure = result;
      return obstacleOf(access, result);
    };
    const fd = await access.attempt(fileCall.open(AT_FDCWD, access.path, O_PATH));
    if (fd < 0) return work(refuse(fd));
    this.#rootFd = fd;
    try {
      const status = new FileStatus();
      await access.must(fileCall.status(fd, "", true, status));
      const isDirectory = status.format === constants.S_IFDIR;
      const wd = await this.#watch(fd, isDirectory);
      await work(wd < 0 ? refuse(wd) : { fd, wd, isDirectory });
    } finally {
      this.#rootFd = -1;
      await access.close(fd);
    }
  }

  /** Opens and watches a directory, by its path from the root. */
  async withDirectory<T>(path: ByteString, work: (directory: Opened | Obstacle) => Promise<T> | T): Promise<T> {
    const { access } = this;
    const flags = constants.O_RDONLY | constants.O_DIRECTORY;
    const fd = await access.attempt(fileCall.openWithoutLinks(this.#rootFd, path || ".", flags));
    if (fd < 0) return work(obstacleOf(access.below(path), fd));
    try {
      const wd = await this.#watch(fd, true);
      return await work(wd < 0 ? obstacleOf(access.below(path), wd) : { fd, wd, isDirectory: true });
    } finally {
      await access.close(fd);
    }
  }

  /** Calls `take` with each entry of an open directory. */
  async list(fd: number, take: (name: ByteString, isDirectory: boolean) => void): Promise<void> {
    const buffer = Buffer.allocUnsafeSlow(LISTING_BYTES);
    for (;;) {
      const length = await this.access.attempt(fileCall.readDirectory(fd, buffer));
      if (length === 0 || GONE.includes(length)) return;
      const entries: DirectoryEntry[] = directoryEntries(buffer.subarray(0, this.access.check(length)));
      for (const entry of entries) {
        const isDirectory = entry.isDirectory ?? (await this.isDirectory(entry.name, fd));
        if (isDirectory !== undefined) take(entry.name, isDirectory);
      }
    }
  }

  /** Resolves with undefined if nothing is at the path. */
  async isDirectory(path: ByteString, dir = this.#rootFd): Promise<boolean | undefined> {
    const status = new FileStatus();
    const result = await this.access.attempt(fileCall.status(dir, path, false, status));
    if (GONE.includes(result) || DENIED.includes(result)) return undefined;
    this.access.check(result);
    return status.format === constants.S_IFDIR;
  }

  /** Failures are ignored, because the kernel removes the watch of a deleted file by itself. */
  async unwatch(wds: number[]): Promise<void> {
    const atOnce = 1024;
    for (let at = 0; at < wds.length; at += atOnce)
      await this.access.attemptAll(wds.slice(at, at + atOnce).map((wd) => this.inotify.remove(wd)));
  }

  /**
   * inotify itself checks the right to read. Going through "." makes the kernel also check the right to enter a
   * directory.
   */
  #watch(fd: number, isDirectory: boolean): Promise<number> {
    return this.access.attempt(this.inotify.add(isDirectory ? pathThrough(fd, ".") : `/proc/self/fd/${fd}`, MASK));
  }
}

function obstacleOf(access: PathAccess, result: number): Obstacle {
  if (GONE.includes(result)) return "gone";
  if (DENIED.includes(result)) return "denied";
  if (result !== FAILED.ENOSPC) throw access.fault(result);
  const reason = "the user has reached the sysctl fs.inotify.max_user_watches; raise it, or exclude large folders";
  throw access.fault(result, reason);
}
