// One of the two trees of a sync. The host and the guest look alike through this, so that both directions share one plan.
// As in a copy, a name is its bytes as "latin1", and a path inside the tree is empty or "/a/b".
import { constants } from "node:fs";
import { type Entry, entryOf } from "../copy/job.ts";

export interface Item {
  type: "file" | "folder" | "link" | "other";
  size: number;
  /** The low 12 bits. */
  mode: number;
  modifiedMs: number;
  sparse: boolean;
  /** Its time may have been set, as a sync does. If not, it is the time at which a program wrote the file. */
  stamped: boolean;
  /** A file on the host with other hard links, which may lie outside the tree. */
  shared: boolean;
  /** Empty unless it is a link. */
  target: string;
}

export interface Listing {
  items: Map<string, Item>;
  /** The text of the folder's own ignore rules. */
  rules: string;
  isRepository: boolean;
}

/** A folder between the root of a repository and the top of the tree, and the name in it that leads there. */
export interface Parent {
  rules: string;
  child: string;
}

export interface Scanned {
  /** Undefined for a folder that is no longer there. */
  listings: (Listing | undefined)[];
  /** Only when the top is scanned. */
  parents: Parent[];
}

export interface Attributes {
  path: string;
  mode?: number;
  modifiedMs?: number;
}

export interface Side {
  readonly isHost: boolean;
  /** The path of the tree's top. */
  readonly top: string;
  /** Undefined if nothing is there. */
  lookAtTop(follow: boolean): Promise<Item | undefined>;
  scan(folders: string[], withRules: boolean): Promise<Scanned>;
  /** Empty for a file that cannot be read. */
  checksums(files: string[]): Promise<string[]>;

  // Each of these takes paths that do not depend on one another.

  /** The top is made with its parents. */
  makeFolders(folders: { path: string; mode: number }[]): Promise<void>;
  /** Never recursively. What is missing is no failure. */
  remove(entries: { path: string; isFolder: boolean }[]): Promise<void>;
  /** A failure with one of the `harmless` errnos is passed over. */
  setAttributes(changes: Attributes[], harmless: string[]): Promise<void>;
}

/** What a path fails with when it has been removed, or has become something else. */
export const GONE = ["ENOENT", "ENOTDIR", "ELOOP"];

export function typeOf(mode: number): Item["type"] {
  const format = mode & constants.S_IFMT;
  if (format === constants.S_IFREG) return "file";
  if (format === constants.S_IFDIR) return "folder";
  return format === constants.S_IFLNK ? "link" : "other";
}

export function timestampOf(ms: number): Entry["modifiedAt"] {
  const seconds = Math.floor(ms / 1000);
  return { seconds: BigInt(seconds), nanos: Math.min(999_999_999, Math.round((ms - seconds * 1000) * 1e6)) };
}

/** As a copy takes it. */
export function toEntry(path: string, { size, modifiedMs, sparse, target }: Item, mode: number): Entry {
  return { ...entryOf(path, mode, timestampOf(modifiedMs)), size, sparse, target };
}
