// Creates the workspace, and makes the default user its owner where that is safe.
import {
  chownSync,
  closeSync,
  constants,
  fchownSync,
  fstatSync,
  mkdirSync,
  opendirSync,
  openSync,
  type Stats,
  statSync,
} from "node:fs";
import type { Credentials } from "@guestwire/linux";
import { messageOf } from "./fault.ts";
import { sharedMemory } from "./keeper/inheritance.ts";
import { log } from "./log.ts";
import { credentialsFor } from "./users/credentials.ts";
import type { Account } from "./users/look-up.ts";

export const DEFAULT_WORKSPACE = "/workspace";
const MAX_REMEMBERED = 1024;
const PROVIDED_KEY = "provided-workspaces";

let protectedWorkspace: string | undefined;

/** Forbids changing the owner of this workspace, unless the agent itself has created it. */
export function protectWorkspaceOwner(path: string): void {
  protectedWorkspace = path;
}

/**
 * Makes sure that the workspace exists, and that the default user can write in it. Returns true if it had to be
 * created. Only the directory itself ever changes its owner, and never what it holds.
 */
export function ensureWorkspace(path: string, user: Account | undefined): boolean {
  const owner = credentialsFor(user);
  if (mkdirSync(path, { recursive: true, mode: 0o755 }) !== undefined) {
    if (owner) chownSync(path, owner.uid, owner.gid);
    remember(path);
    return true;
  }
  try {
    if (owner && !mayWrite(owner, statSync(path))) changeOwner(path, owner);
  } catch (error) {
    log("warn", "workspace-not-writable", { workspace: path, uid: owner?.uid, error: messageOf(error) });
  }
  return false;
}

function changeOwner(path: string, owner: Credentials): void {
  const fd = openForChown(path, provided());
  try {
    fchownSync(fd, owner.uid, owner.gid);
    remember(path);
    log("info", "workspace-handed-over", { workspace: path, uid: owner.uid });
  } finally {
    closeSync(fd);
  }
}

/**
 * Opens a workspace if the agent may change its owner, and otherwise throws an error that says why not. The agent may
 * do so for /workspace on the root file system, for an empty directory that belongs to root, and for one in
 * `providedBefore`. Any other, such as /srv or somebody's home, must keep its owner.
 */
export function openForChown(path: string, providedBefore: string[]): number {
  // A symbolic link is not followed, because a command could have planted it to gain ownership of another directory.
  const fd = openSync(
    path.replace(/(?<=.)\/+$/, ""),
    constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW,
  );
  try {
    const { uid, dev } = fstatSync(fd);
    // A file system that is mounted at /workspace may be a folder of the host.
    const standard = path === DEFAULT_WORKSPACE && dev === statSync("/").dev;
    const isUnclaimed = path !== protectedWorkspace && (standard || (uid === 0 && isEmpty(`/proc/self/fd/${fd}`)));
    if (isUnclaimed || providedBefore.includes(path)) return fd;
    throw new Error(`it belongs to uid ${uid}, and the agent did not make it: change its owner or its mode`);
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

/**
 * The workspaces that this agent has created or changed the owner of. It may give these to the next default user too.
 */
function provided(): string[] {
  return sharedMemory().settings.get(PROVIDED_KEY) ?? [];
}

function remember(path: string): void {
  sharedMemory().settings.set(PROVIDED_KEY, [...new Set([...provided(), path])].slice(-MAX_REMEMBERED));
}

export function mayWrite({ uid, groups }: Credentials, stats: Stats): boolean {
  // The owner counts as able to write whatever the mode is, because the owner can change the mode.
  if (uid === 0 || uid === stats.uid) return true;
  const writeAndSearch = groups.includes(stats.gid) ? 0o030 : 0o003;
  return (stats.mode & writeAndSearch) === writeAndSearch;
}

/** A directory that holds only "lost+found", as a new ext4 file system does, counts as empty. */
function isEmpty(path: string): boolean {
  const directory = opendirSync(path);
  try {
    const first = directory.readSync();
    return (first?.name === "lost+found" ? directory.readSync() : first) === null;
  } finally {
    directory.closeSync();
  }
}
