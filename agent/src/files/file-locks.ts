// Serializes this agent's changes to one file, so that no change comes between another's check of the file and its
// write. These locks exist only in the agent, and other programs ignore them.
//
// Replacing a file gives its name a different inode, and hard links give an inode several names. So there is one lock
// for each name and one for each inode. To prevent deadlock, names are locked before inodes, and in sorted order.
import { AT_FDCWD, type ByteString, FileStatus, fileCall } from "@guestwire/linux";
import type { PathAccess } from "./path-access.ts";

/** For each lock that is held, the promise of the last work that was queued on it. */
export const lockQueues = new Map<string, Promise<unknown>>();

export function withFileLock<T>(file: FileStatus, work: () => Promise<T>): Promise<T> {
  return withLock(file.identity, work);
}

export function withNameLock<T>(directory: FileStatus, name: ByteString, work: () => Promise<T>): Promise<T> {
  return withLock(keyOf(directory, name), work);
}

/**
 * Locks the last component of each path. A path whose directory cannot be found needs no lock, because its change will
 * fail.
 */
export async function withPathLocks<T>(accesses: [PathAccess, ...PathAccess[]], work: () => Promise<T>): Promise<T> {
  const names = accesses.map(({ parent, name }) => ({ parent, name, directory: new FileStatus() }));
  const found = await accesses[0].attemptAll(
    names.map(({ parent, directory }) => fileCall.status(AT_FDCWD, parent.path, true, directory)),
  );
  const keys = names.flatMap(({ directory, name }, index) => (found[index] === 0 ? keyOf(directory, name) : []));
  return [...new Set(keys)].sort().reduce((inner, key) => () => withLock(key, inner), work)();
}

function keyOf(directory: FileStatus, name: ByteString): string {
  return `${directory.identity}/${name}`;
}

async function withLock<T>(key: string, work: () => Promise<T>): Promise<T> {
  const mine = lockQueues.get(key)?.then(work, work) ?? work();
  lockQueues.set(key, mine);
  try {
    return await mine;
  } finally {
    if (lockQueues.get(key) === mine) lockQueues.delete(key);
  }
}
