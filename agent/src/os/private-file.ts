// Files that may hold secrets and must survive a restart of the agent. They are kept only on a file system in memory,
// and only the agent's user can read them.
import { createHash, randomUUID } from "node:crypto";
import { lstatSync, readFileSync, renameSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

const TMPFS_MAGIC = 0x01021994;
const RAMFS_MAGIC = 0x858458f6;

/**
 * The path, or the prefix of the paths, for this agent's files of one kind. It lies in the state directory if that is
 * in memory, and otherwise in `memoryDirectory`.
 */
export function privatePath(kind: string, stateDirectory: string, memoryDirectory: string): string {
  if (isInMemory(stateDirectory)) return join(stateDirectory, kind);
  const agent = createHash("sha256").update(resolve(stateDirectory)).digest("hex").slice(0, 16);
  return join(memoryDirectory, `guestwire-${kind}-${agent}`);
}

/**
 * Returns undefined if the file is missing, belongs to another user or is open to others. Anyone can create a file in
 * /dev/shm.
 */
export function readPrivateJson(path: string, maxBytes: number): unknown {
  const stat = lstatSync(path, { throwIfNoEntry: false });
  if (!stat?.isFile() || stat.uid !== process.getuid?.() || stat.mode & 0o077) return undefined;
  if (stat.size > maxBytes) throw new Error(`it has ${stat.size} bytes`);
  return JSON.parse(readFileSync(path, "utf8"));
}

/** Replaces the file atomically. */
export function writePrivateJson(path: string, value: unknown): void {
  const fresh = `${path}.${randomUUID()}`;
  try {
    writeFileSync(fresh, JSON.stringify(value), { flag: "wx", mode: 0o600 });
    renameSync(fresh, path);
  } catch (error) {
    rmSync(fresh, { force: true });
    throw error;
  }
}

function isInMemory(directory: string): boolean {
  try {
    return [TMPFS_MAGIC, RAMFS_MAGIC].includes(statfsSync(directory).type);
  } catch {
    return false;
  }
}
