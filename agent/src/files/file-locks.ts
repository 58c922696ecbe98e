// Makes this agent's changes of one file take turns, so that none comes between another's look at the file and its own
// change. Other programs know nothing of these locks.
//
// A replacement gives a name another file, and hard links give a file other names, so there is a lock for each name and
// one for each file. Names are locked first, and in order, so no two changes can wait for each other.
import { AT_FDCWD, type ByteString, FileStatus, fileCall } from "@guestwire/linux";
import type { Place } from "./place.ts";

/** For each lock that is held, the work of whoever asked for it last. */
export const lastInLine = new Map<string, Promise<unknown>>();

export function withFileLock<T>(file: FileStatus, work: () => Promise<T>): Promise<T> {
  return withLock(file.identity, work);
}

export function withNameLock<T>(directory: FileStatus, name: ByteString, work: () => Promise<T>): Promise<T> {
  return withLock(keyOf(directory, name), work);
}

/** Locks the last name of each path. One whose directory cannot be found needs no lock, since its change will fail. */
export async function withPathLocks<T>(places: [Place, ...Place[]], work: () => Promise<T>): Promise<T> {
  const names = places.map(({ parent, name }) => ({ parent, name, directory: new FileStatus() }));
  const found = await places[0].each(
    names.map(({ parent, directory }) => fileCall.status(AT_FDCWD, parent.path, true, directory)),
  );
  const keys = names.flatMap(({ directory, name }, index) => (found[index] === 0 ? keyOf(directory, name) : []));
  return [...new Set(keys)].sort().reduce((inner, key) => () => withLock(key, inner), work)();
}

function keyOf(directory: FileStatus, name: ByteString): string {
  return `${directory.identity}/${name}`;
}

async function withLock<T>(key: string, work: () => Promise<T>): Promise<T> {
  const mine = lastInLine.get(key)?.then(work, work) ?? work();
  lastInLine.set(key, mine);
  try {
    return await mine;
  } finally {
    if (lastInLine.get(key) === mine) lastInLine.delete(key);
  }
}
