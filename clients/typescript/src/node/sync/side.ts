// One of the two trees of a sync. The host and the guest both implement `Side`, so one planner serves both directions.
// As in a copy, a name is a latin1 string with one character for each byte. A path inside the tree has the form "/a/b",
// and is empty for the top.
import type { Item, Listing } from "./listing.ts";

/**
 * A folder above the top of the tree, in the same repository: its ignore rules, and its child that leads to the top.
 */
export interface Parent {
  rules: string;
  child: string;
}

export interface Scanned {
  /** A listing for each folder that was asked for, or undefined for a folder that has vanished. */
  listings: (Listing | undefined)[];
  /** The folders above the tree. The list is empty unless the scan included the top. */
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
  /** Returns the entry at the top of the tree, or undefined if nothing is there. */
  statTop(follow: boolean): Promise<Item | undefined>;
  scan(folders: string[], withRules: boolean): Promise<Scanned>;
  /** Returns each file's SHA-256 in hex, or "" for a file that cannot be read. */
  checksums(files: string[]): Promise<string[]>;

  // The methods below may handle their paths in any order, so the paths of one call must not depend on each other.

  /** Creates folders. Missing parents are created only for the top. */
  makeFolders(folders: { path: string; mode: number }[]): Promise<void>;
  /** Removes entries, never recursively. An entry that is already missing is not an error. */
  remove(entries: { path: string; isFolder: boolean }[]): Promise<void>;
  /** Sets modes and times, ignoring failures whose errno is in `harmless`. */
  setAttributes(changes: Attributes[], harmless: string[]): Promise<void>;
}

/** The errnos which mean that a path has been removed or has changed its type. */
export const GONE = ["ENOENT", "ENOTDIR", "ELOOP"];
