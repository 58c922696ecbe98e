// One of the two trees of a sync. The host and the guest look alike through this, so that both directions share one plan.
// As in a copy, a name is its bytes as "latin1", and a path inside the tree is empty or "/a/b".
import type { Item, Listing } from "./listing.ts";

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
