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

let keptWorkspace: string | undefined;

/** Keeps this workspace from being given to a user, unless the agent itself creates it. */
export function protectWorkspaceOwner(path: string): void {
  keptWorkspace = path;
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
    if (owner && !mayWrite(owner, statSync(path))) handOver(path, owner);
  } catch (error) {
    log("warn", "workspace-not-writable", { workspace: path, uid: owner?.uid, error: messageOf(error) });
  }
  return false;
}

function handOver(path: string, owner: Credentials): void {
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
 * Opens a workspace if the agent may change its owner, and otherwise throws why not. A directory such as /srv or
 * somebody's home may be named as the workspace, and must stay whose it is.
 */
export function openForChown(path: string, providedBefore: string[]): number {
  // Not through a link, which a command could have put there to gain another directory.
  const fd = openSync(
    path.replace(/(?<=.)\/+$/, ""),
    constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW,
  );
  try {
    const { uid, dev } = fstatSync(fd);
    // What is mounted there may be a folder of the host's.
    const standard = path === DEFAULT_WORKSPACE && dev === statSync("/").dev;
    const isFree = path !== keptWorkspace && (standard || (uid === 0 && isEmpty(`/proc/self/fd/${fd}`)));
    if (isFree || providedBefore.includes(path)) return fd;
    throw new Error(`it belongs to uid ${uid}, and the agent did not make it: change its owner or its mode`);
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

/** The workspaces that this agent has created or handed over, and may hand on to the next default user. */
function provided(): string[] {
  return sharedMemory().settings.get(PROVIDED_KEY) ?? [];
}

function remember(path: string): void {
  sharedMemory().settings.set(PROVIDED_KEY, [...new Set([...provided(), path])].slice(-MAX_REMEMBERED));
}

export function mayWrite({ uid, groups }: Credentials, stats: Stats): boolean {
  // An owner can change the mode.
  if (uid === 0 || uid === stats.uid) return true;
  const writeAndSearch = groups.includes(stats.gid) ? 0o030 : 0o003;
  return (stats.mode & writeAndSearch) === writeAndSearch;
}

/** A new ext4 disk counts as empty. */
function isEmpty(path: string): boolean {
  const directory = opendirSync(path);
  try {
    const first = directory.readSync();
    return (first?.name === "lost+found" ? directory.readSync() : first) === null;
  } finally {
    directory.closeSync();
  }
}
